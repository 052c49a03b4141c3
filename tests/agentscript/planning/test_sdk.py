import json
import subprocess
import sys
from pathlib import Path

import pytest

from gptmagic import RunEventType, ToolDef, tool
from gptmagic.agentscript import Limits
from gptmagic.errors import (
    AbortError,
    DeniedError,
    LimitError,
    ModelError,
    OptionError,
    ScriptError,
    ToolError,
)
from gptmagic.runtime.threads import engine_loop
from tests.agentscript.planning.replies import planning, told
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("allow_all")
SAVED_V1 = Path(__file__).with_name("saved_plan_v1.json")


def price(item: str) -> int:
    """The price of an item."""
    return len(item)


def test_a_task_over_100_items_makes_one_request_that_holds_none_of_them(client, scripted):
    model = scripted(planning("const result = items.map(price).reduce((a, b) => a + b)"))
    items = [f"item-{number:03}" for number in range(100)]
    run = client.plan("Add up the prices.", [price], {"items": items})
    assert run.json() == run.plan.result == 800
    assert run.plan.text == "Look it up."
    assert len(model.requests) == 1
    assert "Add up the prices." in told(model)
    assert "item-0" not in told(model)
    assert [call.name for call in run.calls] == ["plan", "planner", *["price"] * 100]


def test_the_plan_is_cached_for_other_data_of_its_shape(client, scripted):
    model = scripted(planning("const result = items.length"))
    for items in (["a"], ["b", "c"]):
        assert client.plan("Count.", variables={"items": items}).json() == len(items)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (planning("const result = prise('tar')"), "`prise` is not defined. Did you mean `price`?"),
        (planning("const result = price('tar'"), "line 1, column"),
        (planning("function price() { return 1 }"), "`price` exists already"),
        (planning("declare const price: number"), "no statements"),
        (planning("try { const result = price('a') } catch {}"), "at the top level"),
        ("Sorry", "No code found"),
    ],
)
def test_a_plan_that_cannot_start_goes_back_to_the_model(client, scripted, reply, problem):
    model = scripted(reply, "const result = price('tar')")
    assert client.plan("Price tar.", [price]).json() == 3
    *_, attempt, complaint = model.requests[1]["messages"]
    assert attempt["content"] == reply
    assert problem in complaint["content"]


def test_half_a_reply_never_runs_and_repeated_declarations_do_no_harm(client, scripted):
    whole = "```ts\ndeclare const x: number\n```\n```js\nconst result = 2\n```"
    scripted({"text": "```js\nlet result = 1", "finish": "length"}, whole)
    assert client.plan("Go.").json() == 2


def test_after_two_repairs_the_run_fails_with_nothing_run(client, scripted):
    model = scripted(lambda _: planning("price('tar'); nope()"))
    run = client.plan("Price tar.", [price])
    with pytest.raises(ModelError, match=r"(?s)--code.*`nope` is not defined"):
        run.text()
    assert len(model.requests) == 3
    assert [call.name for call in run.calls] == ["plan", "planner", "repair", "repair"]


def test_every_kind_of_tool_works(client, scripted):
    scripted(lambda request: json.dumps({"got": request["messages"][-1]["content"]}))
    Path("note.txt").write_text("low tide")
    Path("fetch-page.gpt").write_text("Param: url: Where\n\n#!/bin/sh\nprintf %s $URL")
    echo = ToolDef(name="new", instructions="Echo.", json_response=True)
    code = "const result = [sys.read('note.txt'), fetchPage('x'), _new('hi').got, cost('tar')]"
    tools = ["sys.read", "fetch-page.gpt", echo, tool(lambda item: 7, name="cost")]
    assert client.plan(tools=tools, code=code).json() == ["low tide", "x", "hi", 7]


def test_a_tool_s_shared_context_reaches_the_planner(client, scripted):
    model = scripted(planning("const result = 1"))
    Path("kit.gpt").write_text("Share Context: rule\n---\nName: rule\n\n#!sys.echo\nBe metric.")
    client.plan("Go.", ["kit.gpt"]).text()
    assert "Be metric." in told(model)


def test_a_failed_call_can_be_caught_and_otherwise_names_its_line(client):
    caught = "try { price() } catch (error) { var result = error.message }"
    assert "item: Field required" in client.plan(tools=[price], code=caught).text()
    with pytest.raises(ToolError, match=r"line 2: price failed: price\(item\) cannot take 2"):
        client.plan(tools=[price], code="\nprice('a', 'b')").text()


@pytest.mark.parametrize(("in_order", "started"), [(False, 2), (True, 1)])
def test_calls_overlap_unless_they_are_forced_into_order(client, in_order, started):
    run = client.plan(
        tools=["sys.exec"],
        code="await Promise.all([sys.exec('true'), sys.exec('true')])",
        force_sequential=in_order,
    )
    run.text()
    kinds = [event.type for event in run.events()]
    assert kinds[: kinds.index("callFinish")].count("callStart") == 1 + started


