"""What must hold under each protocol, and what is particular to one."""

import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import pytest

from gptmagic import GPTScriptError, RunEventType
from gptmagic.errors import LimitError
from gptmagic.models.gateway import Connections
from gptmagic.models.messages import File, Image, Message, Request, Text, ToolCall, ToolResult
from gptmagic.models.protocols.outline import outline, pieces
from gptmagic.models.routing import choose_route
from gptmagic.options import Options
from gptmagic.views.exchanges import whole
from tests.models.vendors import ANSWERING_MODEL, KEY, SIGNATURE, Refuses, Says, Vendors

MODELS = {
    "chat": "plain",
    "responses": "gpt-5.5 from openai",
    "anthropic": "claude-sonnet-4-6 from anthropic",
    "google": "gemini-3-pro-preview from google",
}
TIDE = "Tools: tide\nWhen?\n---\nName: tide\nParam: port: where\n#!sys.echo\nHigh at noon"
ASKS = Says(thought="I need the table.", call=("tide", {"port": "Bergen"}))
PICTURE = Image(f"data:image/png;base64,{base64.b64encode(bytes(range(240, 256))).decode()}")
PDF = File(f"data:application/pdf;base64,{base64.b64encode(b'%PDF-1.7 tides').decode()}", "t.pdf")

under_each_protocol = pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))


@pytest.fixture
def vendors(monkeypatch):
    with Vendors() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()


def streamed(run, channel):
    progress = (event for event in run if event.type == RunEventType.CALL_PROGRESS)
    return "".join(event.text for event in progress if event.channel == channel)


def cached_files():
    return list(Path(os.environ["GPTMAGIC_CACHE_DIR"]).rglob("*.json"))


@under_each_protocol
def test_a_tool_round_streams_and_returns_what_was_signed(client, vendors, model):
    vendors.replies = [ASKS, Says("At noon.")]
    run = client.evaluate(TIDE, model=model)
    assert run.text() == streamed(run, "output") == "At noon."
    assert streamed(run, "reasoning") == "I need the table."
    assert SIGNATURE in vendors.sent(1)
    assert "High at noon" in vendors.sent(1)
    assert [exchange.request for exchange in run.calls[0].exchanges] == vendors.requests
    usage = run.usage
    assert (usage.prompt_tokens, usage.cache_read_tokens) == (80, 20)
    assert (usage.completion_tokens, usage.reasoning_tokens, usage.total_tokens) == (10, 4, 90)
    assert (usage.cost == 0.5) == (model == "plain")  # only that protocol reports a cost


@under_each_protocol
def test_the_cache_gives_the_same_run_and_the_view_shows_its_requests(client, vendors, model):
    vendors.replies = [ASKS, Says("At noon.")]
    client.evaluate(TIDE, model=model).text()
    again = client.evaluate(TIDE, model=model)
    assert again.text() == "At noon."
    assert [exchange.request for exchange in again.calls[0].exchanges] == vendors.requests
    shown = whole(again.calls[0].exchanges[-1].request)
    for words in ("When?", "Tool offered · tide", "tide({", "High at noon", SIGNATURE):
        assert words in shown


@under_each_protocol
def test_examples_are_earlier_turns_of_each_round(client, vendors, model):
    vendors.replies = [ASKS, Says("At noon.")]
    examples = [(f"Oslo\n{PICTURE.url}", "At dawn.")]
    assert client.evaluate(TIDE, input="Bergen", examples=examples, model=model).text()
    for request in vendors.requests:
        _, asked, answered, real, *_ = outline(request).messages
        assert list(pieces(asked))[:2] == [Text("Oslo"), PICTURE]
        assert [next(pieces(answered)), next(pieces(real))] == [Text("At dawn."), Text("Bergen")]


@under_each_protocol
def test_a_chat_moves_on_and_only_the_signer_gets_its_signature(client, vendors, model):
    vendors.replies = [ASKS, Says("At noon.")]
    first = client.evaluate(f"Chat: true\n{TIDE}", input="Hello", model=model)
    first.text()
    for other in MODELS.values():
        vendors.replies = [Says("Bye.")]
        state = first.chat_state
        run = client.evaluate(f"Chat: true\n{TIDE}", input="Thanks", chat_state=state, model=other)
        assert run.text() == "Bye."
        assert all(words in vendors.sent(-1) for words in ("Bergen", "High at noon", "At noon."))
        assert (SIGNATURE in vendors.sent(-1)) == (other == model)


@under_each_protocol
def test_stop_hangs_up(client, vendors, model):
    vendors.replies = [Says("It was a dark", end="stall")]
    run = client.evaluate("Tell a story.", model=model)
    next(event for event in run if event.type == RunEventType.CALL_PROGRESS)
    run.abort()
    assert vendors.hung_up.wait(20)


