"""What the protocols share: one attempt at a request, its errors, and reading an event stream."""

import io
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gptmagic.errors import ContextOverflowError, ModelError, OptionError, UnansweredError
from gptmagic.models.choices import Choice
from gptmagic.models.endings import is_proper_end, usual_reason
from gptmagic.models.failures import failure_within_a_reply
from gptmagic.models.messages import (
    TIER_FIELDS,
    Channel,
    Json,
    Listener,
    Probability,
    Reply,
    Request,
    ToolCall,
    Usage,
    tier_in,
)
from gptmagic.models.protocols.logprobs import probabilities_in
from gptmagic.models.providers import ProtocolName
from gptmagic.runtime.masking import start_of

# How often a provider's client repeats a request that met a passing fault.
RETRIES = 2
NO_TEMPERATURE = "{model} takes no temperature, so it was left out."
NO_LEVELS = "{model} has no levels of reasoning, so the option reasoning was left out."

_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context|context (length|size|window)|prompt is too long"
    r"|exceeds the (maximum|available)[^.]*(context|tokens)",
    re.IGNORECASE,
)
_OWN_FIELDS = frozenset({"model", "messages", "input", "contents", "tools"})
decode_json = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class Attempt:
    """A request as it goes to one model. `omitted` names fields that the server does not take.

    `choices` are those of the answer, even if its schema cannot be sent.
    """

    request: Request
    model: str
    protocol: ProtocolName
    default_temperature: bool = False
    omitted: frozenset[str] = frozenset()
    notices: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()


class ReplyFailure(UnansweredError):
    """The server took the request, and then sent an error or nothing."""


class Encoded(dict[str, Any]):
    """One item of a history. It never changes, so is encoded once however often it is sent."""

    _text = ""

    @property
    def text(self) -> str:
        text = self._text or json.dumps(self)
        if not self._text and ";base64," not in text:  # or each attachment would be held twice
            self._text = text
        return text


def encode(body: Json, history: str) -> str:
    """The JSON of a request's `body`, whose field `history` holds the messages."""
    settings = json.dumps({name: value for name, value in body.items() if name != history})
    items = (item.text if isinstance(item, Encoded) else json.dumps(item) for item in body[history])
    return f'{settings.removesuffix("}")}, "{history}": [{", ".join(items)}]}}'


def check_extra(extra: Mapping[str, Any]) -> None:
    """Refuse any of the user's request fields that no run could work with."""
    if taken := sorted(extra.keys() & _OWN_FIELDS):
        raise OptionError(f"The option request cannot set {taken[0]!r}, which the program decides.")
    if extra.get("n") not in (None, 1):
        raise OptionError("The option request cannot set 'n', since a request has one reply.")


def with_extra(body: Json, extra: Mapping[str, Any]) -> Json:
    """`body` with the user's own fields. Objects are merged, and null removes a field."""
    merged = dict(body)
    for name, value in extra.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(body.get(name), dict):
            merged[name] = with_extra(body[name], value)
        else:
            merged[name] = value
    return merged


def server_error(body: object, prefix: str, kind: type[ModelError] = ModelError) -> ModelError:
    """The error that a server describes in `body`, whichever shape it chose."""
    if _OVERFLOW.search(str(body)[:5000]):
        kind = ContextOverflowError
    return kind(f"{prefix}: {start_of(_cause(body).strip(), 1000)}")


def _cause(detail: object, depth: int = 0) -> str:
    if depth > 8:
        return str(detail)
    if isinstance(detail, str) and detail.lstrip().startswith(("{", "[")):
        try:
            detail = json.loads(detail)
        except (ValueError, RecursionError):
            return str(detail)
    if isinstance(detail, list) and len(detail) == 1:
        detail = detail[0]
    if not isinstance(detail, dict):
        return str(detail)
    inner = detail.get("error") or detail.get("message") or detail.get("detail")
    causes = [_cause(inner, depth + 1) if inner else str(detail)]
    if isinstance(detail.get("error"), str) and detail.get("message"):
        causes.append(str(detail["message"]))
    # OpenRouter says only "Provider returned error", and keeps that provider's own words here.
    if inner and isinstance(metadata := detail.get("metadata"), dict) and metadata.get("raw"):
        causes.append(_cause(metadata["raw"], depth + 1))
    return ": ".join(causes)


