"""A model that answers from a script, to test a program or check an exercise without a key."""

import json
import math
import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from email.message import Message
from http.client import responses
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

__all__ = ["Reply", "ScriptedModel"]

_Json = dict[str, Any]
Reply = str | Mapping[str, Any]

_REPLY_KEYS = frozenset(
    {"text", "calls", "reasoning", "finish", "deltas", "tokens", "delay", "pace"}
    | {"raw", "type", "status", "error", "headers"}
)
_USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
_UNMEASURED = -9999.0
_TEXT_CHUNK = 5
_ARGUMENTS_CHUNK = 64
_POLL_SECONDS = 0.005


class ScriptedModel:
    """A fake model that gives the replies that you list, so that a test needs no real model.

    It runs an OpenAI-compatible server on this machine for the length of a `with` block:

        with ScriptedModel([{"calls": [("tide", {"harbour": "Bergen"})]}, "At noon."]) as model:
            ...  # cells and `GPTScript()` now use this model
        assert len(model.requests) == 2

    `replies` is a list of replies, used in order, or a function that takes a request's body and
    returns the reply. Each reply is a string, or a dict with any of these keys:

        text, reasoning   what the model says, and what it thinks first
        calls             (name, arguments) pairs; arguments are a dict, or a string sent as it is
        finish            the finish reason, if not "stop" or "tool_calls"
        delay, pace       seconds before the answer, and between its chunks
        deltas            the stream's deltas, in place of text, reasoning and calls
        tokens            the text as tokens, with their logprobs: each is a string, or a dict from
                          the token and then its alternatives to their probabilities
        raw, type         the whole body of the response, and its content type
        status, error     an HTTP error, and its message or error object
        headers           further headers of the response

    Inside the block, environment variables point gptmagic to this model and to an empty cache.
    Pass `environ=False` to leave the environment alone. `models` are the model names that the
    server lists.

    `model.env` holds the variables that a subprocess needs to use this model. `model.requests`
    and `model.headers` hold the body and the headers of each chat request. Header names are not
    case-sensitive.
    """

    def __init__(
        self,
        replies: Iterable[Reply] | Callable[[_Json], Reply],
        *,
        models: Iterable[str] = ("scripted",),
        environ: bool = True,
    ) -> None:
        if isinstance(replies, str | Mapping):
            raise TypeError("replies is a list or a function: write [reply] for a single one")
        self.requests: list[_Json] = []
        self.headers: list[Message] = []
        self._replies = replies if callable(replies) else [_checked(reply) for reply in replies]
        self._environ = environ
        self._lock = threading.Lock()
        self._cleanup = ExitStack()
        self._server = _Server(self._answer, list(models))
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {
            "OPENAI_BASE_URL": self.base_url,
            "OPENAI_API_KEY": "scripted-key",
            "GPTSCRIPT_DEFAULT_MODEL": next(iter(self._server.models), "scripted"),
        }

    def __enter__(self) -> Self:
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=(_POLL_SECONDS,), daemon=True).start()
        self._cleanup.callback(self._server.stop)
        if self._environ:
            cache = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gptmagic-"))
            for name, value in {**self.env, "GPTMAGIC_CACHE_DIR": cache}.items():
                self._cleanup.callback(_restore, name, os.environ.get(name))
                os.environ[name] = value
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _answer(self, request: _Json, headers: Message) -> tuple[int, _Json]:
        """Keep a request, and give its number and its reply."""
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            number = len(self.requests)
        if callable(self._replies):
            try:
                return number, _checked(self._replies(request))
            except Exception as error:  # Raised here, it would be lost in the server's thread.
                return number, _refusal(f"its reply function raised {error!r}")
        if number > len(self._replies):
            given = len(self._replies)
            return number, _refusal(f"it ran out of replies at request {number}, having {given}")
        return number, self._replies[number - 1]


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _checked(reply: Reply) -> _Json:
    if isinstance(reply, str):
        return {"text": reply}
    if not isinstance(reply, Mapping):
        raise TypeError(f"a reply is a string or a dict, not {reply!r}")
    if unknown := reply.keys() - _REPLY_KEYS:
        raise ValueError(f"a reply has no key {min(unknown)!r}: use {sorted(_REPLY_KEYS)}")
    return dict(reply)


