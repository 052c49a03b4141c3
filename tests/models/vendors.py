"""A loopback server that speaks all four wire formats, in the shapes of the official clients."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWERING_MODEL = "chosen-by-the-server"
KEY = "the-vendors-key"
SIGNATURE = "c2lnbmVk"


@dataclass
class Says:
    """A reply, of which each protocol counts 30 + 10 cached tokens in, and 3 + 2 of thought out."""

    text: str = ""
    thought: str = ""
    call: tuple[str, dict] | None = None
    end: str = "stop"  # "length", "filter", "error", "break" (it hangs up), "stall" or a reason
    details: dict | None = None  # Anthropic's, of a refusal


@dataclass
class Refuses:
    message: str
    status: int = 400


def chat(reply):
    def delta(finish=None, **fields):
        return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}

    yield delta(reasoning=reply.thought)
    if reply.thought:
        yield delta(reasoning_details=[{"type": "reasoning.encrypted", "data": SIGNATURE}])
    yield delta(content=reply.text)
    if reply.call:
        function = {"name": reply.call[0], "arguments": json.dumps(reply.call[1])}
        yield delta(tool_calls=[{"index": 0, "id": "call_1", "function": function}])
    yield None
    if reply.end == "error":
        yield {"error": {"message": "The cluster is on fire."}}
    usage = {
        "prompt_tokens": 40,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 10},
        "completion_tokens_details": {"reasoning_tokens": 2},
        "cost": 0.25,
    }
    yield delta({"filter": "content_filter"}.get(reply.end, reply.end)) | {
        "usage": usage,
        "model": ANSWERING_MODEL,
    }


def responses(reply):
    def done(kind, **item):
        return {"type": "response.output_item.done", "item": {"type": kind, **item}}

    if reply.thought:
        yield {"type": "response.reasoning_summary_text.delta", "delta": reply.thought}
        summary = [{"type": "summary_text", "text": reply.thought}]
        yield done("reasoning", id="rs_1", summary=summary, encrypted_content=SIGNATURE)
    if reply.text:
        yield {"type": "response.output_text.delta", "delta": reply.text}
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        yield done("message", id="msg_1", role="assistant", status="completed", content=content)
    if reply.call:
        name, arguments = reply.call[0], json.dumps(reply.call[1])
        yield done("function_call", id="fc_1", call_id="call_1", name=name, arguments=arguments)
    yield None
    if reply.end == "error":
        error = {"code": "server_error", "message": "The cluster is on fire."}
        yield {"type": "response.failed", "response": {"error": error}}
    usage = {
        "input_tokens": 40,
        "output_tokens": 5,
        "input_tokens_details": {"cached_tokens": 10},
        "output_tokens_details": {"reasoning_tokens": 2},
    }
    reasons = {"length": "max_output_tokens", "filter": "content_filter", "stop": None}
    reason = reasons.get(reply.end, reply.end)
    yield {
        "type": "response.incomplete" if reason else "response.completed",
        "response": {
            "model": ANSWERING_MODEL,
            "usage": usage,
            "incomplete_details": reason and {"reason": reason},
        },
    }


def anthropic(reply):
    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}

    usage = {"input_tokens": 30, "cache_read_input_tokens": 10, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": ANSWERING_MODEL}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    if reply.thought:
        yield from block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": reply.thought},
            {"type": "signature_delta", "signature": SIGNATURE},
        )
    if reply.text:
        yield from block(
            1, {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
        )
    if reply.call:
        start = {"type": "tool_use", "id": "toolu_1", "name": reply.call[0], "input": {}}
        arguments = json.dumps(reply.call[1])
        yield from block(2, start, {"type": "input_json_delta", "partial_json": arguments})
    yield None
    if reply.end == "error":
        yield {
            "type": "error",
            "error": {"type": "api_error", "message": "The cluster is on fire."},
        }
    natural = "tool_use" if reply.call else "end_turn"
    reason = {"length": "max_tokens", "filter": "refusal", "stop": natural}.get(
        reply.end, reply.end
    )
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reason, "stop_details": reply.details},
        "usage": {"output_tokens": 5, "output_tokens_details": {"thinking_tokens": 2}},
    }
    yield {"type": "message_stop"}


def google(reply):
    def chunk(part, **fields):
        candidate = {"content": {"role": "model", "parts": [part]}, **fields}
        return {"candidates": [candidate], "modelVersion": ANSWERING_MODEL}

    signed = {"thoughtSignature": SIGNATURE} if reply.thought else {}
    if reply.thought:
        yield chunk({"text": reply.thought, "thought": True})
    if reply.text:
        yield chunk({"text": reply.text, **({} if reply.call else signed)})
    if reply.call:
        yield chunk({"functionCall": {"name": reply.call[0], "args": reply.call[1]}, **signed})
    yield None
    if reply.end == "error":
        yield {"error": {"code": 500, "message": "The cluster is on fire.", "status": "INTERNAL"}}
    usage = {
        "promptTokenCount": 40,
        "cachedContentTokenCount": 10,
        "candidatesTokenCount": 3,
        "thoughtsTokenCount": 2,
    }
    reason = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(reply.end, reply.end.upper())
    yield chunk({"text": ""}, finishReason=reason) | {"usageMetadata": usage}


# Each yields None where the content is over and the ending is still to come.
_STREAMS = {
    "/chat/completions": chat,
    "/responses": responses,
    "/v1/messages": anthropic,
    ":streamGenerateContent": google,
}


class Vendors(ThreadingHTTPServer):
    """Gives its `replies` in order, each in the protocol of the path that was asked for.

    A reply that is a list has the very events to send.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests, self.paths = [], [], []
        self.hung_up = threading.Event()
        origin = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{origin}/v1",
            "ANTHROPIC_BASE_URL": origin,
            "GOOGLE_GEMINI_BASE_URL": origin,
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), KEY),
        }

    def sent(self, index):
        return json.dumps(self.requests[index])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.server.paths.append(self.path)
        reply = self.server.replies.pop(0) if self.server.replies else Refuses("No reply is left.")
        is_refusal = isinstance(reply, Refuses)
        self.send_response(reply.status if is_refusal else 200)
        self.send_header("Content-Type", "application/json" if is_refusal else "text/event-stream")
        try:
            self.end_headers()
            if is_refusal:
                self.wfile.write(json.dumps({"error": {"message": reply.message}}).encode())
            else:
                self.stream(reply)
        except ConnectionError:  # a client that leaves bytes unread hangs up with a reset
            self.server.hung_up.set()

    def stream(self, reply):
        events = next(events for path, events in _STREAMS.items() if path in self.path)
        for event in reply if isinstance(reply, list) else events(reply):
            if event:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            elif reply.end == "stall":
                self.rfile.read()
                self.server.hung_up.set()
                return
            elif reply.end == "break":
                return

    def log_message(self, *_):
        pass