def test_nothing_runs_until_the_plan_is_approved(client, scripted):
    scripted(planning("sys.write('out.txt', 'x')"))
    run = client.plan("Write.", ["sys.write"], confirm=True)
    run.on(RunEventType.CALL_CONFIRM, lambda event: client.confirm(event.id, accept=False))
    with pytest.raises(DeniedError, match="cancelled"):
        run.text()
    assert not Path("out.txt").exists()


def test_an_edit_that_cannot_start_comes_back(client, scripted):
    scripted(planning("const result = 1"))
    edits, problems = iter(["const result = two", "const result = 2"]), []

    def edit(event):
        problems.append(event.approval.problem)
        client.confirm(event.id, code=next(edits))

    run = client.plan("Go.", confirm=True)
    run.on(RunEventType.CALL_CONFIRM, edit)
    assert run.json() == 2
    assert problems[0] == ""
    assert "`two` is not defined" in problems[1]

    stubborn = client.plan("Go.", confirm=True)
    stubborn.on(RunEventType.CALL_CONFIRM, lambda event: client.confirm(event.id, code="two"))
    with pytest.raises(ScriptError, match="`two` is not defined"):
        stubborn.text()


def test_a_run_that_waits_for_approval_resumes_in_a_new_process(client, scripted):
    scripted(planning("for (const n of names) sys.append('log', n); const result = 'done'"))
    run = client.plan("Log.", ["sys.append"], {"names": ["a", "b", "c"]}, confirm=True)
    questions = (event for event in run if event.type == "callConfirm")
    for _ in ("the plan", "a", "b"):
        client.confirm(next(questions).id)
    next(questions)
    state = run.plan.state
    run.abort()
    assert isinstance(run.error, AbortError)

    script = "import gptmagic, sys; print(gptmagic.GPTScript().plan(tools=['sys.append'], state=sys.argv[1]).text())"  # noqa: E501
    assert subprocess.check_output([sys.executable, "-c", script, state], text=True) == "done\n"
    assert Path("log").read_text() == "abc"


def test_a_saved_plan_of_version_1_opens_and_asks_again(client):
    run = client.plan(tools=[price], state=SAVED_V1.read_text(), confirm="risky")
    review = next(event for event in run if event.type == "callConfirm")
    assert (review.approval.plan, review.approval.is_editable) == ("Price both.", False)
    client.confirm(review.id)
    assert run.json() == [99, 4]


def test_a_resumed_run_retries_the_failure_that_ended_it_and_no_other(client):
    made = []

    def step(name: str):
        made.append(name)
        if name == "caught" or made.count("flaky") == 1:
            raise ConnectionError

    code = "try { step('caught') } catch {}\nstep('fine'); step('flaky'); result = 'done'"
    first = client.plan(tools=[step], code=code)
    with pytest.raises(ToolError):
        first.text()
    assert client.plan(tools=[step], state=first.plan.state).text() == "done"
    assert made == ["caught", "fine", "flaky", "flaky"]


def test_a_function_that_ends_after_its_call_was_cancelled_is_not_repeated(client):
    made = []

    def step(number: int):
        made.append(number)
        if len(made) == 2:
            # As a stop does before it interrupts the function.
            engine_loop().call_soon_threadsafe(
                (task := first.lifecycle.context.user_thread._task).cancel
            )
            eventually(task.cancelling)

    first = client.plan(tools=[step], code="await Promise.all([1, 2, 3].map(n => step(n)))")
    with pytest.raises(AbortError):
        first.text()
    client.plan(tools=[step], state=first.plan.state).text()
    assert made == [1, 2, 3]


def test_a_secret_stays_out_of_the_saved_plan_which_then_refuses_to_go_on(client):
    key = "sk-0123456789"
    leak = tool(lambda: {key: key}, name="leak")
    run = client.plan(tools=[leak], code="result = leak()", api_key=key)
    assert run.json() == {key: key}
    assert key not in run.plan.state
    with pytest.raises(OptionError, match="held a secret"):
        client.plan(tools=[leak], state=run.plan.state).text()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, OptionError, "nothing to do"),
        ({"code": "1", "variables": {"new": 1}}, OptionError, "'new' cannot be"),
        ({"code": "1", "variables": {"x": object()}}, OptionError, "not data"),
        ({"code": "1", "variables": {"id": 2**53 + 1}}, OptionError, "as a string"),
        ({"code": "1", "tools": [price], "variables": {"price": 1}}, OptionError, "both a tool"),
        ({"code": "1", "tools": ["sys.raed"]}, ScriptError, "sys.read"),
        ({"code": "1", "tools": [ToolDef()]}, OptionError, "needs a name"),
        ({"code": "1", "state": SAVED_V1.read_text()}, OptionError, "another program"),
        ({"state": "[]"}, OptionError, "not a saved"),
        ({"code": "for (;;);", "limits": Limits(steps=99)}, LimitError, "--limit steps"),
    ],
)
def test_mistakes_are_explained(client, arguments, error, message):
    with pytest.raises(error, match=message):
        client.plan(**arguments).text()
