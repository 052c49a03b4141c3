"""A run that starts within a tool function is a sub-call of that function."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gptmagic import Agent, GPTScript, GPTScriptError, ToolDef, tool
from gptmagic.testing import ScriptedModel
from tests.support import calling, eventually, tool_results

OUTER = "Tools: ask\nOuter."


def reply(request):
    if request["messages"][-1]["role"] == "tool":
        return f"Heard {request['messages'][-1]['content']}"
    return calling(("ask", {})) if "Outer" in str(request) else "inner"


def by_a_client():
    with GPTScript() as client:
        return client.evaluate("Inner.").text()


async def by_awaiting():
    return await Agent("Inner.").start()


def by_a_batch():
    return Agent("Inner.").each(["row"]).answers[0]


def by_a_pool():
    with ThreadPoolExecutor() as pool:
        return pool.submit(by_a_client).result()


async def by_an_executor():
    return await asyncio.get_running_loop().run_in_executor(None, by_a_client)


def by_a_thread():
    answers = []
    thread = threading.Thread(target=lambda: answers.append(by_a_client()))
    thread.start()
    thread.join()
    return answers[0]


def outer(function, **options):
    return Agent(OUTER, tool(function, name="ask"), **options).start()


@pytest.mark.parametrize(
    "function", [by_a_client, by_awaiting, by_a_batch, by_a_pool, by_an_executor, by_a_thread]
)
def test_it_is_in_the_trace_usage_steps_and_recording(scripted, function):
    model = scripted(reply)
    run = outer(function, cache_dir="recorded")
    assert run.answer == "Heard inner"
    assert [(call.kind, call.depth, call.speaks) for call in run.calls] == [
        ("prompt", 0, True),
        ("function", 1, False),
        ("prompt", 2, False),
    ]
    assert run.usage.total_tokens == 3 * 18
    assert [step.kind for step in run.steps].count("request") == 3
    assert outer(function, cache_dir="recorded", replay=True).answer == "Heard inner"
    assert len(model.requests) == 3


def test_under_replay_it_sends_nothing_and_its_miss_fails_the_parent(scripted):
    model = scripted(reply)
    outer(lambda: "inner").wait()
    with pytest.raises(GPTScriptError, match="Inner"):
        outer(by_a_client, replay=True).text()
    assert len(model.requests) == 2


@pytest.mark.parametrize("limit", [{"token_budget": 30}, {"max_requests": 2}])
def test_it_spends_the_parents_budget(scripted, limit):
    model = scripted(reply)
    with pytest.raises(GPTScriptError, match=next(iter(limit))):
        outer(lambda: [Agent(f"Inner {n}.")() for n in range(5)], **limit).text()
    assert len(model.requests) == 2


def test_an_agent_that_calls_itself_meets_the_limit_on_depth():
    def again():
        return agent()

    agent = Agent("Tools: again\n#!sys.call again", again, max_depth=9)
    with pytest.raises(GPTScriptError, match="nested too deeply"):
        agent()


def test_its_own_endpoint_gets_none_of_the_parents_key_or_model(scripted):
    scripted(reply)
    with ScriptedModel(["other"], environ=False) as other:
        inner = Agent("Inner.", base_url=other.base_url)
        assert outer(lambda: inner(), api_key="sk-outer", model="big").answer == "Heard other"
    assert "sk-outer" not in str(other.headers[0])
    assert other.requests[0]["model"] == "scripted"


def test_its_question_is_asked_while_the_function_waits(scripted, monkeypatch):
    model = scripted(reply)
    replies = iter(["yes", "no, not that"])
    monkeypatch.setattr("builtins.input", lambda _: next(replies))
    outer(lambda: GPTScript().evaluate("#!python3\nprint(1)").text(), confirm=True).wait()
    assert "not that" in tool_results(model)[0]


def test_a_parent_that_cannot_ask_is_not_left_waiting(client):
    def ask():
        return client.evaluate("#!python3\nprint('ran')").text()

    source = [ToolDef(tools=["ask"], instructions="#!sys.call ask"), ask]
    for event in (run := client.evaluate(source, confirm=True)):
        if event.type == "callConfirm":
            client.confirm(event.id)
    assert run.text().strip() == "ran"


def test_it_stops_with_its_parent(scripted):
    is_over, inner = threading.Event(), []
    model = scripted(lambda r: reply(r) if "Outer" in str(r) else is_over.wait(20) and "late")

    def ask():
        inner.append(Agent("Inner.").start())
        return inner[0].text()

    run = outer(ask)
    threading.Thread(target=lambda: eventually(lambda: model.requests[1:]) and run.abort()).start()
    run.wait()
    is_over.set()
    assert "stopped" in str(inner[0].error)


def test_a_pool_that_others_share_joins_only_for_the_functions_own_jobs(scripted):
    scripted(reply)
    is_asked, methods = threading.Event(), (threading.Thread.start, ThreadPoolExecutor.submit)
    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as other:
        theirs = other.submit(lambda: is_asked.wait(20) and pool.submit(by_a_client).result())

        def ask():
            own = pool.submit(by_a_client).result()
            is_asked.set()
            return own + theirs.result()

        run = outer(ask)
        assert run.answer == "Heard innerinner"
    assert [call.depth for call in run.calls] == [0, 1, 2]
    assert (threading.Thread.start, ThreadPoolExecutor.submit) == methods
