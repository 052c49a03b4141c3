"""The values that pass between the engine and a model.

All are immutable and know no wire format. `serialization.py` has the form in which they are stored.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

from gptmagic.runtime.attachments import PDF, URL, Attachment
from gptmagic.runtime.interning import interned

Json = dict[str, Any]
Scalar = str | bool | int | float | None
Role = Literal["system", "user", "assistant", "tool"]
T = TypeVar("T")

INTERNAL_PROMPT = (
    "Carry out the instructions below, using your tools where they help, and answer briefly. "
    "Where the instructions say ${name}, read the value of that name in the user's message."
)
IN_SCHEMA = "Answer with JSON alone, in this schema: "
# The fields of a request or a reply that choose among a model's prices, with genai-prices' names.
TIER_FIELDS = {"service_tier": "service_tier", "serviceTier": "service_tier", "speed": "speed"}
_JSON_URL = re.compile(rf'(?<!\\)"{URL.pattern}"')


class Channel(StrEnum):
    """What a piece of streamed text is."""

    OUTPUT = "output"
    REASONING = "reasoning"
    STDERR = "stderr"
    STATUS = "status"  # passing progress: each text replaces the one before
    NOTICE = "notice"  # something that the user should know, such as a reply that was cut
    PLAN = "plan"  # a plan in words; as with the next two, each text replaces the one before
    CODE = "code"  # a plan's program
    LINE = "line"  # the number of the line that a plan has reached


class Listener(Protocol):
    """Follows a request while it is under way."""

    def announce(self, request: Json, body: str, model: str) -> None:
        """`request` is exactly what goes to `model`, and `body` is its JSON."""

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None: ...


@dataclass(frozen=True)
class Text:
    type: Literal["text"] = field(default="text", kw_only=True, repr=False)
    text: str


@dataclass(frozen=True)
class Image:
    """A picture, as a base64 `data:` URL."""

    type: Literal["image"] = field(default="image", kw_only=True, repr=False)
    url: str


@dataclass(frozen=True)
class File:
    """A document such as a PDF, as a base64 `data:` URL."""

    type: Literal["file"] = field(default="file", kw_only=True, repr=False)
    url: str
    name: str


@dataclass(frozen=True)
class Reasoning:
    """What a model thought before it answered.

    `opaque` is what its server wants back, such as signatures. Only that protocol reads it.
    """

    type: Literal["reasoning"] = field(default="reasoning", kw_only=True, repr=False)
    text: str = ""
    opaque: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class ToolCall:
    """A call that a model asks for. `extra` has the fields that its server wants back."""

    type: Literal["call"] = field(default="call", kw_only=True, repr=False)
    id: str
    name: str
    arguments: str
    extra: Mapping[str, Any] = field(default_factory=dict)


Content = Text | Image | File


@dataclass(frozen=True)
class ToolResult:
    """What the call with the id `call_id` returned."""

    type: Literal["result"] = field(default="result", kw_only=True, repr=False)
    call_id: str
    content: tuple[Content, ...] = ()


Part = Content | Reasoning | ToolCall | ToolResult


@dataclass(frozen=True)
class Message:
    """One message of a history. A tool's message has one part, its `ToolResult`.

    `origin` identifies the model and server that wrote it, which alone get its opaque data back.
    """

    role: Role
    parts: tuple[Part, ...] = ()
    origin: str = field(default="", repr=False)

    @property
    def content(self) -> tuple[Content, ...]:
        """The text, images and files of the message, or of the tool result that it holds."""
        if result := self.result:
            return result.content
        return tuple(part for part in self.parts if isinstance(part, Content))

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, Text))

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def result(self) -> ToolResult | None:
        return next((part for part in self.parts if isinstance(part, ToolResult)), None)

    @property
    def opaque(self) -> Mapping[str, Any]:
        return next((part.opaque for part in self.parts if isinstance(part, Reasoning)), {})

    def derived(self, derive: "Callable[[Message], T]") -> T:
        """`derive(self)`, which is computed once however often the message is sent."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        value: T = self._derived[derive]
        return value

    def forget_derived(self) -> None:
        """Free what was `derived`, once the message is unlikely to be sent again."""
        vars(self).pop("_derived", None)

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}


@dataclass(frozen=True)
class ToolSpec:
    """A tool as it is offered to a model. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    """All that a model is asked, whichever model it is.

    The answer must fit `schema`, or be any JSON if `json_mode` is set. `extra` has fields that
    the user wants added to the body as they are. `context` has the name and text of each context
    in the system message. It and `is_chat` serve the embedded model, and identify no request.
    Nor does `shots`, the number of user and assistant pairs that follow the system message as
    examples. Requests that differ only in their `vote` are sent alike, but share no stored reply.
    """

    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    temperature: float | None = None
    max_tokens: int | None = None
    json_mode: bool = False
    schema: Mapping[str, Any] | None = None
    reasoning: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    context: tuple[tuple[str, str], ...] = field(default=(), repr=False, compare=False)
    is_chat: bool = field(default=False, repr=False, compare=False)
    shots: int = field(default=0, repr=False, compare=False)
    vote: int = field(default=0, repr=False)

    @property
    def example_span(self) -> slice:
        """Where the examples are among the messages."""
        others = (at for at, message in enumerate(self.messages) if message.role != "system")
        start = next(others, len(self.messages))
        return slice(start, start + 2 * self.shots)


@dataclass(frozen=True)
class Usage:
    """Tokens, as the server counted them.

    Tokens that were read from or written to the provider's prompt cache are among the prompt's,
    and reasoning tokens among the completion's. `cost` is in US dollars, or `None` if unknown.
    """

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    cache_read_tokens: int = field(default=0, repr=False, compare=False)
    cache_write_tokens: int = field(default=0, repr=False, compare=False)
    reasoning_tokens: int = field(default=0, repr=False, compare=False)
    cost: float | None = field(default=0.0, repr=False, compare=False)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.total_tokens + other.total_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass(frozen=True)
class Probability:
    """How likely a model found one `value` of the answer's `field`, or of the whole answer."""

    field: str
    value: Scalar
    probability: float