def test_the_vendors_notice_a_client_that_leaves_bytes_unread(vendors):
    vendors.replies = [Says("It was a dark", end="stall")]
    with socket.create_connection(vendors.server_address) as connection:
        connection.sendall(b"POST /v1/responses HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
        connection.recv(1)
    assert vendors.hung_up.wait(20)


@under_each_protocol
def test_limits_of_silence_and_size(client, vendors, model):
    vendors.replies = [Says("x" * 5000), Says("It was a dark", end="stall")]
    with pytest.raises(LimitError, match="max_reply"):
        client.evaluate("Go on.", model=model, max_reply=1000).text()
    with pytest.raises(GPTScriptError, match="stayed silent"):
        client.evaluate("Go on.", model=model, timeout=0.2).text()


@under_each_protocol
def test_the_cache_holds_a_text_once_and_only_the_digest_of_an_image(client, vendors, model):
    vendors.replies = [ASKS, Says("At noon.")]
    question = "When is the tide at its highest in the harbour that this picture shows?"
    client.evaluate(TIDE, input=f"{question}\n{PICTURE.url}", model=model).text()
    stored = "".join(path.read_text() for path in cached_files())
    assert (stored.count(question), "8PHy8" in stored) == (1, False)


@under_each_protocol
def test_a_secret_is_masked_and_never_cached(client, vendors, model):
    vendors.replies = [Says(f"It is {KEY}.", thought=f"They said {KEY}.")]
    run = client.evaluate("Repeat it.", input=KEY, model=model)
    run.wait()
    assert KEY in vendors.sent(0)
    assert KEY not in repr([*run, run.calls[0].exchanges[0].request])
    assert cached_files() == []


@under_each_protocol
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Refuses("Your plan lacks this model."), "answered 400: Your plan lacks this model."),
        (Says("Half", end="error"), "failed: The cluster is on fire."),
        (Says("Half", end="break"), "broke off"),
        (Says(end="filter"), "filter"),
    ],
)
def test_a_failure_gives_its_cause_and_is_not_cached(client, vendors, model, reply, cause):
    vendors.replies = [reply]
    with pytest.raises(GPTScriptError, match=cause):
        client.evaluate("Go.", input="Now", model=model).text()
    assert (len(vendors.requests), cached_files()) == (1, [])


@under_each_protocol
@pytest.mark.parametrize(("end", "notice"), [("filter", "filter"), ("length", "cut short")])
def test_half_a_reply_is_said_to_be_so(client, vendors, model, end, notice):
    vendors.replies = [Says("Half", end=end)]
    run = client.evaluate("Go.", model=model)
    assert run.text() == "Half"
    assert notice in streamed(run, "notice")
    assert not cached_files()


class Unheard:
    def announce(self, *_):
        pass

    report = announce


@under_each_protocol
def test_images_and_files_go_out_from_the_user_and_from_a_tool(vendors, model):
    async def ask(*messages):
        options, connections = Options.resolve({}, os.environ), Connections()
        route = choose_route(model, options)
        await connections.endpoint(route).complete(
            Request(messages), route.model, Unheard(), options, nullcontext
        )
        await connections.aclose()
        sent = pieces(outline(vendors.requests[-1]).messages)
        return [piece.url for piece in sent if isinstance(piece, Image | File)]

    vendors.replies = [Says("Seen."), Says("Seen.")]
    attached = Message("user", (Text("Look."), PICTURE, PDF))
    assert asyncio.run(ask(attached)) == [PICTURE.url, PDF.url]
    asks = Message("assistant", (ToolCall("a", "scan", "{}"),))
    result = Message("tool", (ToolResult("a", (PICTURE, PDF)),))
    assert asyncio.run(ask(Message("user", (Text("Scan."),)), asks, result)) == [
        PICTURE.url,
        PDF.url,
    ]


@pytest.mark.parametrize(
    ("protocol", "effort"),
    [
        ("chat", '"reasoning_effort": "low"'),
        ("responses", '"effort": "low"'),
        ("anthropic", '"effort": "low"'),
        ("google", '"LOW"'),
    ],
)
def test_reasoning_and_further_fields(cell, vendors, protocol, effort):
    vendors.replies = [Says("One."), Says("Two.")]
    start = f"%%gptscript --model '{MODELS[protocol]}' --reasoning low"
    cell(f"""{start} --request top_k=7 --request 'tags=["a"]'\nGo.""")
    assert effort in vendors.sent(0)
    assert (vendors.requests[0]["top_k"], vendors.requests[0]["tags"]) == (7, ["a"])
    cell(f"{start} --request top_k=8\nGo.")
    assert vendors.requests[1]["top_k"] == 8


