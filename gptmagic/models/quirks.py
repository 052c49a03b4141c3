"""Changes that make a request acceptable to servers that differ.

`first_attempt` makes those that are always right. The others are quirks, learnt from a refusal.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gptmagic.language.sources import public_url
from gptmagic.models import local
from gptmagic.models.choices import choices_in
from gptmagic.models.messages import (
    Content,
    File,
    Image,
    Json,
    Message,
    Part,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolResult,
)
from gptmagic.models.protocols import chat
from gptmagic.models.protocols.base import NO_LEVELS, NO_TEMPERATURE, Attempt, check_extra
from gptmagic.models.routing import Route

Change = Callable[[Attempt], Attempt]

_OPENING = Message("user", (Text("Follow your instructions."),))
_UNSUPPORTED = (
    r"(?!.*(below min|above max|too (large|high|big)|(less|greater) than|range))"
    r"(?=.*(unsupported|n[o']t (be )?(support|allow|permit|accept)|unknown|unrecognized|deprecated"
    r"|only|instead|must be '|unavailable|to parse))"
)
_JSON_MODE = (
    r"json.(object|schema|mode)|text\.format|output.(format|config)|response.mime.type"
    r"|response.format|structured.output|json.output|grammar|(guided|constrained).decoding"
)
_MISSING_REASONING = r"passed back|reasoning_content\W+is missing|missing\W+reasoning_content"
_LEVEL = r"value|\b(none|minimal|low|medium|x?high)\b"
_ECHO = re.compile(r'"input": ?"(\\.|[^"\\])*"')  # pydantic's errors quote what they refuse
_IMAGE = r"image|multimodal|vision|content.{0,40}string"
_FILE = r"\bfiles?\b|file_data|pdf|document|content.{0,40}(string|type)"


def origin_of(route: Route, model: str) -> str:
    """Marks what `model` signs, without telling a chat state where the model is."""
    return hashlib.sha256(ascii((public_url(route.base_url), model)).encode()).hexdigest()[:12]


def first_attempt(request: Request, route: Route, model: str) -> Attempt:
    check_extra(request.extra)
    request = _prepared(request, origin_of(route, model))
    choices = tuple(choices_in(request.schema))
    if not local.is_local(route.model):  # llama.cpp enforces any schema
        request = _with_enforceable_schema(request)
    attempt = Attempt(
        request, model, route.protocol, route.takes_default_temperature, choices=choices
    )
    if route.needs_user_message:
        attempt = _with_user_message(attempt)
    # pydantic-ai leaves out an empty message, which would end the history with the model's turn.
    return _without_empty_text(attempt) if route.protocol in {"anthropic", "google"} else attempt


def _prepared(request: Request, origin: str) -> Request:
    """`request` for the model `origin`, without what another signed or what servers reject."""
    messages = tuple(
        message.derived(_mended if message.origin in {"", origin} else _unsigned)
        for message in request.messages
    )
    tools = tuple(replace(tool, parameters=_as_object(tool.parameters)) for tool in request.tools)
    return replace(request, messages=messages, tools=tools)


def _with_enforceable_schema(request: Request) -> Request:
    if request.schema is None:
        return request
    if request.schema.get("type") == "object":
        return replace(request, schema=_with_items(request.schema))
    # Only an object can be enforced. The system message has the schema too.
    return replace(request, schema=None, json_mode=False)


def _mended(message: Message) -> Message:
    """Some servers parse the calls in the history, even one that the model got wrong."""
    broken = [call for call in message.calls if not _is_object(call.arguments)]
    parts = (
        replace(part, arguments="{}") if isinstance(part, ToolCall) and part in broken else part
        for part in message.parts
    )
    return replace(message, parts=tuple(parts)) if broken else message


def _unsigned(message: Message) -> Message:
    calls = (replace(call, extra={}) for call in _mended(message).calls)
    return Message(message.role, (*message.content, *calls))


def _is_object(arguments: str) -> bool:
    try:
        # Python reads NaN and Infinity, which JSON lacks. As integers they fail.
        return isinstance(json.loads(arguments, parse_constant=int), dict)
    except (ValueError, RecursionError):
        return False


def _as_object(schema: Mapping[str, Any]) -> Json:
    """A tool's parameters must be one plain object, so alternatives are joined into one."""
    root: Json = {**_with_items(schema), "type": "object"}
    for keyword in ("allOf", "anyOf", "oneOf"):
        for choice in root.pop(keyword, ()):
            if isinstance(choice, dict):
                root["properties"] = {**choice.get("properties", {}), **root.get("properties", {})}
    return root


