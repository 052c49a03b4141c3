"""A daemon starts on demand, is reused, and is never left behind."""

from pathlib import Path

import psutil
import pytest

from gptmagic import GPTScript, GPTScriptError
from tests.runtime.jobs import posix_only
from tests.support import eventually
from tests.tools.steering import answer_approvals, has_ended

SERVER = """#!sys.daemon (path=/ready) python3
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/ready" else 404); self.end_headers()
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200); self.end_headers()
        self.wfile.write(os.environ.get("TOKEN", str(os.getpid())).encode())
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
CALLER = "Tools: server\n#!http://server.daemon.gptscript.local/pid\n---\nName: server\n"
PID = CALLER + SERVER


def test_it_is_reused_until_it_dies_or_changes_and_ends_with_its_client():
    with GPTScript() as client:
        first = client.evaluate(PID).json()
        assert client.evaluate(PID).json() == first
        psutil.Process(first).kill()
        eventually(lambda: has_ended(first))
        second = client.evaluate(PID).json()
        third = client.evaluate(PID + "# edited").json()
        assert len({first, second, third}) == 3
        assert has_ended(second)
    assert has_ended(third)


def test_cells_share_it(cell, shell):
    cell(f"%%gptscript --out first\n{PID}")
    cell(f"%%gptscript --out second\nDescription: another cell\n{PID}")
    assert int(shell.user_ns["first"]) == int(shell.user_ns["second"])


def test_parallel_calls_start_one_and_ask_once(client, scripted):
    model = scripted({"calls": [("pid", {})] * 3 + [("server", {})]}, "done")
    run = client.evaluate(f"Tools: pid, server\nGo.\n---\nName: pid\n{PID}", confirm=True)
    approvals = answer_approvals(client, run)
    run.text()
    assert len({int(message["content"]) for message in model.requests[1]["messages"][-4:]}) == 1
    assert sum("serve_forever" in approval.detail for approval in approvals) == 1


def test_a_denied_one_does_not_start(client):
    run = client.evaluate(CALLER + "#!sys.daemon touch started", confirm=True)
    answer_approvals(client, run, lambda approval: "touch" not in approval.detail)
    with pytest.raises(GPTScriptError, match="denied"):
        run.text()
    assert not Path("started").exists()


def test_it_has_its_own_credentials_and_is_reached_without_a_proxy(client, monkeypatch, scripted):
    monkeypatch.setenv("HTTP_PROXY", scripted().base_url.removesuffix("/v1"))
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    program = f"{CALLER}Credential: vault\n{SERVER}---\nName: vault\n#!/bin/false"
    assert client.evaluate(program, credential_override=["vault:TOKEN=mine"]).text() == "mine"


@pytest.mark.parametrize(
    ("ending", "timeout", "reason"),
    [("exit 3", 30, "exit status 3"), ("sleep 60", 1, "service_timeout")],
)
def test_one_that_does_not_get_ready_fails_with_its_last_words(client, ending, timeout, reason):
    program = f"{CALLER}#!sys.daemon /bin/sh\necho $$ > pid; echo no database >&2; {ending}"
    with pytest.raises(GPTScriptError, match=f"(?s){reason}.*no database"):
        client.evaluate(program, service_timeout=timeout).text()
    assert has_ended(written_pid())


def test_stopping_the_run_ends_one_that_is_starting(client):
    run = client.evaluate(f"{CALLER}#!sys.daemon /bin/sh\necho $$ > pid; sleep 60")
    pid = written_pid()
    run.abort()
    assert has_ended(pid)


@posix_only
def test_no_process_outlives_a_killed_kernel(start_kernel):
    kernel = start_kernel()
    assert kernel.run(f"%%gptscript\n{PID}").error is None
    kernel.send("%%gptscript\n#!/bin/sh\ntrap '' TERM HUP; sleep 60 & echo $! > pid; wait")
    grandchild = written_pid()
    children = psutil.Process(kernel.pid).children(recursive=True)
    assert grandchild in [child.pid for child in children]
    assert any("-u" in child.cmdline() for child in children)
    psutil.Process(kernel.pid).kill()
    eventually(lambda: all(has_ended(child.pid) for child in children))


def written_pid():
    return int(eventually(lambda: Path("pid").exists() and Path("pid").read_text()))