def read_usage(usage: Json, prompt: str, completion: str) -> Usage:
    """OpenAI's two protocols count alike, under the names `prompt` and `completion`."""
    read, written = (usage.get(f"{name}_tokens_details") or {} for name in (prompt, completion))
    counts = [_count(usage.get(f"{name}_tokens")) for name in (prompt, completion)]
    return Usage(
        counts[0],
        counts[1],
        _count(usage.get("total_tokens")) or sum(counts),
        _count(read.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
        _count(read.get("cache_write_tokens")),
        _count(written.get("reasoning_tokens")),
        _reported_cost(usage),
    )


def _reported_cost(usage: Json) -> float | None:
    """With the user's own key, OpenRouter's `cost` is only its fee, and the provider bills too."""
    bills = [usage.get("cost")]
    if usage.get("is_byok"):
        bills.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [bill for bill in bills if isinstance(bill, int | float) and 0 <= bill < 1e9]
    return float(sum(known)) if known == bills else None


def _count(value: Any) -> int:
    return max(value, 0) if type(value) is int else 0


def joined(pieces: list[str]) -> str:
    """Join `pieces`, mending a surrogate pair that was split between two of them."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Assembler(ABC):
    """Feed it a response's bytes as they come, then ask for the reply."""

    def __init__(self, model: str, listener: Listener, choices: Sequence[Choice] = ()) -> None:
        self._model = model
        self._choices = choices
        self._logprobs: list[Json] = []
        self._listener = listener
        self._unfinished_line = bytearray()
        self._other_lines = io.StringIO()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._other_pieces = 0
        self._finish_reason = ""
        self._is_refusal = False
        self._usage = Usage(cost=None)
        self._response_model = ""
        self._tier: dict[str, str] = {}
        self._has_events = False
        self._is_done = False
        self._has_failed = False  # and the cause may yet come

    @property
    def progress(self) -> int:
        """Grows with each piece of the reply, but not with what only keeps a connection alive."""
        return len(self._text) + len(self._reasoning) + self._other_pieces

    def feed(self, data: bytes) -> None:
        # Split as bytes: only "\n" ends a line, and a character may straddle two reads.
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            lines = (self._unfinished_line + whole).decode(errors="replace").split("\n")
            self._unfinished_line.clear()
            self._read(lines)
        self._unfinished_line += rest

    def finish(self) -> Reply:
        self.feed(b"\n")
        if not self._has_events and (body := self._other_lines.getvalue()):
            self._read([f"data: {body}"])  # it was not a stream
        if self._has_failed:
            self._read_error({"message": "no cause given"})
        calls = self._finished_calls()
        if not (self._finish_reason or self._text or calls):
            raise ReplyFailure(
                f"{self._model} sent an empty reply. Some servers do that when the request "
                "is longer than the model can read."
            )
        if not (self._finish_reason or self._is_done):
            raise UnansweredError(
                f"The reply of {self._model} broke off before its end. Try again."
            )
        reason = "refusal" if self._is_refusal else self._finish_reason or "stop"
        text, reasoning = joined(self._text), joined(self._reasoning)
        return Reply(
            self._model,
            text,
            reasoning,
            calls,
            reason,
            self._usage,
            opaque=self._opaque(),
            response_model=self._response_model,
            tier=self._tier,
            probabilities=() if calls else self._probabilities(text),
        )

    def _probabilities(self, text: str) -> tuple[Probability, ...]:
        return probabilities_in(self._logprobs, text, self._choices) if self._logprobs else ()

    def _read_logprobs(self, entries: object) -> None:
        if self._choices and isinstance(entries, list):
            self._logprobs += entries

    @abstractmethod
    def _read_event(self, event: Json) -> None: ...

    @abstractmethod
    def _finished_calls(self) -> tuple[ToolCall, ...]: ...

    @abstractmethod
    def _opaque(self) -> Json:
        """What the server wants back with this reply."""

    def _read_error(self, error: Json) -> None:
        # Text that has been shown cannot be taken back.
        if not (self._text or self._reasoning) and (
            failure := failure_within_a_reply(json.dumps(error))
        ):
            raise failure
        raise server_error(error, f"{self._model} failed", ReplyFailure)

    def _read_service(self, response: Json) -> None:
        """Note which model answers, and in which tier."""
        self._response_model = str(response.get("model") or self._response_model)
        if not TIER_FIELDS.keys().isdisjoint(response):  # this runs for every chunk
            self._tier |= tier_in(response)

    def _end_with(self, reason: str) -> None:
        """A gateway may close the stream with "stop" after the model's own, worse reason."""
        if is_proper_end(self._finish_reason or "stop"):
            self._finish_reason = usual_reason(reason)

    def _read(self, lines: list[str]) -> None:
        reasoning_before, text_before = len(self._reasoning), len(self._text)
        for line in lines:
            if line.startswith(("data:", "error:")):
                self._has_events = True
                self._read_line(line)
            elif line.strip() and not line.startswith(":") and not self._has_events:
                self._other_lines.write(f"{line} ")
        if reasoning := self._reasoning[reasoning_before:]:
            self._listener.report(joined(reasoning), Channel.REASONING)
        if text := self._text[text_before:]:
            self._listener.report(joined(text))

    def _read_line(self, line: str) -> None:
        kind, _, data = line.partition(":")
        data = data.strip()
        if data == "[DONE]":
            self._is_done = True
        elif data:
            try:
                event, _ = decode_json(data)
                if kind == "error" or event.get("error") or event.get("object") == "error":
                    self._read_error(event)
                else:
                    self._read_event(event)
            except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
                raise ModelError(
                    f"The server of {self._model} sent something that is not a chat reply: "
                    f"{start_of(data, 200)!r}. Check the base URL, which usually ends in /v1."
                ) from None
