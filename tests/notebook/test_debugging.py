"""Forks, resumed runs and pauses in cells, where there is no widget."""

import html
import json
import re
import time

import pytest

from gptmagic import Agent, load_run
from gptmagic.engine.events import CallConfirm
from gptmagic.errors import AbortError, OptionError
from gptmagic.notebook.widget.naming import Names
from gptmagic.tools.base import Pause
from gptmagic.views import cards, step_editor
from gptmagic.views.cards import Draft
from tests.notebook.page import Page
from tests.support import calling, tool_results

SETUP = "done = []\ndef act(what: str) -> str:\n    done.append(what)\n    return f'did {what}'"
PROMPT = "Tools: act\n\nGo."
ACT = calling(("act", {"what": "a"}))


def fields_of(card):
    fields = re.findall(r'<textarea name="([^"]+)"[^>]*>\n(.*?)</textarea>', card, re.DOTALL)
    return {name: html.unescape(text) for name, text in fields}


@pytest.fixture
def typing(cell, monkeypatch):
    cell(SETUP)

    def type_lines(*lines):
        rest = iter(lines)
        monkeypatch.setattr("builtins.input", lambda _="": next(rest))

    return type_lines


def test_a_fork_in_a_cell_is_shown_once_asks_as_usual_and_binds_nothing(
    cell, shell, scripted, typing, capsys
):
    scripted(ACT, "Done.", "Other.")
    typing("y", "y")
    cell(f"%%gptscript --confirm --run run --out answer\n{PROMPT}")
    capsys.readouterr()
    cell("run.fork(run.steps[1], input={'what': 'b'})")
    shown = capsys.readouterr().out
    assert (shown.count("Other."), shown.count("[edited]")) == (1, 1)
    assert "act(what='b')" in shown
    assert (shell.user_ns["done"], shell.user_ns["answer"]) == (["a", "b"], "Done.")


def test_an_edited_cell_keeps_the_effects_of_the_run_that_it_resumes(cell, shell, scripted, typing):
    model = scripted(ACT, "Done.", ACT, "Brief.")
    cell(f"%%gptscript --run run\n{PROMPT}")
    cell(f"%%gptscript --resume run --out answer\n{PROMPT} Be brief.")
    assert (shell.user_ns["done"], shell.user_ns["answer"]) == (["a"], "Brief.")
    assert tool_results(model) == ["did a"]


def test_a_terminal_steps_edits_and_answers_in_text(cell, shell, typing, capsys):
    typing("a", 'act({"what": "a"})', "e", "{oops", "e", '{"what": "b"}', "a", "Mine (really).")
    cell(f"%%gptscript --step --out answer\n{PROMPT}")
    assert (shell.user_ns["done"], shell.user_ns["answer"]) == (["b"], "Mine (really).")
    assert "That is not JSON" in capsys.readouterr().out


def test_quitting_at_a_breakpoint_stops_before_the_call(cell, shell, scripted, typing):
    scripted(ACT)
    typing("q")
    with pytest.raises(AbortError):
        cell(f"%%gptscript --break act\n{PROMPT}")
    with pytest.raises(OptionError, match="Did you mean 'act'"):
        cell(f"%%gptscript --break acts\n{PROMPT}")
    assert shell.user_ns["done"] == []


def test_with_nobody_there_the_flags_are_an_error_and_a_fork_is_compared(start_kernel, scripted):
    model = scripted(ACT, "It is done.", "It is refused.")
    kernel = start_kernel()
    kernel.run(SETUP)
    assert "nobody is there" in kernel.run(f"%%gptscript --yes --break act\n{PROMPT}").error
    assert not model.requests
    kernel.run(f"%%gptscript --run run\n{PROMPT}")
    [output] = kernel.run("run.fork(1, output='no')").of_type("display_data")
    assert '<ins class="gm-ins">refused</ins>' in output["data"]["text/html"]
    assert "[function, edited] → no" in output["data"]["text/plain"]


def test_a_question_in_the_fork_of_a_row_names_that_row(cell, scripted, typing, capsys):
    scripted(ACT, "Done.", "Other.")
    typing("y", "y")
    cell("import pandas\nrows = pandas.Series(['one'], index=['Ann'])")
    cell(f"%%gptscript --confirm --each rows --run batch\n{PROMPT}")
    capsys.readouterr()
    cell("batch.runs[0].fork(1, input={'what': 'b'})")
    assert "Row Ann\nact" in capsys.readouterr().out