def test_stop_and_seed_go_where_the_provider_wants_them(client, vendors):
    vendors.replies = [Says("One."), Says("Two.")]
    client.evaluate("Go.", model=MODELS["anthropic"], request={"stop": "END"}).text()
    fields = {"stop": ["END"], "seed": 0, "generationConfig": {"topK": 2}}
    client.evaluate("Go.", model=MODELS["google"], request=fields).text()
    anthropic, google = vendors.requests
    assert anthropic["stop_sequences"] == google["generationConfig"]["stopSequences"] == ["END"]
    assert [google["generationConfig"][name] for name in ("seed", "topK")] == [0, 2]
    assert not {"stop", "seed"} & {*anthropic, *google}


@pytest.mark.parametrize(
    ("fields", "words"),
    [("stop=END", "double quotes"), ({"a": {1}}, "JSON"), ({"messages": []}, "cannot set")],
)
def test_a_field_that_cannot_be_sent_is_refused(client, vendors, fields, words):
    with pytest.raises(GPTScriptError, match=words):
        client.evaluate("Go.", model="plain", request=fields).text()
    assert vendors.requests == []


@pytest.mark.parametrize("protocol", ["responses", "anthropic", "google"])
def test_a_named_provider_gets_a_user_message_and_no_temperature(client, vendors, protocol):
    vendors.replies = [Says("One.")]
    client.evaluate("Go.", model=MODELS[protocol]).text()
    assert '"role": "user"' in vendors.sent(0)
    assert "temperature" not in vendors.sent(0)


def test_a_refusal_moves_a_model_to_responses_for_good(client, vendors):
    vendors.replies = [Refuses("For function tools, use /v1/responses."), ASKS, Says("At noon.")]
    assert client.evaluate(TIDE, model="plain").text() == "At noon."
    assert vendors.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


def test_responses_keeps_no_state_and_gets_its_items_back_in_order(client, vendors):
    vendors.replies = [Says("Looking.", ASKS.thought, ASKS.call), Says("At noon.")]
    client.evaluate(TIDE, model=MODELS["responses"]).text()
    request = vendors.requests[1]
    assert (request["store"], request["include"]) == (False, ["reasoning.encrypted_content"])
    kinds = [item.get("type") for item in request["input"][2:]]
    assert kinds == ["reasoning", "message", "function_call", "function_call_output"]


def test_responses_gets_no_reasoning_that_led_to_nothing(client, vendors):
    vendors.replies = [Says(thought="Hm", end="length"), Says("Yes.")]
    first = client.evaluate("Chat: true\nTalk.", input="Hello", model=MODELS["responses"])
    first.text()
    first.next_chat("Well?").text()
    assert SIGNATURE not in vendors.sent(1)


def phased(*messages, ahead=True):
    """The events of OpenAI's reply with these phases and texts. `ahead` names a phase at once."""
    events = []
    for phase, text in messages:
        item = {"type": "message", "phase": phase, "content": [{"text": text}]}
        begun = {"type": "message", "phase": phase if ahead else None}
        events += [
            {"type": "response.output_item.added", "item": begun},
            {"type": "response.output_text.delta", "delta": text},
            {"type": "response.output_item.done", "item": item},
        ]
    return [*events, {"type": "response.completed", "response": {}}]


