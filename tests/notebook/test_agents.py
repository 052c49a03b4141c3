"""Agents and batches in a notebook: what they take from it, and what they show."""

import inspect
import json

import pytest

from gptmagic import Agent, GPTScriptError
from gptmagic.views.runs import render
from tests.support import calling, tool_results


def echo(request):
    text = request["messages"][-1]["content"]
    return {"status": 400, "error": f"spoilt {text}"} if "bad" in text else text


def test_as_binds_an_agent_that_uses_the_notebook_as_it_is_at_each_call(shell, cell, scripted):
    model = scripted(calling(("depth", {})), "12")
    program = "Param: unit: of length\nParam: port: a port\nTools: depth\nContext: brief\nSound."
    cell(f"%%gptscript --as sound --schema int -p unit=metres\n{program}")
    assert not model.requests
    assert str(inspect.signature(shell.user_ns["sound"])) == "(port, unit='metres') -> int"
    cell("%%gptscript --define\nName: brief\n#!sys.echo\nBe brief.")
    cell("%config GPTMagic.default_model = 'configured'\ndef depth(): return 12")
    cell("answer = sound('Bergen')")
    first = model.requests[0]
    assert (shell.user_ns["answer"], first["model"]) == (12, "configured")
    assert tool_results(model) == ["12"]
    assert "Be brief." in first["messages"][0]["content"]
    assert json.loads(first["messages"][1]["content"]) == {"unit": "metres", "port": "Bergen"}


def test_as_takes_no_flag_of_a_run(cell):
    with pytest.raises(GPTScriptError, match="takes no --out"):
        cell("%%gptscript --as agent --out answer\nGo.")


def test_the_calls_of_a_cell_share_a_view(cell, scripted, capsys):
    scripted(echo)
    cell("%%gptscript --as say\nRepeat.")
    cell("for word in 'ab': say(word)\nc = say.using(quiet=True)('c')")
    assert capsys.readouterr().out.split("\n")[:3] == [
        "✓ say('a') → a",
        "✓ say('b') → b",
        "scripted · 22 prompt + 14 completion = 36 tokens",
    ]


def test_a_cells_flags_reach_an_agent_among_its_tools(cell, scripted):
    model = scripted(calling(("say", {"input": "Ahoy"})), "Ahoy", "Done.")
    cell("%config GPTMagic.default_model = 'configured'")
    cell("%%gptscript --as say\nRepeat.")
    cell("%%gptscript --model flagged\nTools: say\nGo.")
    assert [request["model"] for request in model.requests] == ["flagged"] * 3
    assert model.requests[1]["messages"][-1]["content"] == "Ahoy"


def test_a_displayed_run_shows_its_trace(shell, cell, scripted):
    scripted(calling(("timeNow", {})), "<b>Noon")
    cell("%%gptscript --run run\nTools: sys.time.now\nWhen?")
    data, _ = shell.display_formatter.format(shell.user_ns["run"])
    assert "sys.time.now" in data["text/plain"]
    assert "sys.time.now" in data["text/html"]


def test_a_saved_table_is_small_and_names_every_failed_row_first(scripted):
    scripted(echo)
    rows = [f"bad <i>{n}" if n % 5 == 4 else "long " * 2_000 for n in range(120)]
    batch = Agent("Go.").each(rows)
    batch.wait()
    html, text = render(batch, repeatable=True)
    assert len(html) < 100_000
    assert "<i>" not in html
    assert html.index("<b>4</b>") < html.index("<b>9</b>")
    assert "<b>0</b>" not in html
    assert all(str(n) in text for n in range(4, 120, 5))


def test_a_dry_run_counts_the_rows(shell, cell, capsys):
    shell.user_ns["rows"] = range(1_200)
    cell("%%gptscript --each rows --dry-run\nGo.")
    assert "1,200 rows" in capsys.readouterr().out
