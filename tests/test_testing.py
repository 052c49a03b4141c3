"""The scripted model, as the official client sees it."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from gptmagic.testing import ScriptedModel


def client_of(model):
    return openai.OpenAI(base_url=model.base_url, api_key="my-key", max_retries=0)


def stream(client, text="hi"):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model="any", messages=messages, stream=True)


def ask(model, text="hi"):
    with client_of(model) as client:
        return list(stream(client, text))


def deltas(chunks):
    return [choice.delta for chunk in chunks for choice in chunk.choices]


def said(chunks, field="content"):
    return "".join(getattr(delta, field, None) or "" for delta in deltas(chunks))


def test_replies_come_in_order_and_requests_are_kept():
    with ScriptedModel(["første svar", {"text": "second", "reasoning": "let me see"}]) as model:
        first, second = ask(model, "one"), ask(model, "two")
    assert (said(first), said(second)) == ("første svar", "second")
    assert said(second, "reasoning_content") == "let me see"
    assert (first[-1].usage.prompt_tokens, first[-1].usage.completion_tokens) == (11, 7)
    assert [request["messages"][0]["content"] for request in model.requests] == ["one", "two"]
    assert [headers["authorization"] for headers in model.headers] == ["Bearer my-key"] * 2


def test_calls_take_a_dict_or_raw_arguments():
    with ScriptedModel([{"calls": [("tide", {"at": "Bergen"}), ("tide", "{broken")]}]) as model:
        chunks = ask(model)
    parts = [call for delta in deltas(chunks) for call in delta.tool_calls or []]
    arguments = ["".join(p.function.arguments for p in parts if p.index == i) for i in (0, 1)]
    assert arguments == ['{"at": "Bergen"}', "{broken"]
    assert len({part.id for part in parts if part.id}) == 2
    assert chunks[-2].choices[0].finish_reason == "tool_calls"


def test_deltas_finish_and_raw_bodies_are_sent_as_given():
    raw = 'data: {"choices":[{"index":0,"delta":{"content":"raw"}}]}\n\n'
    with ScriptedModel([{"deltas": [{"content": "cut"}], "finish": "length"}, {"raw": raw}]) as m:
        cut, whole = ask(m), ask(m)
    assert (said(cut), cut[-2].choices[0].finish_reason) == ("cut", "length")
    assert (said(whole), len(whole)) == ("raw", 1)


def test_a_status_is_an_http_error():
    reply = {"status": 429, "error": "slow down", "headers": {"Retry-After": 3}}
    with ScriptedModel([reply]) as model, pytest.raises(openai.RateLimitError) as caught:
        ask(model)
    assert caught.value.body == {"message": "slow down"}
    assert caught.value.response.headers["retry-after"] == "3"


@pytest.mark.parametrize(
    ("replies", "cause"), [([], "ran out of replies"), (lambda request: request["x"], "KeyError")]
)
def test_having_no_answer_is_a_bad_request_that_says_why(replies, cause):
    with ScriptedModel(replies) as model, pytest.raises(openai.BadRequestError, match=cause):
        ask(model)


@pytest.mark.parametrize(
    ("replies", "cause"), [("hi", "a list"), ([7], "not 7"), ([{"txt": "hi"}], "no key 'txt'")]
)
def test_malformed_replies_are_refused_at_once(replies, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ScriptedModel(replies)


def test_a_paced_reply_arrives_before_it_is_complete():
    with ScriptedModel([{"text": "never ends", "pace": 3600}]) as model:
        chunks = stream(client_of(model))
        assert next(chunks).choices[0].delta.role == "assistant"
    with pytest.raises(Exception, match=r"(?i)connection"):
        next(chunks)


def test_a_delayed_reply_keeps_the_client_waiting():
    with ScriptedModel([{"delay": 3600}]) as model, pytest.raises(openai.APITimeoutError):
        stream(client_of(model).with_options(timeout=0.05))


def test_many_requests_are_served_at_once():
    everyone = threading.Barrier(80, timeout=60)

    def echo(request):
        everyone.wait()
        return request["messages"][0]["content"]

    texts = [str(number) for number in range(everyone.parties)]
    with ScriptedModel(echo) as model, client_of(model) as client, ThreadPoolExecutor(80) as pool:
        assert list(pool.map(lambda text: said(stream(client, text)), texts)) == texts


def test_models_are_listed():
    with ScriptedModel([], models=["a", "b"]) as model, client_of(model) as client:
        assert [listed.id for listed in client.models.list()] == ["a", "b"]


def test_the_environment_names_the_model_only_inside_the_block(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "mine")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    before = dict(os.environ)
    with ScriptedModel([]) as model:
        assert model.env.items() <= os.environ.items()
        assert os.environ["GPTSCRIPT_DEFAULT_MODEL"] == "scripted"
        cache = Path(os.environ["GPTMAGIC_CACHE_DIR"])
        assert cache.is_dir()
    assert dict(os.environ) == before
    assert not cache.exists()
    with ScriptedModel([], environ=False):
        assert dict(os.environ) == before