def _refusal(reason: str) -> _Json:
    return {"status": 400, "error": f"The scripted model cannot answer: {reason}"}


def _pieces(text: str, size: int) -> Iterator[str]:
    return (text[start : start + size] for start in range(0, len(text), size))


def _deltas(reply: _Json, number: int) -> Iterator[_Json]:
    yield {"role": "assistant"}
    for piece in _pieces(reply.get("reasoning", ""), _TEXT_CHUNK):
        yield {"reasoning_content": piece}
    for piece in _pieces(reply.get("text", ""), _TEXT_CHUNK):
        yield {"content": piece}
    for index, (name, arguments) in enumerate(reply.get("calls", ())):
        call = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        yield {"tool_calls": [{**call, "function": {"name": name, "arguments": ""}}]}
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        for piece in _pieces(text, _ARGUMENTS_CHUNK):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _logprobs(token: str | Mapping[str, float]) -> _Json:
    chances = {token: 1.0} if isinstance(token, str) else token
    listed = [
        {"token": text, "bytes": list(text.encode()), "logprob": math.log(p) if p else _UNMEASURED}
        for text, p in chances.items()
    ]
    return {**listed[0], "top_logprobs": listed}


def _events(reply: _Json, number: int, model: str) -> Iterator[str]:
    """The server-sent events of one streamed reply."""
    head = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 1, "model": model}

    def event(**fields: object) -> str:
        return f"data: {json.dumps(head | fields, ensure_ascii=False)}\n\n"

    for delta in reply.get("deltas", _deltas(reply, number)):
        yield event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    for token in map(_logprobs, reply.get("tokens", ())):
        said = {"delta": {"content": token["token"]}, "logprobs": {"content": [token]}}
        yield event(choices=[{"index": 0, **said, "finish_reason": None}])
    finish = reply.get("finish", "tool_calls" if reply.get("calls") else "stop")
    yield event(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
    yield event(choices=[], usage=_USAGE)
    yield "data: [DONE]\n\n"


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(
        self, answer: Callable[[_Json, Message], tuple[int, _Json]], models: list[str]
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.models = models
        self.stopped = threading.Event()

    def stop(self) -> None:
        self.stopped.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client may hang up at any time.
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        if not self.path.endswith("/models"):
            self.send_reply({"status": 404})
            return
        listed = [{"id": name, "object": "model"} for name in self.server.models]
        self.send_json(200, {"object": "list", "data": listed}, {})

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        if not self.path.endswith("/chat/completions"):
            self.send_reply({"status": 404})
            return
        request = json.loads(body)
        number, reply = self.server.answer(request, self.headers)
        self.send_reply(reply, _events(reply, number, request.get("model", "")))

    def send_reply(self, reply: _Json, events: Iterable[str] = ()) -> None:
        self.wait(reply.get("delay", 0))
        headers = reply.get("headers", {})
        if "raw" in reply:
            headers = {"Content-Type": reply.get("type", "text/event-stream"), **headers}
            self.send(reply.get("status", 200), [reply["raw"]], headers)
        elif "status" in reply:
            error = reply.get("error", responses.get(reply["status"], "Error"))
            error = {"message": error} if isinstance(error, str) else error
            self.send_json(reply["status"], {"error": error}, headers)
        else:
            pace = reply.get("pace", 0)
            parts = list(events) if pace else ["".join(events)]
            self.send(200, parts, {"Content-Type": "text/event-stream", **headers}, pace)

    def send_json(self, status: int, value: _Json, headers: _Json) -> None:
        self.send(status, [json.dumps(value)], {"Content-Type": "application/json", **headers})

    def send(self, status: int, parts: list[str], headers: _Json, pace: float = 0) -> None:
        first, *rest = encoded = [part.encode() for part in parts]
        self.send_response(status)
        for name, value in {"Content-Length": sum(map(len, encoded)), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(first)
        for part in rest:
            self.wait(pace)
            self.wfile.write(part)

    def wait(self, seconds: float) -> None:
        """Sleep, but hang up once the `with` block has ended."""
        if self.server.stopped.wait(seconds):
            raise ConnectionAbortedError
