"""Functions in a real kernel, whose cells run inside an event loop."""

import re

import pytest

from gptmagic.models.local import is_installed
from gptmagic.models.local.weights import locate
from gptmagic.testing import ScriptedModel
from tests.kernel import TIMEOUT, Kernel
from tests.support import eventually, require

CELL = "%%gptscript --out out --run run --disable-cache\nTools: f\n\nGo."
NESTING = """
import asyncio
order = []
def f():
    order.append(asyncio.run(asyncio.sleep(0.2, "function")))
    return "nested"
"""


def call_and_repeat(request):
    """Calls the only tool, and answers with its result."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"] if isinstance(last["content"], str) else "an image"
    return {"calls": [(request["tools"][0]["function"]["name"], {})]}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with ScriptedModel(call_and_repeat), Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


def printed(kernel, code):
    result = kernel.run(code)
    assert result.error is None
    return result.text.strip()


def answer(kernel, code):
    printed(kernel, code)
    printed(kernel, CELL)
    return printed(kernel, "print(out)")


def test_sqlite_is_on_its_own_thread(kernel):
    code = "import sqlite3\ndb = sqlite3.connect(':memory:')\nf = lambda: db.execute('select 6*7')"
    assert answer(kernel, code) == "[[42]]"


@pytest.mark.parametrize("ending", ["pass", "plt.show()"])
def test_a_plot_shows_in_the_row_and_not_below_the_cell(kernel, ending):
    printed(kernel, f"import matplotlib.pyplot as plt\ndef f(): plt.plot([1, 2]); {ending}")
    shown = kernel.run(CELL).of_type("display_data")
    assert not any("image/png" in content["data"] for content in shown)
    assert printed(kernel, "print(out, len(run.calls[1].displays))") == "an image 1"


@pytest.mark.parametrize(
    ("prefix", "wait"), [("", "time.sleep(99)"), ("async ", "await asyncio.sleep(99)")]
)
def test_interrupt_stops_the_function_and_the_run(kernel, tmp_path, prefix, wait):
    started, ended = tmp_path / "started", tmp_path / "ended"
    code = f"""
import asyncio, pathlib, time
{prefix}def f():
    try:
        pathlib.Path({str(started)!r}).touch()
        {wait}
    finally:
        pathlib.Path({str(ended)!r}).touch()
"""
    printed(kernel, code)
    cell = kernel.send(CELL)
    eventually(started.exists)
    kernel.manager.interrupt_kernel()
    assert kernel.result(cell).reply["status"] == "error"
    eventually(ended.exists)
    assert printed(kernel, "print(run.state)") == "error"
    assert answer(kernel, "def f(): return 'again'") == "again"


@pytest.mark.parametrize("outer", ["", "async "])
@pytest.mark.parametrize("inner", ["", "async "])
def test_a_function_may_start_a_run(kernel, outer, inner):
    code = f"""
import gptmagic
{inner}def g(): return "inner"
{outer}def f():
    with gptmagic.GPTScript(cache=False) as client:
        return client.evaluate([gptmagic.ToolDef(tools=["g"], instructions="Go."), g]).text()
"""
    assert answer(kernel, code) == "inner"


def test_a_function_may_run_a_magic(kernel):
    code = r"""
def g(): return "inner"
def f():
    get_ipython().run_cell_magic("gptscript", "--out nested", "Tools: g\n\nGo.")
    return nested
"""
    assert answer(kernel, code) == "inner"


def test_a_function_may_ask_for_input(kernel):
    printed(kernel, "def f(): return input('Name? ')")
    cell = kernel.send(CELL, attended=True)
    assert kernel.client.get_stdin_msg(timeout=TIMEOUT)["content"]["prompt"] == "Name? "
    kernel.client.input("Ada")
    assert kernel.result(cell).error is None
    assert printed(kernel, "print(out)") == "Ada"


def test_a_later_cell_may_wait_for_a_run_with_an_async_function(kernel, tmp_path):
    started = tmp_path / "started"
    code = f"""
import asyncio, gptmagic, pathlib
async def f():
    pathlib.Path({str(started)!r}).touch()
    while not is_awaited:
        await asyncio.sleep(0.01)
    return "slept"
is_awaited = False
run = gptmagic.GPTScript().evaluate([gptmagic.ToolDef(tools=["f"], instructions="Sleep."), f])
"""
    printed(kernel, code)
    eventually(started.exists)
    assert printed(kernel, "is_awaited = True; print(run.text())") == "slept"


def test_the_task_runner_plain_and_awaited(kernel):
    code = """
import asyncio, gptmagic
async def where(): return "home" if asyncio.get_running_loop() is loop else "away"
loop = asyncio.get_running_loop()
ai = gptmagic.setup(None, lambda context: [where])
"""
    printed(kernel, code)
    assert "away" in printed(kernel, "result = ai('Where?')")
    assert "home" in printed(kernel, "result = await ai('Where?')")


def test_asyncio_run_names_the_setting(kernel):
    assert "%config GPTMagic.nest_asyncio = True" in answer(kernel, NESTING)


@pytest.mark.parametrize(
    "setting",
    ["%config GPTMagic.nest_asyncio = True", "import nest_asyncio2; nest_asyncio2.apply()"],
)
def test_with_nested_loops_queued_cells_keep_their_order(scripted, start_kernel, setting):
    scripted(call_and_repeat)
    kernel = start_kernel()
    sources = [setting, NESTING, CELL, "order.append(out)", CELL, "order.append('last')"]
    for cell in [kernel.send(source) for source in sources]:
        assert kernel.result(cell).error is None
    assert printed(kernel, "print(*order)") == "function nested function last"
    assert answer(kernel, "async def f(): return await asyncio.sleep(0, 'async')") == "async"


def test_the_embedded_model_answers_from_a_data_frame(cell, shell, monkeypatch):
    require(
        is_installed() and locate("local").is_present,
        "the embedded model is not prepared: run `python -m gptmagic.models.local`",
    )
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "GPTSCRIPT_DEFAULT_MODEL"):
        monkeypatch.delenv(name, raising=False)
    cell('''
import pandas as pd
sales = pd.DataFrame({"city": ["Oslo", "Bergen", "Bergen"], "units": [90, 412, 325]})
def units_sold(city: str) -> int:
    """Get the number of units sold in a city.

    Args:
        city: The name of the city.
    """
    return sales[sales.city == city].units.sum()
''')
    cell("%%gptscript --out out\nTools: units_sold\n\nHow many units were sold in Bergen?")
    assert re.search(r"\b737\b", shell.user_ns["out"])
