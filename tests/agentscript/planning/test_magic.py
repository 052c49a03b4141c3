from pathlib import Path

import pytest

from gptmagic import load_run
from gptmagic.errors import DeniedError, OptionError, ScriptError, ToolError
from tests.agentscript.planning.replies import planning
from tests.notebook.page import Page

SETUP = """
items, priced = ["tar", "rope"], []
def price(item: str) -> int:
    priced.append(item)
    if len(priced) == stop_at:
        raise KeyboardInterrupt
    return len(item)
stop_at = None
"""
CELL = "%%agentscript --tools price --vars items --out prices"
PLAN = planning("console.log('Pricing')\nconst result = items.map(item => price(item))")


@pytest.fixture(autouse=True)
def _notebook(cell):
    cell(SETUP)


def test_the_terminal_shows_the_plan_once_and_asks(cell, shell, scripted, monkeypatch, capsys):
    scripted(PLAN)
    monkeypatch.setattr("builtins.input", lambda _: "n")
    with pytest.raises(DeniedError):
        cell(f"{CELL}\nPrice them.")
    assert shell.user_ns["priced"] == []
    capsys.readouterr()
    monkeypatch.setattr("builtins.input", lambda _: "y")
    cell(f"{CELL}\nPrice them.")
    assert shell.user_ns["prices"] == [3, 4]
    shown = capsys.readouterr().out
    assert shown.count("\n    const result = ") == 1
    assert "\nPricing\n" in shown


def test_code_needs_no_model_or_approval_and_can_use_defined_tools(cell, shell, capsys):
    cell("%%gptscript --define\nName: tide\n\n#!sys.echo\n14:05")
    cell("%%agentscript --code --ast --tools 'price, tide' --out r\nresult = [price('a'), tide()]")
    assert shell.user_ns["r"] == [1, "14:05"]
    assert '"type": "assign"' in capsys.readouterr().out


def test_an_unknown_name_has_the_cell_s_line_and_nothing_runs(cell, shell):
    with pytest.raises(ScriptError, match="line 3, column 1: `itmes` is not defined"):
        cell(f"{CELL} --code\nprice('a')\nitmes.pop()")
    assert shell.user_ns["priced"] == []


def test_an_interrupted_plan_resumes_from_its_file(cell, shell, scripted):
    model = scripted(PLAN)
    cell("stop_at = 2")
    with pytest.raises(KeyboardInterrupt):
        cell(f"{CELL} --yes --save-state plan.json\nPrice them.")
    for _ in range(2):
        cell(f"{CELL} --yes --resume plan.json")
    assert shell.user_ns["priced"] == ["tar", "rope", "rope"]
    assert shell.user_ns["prices"] == [3, 4]
    assert len(model.requests) == 1
    assert [step.output for step in load_run("plan.json").steps[-2:]] == ["3", "4"]


def test_saving_replaces_neither_another_file_nor_progress_with_none(cell):
    Path("data.csv").write_text("a,b")
    with pytest.raises(OptionError, match="holds something else"):
        cell(f"{CELL} --code --save-state data.csv\nprice('a')")
    cell(f"{CELL} --code --save-state plan.json\nprice('a')")
    with pytest.raises(ScriptError):
        cell(f"{CELL} --code --save-state plan.json\nprise('a')")
    assert [step.name for step in load_run("plan.json").steps] == ["price"]


def test_a_plan_is_saved_while_it_waits_for_approval(start_kernel):
    page = Page(start_kernel())
    page.run(SETUP)
    page.start(f"{CELL} --code --tools sys.exec --save-state s\nprice('a'); sys.exec('true')")
    page.until(lambda: page.buttons("Allow"))
    assert [step.name for step in load_run("s").steps] == ["price"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vars itmes", "Did you mean 'items'"),
        ("--limit step=5", "Did you mean 'steps'"),
        ("--limit steps=many", "whole number"),
        ("--resume gone.json", "no file gone.json"),
        ("--vars a.x,b.x", "would both be x"),
    ],
)
def test_wrong_flags_are_explained(cell, flags, message):
    with pytest.raises(OptionError, match=message):
        cell(f"%%agentscript {flags}\nGo.")


def test_with_nobody_there_it_needs_yes_and_saves_the_program(start_kernel, scripted):
    scripted(planning("const result = '<b>' + price('<i>')", words="<script>x</script>"))
    kernel = start_kernel()
    kernel.run(SETUP)
    refused = kernel.run(f"{CELL}\nGo.")
    assert "--yes" in refused.error
    assert "const result" in refused.text
    [output] = kernel.run(f"{CELL} --yes\nGo.").of_type("display_data")
    html = output["data"]["text/html"]
    assert "&lt;b&gt;3" in html
    assert "gm-listing" in html
    assert "<script>" not in html
    assert "<i>" not in html


def test_variables_keep_their_labels_and_gaps_or_the_cell_says_so(shell, cell, capsys):
    cell("import pandas as pd\nsales = pd.DataFrame({'units': [5, None]}, index=[2023, 2024])")
    cell("def report(): return sales")
    plan = "const result = [sales, report()]"
    cell(f"%%agentscript --code --vars sales --tools report --out got\n{plan}")
    rows = [{"index": 2023, "units": 5}, {"index": 2024, "units": None}]
    assert shell.user_ns["got"] == [rows, rows]
    cell("%%agentscript --code --vars sales.units\nconst result = units")
    assert "units: A Series loses its integer labels" in capsys.readouterr().out


def test_bytes_are_refused_and_not_replaced(cell):
    cell("def blob(): return b'\\xff'")
    with pytest.raises(ToolError, match="bytes that are not text"):
        cell("%%agentscript --code --tools blob\nconst result = blob()")
