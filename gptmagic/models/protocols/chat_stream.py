"""Assembles a Chat Completions reply from its event stream, as servers really send it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from gptmagic.models.choices import Choice
from gptmagic.models.endings import usual_reason
from gptmagic.models.messages import Json, Listener, ToolCall
from gptmagic.models.protocols.base import Assembler, decode_json, joined, read_usage

_KNOWN_CALL_FIELDS = frozenset({"index", "id", "type", "function"})
_DETAIL_TEXTS = ("text", "summary")


@dataclass
class _PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class ChatAssembler(Assembler):
    def __init__(self, model: str, listener: Listener, choices: Sequence[Choice] = ()) -> None:
        super().__init__(model, listener, choices)
        self._calls: list[_PartialCall] = []
        self._latest_at_index: dict[object, _PartialCall] = {}
        self._reasoning_field = ""
        self._details: list[Json] = []

    def _finished_calls(self) -> tuple[ToolCall, ...]:
        # With no finish reason, a call that lost its arguments looks like one that needs none.
        if self._calls and not (self._finish_reason or self._calls[-1].arguments):
            self._is_done = False
        return tuple(
            ToolCall(c.id, joined([c.name]), joined(c.arguments).strip() or "{}", c.extra)
            for c in self._calls
        )

    def _opaque(self) -> Json:
        if self._details:
            return {"chat": {"reasoning_details": self._details}}
        name = self._reasoning_field
        return {"chat": {name: joined(self._reasoning)}} if name else {}

    def _read_error(self, error: Json) -> None:
        """Groq reports a call with wrong arguments as an error. The model can mend it instead."""
        with suppress(ValueError, TypeError, LookupError):
            if error["error"]["code"] == "tool_use_failed":
                call = json.loads(error["error"]["failed_generation"])
                self._read_call({"function": {key: call[key] for key in ("name", "arguments")}})
                self._finish_reason = "tool_calls"
                return
        super()._read_error(error)

    def _read_event(self, event: Json) -> None:
        self._read_service(event)
        if usage := event.get("usage"):
            self._usage = read_usage(usage, "prompt", "completion")
        if not event.get("choices"):
            return
        choice = event["choices"][0]
        if choice.get("error"):
            self._read_error(choice)
        if reason := choice.get("finish_reason"):
            # A router may report a call, where its provider says that the reply was cut.
            native = str(choice.get("native_finish_reason") or "")
            self._end_with(native if usual_reason(native) == "length" else str(reason))
            if self._finish_reason == "error":
                cause = choice.get("native_finish_reason") or reason
                self._read_error({"message": f"its reply ended with {cause!r}. Try again."})
        if self._choices and isinstance(logprobs := choice.get("logprobs"), dict):
            self._read_logprobs(logprobs.get("content"))
        delta = choice.get("delta") or choice.get("message") or {}
        if text := delta.get("content"):
            if isinstance(text, str):
                self._text.append(text)
            else:
                self._read_parts(text)
        elif refusal := delta.get("refusal"):
            self._text.append(str(refusal))
            self._is_refusal = True
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            self._reasoning.append(str(reasoning))
            is_content = delta.get("reasoning_content")
            self._reasoning_field = "reasoning_content" if is_content else "reasoning"
        for detail in delta.get("reasoning_details") or ():
            self._other_pieces += 1
            self._read_detail(detail)
        for piece in delta.get("tool_calls") or ():
            self._other_pieces += 1
            self._read_call(piece)

    def _read_parts(self, parts: list[Json]) -> None:
        """Mistral sends its reasoning as parts of the content."""
        for part in parts:
            self._reasoning += [str(piece.get("text", "")) for piece in part.get("thinking") or ()]
            if text := part.get("text"):
                self._text.append(str(text))

    def _read_detail(self, detail: Json) -> None:
        """OpenRouter streams each block of reasoning in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        is_same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not (last and is_same) or "data" in detail:
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in _DETAIL_TEXTS else value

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
        decode_json("".join(call.arguments).strip())
    except ValueError:
        return False
    return not call_id
