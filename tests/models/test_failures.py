"""A passing fault is waited out, a spent account stops a batch, and a bad input fails one row."""

import json
from dataclasses import dataclass

import pytest
from PIL import Image

from gptmagic import Agent, GPTScriptError, compare
from tests.faults.unruly import unruly
from tests.models import vendors

URLS = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OPENROUTER_BASE_URL")
STREAMS = {
    "openai": vendors.responses,
    "anthropic": vendors.anthropic,
    "google": vendors.google,
    "openrouter": vendors.chat,
}
FAILED = {"type": "response.failed", "response": {"status": "failed", "error": None}}
pytestmark = pytest.mark.filterwarnings("ignore::gptmagic.GPTScriptWarning")


def stream(events):
    for event in filter(None, events):
        name = f"event: {event['type']}\n" if "type" in event else ""
        yield f"{name}data: {json.dumps(event)}\n\n".encode()


def error(**fields):
    return {"type": "error", "error": {"message": "Later.", **fields}}


def at(url, provider):
    return {"model": f"m from {provider}", "env": dict.fromkeys(URLS, url)}


@pytest.mark.parametrize(
    "busy",
    [
        {"status": 503},
        {"status": 529},
        {"status": 504, "headers": {}},
        {"status": 429, "error": "You have reached your per-minute usage limit."},
        {"status": 500, "error": "The engine is overloaded."},
        {"status": 502, "headers": {"Retry-After": "0.01"}},
    ],
)
def test_an_overload_outlasts_the_client_s_own_three_tries(scripted, client, busy):
    scripted(*[{"headers": {"Retry-After-Ms": "1"}, **busy}] * 3, "ok")
    assert client.evaluate("Go.", input="Hi").text() == "ok"


@pytest.mark.parametrize(
    ("provider", "events"),
    [
        ("anthropic", [error(type="overloaded_error")]),
        ("anthropic", [error(type="rate_limit_error")]),
        ("google", [{"error": {"code": 503, "status": "UNAVAILABLE", "message": "Later."}}]),
        ("openai", [error(code="server_is_overloaded")]),
        ("openai", [error(type="server_error", message="The server is overloaded.")]),
        ("openai", [FAILED, error(code="rate_limit_exceeded")]),
        ("openrouter", [{"error": {"code": 502, "message": "Later."}}]),
    ],
)
def test_an_overload_within_a_200_is_waited_out(client, provider, events):
    replies = [events, STREAMS[provider](vendors.Says("Hello."))]
    with unruly(
        lambda _: stream(replies.pop(0)), 200, {"Content-Type": "text/event-stream"}
    ) as url:
        assert client.evaluate("Go.", input="Hi", **at(url, provider)).text() == "Hello."


def test_a_failure_without_a_cause_is_an_error(client):
    with unruly(lambda _: stream([FAILED])) as url, pytest.raises(GPTScriptError, match="no cause"):
        client.evaluate("Go.", input="Hi", **at(url, "openai")).text()


@pytest.mark.parametrize(
    ("status", "words"),
    [(400, "Your credit balance is too low."), (402, "Pay."), (403, "Key spending limit reached.")],
)
def test_a_spent_account_stops_a_batch(scripted, status, words):
    model = scripted(lambda _: {"status": status, "error": words})
    batch = Agent("Label.", max_parallel_requests=1).each(list(map(str, range(30))))
    assert "credit and quota" in str(batch.runs[0].error)
    assert len(model.requests) == 10


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (403, "Your input was flagged: out of credit"),
        (429, "Request too large for m on tokens per min."),
        (400, "Cannot read 'my credit balance'."),
    ],
)
def test_a_refused_input_fails_its_own_row_and_does_not_blame_the_key(scripted, status, words):
    scripted(lambda r: {"status": status, "error": words} if "bad" in json.dumps(r) else "fine")
    rows = [*(f"bad {number}" for number in range(12)), "good"]
    batch = Agent("Label.", max_parallel_requests=1).each(rows)
    assert batch.answers == [None] * 12 + ["fine"]
    assert str(batch.runs[0].error).endswith(words)


def test_rows_that_the_server_never_answered_have_no_score(scripted):
    def reply(request):
        is_down = request["model"] == "a" and request["messages"][-1]["content"] != "0"
        return {"status": 503, "headers": {"Retry-After": "999"}} if is_down else "yes"

    scripted(reply)
    rows = list(map(str, range(20)))
    report = compare(Agent("Agree."), rows, models=["a", "b"], score=lambda answer: answer == "yes")
    summary = report.summary()
    assert (list(summary.score), list(summary.errors)) == ([1, 1], [19, 0])
    assert "has no score on" in str(report)
    assert "is better" not in str(report)


def test_one_refused_picture_does_not_turn_off_schemas(scripted):
    @dataclass
    class Label:
        name: str

    def reply(request):
        refusal = {"status": 400, "error": "This image does not go with a response_format."}
        return refusal if "image/png" in json.dumps(request) else '{"name": "x"}'

    model, agent = scripted(reply), Agent("Name it.", schema=Label)
    Image.new("P", (8, 8)).save("dot.png")
    assert agent.using(attach=["dot.png"])("this") == agent("that") == Label("x")
    assert model.requests[-1]["response_format"]["type"] == "json_schema"


def test_anthropic_s_models_are_listed_from_all_pages(client):
    pages = [
        {"data": [{"id": "b"}], "has_more": True, "last_id": "b"},
        {"data": [{"id": "a"}], "has_more": False},
    ]
    with unruly(lambda _: [json.dumps(pages.pop(0)).encode()]) as url:
        assert client.list_models(**at(url, "anthropic")) == ["a", "b"]


@pytest.mark.parametrize(
    ("choice", "tokens"), [({}, 10), ({"native_finish_reason": "max_output_tokens"}, 3)]
)
def test_a_call_that_was_cut_does_not_run_whatever_the_reason_says(client, choice, tokens):
    call = {"index": 0, "id": "1", "function": {"name": "time_now", "arguments": ""}}
    choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls", **choice}
    event = {"choices": [choice], "usage": {"completion_tokens": tokens}}
    program = "Tools: sys.time.now\nMax Tokens: 10\n\nGo."
    with unruly(lambda _: stream([event])) as url, pytest.raises(GPTScriptError, match="none was"):
        client.evaluate(program, input="Hi", **at(url, "openrouter")).text()


def test_a_call_with_neither_arguments_nor_a_finish_reason_does_not_run(client):
    call = {"index": 0, "id": "1", "function": {"name": "time_now", "arguments": ""}}
    body = [*stream([{"choices": [{"delta": {"tool_calls": [call]}}]}]), b"data: [DONE]\n\n"]
    with unruly(lambda _: body) as url, pytest.raises(GPTScriptError, match="broke off"):
        client.evaluate("Tools: sys.time.now\n\nGo.", input="Hi", **at(url, "openrouter")).text()