def test_a_paused_request_is_edited_with_a_label_for_each_image():
    url = "data:image/png;base64," + "AAAA" * 500
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    pause = Pause("Send this request", json.dumps({"messages": messages}), is_request=True)
    question, draft = CallConfirm("1", "q", "main", "", pause), Draft("edit")
    shown = fields_of(cards.card("card", question, {}, draft))["messages"]
    assert "[image 1, " in shown
    assert cards.press(question, "allow", {"messages": shown}, {}, draft).input is None
    edited = {"messages": shown.replace("user", "system")}
    verdict = cards.press(question, "allow", edited, {}, draft)
    assert verdict.input == [{**messages[0], "role": "system"}]


def test_a_quiet_fork_shows_only_its_answer(cell, scripted, typing, capsys):
    scripted(ACT, "Done.", "Other.")
    cell(f"%%gptscript --run run\n{PROMPT}")
    capsys.readouterr()
    cell("run.fork(1, output='no', quiet=True)")
    assert capsys.readouterr().out.partition("Out[")[0] == "Other.\n"


@pytest.mark.parametrize("flag", ["--break act", "--confirm"])
def test_a_calls_time_leaves_out_its_wait_for_the_user(cell, shell, scripted, monkeypatch, flag):
    scripted(calling(("act", {"what": "a"}), ("act", {"what": "b"})), "Done.")
    command = "---\nName: act\nParam: what: What\n\n#!/bin/sh\ntrue"
    monkeypatch.setattr("builtins.input", lambda _="": time.sleep(0.4) or "y" * ("conf" in flag))
    cell(f"%%gptscript {flag} --run run --save-state run.jsonl\n{PROMPT}\n{command}")
    for run in (shell.user_ns["run"], load_run("run.jsonl")):
        main, *tools = run.calls
        assert [call.seconds < 0.4 <= call.waited for call in tools] == [True, True]
        assert main.waited > 0.7


def test_a_forks_line_reaches_its_parent_from_the_users_variables():
    agent = Agent("#!sys.echo\nHi")
    batch, run, other = agent.each(["a", "b"]), agent.start(), agent.each(["c"])
    namespace = {"_": other, "Out": {1: other}, "batches": {"old": batch}, "runs": [run]}
    names = Names(namespace)
    assert names.find(batch.runs[1], batch.runs[1]) == ("batches['old'].runs[1]", "")
    assert names.find(run, run) == ("runs[0]", "")
    for _ in range(2):
        expression, advice = names.find(other.runs[0], other)
        assert (expression, namespace["batch1"]) == ("batch1.runs[0]", other)
        assert advice.startswith("No cell defines batch1.")


def test_the_code_in_a_replys_calls_is_edited_as_code(scripted, client):
    scripted(calling(("a", {"code": "x\ny", "n": 1}), ("a", {"code": 'print("z")'})), "Done.")
    run = client.evaluate("Tools: a\n\nGo.\n---\nName: a\nParam: code: Code\n\n#!sys.echo\nok")
    run.wait()
    values = fields_of(step_editor.card("editor", run.steps[0], [], Draft()))
    assert (values["text code"], values["text code 2"]) == ("x\ny", 'print("z")')
    assert step_editor.changes(run.steps[0], values) == {}
    changed = step_editor.changes(run.steps[0], {**values, "text code 2": '"\\'})
    assert changed["output"]["calls"] == [("a", {"code": "x\ny", "n": 1}), ("a", {"code": '"\\'})]


def test_the_rows_of_an_old_output_open_for_as_long_as_a_variable_has_them(start_kernel):
    page = Page(start_kernel())
    page.run("import gc, gptmagic\nagent = gptmagic.Agent('#!sys.echo\\n' + 'word ' * 9000)")
    page.run("batch = agent.each('a b'.split()); batch.wait();")
    [widget] = page.widgets
    run_id = re.findall(r'data-unsaved="(\w+)"', str(page.outputs))[-1]
    page.run("run = gptmagic.Agent('#!sys.echo\\nHi').start(); run.wait();")
    page.run("for _ in range(21): display(run)")
    page.run("gc.collect();")
    page._send(widget, action="open", target=run_id)
    page.until(lambda: "word word" in page.live)
    page.run("del batch; gc.collect(); display(run)")
    assert widget not in page.widgets
