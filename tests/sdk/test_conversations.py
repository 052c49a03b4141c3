"""A row with `turns` is a whole conversation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gptmagic import Agent, GPTScriptError
from gptmagic.evals.scoring import steps_for_a_judge
from tests.support import calling

CHAT = "Chat: true\n\nHelp."
TURNS = ["Hello", "Bye"]


def echo(request):
    return " + ".join(m["content"] for m in request["messages"] if m["role"] == "user")


@pytest.mark.parametrize(
    "rows",
    [
        [{"id": 1, "turns": TURNS}],
        [TURNS],
        pd.DataFrame({"turns": [np.array(TURNS)]}),
        pd.DataFrame({"Turns": [repr(TURNS)]}),
        pd.Series([TURNS], name="turns"),
        pl.DataFrame({"turns": [TURNS]}),
    ],
)
def test_the_answer_is_that_of_the_last_turn(scripted, rows):
    scripted(echo)
    assert list(Agent(CHAT).each(rows).answers) == ["Hello + Bye"]


def test_other_fields_fill_the_parameters_and_a_parameter_named_turns_stays_one(scripted):
    scripted(echo)
    chat = Agent(f"Param: name: the customer\n{CHAT}")
    said = ['{"name":"Ann","input":"Hello"} + Bye']
    assert chat.each([{"name": "Ann", "email": "a@x.org", "turns": TURNS}]).answers == said
    assert chat.each([{"turns": TURNS}], name="Ann").answers == said
    for program in ("Param: turns: a transcript\n\nJudge.", "Judge."):
        assert Agent(program).each([{"turns": TURNS}]).answers == ['{"turns":["Hello","Bye"]}']


def test_one_run_has_all_turns_and_is_retried_forked_and_cached(scripted):
    noted, failures = [], [{"status": 400, "error": "Down."}]

    def note(text: str) -> str:
        noted.append(text)
        return "Noted."

    def reply(request):
        last = request["messages"][-1]
        if last["role"] == "user":
            return calling(("note", {"text": last["content"]}))
        return failures.pop() if failures and len(noted) == 2 else echo(request)

    model, chat = scripted(reply), Agent(f"Tools: note\n{CHAT}", note)
    batch = chat.each([{"turns": TURNS}])
    assert batch.runs[0].error
    run = batch.retry().runs[0]
    assert (run.answer, noted, len(model.requests)) == ("Hello + Bye", TURNS, 5)
    assert [step.arguments for step in run.steps if step.kind == "tool"] == [
        {"text": t} for t in TURNS
    ]
    assert [call.name for call in run.calls] == ["main", "note"] * 2
    fork = run.fork(4, output="Lost.")
    assert (fork.text(), noted, len(model.requests)) == ("Hello + Bye", TURNS, 6)
    assert run.next_chat("Wait").text() == "Hello + Bye + Wait"
    asked = len(model.requests)
    assert (chat.each([{"turns": TURNS}]).answers, len(model.requests)) == (["Hello + Bye"], asked)


def test_a_later_turn_follows_a_change_to_an_earlier_one(scripted):
    account = []

    def add(amount: int) -> int:
        account.append(amount)
        return sum(account)

    def reply(request):
        last = request["messages"][-1]
        return (
            calling(("add", {"amount": int(last["content"])}))
            if last["role"] == "user"
            else last["content"]
        )

    scripted(reply)
    run = Agent(f"Tools: add\n{CHAT}", add, confirm=False).each([{"turns": ["1", "2"]}]).runs[0]
    assert (run.answer, run.usage.total_tokens) == ("3", 4 * 18)
    account.clear()
    assert run.fork(1, input={"amount": 10}).text() == "12"


def test_a_limit_counts_all_turns(scripted):
    scripted(echo)
    assert "max_requests" in str(Agent(CHAT, max_requests=1).each([TURNS]).runs[0].error)


def test_a_chat_that_finishes_early_fails_its_row(scripted):
    scripted(calling(("chatFinish", {"return": "Goodbye."})))
    run = Agent(f"Tools: sys.chat.finish\n{CHAT}").each([TURNS]).runs[0]
    assert str(run.error) == "The chat finished after turn 1 of 2, so nobody answered 'Bye'."


@pytest.mark.parametrize(
    "turns", ["Hello", [], None, ["Hello", None], "['a' 'b']", [{"role": "user", "content": "a"}]]
)
def test_turns_of_another_form_are_refused_before_any_request(scripted, turns):
    model = scripted(echo)
    with pytest.raises(GPTScriptError, match="The turns of row 1 must be a list of the user's"):
        Agent(CHAT).each([{"turns": TURNS}, {"turns": turns}]).text()
    assert not model.requests


def test_a_cell_and_the_command_take_turns(scripted, shell, cell, command):
    scripted(echo)
    shell.user_ns["rows"] = [{"turns": TURNS}]
    cell(f"%%gptscript --each rows --out answers\n{CHAT}")
    assert shell.user_ns["answers"] == ["Hello + Bye"]
    Path("chat.gpt").write_text(CHAT)
    pd.DataFrame({"id": [1], "turns": [json.dumps(TURNS)]}).to_csv("rows.csv", index=False)
    status, out, _ = command(["--each", "rows.csv", "chat.gpt"])
    assert (status, json.loads(out.splitlines()[-1])["answer"]) == (0, "Hello + Bye")


def test_a_call_has_one_name_and_one_form_of_arguments(scripted, allow_all):
    def read(page: int) -> str:
        return "A page."

    Path("note").write_text("Hi")
    asked = [("read0", {"page": 1}), ("read", {"filename": "note"}), ("sumUp", "Be brief")]
    scripted(calling(*asked), "Short.", "Done.")
    text = "Tools: sys.read, read, sum_up\n\nGo.\n---\nName: sum_up\n\nSum up."
    run = Agent(text, read).start("Go")
    run.text()
    calls = [
        {"name": "read", "arguments": {"page": 1}},
        {"name": "sys.read", "arguments": {"filename": "note"}},
        {"name": "sum_up", "arguments": {"input": "Be brief"}},
    ]
    tools, judged = [s for s in run.steps if s.kind == "tool"], steps_for_a_judge(run)
    assert run.steps[0].calls == judged[0]["calls"] == calls
    for records in (tools, run.calls[1:]):
        assert [{"name": r.name, "arguments": r.arguments} for r in records] == calls
    assert [s["arguments"] for s in judged if s["kind"] == "tool"] == [
        c["arguments"] for c in calls
    ]
