"""What users of GPTScript's own SDKs write works, or is told what to write."""

import asyncio
import json
from pathlib import Path

import pytest

from gptmagic import Agent, GPTScriptError
from tests.support import calling, tool_results


def test_disable_cache(client, scripted):
    scripted("one", "two")
    client.evaluate("Go.").text()
    assert client.evaluate("Go.", disable_cache=True).text() == "two"


def test_a_tool_may_be_a_dict(client, scripted):
    model = scripted("Done.")
    tools = [{"instructions": "Go.", "maxTokens": 5, "tools": ["t"]}, {"name": "t", "chat": None}]
    assert client.evaluate(tools).text() == "Done."
    assert model.requests[0]["max_tokens"] == 5
    assert client.evaluate({"instructions": "#!sys.echo\nhi"}).text() == "hi"


@pytest.mark.parametrize(
    ("tool", "words"),
    [({"instruction": "Go."}, "mean 'instructions'"), ({"tools": "t"}, "tools is wrong.*list")],
)
def test_a_wrong_dict_is_explained(client, tool, words):
    with pytest.raises(GPTScriptError, match=words):
        client.evaluate(tool)


def test_text_and_json_may_be_awaited(client):
    async def answers():
        run = client.evaluate("#!sys.echo\n[1]")
        return await run.text(), await run.json(), run.text(), run.json()

    assert asyncio.run(answers()) == ("[1]", [1], "[1]", [1])


def test_parse_takes_a_path(client):
    Path("my tool.gpt").write_text("Name: mine\nGo.")
    for path in ("my tool.gpt", Path("my tool.gpt")):
        assert client.parse(path).tools[0].name == "mine"
    assert client.parse("Explain a.gpt").tools[0].instructions == "Explain a.gpt"
    with pytest.raises(GPTScriptError, match=r"Cannot read absent\.gpt"):
        client.parse("absent.gpt")


def test_a_form_is_answered_by_field_and_every_event_is_json(client, scripted):
    model = scripted(calling(("prompt", {"message": "Who?", "fields": "name"})), "Done.")
    run = client.evaluate("Tools: sys.prompt\nGo.", prompt=True)
    run.on("prompt", lambda form: client.prompt_response(form.id, {form.fields[0]: "wren"}))
    run.text()
    assert json.loads(tool_results(model)[0]) == {"name": "wren"}
    events = json.loads(json.dumps([event.to_dict() for event in run]))
    assert next(e for e in events if e["type"] == "prompt")["fields"][0]["name"] == "name"
    assert (events[-1]["type"], events[-1]["output"]) == ("runFinish", "Done.")
    run.on("runFinish", json.dumps)
    assert "event.to_dict()" in str(run.error)


def test_every_run_has_an_answer_and_notices_and_says_when_it_is_done(client, scripted):
    scripted({"text": '{"n": 1}', "finish": "length", "delay": 0.2}, '{"n": 2}')
    run = client.evaluate("JSON Response: true\n\nCount.")
    assert not run.done
    assert (run.answer, run.done) == ({"n": 1}, True)
    assert "cut short" in run.notices[0]

    async def awaited():
        call = Agent("JSON Response: true\n\nCount on.").start()
        return await run, await call, await call.text()

    assert asyncio.run(awaited()) == ('{"n": 1}', {"n": 2}, '{"n": 2}')
