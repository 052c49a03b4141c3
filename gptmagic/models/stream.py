"""Assembles a reply from a server's event stream, as servers really send it."""

import io
import json
import re
from dataclasses import dataclass, field
from typing import Any

from gptmagic.errors import ContextOverflowError, ModelError
from gptmagic.models.messages import Channel, Json, Listener, Reply, ToolCall, Usage

_KNOWN_CALL_FIELDS = frozenset({"index", "id", "type", "function"})
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context|context (length|size|window)|prompt is too long"
    r"|exceeds the (maximum|available)[^.]*(context|tokens)",
    re.IGNORECASE,
)
_decode_json = json.JSONDecoder().raw_decode


def server_error(body: object, prefix: str) -> ModelError:
    """The error that a server describes in `body`, whichever shape it chose."""
    detail = body
    while isinstance(detail, dict) and (
        inner := detail.get("error") or detail.get("message") or detail.get("detail")
    ):
        detail = inner
    kind = ContextOverflowError if _OVERFLOW.search(str(body)[:5000]) else ModelError
    return kind(f"{prefix}: {str(detail).strip()[:1000]}")


@dataclass
class _PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class ReplyAssembler:
    """Feed it the response's bytes as they come, then ask for the reply."""

    def __init__(self, model: str, listener: Listener) -> None:
        self._model = model
        self._listener = listener
        self._unfinished_line = bytearray()
        self._other_lines = io.StringIO()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_PartialCall] = []
        self._latest_at_index: dict[object, _PartialCall] = {}
        self._finish_reason = ""
        self._usage = Usage()
        self._has_events = False
        self._is_done = False
        self._call_pieces = 0

    @property
    def progress(self) -> int:
        """Grows with each piece of the reply, but not with what only keeps a connection alive."""
        return len(self._text) + len(self._reasoning) + self._call_pieces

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
        calls = tuple(
            ToolCall(c.id, _joined([c.name]), _joined(c.arguments).strip() or "{}", c.extra)
            for c in self._calls
        )
        if not (self._finish_reason or self._text or calls):
            raise ModelError(
                f"{self._model} sent an empty reply. Some servers do that when the request "
                "is longer than the model can read."
            )
        if not (self._finish_reason or self._is_done):
            raise ModelError(f"The reply of {self._model} broke off before its end. Try again.")
        text, reasoning = _joined(self._text), _joined(self._reasoning)
        return Reply(
            self._model, text, reasoning, calls, self._finish_reason or "stop", self._usage
        )

    def _read(self, lines: list[str]) -> None:
        reasoning_before, text_before = len(self._reasoning), len(self._text)
        for line in lines:
            if line.startswith(("data:", "error:")):
                self._has_events = True
                self._read_event(line)
            elif line.strip() and not line.startswith(":") and not self._has_events:
                self._other_lines.write(f"{line} ")
        if reasoning := self._reasoning[reasoning_before:]:
            self._listener.report(_joined(reasoning), Channel.REASONING)
        if text := self._text[text_before:]:
            self._listener.report(_joined(text))

    def _read_event(self, line: str) -> None:
        kind, _, data = line.partition(":")
        data = data.strip()
        if data == "[DONE]":
            self._is_done = True
        elif data:
            try:
                chunk, _ = _decode_json(data)
                if kind == "error" or chunk.get("error") or chunk.get("object") == "error":
                    raise server_error(chunk, f"{self._model} failed")
                self._read_chunk(chunk)
            except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
                raise ModelError(
                    f"The server of {self._model} sent something that is not a chat reply: "
                    f"{data[:200]!r}. Check the base URL, which usually ends in /v1."
                ) from None

    def _read_chunk(self, chunk: Json) -> None:
        if usage := chunk.get("usage"):
            prompt, completion, total = (
                _count(usage.get(f"{name}_tokens")) for name in ("prompt", "completion", "total")
            )
            self._usage = Usage(prompt, completion, total or prompt + completion)
        if not chunk.get("choices"):
            return
        choice = chunk["choices"][0]
        if reason := choice.get("finish_reason"):
            self._finish_reason = str(reason)
        delta = choice.get("delta") or choice.get("message") or {}
        if text := delta.get("content") or delta.get("refusal"):
            self._text.append(text if isinstance(text, str) else _text_of_parts(text))
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            self._reasoning.append(str(reasoning))
        for piece in delta.get("tool_calls") or ():
            self._call_pieces += 1
            self._read_call(piece)

    def _read_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, call_id = piece.get("index"), str(piece.get("id") or "")
        name, arguments = str(function.get("name") or ""), function.get("arguments")
        call = self._latest_at_index.get(index)
        if call is None and index is None and self._calls:
            call = self._calls[-1]
        if call is None or _starts_another(call, call_id, name):
            call = _PartialCall(call_id)
            self._calls.append(call)
        self._latest_at_index[index] = call
        call.id = call.id or call_id
        call.name = call.name or name
        if arguments:
            call.arguments.append(
                arguments if isinstance(arguments, str) else json.dumps(arguments)
            )
        call.extra.update((k, v) for k, v in piece.items() if k not in _KNOWN_CALL_FIELDS and v)


def _starts_another(call: _PartialCall, call_id: str, name: str) -> bool:
    """Some servers give every call one index or none, and some repeat a call's name."""
    if not (name and call.name):
        return False
    if call_id and call.id and call_id != call.id:
        return True
    if name != call.name:
        return True
    try:
        _decode_json("".join(call.arguments).strip())
    except ValueError:
        return False
    return not call_id


def _text_of_parts(parts: list[Json]) -> str:
    return "".join(part.get("text", "") for part in parts)


def _count(value: Any) -> int:
    return max(value, 0) if isinstance(value, int) else 0


def _joined(pieces: list[str]) -> str:
    """Join `pieces`, mending a surrogate pair that was split between two of them."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
