"""The values that pass between the engine and a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

INTERNAL_PROMPT = (
    "Carry out the instructions below, using your tools where they help, and answer briefly. "
    "Where the instructions say ${name}, read the value of that name in the user's message."
)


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
