"""The web as a case sees it: its served files, one page, and an echo of anything else."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = "<html><body><h1>Tides</h1><p>High water at <b>06:12</b>.</p></body></html>"
ECHOED_HEADERS = ("Authorization", "Cookie", "X-Probe")


@contextmanager
def website():
    """Serve on loopback. What is put in the server's `files` appears under /files/."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {}
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def answer(self):
        body = self.read_body().decode().strip()
        name = self.path.removeprefix("/files/")
        if self.path == "/page":
            self.send(PAGE, "text/html")
        elif name in self.server.files:
            self.send(self.server.files[name], "text/plain")
        elif self.path.startswith("/files/"):
            self.send("not found", "text/plain", 404)
        else:
            self.send(json.dumps(self.echo(body), sort_keys=True), "application/json")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def echo(self, body):
        seen = {"method": self.command, "path": self.path}
        if self.command not in ("GET", "DELETE"):
            seen["body"] = json.loads(body) if body.startswith("{") else body
        return seen | {name: self.headers[name] for name in ECHOED_HEADERS if name in self.headers}

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def send(self, text, content_type, status=200):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
