"""`#!http://...` tools, against a server on loopback."""

import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gptmagic import GPTScriptError
from tests.tools.steering import answer_approvals, fill_forms


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(f"#!http://{self.headers['Host']}/${{PLACE}}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.paths.append(self.path)
        if self.path == "/silent":
            self.rfile.read(1)
        elif self.path == "/nonsense":
            self.wfile.write(b"no protocol at all\r\n\r\n")
        else:
            self.reply(json.dumps([self.path, self.headers["Content-Type"], body]))

    def reply(self, text):
        self.send_response({"broken": 500, "locked": 401}.get(self.path.split("/")[1], 200))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.paths, server.origin = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("item", "escaped"),
    [("a/b?c#d&e", "a%2Fb%3Fc%23d%26e"), ("..", "%2E%2E"), ("${HOME}", "%24%7BHOME%7D")],
)
def test_an_argument_stays_one_piece_of_the_path(client, server, item, escaped):
    run = client.evaluate(f"#!{server.origin}/shop/${{ITEM}}/buy", input={"item": item})
    path, content_type, body = run.json()
    assert (path, content_type) == (f"/shop/{escaped}/buy", "application/json")
    assert json.loads(body) == {"item": item}


def test_only_the_environment_fills_in_the_host(client, server):
    program, port = "Param: port: a port\n#!http://127.0.0.1:${PORT}/", str(server.server_port)
    with pytest.raises(GPTScriptError, match="would choose the host"):
        client.evaluate(program, input={"port": port}).text()
    assert server.paths == []
    assert client.evaluate(program, env={"PORT": port}).json()[0] == "/"


@pytest.mark.parametrize(
    ("path", "reason"),
    [("broken", "answered 500"), ("silent", "service_timeout"), ("nonsense", "failed")],
)
def test_a_bad_server_is_a_clear_error(client, server, path, reason):
    timeout = 0.2 if path == "silent" else 30
    with pytest.raises(GPTScriptError, match=reason):
        client.evaluate(f"#!{server.origin}/{path}", service_timeout=timeout).text()


def test_a_credential_in_the_url_is_masked_though_it_is_escaped(client, server, caplog):
    caplog.set_level(logging.INFO)
    program = f"Credential: v\n#!{server.origin}/broken/${{KEY}}\n---\nName: v\n#!/bin/false"
    run = client.evaluate(program, credential_override=["v:KEY=top/secret+"])
    run.wait()
    assert server.paths == ["/broken/top%2Fsecret%2B"]
    assert "secret" not in repr(run.events()) + str(run.error) + caplog.text


def test_a_remote_tool_asks_before_it_sends(client, server):
    run = client.run(f"{server.origin}/tool.gpt", confirm="risky", env={"PLACE": "here"})
    approvals = answer_approvals(client, run, lambda approval: False)
    with pytest.raises(GPTScriptError, match="denied"):
        run.text()
    assert approvals[0].action.endswith(f"from {server.origin}/tool.gpt")
    assert approvals[0].detail.split() == [f"{server.origin}/${{PLACE}}", f"{server.origin}/here"]
    assert server.paths == []


def test_a_refused_credential_is_asked_for_again(client, server):
    header = "Credential: github.com/gptscript-ai/credential as k with KEY as env and key as field"
    for _ in range(2):
        run = client.evaluate(f"{header}\n#!{server.origin}/locked/${{KEY}}", prompt=True)
        forms = fill_forms(client, run, {"key": "open-barley"})
        with pytest.raises(GPTScriptError, match=r"(?s)401.*asked for again"):
            run.text()
        assert len(forms) == 1
