"""Takes apart the body of a request in any protocol, so that a view can show what was sent."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gptmagic.models.messages import Content, File, Image, Json, Text, ToolCall

# What has no type of its own, such as a signature, stays the JSON that it was.
Piece = Content | ToolCall | Json

_SYSTEM = ("system", "systemInstruction")
_HISTORY = ("messages", "input", "contents")
_NESTED = ("content", "parts", "output", "tool_calls", "functionResponse")
_CALL_IDS = ("id", "call_id", "tool_call_id", "tool_use_id")
_ROLES = {
    "model": "assistant",
    "reasoning": "assistant",
    "function_call": "assistant",
    "function_call_output": "tool",
}


@dataclass(frozen=True)
class Outline:
    """A request's `messages` and `tools`, each in its protocol's form, and its other fields."""

    messages: list[Json]
    tools: list[Json]
    settings: Json


def outline(body: Json) -> Outline:
    system = [{"role": "system", "content": body[name]} for name in _SYSTEM if name in body]
    history = [item for name in _HISTORY for item in body.get(name, ())]
    tools = [
        declared
        for tool in body.get("tools", ())
        for declared in tool.get("functionDeclarations") or [tool.get("function", tool)]
    ]
    apart = {"model", "tools", *_SYSTEM, *_HISTORY}
    settings = {name: value for name, value in body.items() if name not in apart}
    return Outline(system + history, tools, settings)


def role(message: Json) -> str:
    name = str(message.get("role") or message.get("type"))
    return _ROLES.get(name, name)


def answered_call(message: Json) -> str:
    """The id of the call whose result `message` is, if it is one."""
    call_id = message.get("tool_call_id") or message.get("call_id")
    return str(call_id) if role(message) == "tool" else ""


def is_result(message: Json) -> bool:
    """Whether `message` holds tools' results, which some protocols send as the user's words."""
    parts = message.get("content") or message.get("parts")
    inner = (part for part in parts if isinstance(part, dict)) if isinstance(parts, list) else ()
    return role(message) == "tool" or any(
        {"tool_use_id", "functionResponse"} & p.keys() for p in inner
    )


def pieces(value: Any) -> Iterator[Piece]:
    """All that a message, or a part of one, holds besides its role."""
    if isinstance(value, list):
        for item in value:
            yield from pieces(item)
    elif isinstance(value, dict):
        piece, read = _typed(value)
        yield from [piece] if piece else pieces([value.get(name) for name in _NESTED])
        rest = {name: item for name, item in value.items() if name not in {"role", *read}}
        if rest.keys() - {"type"}:
            yield rest
    elif value:
        yield Text(str(value))


def size_of(message: Json) -> int:
    """The characters of its text and calls."""
    if isinstance(content := message.get("content"), str) and "tool_calls" not in message:
        return len(content)  # the usual message, which is not worth taking apart
    texts = (piece.text for piece in pieces(message) if isinstance(piece, Text))
    calls = (p.name + p.arguments for p in pieces(message) if isinstance(p, ToolCall))
    return sum(map(len, (*texts, *calls)))


def _typed(part: Json) -> tuple[Content | ToolCall | None, tuple[str, ...]]:
    """What `part` is, and the fields that say so."""
    match part:
        case {"text": str(text)}:
            return Text(text), ("text",)
        case {"image_url": {"url": str(url)} | str(url)}:
            return Image(url), ("image_url",)
        case {"file": {"file_data": str(url), "filename": str(name)}}:
            return File(url, name), ("file",)
        case {"file_data": str(url), "filename": str(name)}:
            return File(url, name), ("file_data", "filename")
        case (
            {"source": {"media_type": str(kind), "data": str(data)}}
            | {"inlineData": {"mimeType": str(kind), "data": str(data)}}
            | {"inline_data": {"mime_type": str(kind), "data": str(data)}}
            | {"inlineData": {"mime_type": str(kind), "data": str(data)}}
        ):
            # Google's client writes the URL-safe alphabet.
            url = f"data:{kind};base64,{data.replace('-', '+').replace('_', '/')}"
            content = Image(url) if kind.startswith("image/") else File(url, kind)
            return content, ("source", "inlineData", "inline_data")
        case {"id": str(call_id), "function": {"name": str(name), "arguments": str(arguments)}}:
            return ToolCall(call_id, name, arguments), ("id", "function")
        case {"call_id": str(call_id), "name": str(name), "arguments": str(arguments)}:
            return ToolCall(call_id, name, arguments), ("call_id", "name", "arguments")
        case {"id": str(call_id), "name": str(name), "input": given} | {
            "functionCall": {"id": str(call_id), "name": str(name), "args": given}
        }:
            call = ToolCall(call_id, name, json.dumps(given, ensure_ascii=False))
            return call, ("id", "name", "input", "functionCall")
    return None, (*_NESTED, "tool_call_id", "call_id")


def number_ids(value: Any, numbers: dict[str, str]) -> None:
    """In an outline's messages, put in place of each id its number, which `numbers` remembers."""
    if isinstance(value, list):
        for item in value:
            number_ids(item, numbers)
    elif isinstance(value, dict):
        for name in _CALL_IDS:
            if name in value:
                value[name] = numbers.setdefault(value[name], f"call {len(numbers) + 1}")
        number_ids([value.get(n) for n in (*_NESTED, "functionCall")], numbers)
