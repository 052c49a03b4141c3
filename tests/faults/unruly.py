"""A loopback server that misbehaves in ways that the scripted model cannot."""

import json
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def event(finish=None, **delta):
    chunk = {"choices": [{"delta": delta, "finish_reason": finish}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


def call(name, arguments):
    return event(tool_calls=[{"index": 0, "function": {"name": name, "arguments": arguments}}])


def forever(data, pause=0.0):
    while True:
        yield data
        time.sleep(pause)


def gzipped(pieces):
    compressor = zlib.compressobj(1, wbits=31)
    for piece in pieces:
        yield compressor.compress(piece)
    yield compressor.flush()


@contextmanager
def unruly(body, status=200, headers=None):
    """Answer each request with the pieces of `body(request)`, then hang up. Gives the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in (headers or {}).items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in body(request):
                    self.wfile.write(piece)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