def _with_items(schema: Any) -> Any:
    """`schema` with `items` in every array, since OpenAI and Gemini refuse one without."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    mended = dict(schema)
    for name in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
        if name in mended:
            mended[name] = _with_items(mended[name])
    for name in ("properties", "$defs", "definitions"):
        if isinstance(mended.get(name), Mapping):
            mended[name] = {key: _with_items(value) for key, value in mended[name].items()}
    kind = mended.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        mended.setdefault("items", {})
    return mended


@dataclass(frozen=True)
class Quirk:
    """`change` helps when a refusal matches `clue`. `notice` tells the user what it costs.

    One that may be needed for a single request alone, such as for a damaged image, does not last.
    """

    clue: str
    change: Change
    notice: str = ""
    is_lasting: bool = True

    def matches(self, refusal: str) -> bool:
        return bool(re.match(self.clue, refusal[:5000], re.IGNORECASE | re.DOTALL))

    def apply(self, attempt: Attempt, cause: str = "") -> Attempt:
        changed = self.change(attempt)
        if self.notice and changed.request != attempt.request:
            notice = self.notice.format(model=attempt.model, cause=cause)
            return replace(changed, notices=(*changed.notices, notice))
        return changed


def quirk_for(refusal: str, attempt: Attempt) -> Quirk | None:
    """The first change that may get `attempt` past `refusal`."""
    # A clue must not be found in a name such as "llama-vision", nor in the request's own words.
    name = rf"(?<![\w-]){re.escape(attempt.model)}(?![\w-])"
    refusal = re.sub(name, "", _ECHO.sub("", refusal[:20_000]))
    fitting = (quirk for quirk in _QUIRKS if quirk.matches(refusal))
    return next((quirk for quirk in fitting if quirk.change(attempt) != attempt), None)


def _setting(**changes: Any) -> Change:
    return lambda attempt: replace(attempt, request=replace(attempt.request, **changes))


def _omitting(name: str, *protocols: str) -> Change:
    return lambda a: replace(a, omitted=a.omitted | {name}) if a.protocol in protocols else a


def _each_part(change: Callable[[Part], Part]) -> Change:
    def in_message(message: Message) -> Message:
        changed = replace(message, parts=tuple(map(change, message.parts)))
        return message if changed == message else changed

    return lambda a: _setting(messages=tuple(map(in_message, a.request.messages)))(a)


def _to_responses(attempt: Attempt) -> Attempt:
    return replace(attempt, protocol="responses") if attempt.protocol == "chat" else attempt


def _without_temperature(attempt: Attempt) -> Attempt:
    return replace(_setting(temperature=None)(attempt), default_temperature=False)


def _plain_json_mode(attempt: Attempt) -> Attempt:
    has_schema = attempt.request.schema is not None
    return _setting(schema=None, json_mode=True)(attempt) if has_schema else attempt


def _with_user_message(attempt: Attempt) -> Attempt:
    messages = attempt.request.messages
    start = int(bool(messages) and messages[0].role == "system")
    if messages[start:] and messages[start].role == "user":
        return attempt
    return _setting(messages=(*messages[:start], _OPENING, *messages[start:]))(attempt)


def _attachments_from_user(attempt: Attempt) -> Attempt:
    """Move the images and files of tool results into a user message after those results."""
    messages: list[Message] = []
    waiting: list[Content] = []
    for message in attempt.request.messages:
        if waiting and message.role != "tool":
            messages.append(Message("user", tuple(waiting)))
            waiting = []
        attached = [part for part in message.content if not isinstance(part, Text)]
        if attached and (result := message.result):
            note = Text(f"{message.text}\n[The attachment follows.]".strip())
            message = Message("tool", (ToolResult(result.call_id, (note,)),))
            waiting += attached
        messages.append(message)
    if waiting:
        messages.append(Message("user", tuple(waiting)))
    return _setting(messages=tuple(messages))(attempt)


def _replacing(kind: type[Content], note: str) -> Change:
    def change(part: Any) -> Any:
        if isinstance(part, ToolResult):
            return replace(part, content=tuple(map(change, part.content)))
        return Text(note) if isinstance(part, kind) else part

    return _each_part(change)


def _without_reasoning(part: Part) -> Part:
    if isinstance(part, ToolCall):
        return replace(part, extra={})
    return Reasoning(part.text) if isinstance(part, Reasoning) else part


def _with_reasoning(attempt: Attempt) -> Attempt:
    """DeepSeek wants reasoning even beside a call that was made without any, or by another."""
    if attempt.protocol != "chat":
        return attempt
    messages = (
        replace(each, parts=(chat.NO_REASONING, *each.parts))
        if each.calls and not each.opaque
        else each
        for each in attempt.request.messages
    )
    return _setting(messages=tuple(messages))(attempt)


def _with_short_id(part: Part) -> Part:
    """Mistral takes only ids of nine letters and digits, which every server takes."""

    def shorten(call_id: str) -> str:
        is_short = re.fullmatch(r"[A-Za-z0-9]{9}", call_id)
        return call_id if is_short else hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]

    if isinstance(part, ToolCall):
        return replace(part, id=shorten(part.id))
    return replace(part, call_id=shorten(part.call_id)) if isinstance(part, ToolResult) else part


def _without_empty_text(attempt: Attempt) -> Attempt:
    def filled(message: Message) -> Message:
        if message.calls or any(not isinstance(p, Text) or p.text.strip() for p in message.content):
            return message
        note, result = (Text("(empty)"),), message.result
        return Message(message.role, (ToolResult(result.call_id, note),) if result else note)

    return _setting(messages=tuple(map(filled, attempt.request.messages)))(attempt)


USER_MESSAGE = Quirk(r".*(\buser\b|alternat)", _with_user_message)
# fmt: off
_QUIRKS = (
    Quirk(r".*(/responses|responses (api|endpoint))", _to_responses),
    Quirk(f"{_UNSUPPORTED}.*temperature", _without_temperature, NO_TEMPERATURE),
    Quirk(f"{_UNSUPPORTED}.*max_tokens", _omitting("max_tokens", "chat")),
    Quirk(f"{_UNSUPPORTED}.*max_(completion|output)_tokens", _setting(max_tokens=None),
          "{model} takes no limit on its reply, so Max Tokens was left out."),
    Quirk(r".*stream_options", _omitting("stream_options", "chat")),
    Quirk(r".*(verified to stream|\bstream(ing)?\W+(is )?not supported)",
          _omitting("stream", "chat", "responses")),
    Quirk(r".*cache_control", _omitting("cache_control", "anthropic")),
    Quirk(r".*(reasoning\.summary|reasoning summar)", _omitting("summary", "responses")),
    Quirk(r".*(encrypted.content.*not supported|\Winclude\W)", _omitting("include", "responses")),
    Quirk(f"{_UNSUPPORTED}(?!.*({_LEVEL})).*(reasoning.effort|support (thinking|reasoning))",
          _setting(reasoning=None), NO_LEVELS),
    Quirk(rf"{_UNSUPPORTED}.*\breasoning\b", _omitting("summary", "responses")),
    Quirk(f".*({_JSON_MODE})", _plain_json_mode),
    Quirk(f".*({_JSON_MODE})", _setting(json_mode=False)),
    Quirk(f".*({_IMAGE}|{_FILE})", _attachments_from_user),
    Quirk(f".*({_FILE})", _replacing(File, "[A file that this model cannot read.]"),
          "{model} refused a file, so it got a note in its place. {cause}", is_lasting=False),
    Quirk(f".*({_IMAGE})", _replacing(Image, "[An image that this model cannot see.]"),
          "{model} refused an image, so it got a note in its place. {cause}", is_lasting=False),
    Quirk(r".*(tool.(call|use)s?(\W\d+\W)?.id|call_id)", _each_part(_with_short_id)),
    Quirk(r".*(empty|blank|must have)", _without_empty_text),
    Quirk(f".*({_MISSING_REASONING})", _with_reasoning),
    Quirk(r".*(invalid\W+(thought.)?signature|corrupted thought|could not be (verified|decrypted))",
          _each_part(_without_reasoning), is_lasting=False),
    Quirk(f"(?!.*({_MISSING_REASONING})).*(reasoning|thinking|signature|encrypted|extra"
          r"|additional prop|(unknown|unrecognized|unexpected) (field|key|prop))",
          _each_part(_without_reasoning)),
)
# fmt: on
