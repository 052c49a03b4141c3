"""Exactly what a call sent to its model. A request does not repeat what the one before showed."""

import json
from collections.abc import Iterator
from itertools import groupby

from gptmagic.engine.trace import CallRecord, Exchange
from gptmagic.models.messages import Json
from gptmagic.views.blocks import fold, labelled, note, text_block
from gptmagic.views.markup import element, escape, image
from gptmagic.wording import count

_SHOWN_APART = frozenset({"model", "messages", "tools"})


def exchange_sections(call: CallRecord) -> Iterator[str]:
    earlier: Json = {}
    for number, exchange in enumerate(call.exchanges, 1):
        heading = element("p", _heading(number, exchange), "gm-heading")
        parts = [heading, *_changes(exchange.request, earlier)]
        if exchange.reply and not call.speaks and (reasoning := exchange.reply.reasoning):
            parts.append(fold("Reasoning", text_block(reasoning)))
        yield element("div", "".join(parts), "gm-request")
        earlier = exchange.request
    if call.exchanges and call.has_ended:
        yield _last_reply(call)


def _heading(number: int, exchange: Exchange) -> str:
    facts = [f"to {exchange.model}"]
    if (reply := exchange.reply) and reply.usage.total_tokens:
        facts.append(count(reply.usage.total_tokens, "token"))
    if reply and reply.cached:
        facts.append("cached")
    return f"<b>Request {number}</b> <small>{escape(' · '.join(facts))}</small>"


def _changes(request: Json, earlier: Json) -> Iterator[str]:
    messages = request.get("messages", [])
    yield from _messages(messages, earlier["messages"]) if earlier else _first_messages(messages)
    tools = request.get("tools", [])
    if tools != earlier.get("tools", []):
        yield from map(_tool, tools) if tools else [note("No tools.")]
    elif tools:
        yield note("The same tools.")
    if (settings := _settings(request)) != _settings(earlier):
        yield labelled("Settings", _json(settings))


def _first_messages(messages: list[Json]) -> Iterator[str]:
    """A call that starts with replies goes on with a chat, whose earlier turns showed them."""
    roles = [message.get("role") for message in messages]
    end = max((n + 1 for n, role in enumerate(roles) if role == "assistant"), default=0)
    start = int(roles[:1] == ["system"])
    if end:
        yield from map(_message, messages[:start])
        yield note(f"{count(end - start, 'message')} of earlier turns.")
    yield from map(_message, messages[end:])


def _messages(messages: list[Json], earlier: list[Json]) -> Iterator[str]:
    def is_repeat(index: int) -> bool:
        return index < len(earlier) and messages[index] == earlier[index]

    for repeats, indexes in groupby(range(len(messages)), is_repeat):
        if repeats:
            yield note(f"{count(len(list(indexes)), 'message')} as in the request before.")
        else:
            yield from (_message(messages[index]) for index in indexes)


def _message(message: Json) -> str:
    rest = dict(message)
    label = " · ".join(filter(None, [rest.pop("role", ""), rest.pop("tool_call_id", "")]))
    content = _content(rest.pop("content", None) or "")
    calls = "".join(map(_tool_call, rest.pop("tool_calls", ())))
    return labelled(label, content + calls + (_json(rest) if rest else "") or note("Empty."))


def _content(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return text_block(content)
    return "".join(
        text_block(part.get("text", ""))
        or image(part.get("image_url", {}).get("url", ""))
        or _json(part)
        for part in content
    )


def _tool_call(call: Json) -> str:
    function = call["function"]
    return text_block(f"{call['id']}: {function['name']}({function['arguments']})")


def _tool(tool: Json) -> str:
    function = dict(tool["function"])
    return labelled(f"Tool offered · {function.pop('name')}", _json(function))


def _last_reply(call: CallRecord) -> str:
    """Earlier replies are in the next request's messages, and most last ones are the output."""
    exchange = call.exchanges[-1]
    asked = exchange.reply.calls if exchange.reply else ()
    lines = ["".join(exchange.text), *(f"{each.name}({each.arguments})" for each in asked)]
    text = "\n".join(lines).strip()
    return "" if text == call.output.strip() else labelled("Reply", text_block(text))


def _settings(request: Json) -> Json:
    return {name: value for name, value in request.items() if name not in _SHOWN_APART}


def _json(value: Json) -> str:
    return text_block(json.dumps(value, ensure_ascii=False))
