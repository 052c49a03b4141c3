"""OpenAI's Chat Completions, which most servers speak."""

import json
from collections.abc import Iterator
from typing import Any

from gptmagic.models.messages import (
    Content,
    File,
    Image,
    Json,
    Message,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    as_text,
)
from gptmagic.models.protocols.base import Attempt, Encoded, with_extra
from gptmagic.models.protocols.logprobs import with_alternatives
from gptmagic.models.serialization import from_json, to_json

PATH = "/chat/completions"
HISTORY = "messages"
NO_REASONING = Reasoning("", {"chat": {"reasoning_content": " "}})

_CALL_FIELDS = frozenset({"id", "type", "function"})


def body(attempt: Attempt) -> Json:
    request, omitted = attempt.request, attempt.omitted
    messages = [message.derived(_sent_message) for message in request.messages]
    written = {"model": attempt.model, "messages": messages, **_settings(request), "stream": True}
    if request.temperature is None and not attempt.default_temperature:
        del written["temperature"]
    if request.max_tokens and "max_tokens" in omitted:
        written["max_completion_tokens"] = written.pop("max_tokens")
    if "stream" in omitted:
        del written["stream"]
    elif "stream_options" not in omitted:
        written["stream_options"] = {"include_usage": True}
    return with_extra(written, with_alternatives(request.extra, attempt.choices))


def canonical(request: Request) -> Json:
    """`request` with no model, and no change for any server.

    Cache keys are digests of this, so a change to it, even of order, loses every recording.
    """
    messages = [message.derived(canonical_message) for message in request.messages]
    return {
        "messages": messages,
        **_settings(request),
        **({"extra": request.extra} if request.extra else {}),
    }


def as_lines(request: Json) -> Iterator[str]:
    """A `canonical` request as lines of text, to compare it with another."""
    for message in request.get("messages", ()):
        text = message.get("content") or ""
        text = text if isinstance(text, str) else json.dumps(text)
        yield from (f"{message.get('role')}: {line}" for line in text.split("\n"))
        yield from (f"call: {json.dumps(call)}" for call in message.get("tool_calls", ()))
    yield from (f"tool: {json.dumps(tool.get('function'))}" for tool in request.get("tools", ()))
    others = (item for item in request.items() if item[0] not in {"messages", "tools"})
    yield from (f"{name}: {json.dumps(value)}" for name, value in others)


def _settings(request: Request) -> Json:
    settings: Json = {"temperature": request.temperature or 0}
    if request.tools:
        settings["tools"] = [_tool(tool) for tool in request.tools]
    if request.max_tokens:
        settings["max_tokens"] = request.max_tokens
    if request.schema is not None:
        schema = {"name": "answer", "schema": request.schema}
        settings["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif request.json_mode:
        settings["response_format"] = {"type": "json_object"}
    if request.reasoning:
        settings["reasoning_effort"] = request.reasoning
    return settings


def canonical_message(message: Message) -> Json:
    written = Encoded(role=message.role)
    if result := message.result:
        written["tool_call_id"] = result.call_id
    written["content"] = _content(message.content)
    if calls := message.calls:
        written["tool_calls"] = [_call(call) for call in calls]
    return written


def read_message(written: Any) -> Message:
    """The reverse of `canonical_message`. Raises `ValueError` for anything else."""
    try:
        given = written.get("content") or ""
        content = as_text(given) if isinstance(given, str) else tuple(map(_read_part, given))
        if written["role"] == "tool":
            message = Message("tool", (ToolResult(written["tool_call_id"], content),))
        else:
            calls = map(_read_call, written.get("tool_calls", ()))
            message = Message(written["role"], (*content, *calls))
    except (TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"not a message: {error}") from None
    return from_json(Message, to_json(message))  # which checks the type of every field


def _sent_message(message: Message) -> Json:
    written = Encoded(canonical_message(message), **message.opaque.get("chat", {}))
    if message.calls and not message.text.strip():
        written["content"] = None  # gateways to Claude refuse empty text
    return written


def _content(parts: tuple[Content, ...]) -> str | list[Json]:
    texts = [part.text for part in parts if isinstance(part, Text)]
    return "\n".join(texts) if len(texts) == len(parts) else [_part(part) for part in parts]


def _part(part: Content) -> Json:
    match part:
        case Text(text):
            return {"type": "text", "text": text}
        case Image(url):
            return {"type": "image_url", "image_url": {"url": url}}
        case File(url, name):
            return {"type": "file", "file": {"filename": name, "file_data": url}}


def _read_part(part: Json) -> Content:
    if part["type"] == "image_url":
        return Image(part["image_url"]["url"])
    if part["type"] == "file":
        return File(part["file"]["file_data"], part["file"]["filename"])
    return Text(part["text"])


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {**call.extra, "id": call.id, "type": "function", "function": function}


def _read_call(call: Json) -> ToolCall:
    extra = {name: value for name, value in call.items() if name not in _CALL_FIELDS}
    return ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"], extra)


def _tool(tool: ToolSpec) -> Json:
    about = {"description": tool.description} if tool.description else {}
    function = {"name": tool.name, **about, "parameters": tool.parameters}
    return {"type": "function", "function": function}
