"""The values that pass between the engine and a model."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Protocol

Json = dict[str, Any]

INTERNAL_PROMPT = (
    "Carry out the instructions below, using your tools where they help, and answer briefly. "
    "Where the instructions say ${name}, read the value of that name in the user's message."
)
_IMAGE_LINE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")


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


class Message(dict[str, Any]):
    """One message of a history. It never changes, so is encoded once however often it is sent."""

    @cached_property
    def encoded(self) -> str:
        return json.dumps(self)


class Listener(Protocol):
    """Follows a request while it is under way."""

    def announce(self, request: Json, body: str, model: str) -> None:
        """`request` is exactly what goes to `model`, and `body` is its JSON."""

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None: ...


@dataclass(frozen=True)
class Usage:
    """Tokens, as the server counted them."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.total_tokens + other.total_tokens,
        )


@dataclass(frozen=True)
class ToolCall:
    """A call that a model asks for. `extra` has the fields that its server wants back."""

    id: str
    name: str
    arguments: str
    extra: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    """A model's whole answer to one request. `model` names the model that gave it."""

    model: str
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish_reason: str = "stop"
    usage: Usage = Usage()
    cached: bool = False

    @property
    def is_cut_short(self) -> bool:
        return self.finish_reason == "length"


def encode(request: Json) -> str:
    """The JSON of a chat request."""
    settings = json.dumps({name: value for name, value in request.items() if name != "messages"})
    messages = (m.encoded if isinstance(m, Message) else json.dumps(m) for m in request["messages"])
    return f'{settings.removesuffix("}")}, "messages": [{", ".join(messages)}]}}'


def split_images(text: str) -> tuple[str, list[str]]:
    """Separate the `data:image/...` lines that end `text` from what stands before them."""
    if "data:image/" not in text:
        return text, []
    lines = text.rstrip().split("\n")
    start = len(lines)
    while start and _IMAGE_LINE.fullmatch(lines[start - 1].strip()):
        start -= 1
    images = [line.strip() for line in lines[start:]]
    return ("\n".join(lines[:start]), images) if images else (text, [])


def content(text: str) -> str | list[Json]:
    """A message's content: `text` itself, or its parts if it ends with images."""
    words, images = split_images(text)
    parts: list[Json] = [{"type": "image_url", "image_url": {"url": url}} for url in images]
    if parts and words:
        parts.insert(0, {"type": "text", "text": words})
    return parts or text
