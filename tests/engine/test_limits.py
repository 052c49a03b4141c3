"""The limits on what a run does: each stops it, names its setting, and can be raised."""

import json
import threading
from pathlib import Path

import pytest

from gptmagic.engine.trace import Trace
from gptmagic.errors import ContextOverflowError, LimitError
from gptmagic.options import SPECS, Options
from tests.faults.unruly import call, event, unruly
from tests.support import calling, eventually

LOOP = "Tools: step\n\nGo.\n---\nName: step\n\n#!sys.echo again"
RECURSIVE = "Name: main\nTools: again\n\nGo.\n---\nName: again\nTools: again\n\nGo on."
OVERFLOW = {"status": 400, "error": {"code": "context_length_exceeded", "message": "Too long."}}


def notices(run):
    return Trace(run.events()).notices


@pytest.mark.parametrize(
    ("name", "too_low", "enough"),
    [("max_rounds", 2, 3), ("max_requests", 3, 4), ("token_budget", 54, 55)],
)
def test_a_limit_stops_a_run_and_its_variable_raises_it(client, scripted, name, too_low, enough):
    scripted(lambda request: calling(("step", {})) if len(request["messages"]) < 7 else "Done.")
    spec = SPECS[name]
    with pytest.raises(
        LimitError, match=f"is {too_low};.*{name}.*{spec.flags[0]}.*{spec.variable}"
    ):
        client.evaluate(LOOP, cache=False, **{name: too_low}).text()
    assert client.evaluate(LOOP, cache=False, env={spec.variable: enough}).text() == "Done."


def test_endless_rounds_end_after_fifty(client, scripted):
    scripted(lambda _: calling(("step", {})))
    run = client.evaluate(LOOP)
    with pytest.raises(LimitError, match="GPTSCRIPT_MAX_CONSECUTIVE_TOOL_CALLS"):
        run.text()
    assert len(run.calls) == 1 + 50


def test_the_budget_holds_when_the_server_counts_no_tokens(client):
    with (
        unruly(lambda _: [call("step", "{}"), event("tool_calls")]) as url,
        pytest.raises(LimitError, match="token_budget"),
    ):
        client.evaluate(LOOP, base_url=url, default_model="m", token_budget=500).text()


@pytest.mark.parametrize("depth", [Options.max_depth, 300])
def test_endless_recursion_ends_at_the_depth_that_is_set(client, scripted, depth):
    scripted(lambda _: calling(("again", {})))
    run = client.evaluate(RECURSIVE, max_depth=depth)
    with pytest.raises(LimitError, match="max_depth"):
        run.text()
    assert max(call.depth for call in run.calls) == depth


def test_a_loop_is_named_and_only_a_chain_is_told_to_raise_the_limit(client, scripted):
    scripted(lambda request: calling((request["tools"][0]["function"]["name"], {})))
    chain = "Tools: a\n\nGo.\n---\nName: a\nTools: b\n\nGo.\n---\nName: b\nTools: a\n\nGo."
    with pytest.raises(LimitError, match="loop: a → b → a") as loop:
        client.evaluate(chain, max_depth=4).text()
    assert "raise" not in str(loop.value)
    with pytest.raises(LimitError, match="raise it with the option max_depth"):
        client.evaluate(chain, max_depth=1).text()


@pytest.mark.parametrize("branches", [2, 50])
def test_branching_recursion_starts_few_calls_past_its_limit(client, scripted, branches):
    scripted(lambda _: calling(*[("again", {})] * branches))
    run = client.evaluate(RECURSIVE, max_requests=200)
    with pytest.raises(LimitError, match="max_requests"):
        run.text()
    assert 200 < len(run.calls) < 1000
    assert all(call.has_ended for call in run.calls)


@pytest.mark.parametrize(("given", "most"), [(None, 64), (3, 3)])
def test_requests_beyond_the_limit_wait_their_turn(client, scripted, given, most):
    waiting, counts, go_on = [], [], threading.Event()

    def answer(request):
        if "tools" in request:
            is_first = len(request["messages"]) == 1
            return calling(*[("part", {})] * (most + 10)) if is_first else "Done."
        waiting.append(None)
        counts.append(len(waiting))
        go_on.wait(20)
        waiting.pop()
        return "Part."

    scripted(answer)
    program = "Tools: part\n\nGo.\n---\nName: part\n\nDo a part."
    run = client.evaluate(program, cache=False, max_parallel_requests=given)
    eventually(lambda: len(waiting) >= most and len(run.calls) == most + 11)
    assert sum(bool(part.exchanges) for part in run.calls[1:]) == most
    go_on.set()
    assert run.text() == "Done."
    assert (max(counts), len(counts)) == (most, most + 10)


@pytest.mark.parametrize(("given", "most"), [(None, 16), (2, 2)])
def test_commands_beyond_the_limit_wait_their_turn(client, scripted, given, most):
    scripted(calling(*[("work", {})] * (most + 4)), "Done.")
    wait = "until [ -e go ]; do sleep 0.05; done"
    program = (
        f"Tools: work\n\nGo.\n---\nName: work\n\n#!/bin/sh\necho +1 >>log; {wait}; echo -1 >>log"
    )
    Path("log").touch()
    run = client.evaluate(program, max_parallel_commands=given)
    eventually(lambda: len(run.calls) == most + 5 and Path("log").read_text().count("+") >= most)
    Path("go").touch()
    run.text()
    changes = [int(line) for line in Path("log").read_text().split()]
    assert max(sum(changes[:n]) for n in range(len(changes))) == most
    assert len(changes) == 2 * (most + 4)


def test_a_chat_that_outgrows_the_model_drops_its_oldest_turns(client, scripted):
    model = scripted(lambda request: OVERFLOW if len(request["messages"]) > 6 else "Yes.")
    run = client.evaluate("Chat: true\n\nTalk.", input="turn 0")
    for number in (1, 2, 3):
        run = run.next_chat(f"turn {number}")
    assert run.text() == "Yes."
    said = [message["content"] for message in model.requests[-1]["messages"]]
    assert said == ["Talk.", "turn 1", "Yes.", "turn 2", "Yes.", "turn 3"]
    assert notices(run) == ["The chat outgrew the model: dropped the oldest 1 turn."]


def test_one_message_that_is_too_long_costs_a_chat_nothing(client, scripted):
    model = scripted(lambda request: OVERFLOW if "huge" in json.dumps(request) else "Yes.")
    failed = client.evaluate("Chat: true\n\nTalk.", input="first").next_chat("huge")
    with pytest.raises(ContextOverflowError, match="Shorten the input"):
        failed.text()
    failed.next_chat("small").text()
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == ["first", "Yes.", "small"]


def test_a_reply_cut_by_max_tokens_says_so_even_from_a_recording(client, scripted):
    scripted({"text": "Once upon", "finish": "length"})
    for replay in (False, True):
        run = client.evaluate("Max Tokens: 2\n\nTell a story.", cache_dir="lesson", replay=replay)
        assert run.text() == "Once upon"
        assert notices(run) == ["The reply was cut short by Max Tokens."]