@dataclass(frozen=True)
class Reply:
    """A model's whole answer to one request. `model` names the model that gave it.

    `notices` are for the user. A reply that `is_faulty`, such as a filtered one, is never cached.
    `opaque` and `origin` are as in `Reasoning` and `Message`. `finish_detail` is the provider's
    explanation of the `finish_reason`. `response_model` is the server's own name for the model that
    answered, which a router may have chosen. `tier` has those `TIER_FIELDS` that the server sent.
    `original_cost` and `original_seconds` are what the model took, even if it is now `cached`.
    """

    model: str
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish_reason: str = "stop"
    usage: Usage = Usage()
    cached: bool = False
    opaque: Mapping[str, Any] = field(default_factory=dict, repr=False)
    origin: str = field(default="", repr=False)
    notices: tuple[str, ...] = field(default=(), repr=False)
    is_faulty: bool = field(default=False, repr=False)
    finish_detail: str = field(default="", repr=False)
    response_model: str = field(default="", repr=False)
    tier: Mapping[str, str] = field(default_factory=dict, repr=False)
    probabilities: tuple[Probability, ...] = field(default=(), repr=False)
    original_cost: float | None = field(default=None, repr=False, compare=False)
    original_seconds: float | None = field(default=None, repr=False, compare=False)

    @property
    def is_cut_short(self) -> bool:
        return self.finish_reason == "length"

    def as_message(self) -> Message:
        """The reply as it enters a history."""
        thought = [Reasoning(self.reasoning, self.opaque)] if self.opaque else []
        calls = (ToolCall(c.id, _legal_name(c.name), c.arguments, c.extra) for c in self.calls)
        return Message("assistant", (*thought, *as_text(self.text), *calls), self.origin)


def tier_in(fields: Mapping[str, Any]) -> dict[str, str]:
    """The `TIER_FIELDS` among a request's or a reply's `fields`."""
    found = ((name, fields.get(key)) for key, name in TIER_FIELDS.items())
    return {name: value.lower() for name, value in found if value and isinstance(value, str)}


def as_text(text: str) -> tuple[Content, ...]:
    return (Text(text),) if text else ()


def as_content(text: str) -> tuple[Content, ...]:
    """`text` as parts, with an image or a file for each `data:` line that ends it."""
    words, lines = split_attachments(text)
    if not lines:
        return as_text(text)
    attached = [Attachment.matched(url) for url in map(URL.match, lines) if url]
    if any(each.name for each in attached):
        marks = (_mark(attached[:number]) for number in range(1, len(attached) + 1))
        words = "\n".join(filter(None, [words, *marks]))
    return (*as_text(words), *map(_as_part, attached))


def fields_as_content(text: str) -> tuple[Content, ...]:
    """The JSON `text` as parts. A value that is a `data:` URL becomes a mark, and follows it."""
    attached: list[Attachment] = []

    def take(url: re.Match[str]) -> str:
        attached.append(Attachment.matched(url))
        return json.dumps(_mark(attached), ensure_ascii=False)

    return (Text(_JSON_URL.sub(take, text)), *map(_as_part, attached))


def split_attachments(text: str) -> tuple[str, list[str]]:
    """Separate the `data:` lines of images and PDFs that end `text` from what stands before."""
    if ";base64," not in text:
        return text, []
    lines = text.rstrip().split("\n")
    start = len(lines)
    while start and URL.fullmatch(lines[start - 1].strip()):
        start -= 1
    urls = [line.strip() for line in lines[start:]]
    return ("\n".join(lines[:start]), urls) if urls else (text, [])


def _mark(attached: list[Attachment]) -> str:
    """The words for the last of `attached`, by which a model tells them apart."""
    last = attached[-1]
    number = sum(each.kind == last.kind for each in attached)
    return f"[attached {last.kind} {number}{last.name and f': {last.name}'}]"


def _as_part(attachment: Attachment) -> Image | File:
    url = interned(attachment._replace(name="").url)
    if attachment.media_type == PDF:
        return File(url, re.split(r"[/\\]", attachment.name)[-1] or "document.pdf")
    return Image(url)


def _legal_name(name: str) -> str:
    """Servers refuse a history with a name such as `sys.ls`, even if their model wrote it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"
