"""Exactly what a call sent to its model. A request does not repeat what the one before showed."""

import json
from collections.abc import Iterator
from itertools import groupby

from gptmagic.engine.trace import CallRecord, Exchange
from gptmagic.models.messages import File, Image, Json, Text, ToolCall
from gptmagic.models.protocols.outline import Outline, Piece, answered_call, outline, pieces, role
from gptmagic.views.blocks import fold, labelled, note, text_block
from gptmagic.views.markup import element, escape, image
from gptmagic.wording import count


def exchange_sections(call: CallRecord) -> Iterator[str]:
    earlier = outline({})
    for number, exchange in enumerate(call.exchanges, 1):
        heading = element("p", _heading(number, exchange), "gm-heading")
        request = outline(exchange.request)
        parts = [heading, *_changes(request, earlier)]
        if exchange.reply and not call.speaks and (reasoning := exchange.reply.reasoning):
            parts.append(fold("Reasoning", text_block(reasoning)))
        yield element("div", "".join(parts), "gm-request")
        earlier = request
    if call.exchanges and call.has_ended:
        yield _last_reply(call)


def _heading(number: int, exchange: Exchange) -> str:
    facts = [f"to {exchange.model}"]
    if (reply := exchange.reply) and reply.usage.total_tokens:
        facts.append(count(reply.usage.total_tokens, "token"))
    if reply and reply.cached:
        facts.append("cached")
    return f"<b>Request {number}</b> <small>{escape(' · '.join(facts))}</small>"


def _changes(request: Outline, earlier: Outline) -> Iterator[str]:
    if earlier.messages:
        yield from _messages(request.messages, earlier.messages)
    else:
        yield from _first_messages(request.messages)
    if request.tools != earlier.tools:
        yield from map(_tool, request.tools) if request.tools else [note("No tools.")]
    elif request.tools:
        yield note("The same tools.")
    if request.settings != earlier.settings:
        yield labelled("Settings", _json(request.settings))


def _first_messages(messages: list[Json]) -> Iterator[str]:
    """A call that starts with replies goes on with a chat, whose earlier turns showed them."""
    roles = list(map(role, messages))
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
    label = " · ".join(filter(None, [role(message), answered_call(message)]))
    return labelled(label, "".join(map(_piece, pieces(message))) or note("Empty."))


def _piece(piece: Piece) -> str:
    match piece:
        case Text(text):
            return text_block(text)
        case Image(url):
            return image(url) or text_block(url)
        case File(_, name):
            return note(f"A file: {name}")
        case ToolCall(call_id, name, arguments):
            return text_block(f"{call_id}: {name}({arguments})")
    return _json(piece)


def _tool(tool: Json) -> str:
    rest = dict(tool)
    return labelled(f"Tool offered · {rest.pop('name', rest.get('type', ''))}", _json(rest))


def _last_reply(call: CallRecord) -> str:
    """Earlier replies are in the next request's messages, and most last ones are the output."""
    exchange = call.exchanges[-1]
    asked = exchange.reply.calls if exchange.reply else ()
    lines = ["".join(exchange.text), *(f"{each.name}({each.arguments})" for each in asked)]
    text = "\n".join(lines).strip()
    return "" if text == call.output.strip() else labelled("Reply", text_block(text))


def _json(value: Json) -> str:
    return text_block(json.dumps(value, ensure_ascii=False))
