import json

import pytest

from gptmagic.models.messages import (
    File,
    Image,
    Message,
    Reasoning,
    Reply,
    Request,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from gptmagic.models.protocols import chat
from gptmagic.models.serialization import from_json, to_json

DOT = Image("data:image/png;base64,AAAA")
CALL = ToolCall("a", "draw", '{"what', {"extra_content": {"sign": "x"}})
REQUEST = Request(
    (
        Message("user", (Text("Tegn på"), DOT)),
        Message("assistant", (Reasoning("\ud83d", {"signature": "s"}), CALL), origin="somewhere"),
        Message("tool", (ToolResult("a", (DOT,)),)),
    ),
    (ToolSpec("draw", "", {"type": "object"}),),
    max_tokens=9,
    json_mode=True,
)
REPLY = Reply(
    "m",
    "\ud83d",
    "Hm.",
    (CALL,),
    usage=Usage(5, 2, 7, 3, 1, 1, 0.5),
    opaque={"a": 1},
    notices=("!",),
)


@pytest.mark.parametrize(
    "value", [REQUEST, REPLY, Message("user", (File("data:application/pdf;base64,AA", "a.pdf"),))]
)
def test_a_value_survives_being_stored(value):
    stored = json.loads(json.dumps(to_json(value)))
    assert from_json(type(value), stored) == value
    assert to_json(from_json(type(value), stored)) == stored


@pytest.mark.parametrize(
    "stored",
    [
        [],
        {"role": "nobody"},
        {"role": "user", "parts": "text"},
        {"role": "user", "parts": [{"type": "smell"}]},
        {"role": "user", "parts": [{"type": "text", "text": 7}]},
    ],
)
def test_a_damaged_value_is_refused(stored):
    with pytest.raises(ValueError, match="not a Message"):
        from_json(Message, stored)


def test_the_text_of_a_cache_key_never_changes():
    image = '{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}'
    assert json.dumps(chat.canonical(REQUEST)) == (
        '{"messages": [{"role": "user", "content": [{"type": "text", "text": "Tegn p\\u00e5"}, '
        f'{image}]}}, {{"role": "assistant", "content": "", "tool_calls": [{{"extra_content": '
        '{"sign": "x"}, "id": "a", "type": "function", "function": {"name": "draw", "arguments": '
        f'"{{\\"what"}}}}]}}, {{"role": "tool", "tool_call_id": "a", "content": [{image}]}}], '
        '"temperature": 0, "tools": [{"type": "function", "function": {"name": "draw", '
        '"parameters": {"type": "object"}}}], "max_tokens": 9, '
        '"response_format": {"type": "json_object"}}'
    )


def test_the_messages_of_a_version_1_chat_state_keep_their_cache_key():
    for written in chat.canonical(REQUEST)["messages"]:
        assert json.dumps(chat.canonical_message(chat.read_message(written))) == json.dumps(written)


def test_the_details_of_usage_add_up_without_showing():
    total = Usage() + REPLY.usage + REPLY.usage
    assert total == Usage(10, 4, 14)
    assert repr(total) == "Usage(prompt_tokens=10, completion_tokens=4, total_tokens=14)"
    assert (total.cache_read_tokens, total.reasoning_tokens, total.cost) == (6, 2, 1.0)
    assert (total + Usage(1, 1, 2, cost=None)).cost is None
