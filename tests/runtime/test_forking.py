"""A forked child works by itself, and leaves its parent's connections, servers and files alone."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from tests.runtime.jobs import assert_all_end, is_alive, posix_only
from tests.support import calling, eventually

pytestmark = posix_only
MCP_SERVER = Path(__file__).parents[1] / "tools" / "harbour_mcp.py"
MCP = json.dumps({"command": sys.executable, "args": [str(MCP_SERVER)], "allowedTools": ["pid"]})
DAEMON = f"""Tools: server
#!http://server.daemon.gptscript.local/
---
Name: server
#!sys.daemon {sys.executable}
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(os.getpid()).encode())
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
PRELUDE = """
import multiprocessing, os, sys, time
from pathlib import Path
from gptmagic import Agent, GPTScript, GPTScriptError

def in_child(work):
    "The child exits as a script does, with all its clean-up."
    if not (pid := os.fork()):
        work()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0
"""
POOL = """
import multiprocessing
from gptmagic import Agent
echo = Agent("Repeat.", max_parallel_requests=1, timeout=20)
def ask(word):
    return echo(word)
ask("first")
busy = echo.start("slow")
with multiprocessing.get_context("fork").Pool(2) as pool:
    answers = pool.map_async(ask, "abcd", chunksize=1).get(40)
busy.abort()
print(*answers, ask("last"))
"""


def answer(request):
    last = request["messages"][-1]
    if "tools" in request and last["role"] != "tool":
        return calling((request["tools"][0]["function"]["name"], {}))
    return {"text": last["content"], "delay": 300 if last["content"] == "slow" else 0.05}


@pytest.fixture(autouse=True)
def _model(scripted):
    scripted(answer)


def command(script):
    quiet = "ignore:This process:DeprecationWarning"  # of a fork beside threads
    return [sys.executable, "-uW", quiet, "-c", PRELUDE + textwrap.dedent(script)]


def printed(script):
    done = subprocess.run(command(script), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_each_process_gets_its_own_answers_and_slots():
    assert printed(POOL) == [*"abcd", "last"]


@pytest.mark.parametrize("attended", [True, False])
def test_so_it_does_in_a_notebook(start_kernel, attended):
    result = start_kernel().run(POOL, attended=attended)
    assert result.error is None
    assert "a b c d last" in result.text


@pytest.mark.parametrize(
    "program",
    [f"Tools: s\n\nGo.\n---\nName: s\n\n#!mcp\n{MCP}", DAEMON],
    ids=["MCP", "daemon"],
)
@pytest.mark.usefixtures("allow_all")
def test_a_child_has_its_own_server_and_ends_only_that(program):
    before, childs, after = printed(f"""
        client = GPTScript(cache=False)
        def ask():
            print(client.evaluate({program!r}).text())
        ask(), in_child(ask), ask()
    """)
    assert before == after != childs
    assert not psutil.pid_exists(int(childs))


def test_a_chat_goes_on_in_a_copy_of_its_workspace():
    program = 'Chat: true\nTools: a\n\nGo.\n---\nName: a\n#!/bin/sh\ncd "$GPTSCRIPT_WORKSPACE_DIR"'
    program += "; printf x >>log; cat log"
    assert printed(f"""
        chat = GPTScript(cache=False).evaluate({program!r}, input="one")
        print(chat.text())
        in_child(lambda: print(chat.next_chat("two").text()))
        print(chat.next_chat("three").text())
    """) == ["x", "xx", "xx"]


def test_a_run_that_is_under_way_stays_the_parents():
    assert printed("""
        run = GPTScript().evaluate(
            '#!/bin/sh\\necho kept >"$GPTSCRIPT_WORKSPACE_DIR/note"; touch began\\n'
            'until [ -e go ]; do sleep 0.02; done\\n'
            '[ -e "$0" ] && cat "$GPTSCRIPT_WORKSPACE_DIR/note"'
        )
        while not Path("began").exists():
            time.sleep(0.01)
        def wait():
            run.abort()
            try:
                run.text()
            except GPTScriptError as error:
                print("forked" in str(error))
        in_child(wait)
        Path("go").touch()
        print(run.text())
    """) == ["True", "kept"]


def test_a_function_may_fork_a_pool_that_calls_agents():
    assert printed("""
        def ask(word):
            return Agent("Repeat.")(word)
        def spread():
            with multiprocessing.get_context("fork").Pool(2) as pool:
                return " ".join(pool.map(ask, "abc"))
        print(Agent("Tools: spread\\n\\nGo.", spread, max_parallel_requests=1)())
    """) == [*"abc"]


def test_a_child_does_not_keep_a_killed_parents_daemon_alive():
    script = f"""
        client = GPTScript()
        daemon = client.evaluate({DAEMON!r}).text()
        if not os.fork():
            Path("partial").write_text(f"{{daemon}} {{os.getpid()}}")
            Path("partial").rename("pids")
        time.sleep(60)
    """
    with subprocess.Popen(command(script)) as parent:
        eventually(Path("pids").exists)
        daemon, child = (psutil.Process(int(pid)) for pid in Path("pids").read_text().split())
        parent.kill()
    try:
        assert_all_end([daemon])
        assert is_alive(child)
    finally:
        child.kill()
