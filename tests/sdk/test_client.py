import asyncio
import os
import threading
from pathlib import Path

import psutil
import pytest

import gptmagic
from gptmagic import GPTScript, GPTScriptError, RunEventType, RunState, ToolDef
from tests.support import calling, eventually

PING = "Tools: ping\nGo.\n---\nName: ping\n#!sys.echo\npong"
SLEEPER = "#!/bin/sh\nsleep 600 & echo $!; wait"


def test_the_public_names():
    assert gptmagic.__all__ == [
        *("Agent", "Batch", "GPTScript", "GPTScriptError", "GPTScriptWarning"),
        *("Improvement", "Report", "Retry", "Run"),
        *("RunEventType", "RunState", "ToolDef", "compare", "has_sandbox"),
        *("improve", "load_ipython_extension"),
        *("load_run", "setup", "tool", "unload_ipython_extension"),
    ]
    assert all(getattr(gptmagic, name) for name in gptmagic.__all__)
    assert list(RunState) == ["creating", "running", "continue", "finished", "error"]
    assert list(RunEventType) == [
        *("event", "runStart", "callStart", "callChat", "callProgress", "callSubCalls"),
        *("callConfirm", "callContinue", "callFinish", "prompt", "runFinish"),
    ]


def test_events_come_in_order_and_a_late_handler_gets_them_all(client, scripted):
    scripted(calling(("ping", {})), "ok")
    run = client.evaluate(PING)
    early, late = [], []
    run.on(RunEventType.EVENT, early.append)
    run.text()
    run.on(RunEventType.EVENT, late.append)
    assert early == late == list(run)
    assert [event.type for event in late] == [
        *("runStart", "callStart", "callChat", "callChat", "callSubCalls", "callStart"),
        *("callFinish", "callContinue", "callChat", "callProgress", "callChat", "callFinish"),
        "runFinish",
    ]


def test_async_code_awaits_iterates_and_handles_on_its_own_loop(client, scripted):
    scripted(calling(("ping", {})), "ok", "blocking")

    async def main():
        loops = []

        async def note(event):
            loops.append(asyncio.get_running_loop())

        run = client.evaluate(PING)
        run.on("callFinish", note)
        types = [event.type async for event in run]
        assert (await run, types[-1]) == ("ok", "runFinish")
        assert loops == [asyncio.get_running_loop()] * 2
        blocking = client.evaluate("Go.")
        blocking.on("callFinish", note)
        assert (blocking.text(), len(loops)) == ("blocking", 3)

    asyncio.run(main())


def test_a_handler_may_wait_for_its_own_run_or_another(client):
    run, seen = client.evaluate("#!sys.echo\nouter"), []

    async def also(event):
        seen.append(await run)

    run.on("runStart", lambda event: seen.append(client.evaluate("#!sys.echo\ninner").text()))
    run.on("runFinish", lambda event: seen.append(run.text()))
    run.on("runFinish", also)
    run.text()
    assert seen == ["inner", "outer", "outer"]


def test_a_failing_handler_fails_the_run_and_does_not_hang_it(client):
    run = client.evaluate("#!/bin/true", confirm=True)
    run.on("callConfirm", lambda event: 1 / 0)
    with pytest.raises(GPTScriptError, match="ZeroDivisionError"):
        run.text()


@pytest.mark.parametrize("way", ["abort", "close", "timeout"])
def test_stopping_a_run_ends_its_processes(client, way):
    run = client.evaluate(SLEEPER)
    child = psutil.Process(int(next(e.text for e in run if e.type == "callProgress")))
    if way == "timeout":
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(run, 0.01))
    else:
        run.abort() if way == "abort" else client.close()
    assert run.state == RunState.ERROR
    assert "stopped" in str(run.error)
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_clients_env_replaces_and_a_runs_env_adds(monkeypatch):
    monkeypatch.setenv("OUTER", "outer")
    script = "#!/bin/sh\necho $OUTER/$CLIENT/$RUN"
    with GPTScript(env={"CLIENT": "c", "PATH": os.defpath}) as closed, GPTScript() as inheriting:
        assert closed.evaluate(script, env=["RUN=r"]).text() == "/c/r\n"
        assert inheriting.evaluate(script, env={"RUN": "r"}).text() == "outer//r\n"


def test_tool_definitions_run_without_being_text(client, scripted):
    model = scripted(calling(("add", {"n": 2})), "ok")
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    add = ToolDef(name="add", args=schema, instructions="#!/bin/sh\necho $((N + 1))")
    client.evaluate([ToolDef(tools=["add"], instructions="One\n---\nTwo"), add]).text()
    assert model.requests[0]["messages"][0]["content"].endswith("One\n---\nTwo")
    assert model.requests[0]["tools"][0]["function"]["parameters"] == schema
    assert model.requests[1]["messages"][-1]["content"] == "3\n"


def test_runs_from_many_threads(client):
    answers = {}

    def ask(number):
        answers[number] = client.evaluate(f"#!sys.echo\n{number}").text()

    threads = [threading.Thread(target=ask, args=(number,)) for number in range(20)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert answers == {number: str(number) for number in range(20)}


def test_the_small_methods(client):
    document = client.parse("name: a\ntool: sys.ls\nGo.")
    assert document.tools[0].tools == ["sys.ls"]
    assert client.fmt(document) == "Name: a\nTools: sys.ls\n\nGo.\n"
    assert "sys.read" in client.list_tools()
    assert client.version() == gptmagic.__version__


def test_a_wrong_option_is_named(client):
    with pytest.raises(GPTScriptError, match="Did you mean 'default_model'"):
        GPTScript(defaultModel="x")
    with pytest.raises(GPTScriptError, match="max_rounds must be a positive number"):
        client.evaluate("Go.", max_rounds="many")


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (Path("hello.gpt"), {}, "use run"),
        (ToolDef(tools="sys.ls"), {}, "list of names"),
        (ToolDef(tools=[print]), {}, "goes beside it"),
        ("Go.", {"model": "m", "default_model": "n"}, "Give one of them"),
        ("Go.", {"subTool": "a"}, "Did you mean 'sub_tool'"),
        ("Go.", {"default_model": 4}, "must be text"),
        ("Go.", {"max_rounds": float("inf")}, "positive number"),
    ],
)
def test_a_wrong_argument_is_explained_at_once(client, source, options, words):
    with pytest.raises(GPTScriptError, match=words):
        client.evaluate(source, **options)


def test_a_parsed_document_runs(client):
    assert client.evaluate(client.parse("#!sys.echo\nran\n---\n!markdown\nA note.")).text() == "ran"


def test_a_form_stays_open_after_an_answer_of_the_wrong_shape(client):
    run = client.evaluate("Context: sys.prompt with name as fields", prompt=True)
    form = next(event for event in run if event.type == "prompt")
    with pytest.raises(GPTScriptError, match="with a dict"):
        client.prompt_response(form.id, "Ada")
    client.prompt_response(form.id, {"name": "Ada"})
    assert run.json() == {"name": "Ada"}
