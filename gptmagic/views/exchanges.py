"""One request of a trace: its line, and what was sent that the request before did not show."""

import json
from collections.abc import Iterator
from itertools import groupby

from gptmagic.engine.events import CallState
from gptmagic.engine.trace import CallRecord, Exchange
from gptmagic.models.messages import File, Image, Json, Reply, Text, ToolCall
from gptmagic.models.protocols.outline import (
    Outline,
    Piece,
    answered_call,
    is_result,
    outline,
    pieces,
    role,
    size_of,
)
from gptmagic.runtime.attachments import attachments_in, without_data
from gptmagic.views.blocks import fold, labelled, note, text_block
from gptmagic.views.calls import Span, duration, spent, step_line
from gptmagic.views.markup import element
from gptmagic.views.thumbnails import thumbnail
from gptmagic.wording import count, one_line


def key(call: CallRecord, exchange: Exchange) -> str:
    """The key of the request's row in the trace. A call's row uses the call's id."""
    return f"{call.id}.{exchange.number}"


def summary(call: CallRecord, exchange: Exchange, span: Span | None = None) -> str:
    """The request's line: what the model said or asked for, and the facts of that."""
    reply, facts = exchange.reply, [exchange.model]
    if exchange.seconds is not None and not (exchange.reused or exchange.edited):
        facts.append(duration(exchange.seconds))
    if reply and reply.usage.total_tokens:
        facts += spent(reply.usage)
    if reply and reply.cached:
        facts.append("cached")
    if exchange.shots:
        facts.append(count(exchange.shots, "example"))
    if exchange.vote:
        facts.append(f"vote {exchange.vote + 1}")
    unanswered = call.state if call.has_ended else CallState.RUNNING
    state = CallState.FINISHED if reply else unanswered
    title = element("b", f"Request {exchange.number}", "gm-request")
    return step_line(title, gist(exchange), facts, state, exchange, span)


def gist(exchange: Exchange) -> str:
    """The reply in a few words."""
    reply = exchange.reply
    if reply and reply.calls:
        return one_line(f"asks for {', '.join(call.name for call in reply.calls[:20])}")
    return one_line(reply.text) if reply else ""


def sections(call: CallRecord, exchange: Exchange) -> list[str]:
    request = outline(exchange.request)
    earlier = outline(call.exchanges[exchange.number - 2].request if exchange.number > 1 else {})
    found = [_shares(request), *_changes(request, earlier, exchange.shots)]
    if reply := exchange.reply:
        if reply.reasoning and not call.speaks:
            found.append(fold("Reasoning", text_block(reply.reasoning)))
        found.append(labelled("Reply", text_block(reply_text(reply))))
    elif call.has_ended:
        found.append(labelled("Reply, unfinished", text_block("".join(exchange.text))))
    return list(filter(None, found))


def whole(body: Json) -> str:
    """All of a request, with nothing left out."""
    request = outline(body)
    parts = [_shares(request), *map(_message, request.messages), *map(_tool, request.tools)]
    images = (piece.url for piece in pieces(request.messages) if isinstance(piece, Image))
    parts += (thumbnail(each) for url in images for each in attachments_in(url))
    return "".join(parts) + labelled("Settings", _json(request.settings))


def reply_text(reply: Reply) -> str:
    calls = (f"{call.name}({call.arguments})" for call in reply.calls)
    return "\n".join([reply.text, *calls]).strip()


def _shares(request: Outline) -> str:
    """How much of the request's text is system text, history, tools and results."""
    sizes = dict.fromkeys(("system", "history", "tools", "results"), 0)
    sizes["tools"] = sum(len(json.dumps(tool, ensure_ascii=False)) for tool in request.tools)
    for message in request.messages:
        is_system = role(message) in {"system", "developer"}
        part = "system" if is_system else "results" if is_result(message) else "history"
        sizes[part] += size_of(message)
    if not (total := sum(sizes.values())):
        return ""
    shares = {part: round(100 * size / total) for part, size in sizes.items() if size}
    bar = (f'<i class="gm-{part}" style="width:{share}%"></i>' for part, share in shares.items())
    words = (element("span", f"{part} {share}%", f"gm-{part}") for part, share in shares.items())
    legend = element("small", f"{' '.join(words)} of {count(total, 'character')}")
    return element("div", element("div", "".join(bar)) + legend, "gm-shares")


def _changes(request: Outline, earlier: Outline, shots: int) -> Iterator[str]:
    if earlier.messages:
        yield from _messages(request.messages, earlier.messages)
    else:
        yield from _first_messages(request.messages, shots)
    if request.tools != earlier.tools:
        yield from map(_tool, request.tools) if request.tools else [note("No tools.")]
    elif request.tools:
        yield note("The same tools.")
    if request.settings != earlier.settings:
        yield labelled("Settings", _json(request.settings))


def _first_messages(messages: list[Json], shots: int) -> Iterator[str]:
    """A call that starts with replies goes on with a chat, whose earlier turns showed them."""
    roles = list(map(role, messages))
    end = max((n + 1 for n, role in enumerate(roles) if role == "assistant"), default=0)
    start = int(roles[:1] in (["system"], ["developer"]))
    history = min(start + 2 * shots, max(end, start))
    yield from map(_message, messages[:start])
    for at, message in enumerate(messages[start:history]):
        yield _message(message, f"Example {at // 2 + 1}")
    if end > history:
        yield note(f"{count(end - history, 'message')} of earlier turns.")
    yield from map(_message, messages[max(end, history) :])


def _messages(messages: list[Json], earlier: list[Json]) -> Iterator[str]:
    def is_repeat(index: int) -> bool:
        return index < len(earlier) and messages[index] == earlier[index]

    for repeats, indexes in groupby(range(len(messages)), is_repeat):
        if repeats:
            yield note(f"{count(len(list(indexes)), 'message')} as in the request before.")
        else:
            yield from (_message(messages[index]) for index in indexes)


def _message(message: Json, title: str = "") -> str:
    label = " · ".join(filter(None, [title, role(message), answered_call(message)]))
    return labelled(label, "".join(map(_piece, pieces(message))) or note("Empty."))


def _piece(piece: Piece) -> str:
    match piece:
        case Text(text):
            return text_block(text)
        case Image(url):
            return note(without_data(url))
        case File(_, name):
            return note(f"A file: {name}")
        case ToolCall(call_id, name, arguments):
            return text_block(f"{call_id}: {name}({arguments})")
    return _json(piece)


def _tool(tool: Json) -> str:
    rest = dict(tool)
    return labelled(f"Tool offered · {rest.pop('name', rest.get('type', ''))}", _json(rest))


def _json(value: Json) -> str:
    return text_block(json.dumps(value, ensure_ascii=False))
