"""Helpers that tests of every layer share."""

import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


def require(available, reason):
    """Skip a test that lacks something on a developer's machine, but never in CI."""
    if available:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def eventually(condition, seconds=20):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.02)
    return value


@contextmanager
def serving(pages):
    """Serve `pages`, by path, on loopback, and give the origin."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = pages.get(self.path)
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write((body or "").encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def calling(*calls):
    """A scripted reply that makes these (name, arguments) calls."""
    return {"calls": list(calls)}


def tool_results(model):
    """What the tools answered, as the model's last request has it."""
    return [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