@pytest.mark.parametrize("ahead", [True, False])
def test_commentary_is_no_part_of_the_answer_but_goes_back(client, vendors, ahead):
    messages = ("commentary", "I will look."), ("final_answer", "billing")
    vendors.replies = [phased(*messages, ahead=ahead), Says("Yes.")]
    run = client.evaluate("Chat: true\nSort.", input="I paid twice", model=MODELS["responses"])
    assert run.text() == "billing"
    assert streamed(run, "reasoning") == ("I will look." if ahead else "")
    run.next_chat("Sure?").text()
    sent = [item for item in vendors.requests[1]["input"] if "phase" in item]
    assert tuple((item["phase"], item["content"]) for item in sent) == messages


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_a_reply_is_priced_in_the_tier_that_it_names(client, vendors, protocol):
    counts = {"prompt_tokens": 1_000_000, "input_tokens": 1_000_000}
    end = {"service_tier": "priority", "usage": counts}
    if protocol == "chat":
        vendors.replies = [
            [{"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}, end]
        ]
    else:
        vendors.replies = [
            [*phased((None, "ok"))[:-1], {"type": "response.completed", "response": end}]
        ]
    model = "gpt-4o" if protocol == "chat" else "gpt-4o from openai"
    run = client.evaluate("Go.", input="Now", model=model)
    assert (run.text(), run.cost) == ("ok", 4.25)


def test_commentary_alone_is_no_answer(client, vendors):
    vendors.replies = [phased(("commentary", "I will look."))]
    with pytest.raises(GPTScriptError, match="no final answer"):
        client.evaluate("Sort.", input="I paid twice", model=MODELS["responses"]).text()


def test_anthropic_is_asked_to_cache_the_prompt(client, vendors):
    vendors.replies = [Says("One.")]
    client.evaluate("Go.", input="Now", model=MODELS["anthropic"]).text()
    request = vendors.requests[0]
    assert "cache_control" in request["system"][-1]
    assert "cache_control" in request["messages"][-1]["content"][-1]


def test_reasoning_that_a_model_cannot_do_is_said_to_be_left_out(client, vendors):
    vendors.replies = [Says("One.")]
    run = client.evaluate("Go.", model="gemini-2.0-flash from google", reasoning="high")
    assert "no levels of reasoning" in streamed(run, "notice")


@pytest.mark.parametrize(
    ("model", "version", "is_sent"),
    [
        ("claude-sonnet-4-6 from anthropic", "2023-06-01", True),
        ("claude-sonnet-4-6 from anthropic", "2026-10-21", False),
        ("claude-opus-4-7 from anthropic", "2023-06-01", False),
        (MODELS["google"], "", True),
    ],
)
def test_a_temperature_that_is_left_out_gives_a_notice_and_no_warning(
    client, vendors, monkeypatch, recwarn, model, version, is_sent
):
    from anthropic import AsyncAnthropic

    usual = AsyncAnthropic.default_headers.fget
    headers = property(lambda client: usual(client) | {"anthropic-version": version})
    monkeypatch.setattr(AsyncAnthropic, "default_headers", headers)
    vendors.replies = [Says("One.")]
    run = client.evaluate("Temperature: 0.5\nGo.", model=model)
    assert run.text() == "One."
    assert ('"temperature": 0.5' in vendors.sent(0)) == is_sent
    assert ("takes no temperature" in streamed(run, "notice")) != is_sent
    said = [str(warning.message) for warning in recwarn]
    assert not [words for words in said if "will be ignored" in words]


OWN_REQUESTS = """
import gptmagic.models.protocols.bridge
from pydantic_ai.models import ModelRequestParameters, infer_model

for name, settings in [
    ("anthropic:claude-opus-4-7", {"temperature": 0.5}),
    ("google:gemini-2.5-flash", {"extra_body": {}}),
]:
    infer_model(name).prepare_request(settings, ModelRequestParameters())
"""


def test_the_users_own_use_of_pydantic_ai_still_warns(vendors):
    """In a process of its own, since pytest resets the filters of warnings for each test."""
    ended = subprocess.run([sys.executable, "-c", OWN_REQUESTS], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "Sampling parameters ['temperature']" in ended.stderr
    assert "UnsupportedSettingWarning" in ended.stderr


@under_each_protocol
def test_a_schema_is_sent_in_the_protocols_own_way(cell, shell, vendors, model):
    vendors.replies = [Says('{"hour": 12}')]
    cell("import pydantic\nclass Tide(pydantic.BaseModel):\n    hour: int")
    cell(f"%%gptscript --model '{model}' --schema Tide --out tide\nWhen?")
    assert shell.user_ns["tide"].hour == 12
    assert '"hour"' in json.dumps(outline(vendors.requests[0]).settings)


@pytest.mark.parametrize(
    ("protocol", "provider"),
    [("responses", "openai"), ("anthropic", "anthropic"), ("google", "gcp.gemini")],
)
def test_each_protocol_gives_the_same_span(client, vendors, spans, protocol, provider):
    vendors.replies = [ASKS, Says("At noon.")]
    text = f"Max Tokens: 5000\n{TIDE}"
    client.evaluate(text, model=MODELS[protocol], otel=True, otel_content=True).text()
    told = spans()[-2].attributes
    assert (told["gen_ai.provider.name"], told["gen_ai.request.max_tokens"]) == (provider, 5000)
    assert told["gen_ai.usage.cache_read.input_tokens"] == 10
    assert told["gen_ai.response.model"] == ANSWERING_MODEL
    *_, asked, answered = json.loads(told["gen_ai.input.messages"])
    response = {"type": "tool_call_response", "id": asked["parts"][-1]["id"]}
    assert answered == {"role": "tool", "parts": [{**response, "response": "High at noon"}]}


@under_each_protocol
def test_attachments_of_an_input_and_of_sys_read_reach_the_model(client, vendors, model):
    Path("tides.pdf").write_bytes(b"%PDF-1.7 tides")
    vendors.replies = [Says(call=("read", {"filename": "tides.pdf"})), Says("At noon.")]
    run = client.evaluate("Tools: sys.read\nWhen?", model=model, attach=[PICTURE.url])
    assert run.text() == "At noon."
    sent = pieces(outline(run.calls[0].exchanges[-1].request).messages)
    assert [each.url for each in sent if isinstance(each, Image | File)] == [PICTURE.url, PDF.url]
