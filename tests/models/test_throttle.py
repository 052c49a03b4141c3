import json
import threading
import time
from email.utils import formatdate

import pytest

from gptmagic import GPTScriptError
from gptmagic.models.failures import HTTPFailure, requested_wait
from tests.faults.unruly import unruly
from tests.support import eventually

BUSY = {"status": 429, "headers": {"Retry-After": "0.05"}}


def statuses(run, channel="status"):
    return [e.text for e in run.events() if getattr(e, "channel", "") == channel]


def test_no_request_is_lost_to_a_server_that_takes_two_at_once(client, scripted):
    places = threading.Semaphore(2)

    def reply(_):
        if not places.acquire(blocking=False):
            return BUSY
        time.sleep(0.02)
        places.release()
        return "ok"

    model = scripted(reply)
    runs = [client.evaluate(f"Row {number}.") for number in range(40)]
    assert [run.text() for run in runs] == ["ok"] * 40
    assert 40 < len(model.requests) < 100
    [notice] = [text for run in runs for text in statuses(run, "notice")]
    assert "has a rate limit" in notice


def test_a_request_is_repeated_for_as_long_as_others_get_through(client, scripted):
    refusals = []

    def reply(request):
        if "Unlucky" in str(request) and len(refusals) < 4:
            refusals.append(request)
            return {"status": 429, "headers": {"Retry-After": "0.3"}}
        return {"text": "ok", "delay": 0.02}

    scripted(reply)
    unlucky = client.evaluate("Unlucky.", timeout=0.8)
    while not unlucky.wait(0):
        client.evaluate("Other.", cache=False).text()
    assert unlucky.text() == "ok"


def test_the_wait_is_shown_and_shared_and_can_be_stopped(client, scripted):
    model = scripted({"status": 429, "headers": {"Retry-After": "90"}})
    other = scripted("ok", environ=False)
    first = client.evaluate("One.")
    assert eventually(lambda: statuses(first)) == [f"Rate limit at {model.base_url}: waiting 90 s."]
    second = client.evaluate("Two.")
    eventually(lambda: statuses(second))
    assert client.evaluate("Three.", base_url=other.base_url).text() == "ok"
    for run in (first, second):
        run.abort()
        assert "stopped" in str(run.error)
    assert len(model.requests) == 1


def test_requests_speed_up_again(client, scripted):
    replies, together = [BUSY] + ["ok"] * 16, threading.Barrier(8, timeout=20)

    def reply(_):
        if replies:
            return replies.pop(0)
        together.wait()
        return "ok"

    scripted(reply)
    while replies:
        client.evaluate("Go.", cache=False).text()
    runs = [client.evaluate("Go.", cache=False) for _ in range(8)]
    assert [run.text() for run in runs] == ["ok"] * 8


def test_a_server_that_refuses_everything_fails_all_who_wait(client, scripted):
    scripted(lambda _: BUSY)
    for run in [client.evaluate(f"Row {number}.", timeout=0.7) for number in range(5)]:
        with pytest.raises(GPTScriptError, match="refused every request"):
            run.text()


@pytest.mark.parametrize(
    "error",
    [
        {"message": "No more.", "code": "insufficient_quota"},
        {"message": "You exceeded your current quota."},
        {"message": "Retry in 3s.", "details": [{"quotaId": "RequestsPerDayPerProject"}]},
    ],
)
def test_a_spent_quota_fails_at_once(client, scripted, error):
    model = scripted({"status": 429, "error": error})
    with pytest.raises(GPTScriptError, match="A short wait will not help"):
        client.evaluate("Go.").text()
    assert len(model.requests) == 1


def test_a_quota_per_minute_is_waited_out(client, scripted):
    error = "You exceeded your current quota. Please retry in 10ms."
    scripted({"status": 429, "error": error}, "ok")
    assert client.evaluate("Go.").text() == "ok"


def test_a_limit_that_is_reported_within_a_200_is_waited_out(client, scripted):
    scripted({"raw": 'data: {"error": {"code": 429, "message": "Later."}}\n\n'}, "ok")
    assert client.evaluate("Go.", input="Hi").text() == "ok"


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google"])
def test_no_providers_client_repeats_a_refused_request_by_itself(client, provider):
    seen, body = [], json.dumps({"error": {"message": "insufficient_quota"}}).encode()
    with unruly(lambda request: seen.append(request) or [body], 429) as url:
        names = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
        run = client.evaluate("Go.", model=f"m from {provider}", env=dict.fromkeys(names, url))
        with pytest.raises(GPTScriptError, match="answered 429"):
            run.text()
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"Retry-After": "2", "Retry-After-Ms": "1500"}, "", 1.5),
        ({"Retry-After": formatdate(0, usegmt=True)}, "", 0),
        ({"Retry-After": "nan"}, "", 0),
        ({}, "Please try again in 6.5s.", 6.5),
        ({}, '{"retryDelay": "31s"}', 31),
    ],
)
def test_the_wait_is_read_from_headers_or_words(headers, body, seconds):
    assert requested_wait(HTTPFailure(429, headers, body)) == seconds
