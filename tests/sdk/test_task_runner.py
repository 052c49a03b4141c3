"""`gptmagic.setup`."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pydantic
import pytest

import gptmagic
from gptmagic.errors import AbortError, ModelError, OptionError

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}


class Number(pydantic.BaseModel):
    a: int


def double(a: int):
    return a * 2


def call_then_answer(request):
    done = request["messages"][-1]["role"] == "tool"
    return "[bold]Done[/oops]" if done else {"calls": [("double", {"a": 21})]}


@pytest.mark.parametrize("container", [dict, SimpleNamespace])
def test_a_plain_call_runs_and_shows(scripted, capsys, container):
    model = scripted(call_then_answer, environ=False)
    options = container(model="m1", base_url=model.base_url, api_key="k-1", system_prompt="#!Hi")
    ai = gptmagic.setup(options, lambda _: [double], lambda task, context: f"{task} {context}")

    result = ai("Double", 21)

    shown = capsys.readouterr().out
    for part in ['> double {"a": 21}', "< double 42", "[bold]Done[/oops]", "Total tokens", "36"]:
        assert part in shown
    assert [m["content"] for m in model.requests[0]["messages"]] == ["#!Hi", "Double 21"]
    assert (model.requests[0]["model"], model.headers[0]["Authorization"]) == ("m1", "Bearer k-1")
    assert (result.message, result.usage.total_tokens) == ("[bold]Done[/oops]", 36)
    assert [(call.name, call.output) for call in result.calls] == [("double", "42")]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "actions",
    [
        {"double": lambda a: a * 2},
        [{"name": "double", "fn": lambda a: a * 2, "parameters": SCHEMA}],
        {"double": {"fn": lambda args: args["a"] * 2, "parameters": SCHEMA}},
        {"double": {"fn": lambda args: args["a"] * 2, "parameters": SCHEMA, "parse": json.loads}},
        {"double": {"fn": double, "parameters": Number}},
        {"double": SimpleNamespace(fn=lambda n: n.a * 2, parse=Number.model_validate_json)},
    ],
)
def test_the_forms_of_actions(scripted, actions):
    scripted(call_then_answer)
    assert gptmagic.setup({}, lambda _: actions)("Go.").calls[0].output == "42"


@pytest.mark.parametrize("create_actions", [None, lambda _: None])
def test_no_actions(scripted, create_actions):
    model = scripted("Hello.")
    assert str(gptmagic.setup({}, create_actions)("Hi.")) == "Hello."
    assert "tools" not in model.requests[0]


def test_awaited_tasks_run_together_on_the_callers_loop(scripted):
    scripted(call_then_answer)

    def create_actions(barrier):
        async def double(a: int):
            await barrier.wait()
            return threading.current_thread().name

        return [double]

    async def build_prompt(task, _):
        return task

    async def main():
        barrier = asyncio.Barrier(2)
        ai = gptmagic.setup({}, create_actions, build_prompt)
        return await asyncio.gather(*[ai(task, barrier) for task in "ab"])

    names = {result.calls[0].output for result in asyncio.run(main())}
    assert names == {threading.current_thread().name}


def test_every_way_to_call_it_shows_the_task_once(scripted, capsys):
    scripted(call_then_answer)
    ai = gptmagic.setup({}, lambda _: [double])

    async def main():
        ai("unawaited")
        assert capsys.readouterr().out.count("Final message") == 1
        assert ai("read").calls
        await asyncio.create_task(ai("as a task"))

    asyncio.run(main())
    assert asyncio.run(ai("at the top")).calls
    assert capsys.readouterr().out.count("Final message") == 3


def test_blocking_the_loop_of_a_running_action_is_an_error_and_cancels_it(scripted):
    scripted(call_then_answer)

    async def main():
        started, ended = asyncio.Event(), asyncio.Event()

        async def double(a: int):
            try:
                started.set()
                await asyncio.sleep(99)
            finally:
                ended.set()

        result = gptmagic.setup({}, lambda _: [double])("Go.")
        await started.wait()
        with pytest.raises(gptmagic.GPTScriptError, match="await"):
            result.message  # noqa: B018
        await ended.wait()

    asyncio.run(main())


def test_an_interrupt_in_an_action_stops_the_task(scripted):
    scripted(call_then_answer)

    def interrupted(a):
        raise KeyboardInterrupt

    async def interrupted_later(a):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gptmagic.setup({}, lambda _: {"double": interrupted})("Go.")
    with pytest.raises(AbortError):
        gptmagic.setup({}, lambda _: {"double": interrupted_later})("Go.")


def test_failures_are_raised_as_they_are(scripted):
    scripted({"status": 400, "error": "refused"})
    with pytest.raises(ModelError, match="refused"):
        gptmagic.setup()("Go.")
    with pytest.raises(KeyError):
        gptmagic.setup({}, lambda context: context["page"])("Go.", {})
    with pytest.raises(OptionError, match="Did you mean 'description'"):
        gptmagic.setup({}, lambda _: [{"fn": double, "descripton": ""}])("Go.")
    with pytest.raises(OptionError, match="no option 'modle'"):
        gptmagic.setup({"modle": "m"})


def test_in_a_shell(scripted, cell, capsys):
    scripted(call_then_answer)
    cell("import gptmagic\nai = gptmagic.setup({}, lambda _: {'double': lambda a: a * 2})")
    cell("plain = ai('One.')\nawaited = await ai('Two.')")
    assert capsys.readouterr().out.count("< double 42") == 2


def test_the_set_up_functions_may_leave_out_the_context(scripted):
    model = scripted("Done.")
    gptmagic.setup({}, lambda: None, lambda task: f"Do {task}.")("sums", "unused")
    assert model.requests[0]["messages"][-1]["content"] == "Do sums."
    with pytest.raises(gptmagic.GPTScriptError, match=r"build_prompt must take \(task, context\)"):
        gptmagic.setup({}, None, lambda: "")
