"""OpenAI's Responses API, used without state on the server: each request has the whole history."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gptmagic.models.choices import Choice
from gptmagic.models.messages import (
    Content,
    File,
    Image,
    Json,
    Listener,
    Message,
    Reply,
    Text,
    ToolCall,
)
from gptmagic.models.protocols.base import (
    Assembler,
    Attempt,
    Encoded,
    joined,
    read_usage,
    with_extra,
)
from gptmagic.models.protocols.logprobs import with_alternatives

PATH = "/responses"
HISTORY = "input"

_CANNOT_REASON = re.compile(r"(ft:)?(chat)?gpt-[34]")


def body(attempt: Attempt) -> Json:
    request = attempt.request
    written: Json = {
        "model": attempt.model,
        "input": [item for message in request.messages for item in message.derived(_items)],
        "stream": "stream" not in attempt.omitted,
        "store": False,
    }
    if request.tools:
        # Left out, `strict` is on, and makes every optional parameter required.
        written["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,
            }
            for tool in request.tools
        ]
    if request.temperature is not None:
        written["temperature"] = request.temperature
    if request.max_tokens:
        written["max_output_tokens"] = request.max_tokens
    if request.schema is not None:
        schema = {"name": "answer", "schema": request.schema, "strict": False}
        written["text"] = {"format": {"type": "json_schema", **schema}}
    elif request.json_mode:
        written["text"] = {"format": {"type": "json_object"}}
    reasoning = {"effort": request.reasoning} if request.reasoning else {}
    if not _CANNOT_REASON.match(attempt.model):
        if "summary" not in attempt.omitted:
            reasoning["summary"] = "auto"
        if "include" not in attempt.omitted:
            written["include"] = ["reasoning.encrypted_content"]
    if reasoning:
        written["reasoning"] = reasoning
    extra = dict(with_alternatives(request.extra, attempt.choices))
    # This protocol has no field `logprobs`, and sends them only if `include` names them.
    if (
        extra.pop("logprobs", None) or extra.get("top_logprobs")
    ) and "include" not in attempt.omitted:
        written["include"] = [*written.get("include", ()), "message.output_text.logprobs"]
    return with_extra(written, extra)


def _items(message: Message) -> list[Json]:
    if result := message.result:
        output = _content(message)
        return [Encoded(type="function_call_output", call_id=result.call_id, output=output)]
    if message.role != "assistant":
        return [Encoded(role=message.role, content=_content(message))]
    calls: list[Json] = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in message.calls
    ]
    # OpenAI can do without the type, but llama.cpp's server cannot.
    said = {"type": "message", "role": "assistant", "content": message.text}
    # The model's own items go back in their order, since reasoning belongs to what follows it.
    items = [
        {**item, **calls.pop(0)} if item["type"] == "function_call" else item
        for item in message.opaque.get("responses", ())
        if calls or item["type"] != "function_call"
    ]
    if message.text and not any(item["type"] == "message" for item in items):
        items.append(said)
    while not calls and items and items[-1].get("type") == "reasoning":
        items.pop()  # the reply was cut short, and reasoning with nothing after it is refused
    return [Encoded(item) for item in (*items, *calls)]


def _content(message: Message) -> str | list[Json]:
    if all(isinstance(part, Text) for part in message.content):
        return message.text
    return [_part(part) for part in message.content]


def _part(part: Content) -> Json:
    match part:
        case Text(text):
            return {"type": "input_text", "text": text}
        case Image(url):
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case File(url, name):
            return {"type": "input_file", "filename": name, "file_data": url}


class ResponsesAssembler(Assembler):
    def __init__(self, model: str, listener: Listener, choices: Sequence[Choice] = ()) -> None:
        super().__init__(model, listener, choices)
        self._items: list[Json] = []
        self._calls: list[ToolCall] = []
        self._has_streamed = False
        self._open_call: Json | None = None  # one that has begun, and is not yet done
        self._has_cut_item = False
        self._in_commentary = False

    def finish(self) -> Reply:
        self._is_done = False  # in this protocol, only the last event says that a reply is over
        reply = super().finish()
        messages = [item for item in self._items if item["type"] == "message"]
        if not any(map(_is_commentary, messages)):
            return reply
        # Some servers name a message's phase only after its text has streamed.
        answers = [_text_of(message) for message in messages if not _is_commentary(message)]
        if reply.finish_reason == "stop" and not answers:
            detail = "The reply has no final answer. Try again."
            reply = replace(reply, finish_reason="commentary", finish_detail=detail)
        text = "\n\n".join(answers)
        return replace(reply, text=text, probabilities=self._probabilities(text))

    def _read_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._channel.append(str(event["delta"]))
                self._has_streamed = True
                if self._choices:
                    self._read_logprobs(event.get("logprobs"))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._reasoning.append(str(event["delta"]))
            case "response.reasoning_summary_part.added" if self._reasoning:
                self._reasoning.append("\n\n")
            case "response.output_item.added" if event["item"]["type"] == "message":
                self._begin_message(event["item"])
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._open_call = {"name": "", **event["item"]}
                self._other_pieces += 1
            case "response.function_call_arguments.delta" | "response.output_item.added":
                self._other_pieces += 1
            case "response.output_item.done":
                self._read_item(event["item"])
            case "response.completed" | "response.incomplete":
                self._read_end({"status": event["type"].partition(".")[2], **event["response"]})
            case "response.failed" if error := event["response"].get("error"):
                self._read_error(error)
            case "response.failed":
                self._has_failed = True
            case "error":
                self._read_error(event)
            case None if "output" in event:  # the server does not stream
                self._read_end(event)

    @property
    def _channel(self) -> list[str]:
        """Where the text of the current message goes. Commentary is shown as reasoning."""
        return self._reasoning if self._in_commentary else self._text

    def _begin_message(self, message: Json) -> None:
        self._in_commentary = _is_commentary(message)
        self._other_pieces += 1
        if any(piece.strip() for piece in self._channel[-1:]):
            self._channel.append("\n\n")

    def _read_item(self, item: Json) -> None:
        self._has_cut_item |= item.get("status") == "incomplete"
        match item["type"]:
            case "function_call":
                self._open_call = None
                arguments = joined([item.get("arguments") or ""]).strip() or "{}"
                call_id = str(item.get("call_id") or "")
                self._calls.append(ToolCall(call_id, joined([item["name"]]), arguments))
                self._items.append({key: item[key] for key in ("type", "id") if key in item})
            case "message":
                parts = item.get("content") or ()
                self._is_refusal |= any(part.get("type") == "refusal" for part in parts)
                if any(part.get("logprobs") for part in parts):
                    self._logprobs.clear()  # unlike those of the deltas, these have `bytes`
                    for part in parts:
                        self._read_logprobs(part.get("logprobs"))
                if not self._has_streamed:
                    self._begin_message(item)
                    self._channel.append(_text_of(item))
                self._items.append(item)
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                # One that has only an id would be looked up on the server, which stores nothing.
                self._items.append({k: v for k, v in item.items() if v is not None})
                if not self._reasoning:
                    thoughts = item.get("summary") or item.get("content") or ()
                    self._reasoning += [str(thought.get("text", "")) for thought in thoughts]

    def _read_end(self, response: Json) -> None:
        if not self._items:
            for item in response.get("output") or ():
                self._read_item(item)
        self._read_service(response)
        self._usage = read_usage(response.get("usage") or {}, "input", "output")
        if self._open_call:
            self._read_item(self._open_call | {"status": "incomplete"})
        reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
        self._end_with(str(reason or "stop"))
        if self._has_cut_item:
            self._end_with("length")
        if self._calls:
            self._end_with("tool_calls")

    def _finished_calls(self) -> tuple[ToolCall, ...]:
        return tuple(self._calls)

    def _opaque(self) -> Json:
        has_reasoning = any(item["type"] == "reasoning" for item in self._items)
        if has_reasoning:
            return {"responses": self._items}
        # Without its reasoning, an item that has an id is refused. Its phase still counts.
        phased = [
            {"type": "message", "role": "assistant", "content": text, "phase": item["phase"]}
            for item in self._items
            if item.get("phase")
            if (text := _text_of(item))
        ]
        return {"responses": phased} if phased else {}


def _is_commentary(message: Json) -> bool:
    """As in OpenAI's client, a message with any other phase than the final one is no answer."""
    return message.get("phase") not in (None, "final_answer")


def _text_of(message: Json) -> str:
    parts = message.get("content") or ()
    return joined([str(part.get("text") or part.get("refusal") or "") for part in parts])
