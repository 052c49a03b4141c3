"""Reads a run's events into OpenTelemetry spans, under the GenAI semantic conventions of v1.41."""

import json
from contextlib import AbstractContextManager, suppress
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from gptmagic.engine.events import CallChat, CallFinish, CallStart, Event, RunFinish, RunStart
from gptmagic.errors import GPTScriptError
from gptmagic.models.messages import File, Image, Json, Reply, Text, ToolCall
from gptmagic.models.protocols.outline import Piece, answered_call, is_result, outline, pieces, role
from gptmagic.models.routing import Route, choose_route
from gptmagic.options import Options
from gptmagic.runtime.attachments import without_data
from gptmagic.tools.base import CallKind
from gptmagic.version import VERSION

_AGENTS = {CallKind.PROMPT, CallKind.PLAN}
_PROVIDER_NAMES = {"azure": "azure.ai.openai", "google": "gcp.gemini", "mistral": "mistral_ai"}
# The attributes of a request, by what each protocol calls them.
_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "topP": "top_p",
    "seed": "seed",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "maxOutputTokens": "max_tokens",
}
_NO_PROVIDER = (
    "otel is on, but no tracer provider is set, so the spans go nowhere. "
    "Call opentelemetry.trace.set_tracer_provider() first."
)


class Spans:
    """The spans of one run, below `parent` or else the current span.

    They hold messages, arguments, results and the words of errors only under `otel_content`.
    """

    def __init__(self, parent: Span | None, options: Options) -> None:
        self._tracer = trace.get_tracer("gptmagic", VERSION)
        self._parent = parent or trace.get_current_span()
        self._options = options
        self._with_content = options.otel_content
        self._run: Span = trace.INVALID_SPAN
        self._is_named = False
        self._calls: dict[str, tuple[Span, CallStart]] = {}
        self._requests: dict[str, Span] = {}  # by call, since each makes one at a time

    @property
    def warnings(self) -> list[str]:
        is_unset = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        return [_NO_PROVIDER] if is_unset else []

    def name_agent(self, name: str) -> None:
        """Give the run this name, unless it has one."""
        self._name_run("invoke_agent", "gen_ai.agent.name", name)

    def parent_for(self, call_id: str) -> Span:
        """The span above a run that starts within that call or, with none, above a batch's row."""
        if not call_id:
            self._name_run("invoke_workflow", "gen_ai.workflow.name", "each")
        return self._span_of(call_id)

    def making_current(self, call_id: str) -> AbstractContextManager[object]:
        """Spans that the user's own code starts meanwhile go below that call's."""
        span = self._span_of(call_id)
        return trace.use_span(span, record_exception=False, set_status_on_exception=False)

    def read(self, event: Event) -> None:
        """`event` is the run's own, and is masked."""
        match event:
            case RunStart():
                self._run = self._start("invoke_agent", "", self._parent, event, {})
            case CallStart():
                self._start_call(event)
            case CallChat(reply=None) if event.call_id not in self._requests:
                self._start_request(event)
            case CallChat(reply=Reply() as reply) if event.call_id in self._requests:
                self._end_request(self._requests.pop(event.call_id), event, reply)
            case CallFinish() if event.call_id in self._calls:
                self._end_call(event)
            case RunFinish():
                self._end(self._run, event, "failed" if event.error else "", event.error)

    def _span_of(self, call_id: str | None) -> Span:
        return self._calls[call_id][0] if call_id in self._calls else self._run

    def _name_run(self, operation: str, attribute: str, name: str) -> None:
        if not self._is_named:
            self._is_named = True
            self._run.update_name(f"{operation} {name}")
            self._run.set_attributes({"gen_ai.operation.name": operation, attribute: name})

    def _start_call(self, event: CallStart) -> None:
        # The run's own forms come before its program, and are the only calls without a place.
        is_entry = event.parent_id is None and bool(event.place)
        if is_entry:
            self.name_agent(event.name)
        parent, own = self._span_of(event.parent_id), {"gptmagic.kind": event.kind.value}
        if event.kind not in _AGENTS:
            attributes = {"gen_ai.tool.name": event.name, "gen_ai.tool.type": "function", **own}
            span = self._start("execute_tool", event.name, parent, event, attributes)
        elif is_entry:
            span = self._run
            span.set_attributes(own)
        else:
            attributes = {"gen_ai.agent.name": event.name, **own}
            span = self._start("invoke_agent", event.name, parent, event, attributes)
        self._calls[event.call_id] = span, event

    def _end_call(self, event: CallFinish) -> None:
        span, start = self._calls.pop(event.call_id)
        has_failed = event.error is not None or event.state == "stopped"
        error_type = event.state.value if has_failed else ""
        if request := self._requests.pop(event.call_id, None):
            self._end(request, event, error_type or "failed", event.error)
        if event.reused:
            span.set_attribute("gptmagic.reused", True)
        if self._with_content:
            span.set_attributes(_call_content(start, event, has_failed))
        if span is not self._run:
            self._end(span, event, error_type, event.error)

    def _start_request(self, event: CallChat) -> None:
        sent = outline(event.request)
        attributes = {
            **self._server(event),
            "gen_ai.request.model": event.model,
            **_settings(sent.settings),
        }
        if self._with_content:
            attributes["gen_ai.input.messages"] = _as_json([*map(_message, sent.messages)])
        parent = self._span_of(event.call_id)
        span = self._start("chat", event.model, parent, event, attributes, SpanKind.CLIENT)
        self._requests[event.call_id] = span

    def _server(self, event: CallChat) -> Json:
        # A reply from a journal, a recording or the user needs no model to be set up.
        if not (event.reused or self._options.replay):
            with suppress(GPTScriptError, ValueError):
                return _about_route(choose_route(event.script_model, self._options))
        return {"gen_ai.provider.name": "gptmagic"}

    def _end_request(self, span: Span, event: CallChat, reply: Reply) -> None:
        if reply.response_model:
            span.set_attribute("gen_ai.response.model", reply.response_model)
        span.set_attribute("gen_ai.response.finish_reasons", [reply.finish_reason])
        # A back end would add up, and price, tokens that nobody has spent.
        if event.reused or reply.cached:
            span.set_attribute("gptmagic.reused" if event.reused else "gptmagic.cached", True)
        else:
            span.set_attributes(_usage(reply))
        if self._with_content:
            span.set_attribute("gen_ai.output.messages", _output(reply))
        self._end(span, event)

    def _start(
        self,
        operation: str,
        name: str,
        parent: Span,
        event: Event,
        attributes: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        return self._tracer.start_span(
            f"{operation} {name}".strip(),
            trace.set_span_in_context(parent),
            kind,
            {"gen_ai.operation.name": operation, **attributes},
            start_time=_nanoseconds(event),
        )

    def _end(self, span: Span, event: Event, error_type: str = "", error: str | None = "") -> None:
        if error_type:
            span.set_attribute("error.type", error_type)
            span.set_status(StatusCode.ERROR, error if self._with_content else None)
        span.end(_nanoseconds(event))


def _nanoseconds(event: Event) -> int:
    return round(event.time * 1e9)


def _about_route(route: Route) -> Json:
    if route.is_local:
        return {"gen_ai.provider.name": "llama.cpp"}
    name = route.provider.name if route.provider else "openai"  # whose API a plain endpoint has
    url = urlsplit(route.base_url)
    return {
        "gen_ai.provider.name": _PROVIDER_NAMES.get(name, name),
        "server.address": url.hostname or "",
        "server.port": url.port or (443 if url.scheme == "https" else 80),
    }


def _settings(sent: Json) -> dict[str, float]:
    within = sent.get("generationConfig")  # where Google has them
    return {
        f"gen_ai.request.{_SETTINGS[name]}": value
        for name, value in (within if isinstance(within, dict) else sent).items()
        if name in _SETTINGS and isinstance(value, int | float)
    }


def _usage(reply: Reply) -> dict[str, float]:
    usage = reply.usage
    figures = {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "gptmagic.cost": usage.cost,
    }
    return {name: figure for name, figure in figures.items() if figure}


def _call_content(start: CallStart, finish: CallFinish, has_failed: bool) -> dict[str, str]:
    input = start.input if finish.edited_input is None else finish.edited_input
    input, output = without_data(input), without_data(finish.output)
    if start.kind in _AGENTS:
        asked = _as_json([{"role": "user", "parts": [_part(Text(input))]}] if input else [])
        given = {"gen_ai.input.messages": asked}
        result = {"gen_ai.output.messages": _output(Reply("", output))}
    else:
        given = {"gen_ai.tool.call.arguments": input}
        result = {"gen_ai.tool.call.result": output}
    return given if has_failed else given | result


def _message(message: Json) -> Json:
    if not is_result(message):
        return {"role": role(message), "parts": _parts(message)}
    if call_id := answered_call(message):
        return {"role": "tool", "parts": [_response(call_id, message)]}
    parts = []
    for block in message.get("content") or message["parts"]:  # of Anthropic, or of Google
        match block:
            case {"tool_use_id": call_id, "content": result} | {
                "functionResponse": {"id": call_id, "response": result}
            }:
                given = [*map(str, result.values())] if isinstance(result, dict) else result
                parts.append(_response(call_id, given))
            case _:
                parts += _parts(block)
    return {"role": "tool", "parts": parts}


def _parts(sent: object) -> list[Json]:
    """What only a server reads, such as a signature, is left out."""
    return [_part(piece) for piece in pieces(sent) if not isinstance(piece, dict)]


def _response(call_id: str, sent: object) -> Json:
    text = "\n".join(part.get("content", f"[{part['type']}]") for part in _parts(sent))
    return {"type": "tool_call_response", "id": call_id, "response": text}


def _output(reply: Reply) -> str:
    thought = [{"type": "reasoning", "content": reply.reasoning}] if reply.reasoning else []
    said: list[Piece] = [Text(reply.text)] if reply.text else []
    parts = [*thought, *map(_part, [*said, *reply.calls])]
    return _as_json([{"role": "assistant", "parts": parts, "finish_reason": reply.finish_reason}])


def _part(piece: Piece) -> Json:
    """An image or a file is reported only by its type, since its content cannot be masked."""
    match piece:
        case Text(text):
            return {"type": "text", "content": text}
        case ToolCall(id, name, arguments):
            return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
        case Image() | File():
            return {"type": piece.type}
    return piece


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
