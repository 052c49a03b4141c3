"""What a function returns, prints, displays and plots."""

import json
import subprocess
import sys

import pytest

from gptmagic import ToolDef
from gptmagic.tools.base import JsonText

IMPORTS = "import datetime, decimal, itertools, numpy as np, pandas as pd\n"
PLOTTING = "import matplotlib; matplotlib.use('agg'); import matplotlib.pyplot as plt\n"
PLOTTING += "plt.close('all')\n"  # another test may have left a figure open


def returned(use, expressions):
    code = f"{IMPORTS}def f(n: int): return [{', '.join(expressions)}][n]"
    return use(code, *({"n": n} for n in range(len(expressions)))).told


def test_values_become_text_or_json(use):
    expected = {
        "'blåbær'": "blåbær",
        "None": "null",
        "{'b', 'a'}": '["a", "b"]',
        "{(1, 2): datetime.date(2026, 1, 2)}": '{"[1, 2]": "2026-01-02"}',
        "[decimal.Decimal('1.10'), float('nan'), pd.NA, pd.NaT]": '["1.10", null, null, null]',
        "[object(), b'\\xff']": '["<object object>", "[binary data]"]',
        "(n for n in range(3))": "[0, 1, 2]",
        "[np.int64(1), np.eye(1), np.datetime64('2026-01-02')]": '[1, [[1.0]], "2026-01-02"]',
        "pd.DataFrame({'a': [1], 'b': [0.5]})": '[{"a": 1, "b": 0.5}]',
        "pd.DataFrame({'a': [1]}, index=['x'])": '[{"index": "x", "a": 1}]',
        "pd.DataFrame({'a': ['x', 'x']}).a.value_counts()": '{"x": 2}',
        "pd.Series(['x', 'x']).unique()": '["x"]',
        "(loop := [], loop.append(loop))[0]": '["[circular reference]"]',
    }
    assert returned(use, expected) == list(expected.values())


def test_large_values_become_short_summaries_that_say_so(use):
    sizes = {
        "pd.DataFrame({'a': range(50_000), 'b': 'x' * 999})": "50,000 rows",
        "pd.DataFrame(np.zeros((30, 900)))": "900 columns",
        "pd.DataFrame({'text': ['x' * 99_999] * 9})": "9 rows",
        "{'inner': pd.Series(range(5_000))}": "5,000 rows",
        "np.ones((300, 300))": "90,000 values",
        "list(range(5_000))": "5,000 items",
        "dict.fromkeys(range(5_000))": "5,000 items",
        "[[0] * 900] * 900": "900 items",
        "itertools.count()": "more than 1,000 items",
    }
    for told, size in zip(returned(use, sizes), sizes.values(), strict=True):
        assert "only a summary" in told
        assert size in told
        assert len(told) < 5_000


def test_an_async_generator_is_collected(use):
    assert use("async def f():\n    yield 1\n    yield 2", {}).result == "[1, 2]"


def test_any_reader_but_a_model_gets_the_whole_value(client):
    def numbers():
        return range(5_000)

    program = ToolDef(tools=["numbers"], instructions="#!sys.call numbers")
    text = client.evaluate([program, numbers]).text()
    assert isinstance(text, JsonText)
    assert json.loads(text) == list(range(5_000))


def test_no_data_library_is_imported():
    code = """
import sys, gptmagic
def f(): return [object()]
program = gptmagic.ToolDef(tools=["f"], instructions="#!sys.call f")
gptmagic.GPTScript().evaluate([program, f]).text()
assert not {"numpy", "pandas", "matplotlib", "IPython"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_concurrent_calls_print_to_their_own_rows_and_other_threads_do_not(use, capsys):
    code = """
import asyncio, sys, threading
both = asyncio.Barrier(2)
async def f(word):
    print(word)
    await both.wait()
    print(word, file=sys.stderr)
    thread = threading.Thread(target=print, args=["elsewhere"])
    thread.start(); thread.join()
"""
    stream = sys.stdout
    rows = use(code, {"word": "one"}, {"word": "two"}).rows
    assert ["".join(row.stdout + row.stderr) for row in rows] == ["one\none\n", "two\ntwo\n"]
    assert capsys.readouterr().out.count("elsewhere") == 2
    assert sys.stdout is stream


def test_printing_is_bounded_and_the_traceback_still_shows(use):
    code = "def f():\n    for n in range(9_999): print(n)\n    1 / 0"
    (row,) = use(code, {}, flags="--max-tool-output 500").rows
    assert len("".join(row.stdout)) < 700
    assert "The rest is omitted" in "".join(row.stdout)
    assert "ZeroDivisionError" in "".join(row.stderr)


def test_displays_and_rich_results_go_to_the_row(use):
    code = f"""{IMPORTS}
from IPython.display import Markdown, display
def f():
    display(Markdown("**working**"))
    return pd.DataFrame({{"a": [1]}})
"""
    first, second = use(code, {}).rows[0].displays
    assert first["text/markdown"] == "**working**"
    assert "<table" in second["text/html"]


@pytest.mark.parametrize(
    "body",
    [
        "plt.plot([1, 2])",
        "return plt.subplots()",
        "return matplotlib.figure.Figure()",
        "import PIL.Image; return PIL.Image.new('RGB', (2, 2))",
    ],
)
def test_an_image_reaches_the_row_and_the_model_once_for_each_call(use, cell, body):
    called = use(f"{PLOTTING}def f(): {body}", {}, {})
    cell("plt.close('all')")
    for row, (_, image) in zip(called.rows, called.told, strict=True):
        (shown,) = row.displays
        assert image["image_url"]["url"] == f"data:image/png;base64,{shown['image/png']}"


def test_an_earlier_figure_stays_private(use, cell):
    assert use(f"{PLOTTING}plt.plot([1])\ndef f(): return 1", {}).result == "1"
    cell("plt.close('all')")
