"""A model's server that fails. The turn fails, and the chat goes on from the turn before."""

import socket
import time
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pytest

from gptmagic.errors import GPTScriptError, LimitError, ModelError
from tests.faults.unruly import call, event, forever, gzipped, unruly
from tests.support import calling

MARKER = "Tools: mark\n\nTalk.\n---\nName: mark\n\n#!/bin/sh\necho ran >> marks"
GZIP = {"Content-Encoding": "gzip"}
NO_RETRY = {"x-should-retry": "false"}


@contextmanager
def refusing():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"


def stalling():
    time.sleep(1)
    yield b" "


def after_a_call(rest, **how):
    """A server whose reply has a whole call, which must not run, and then goes wrong."""
    return lambda: unruly(lambda _: chain([call("mark", "{}")], rest()), **how)


FAULTS = {
    "refused": (refusing, "Cannot connect"),
    "stall": (after_a_call(stalling), "--timeout"),
    "comments": (after_a_call(lambda: forever(b": ping\n\n", pause=0.02)), "--timeout"),
    "empty events": (after_a_call(lambda: forever(event(content=""), pause=0.02)), "--timeout"),
    "hang-up": (after_a_call(list), "broke off"),
    "short body": (after_a_call(list, headers={"Content-Length": "9999"}), "broke off"),
    "half an event": (after_a_call(lambda: [b'data: {"choi']), "not a chat reply"),
    "error event": (after_a_call(lambda: [b'data: {"error": "No memory."}\n']), "No memory"),
    "endless reply": (after_a_call(lambda: forever(event(content="y" * 9000))), "max_reply"),
    "endless line": (after_a_call(lambda: forever(b"y" * 65_000)), "max_reply"),
    "gzip bomb": (lambda: unruly(lambda _: gzipped([b"y" * 9_000_000]), 200, GZIP), "max_reply"),
    "endless error": (lambda: unruly(lambda _: forever(b"y" * 65_000), 502, NO_RETRY), "502: y"),
    "a day's wait": (lambda: unruly(lambda _: [], 429, {"Retry-After": "86400"}), "in 86400 s"),
    "lasting 503": (lambda: unruly(lambda _: [], 503, {"Retry-After-Ms": "1"}), "503"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_chat_survives(scripted, client, fault):
    server, message = FAULTS[fault]
    model = scripted(calling(("mark", {})), "One.", "Three.")
    first = client.evaluate(f"Chat: true\n{MARKER}", input="one")
    with server() as url:
        timeout = 0.3 if message in {"--timeout", "503", "502: y"} else None
        failed = first.next_chat("two", base_url=url, timeout=timeout, max_reply=1_000_000)
        with pytest.raises(GPTScriptError, match=message):
            failed.text()
    assert failed.chat_state == first.chat_state
    assert failed.next_chat("three", base_url=model.base_url, timeout=60).text() == "Three."
    said = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "user"]
    assert said == ["one", "three"]
    assert Path("marks").read_text() == "ran\n"


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_fault_is_waited_out_without_running_a_tool_again(scripted, client, status):
    fault = {"status": status, "headers": {"Retry-After": "0.7" if status == 429 else "0.01"}}
    replies, times = [calling(("mark", {})), fault, "Done."], []
    scripted(lambda _: times.append(time.monotonic()) or replies.pop(0))
    assert client.evaluate(MARKER).text() == "Done."
    assert times[2] - times[1] >= float(fault["headers"]["Retry-After"])
    assert Path("marks").read_text() == "ran\n"


def test_a_slow_reply_that_makes_progress_is_not_timed_out(scripted, client):
    scripted({"text": "x" * 150, "pace": 0.05})
    assert client.evaluate("Go.", timeout=1).text() == "x" * 150


def test_a_server_that_never_answers_is_timed_out(scripted, client):
    scripted(lambda _: {"text": "Late.", "delay": 60})
    with pytest.raises(ModelError, match="GPTMAGIC_TIMEOUT"):
        client.evaluate("Go.", timeout=0.1).text()


def test_an_endless_list_of_models_is_refused(client):
    with (
        unruly(lambda _: forever(b" " * 65_000)) as url,
        pytest.raises(LimitError, match="max_reply"),
    ):
        client.list_models(base_url=url, max_reply=1_000_000)


def test_a_silent_tool_server_is_timed_out(client):
    with (
        unruly(lambda _: stalling()) as url,
        pytest.raises(GPTScriptError, match="service_timeout"),
    ):
        client.evaluate(f"#!{url}", service_timeout=0.1).text()
