"""A fork, a retry and a resumed run notice an edit, and run the code as it is now."""

import json
from pathlib import Path

import pytest

from gptmagic import Agent

PRICE = "Tools: price\nGo."


@pytest.fixture(autouse=True)
def model(scripted):
    """Makes the calls that the user's message lists, one a round, and answers with the results."""

    def play(request):
        messages = request["messages"]
        calls = json.loads(next(m["content"] for m in messages if m["role"] == "user"))
        results = [m["content"].strip() for m in messages if m["role"] == "tool"]
        if len(results) < len(calls):
            return {"calls": [tuple(calls[len(results)])]}
        return " ".join(results) or "none"

    return scripted(play)


def calls(*names):
    return json.dumps([[name, {}] for name in names])


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def notebook(cell, shell, client):
    """Runs a cell, and gives the value of its last line."""
    shell.user_ns.update(Agent=Agent, client=client, PRICE=PRICE, ASK=calls("price"))
    return lambda source: cell(source) or shell.last_execution_result.result


@pytest.mark.parametrize(
    ("reference", "name", "text"),
    [
        ("price from ./shop.py", "shop.py", "def price(): return {}"),
        ("./shop.gpt", "shop.gpt", "Name: price\n#!sys.echo\n{}"),
    ],
)
def test_a_fork_reads_an_edited_file_again(client, monkeypatch, reference, name, text):
    write({"main.gpt": f"Tools: {reference}\nGo.", name: text.format(1), "elsewhere/a": ""})
    run = client.run("main.gpt", input=calls("price"))
    assert run.text() == "1"
    write({name: text.format(2)})
    monkeypatch.chdir("elsewhere")
    assert run.fork(1, input={}).text() == "2"


def test_a_fork_keeps_a_file_that_is_gone(client):
    write({"shop.py": "def price(): return 1"})
    run = client.evaluate("Tools: price from ./shop.py\nGo.", input=calls("price"))
    run.wait()
    Path("shop.py").unlink()
    assert run.fork(1, input={}).text() == "1"


@pytest.mark.parametrize(
    "start",
    [
        "Agent(PRICE, price).start(ASK)",
        "Agent(PRICE, price).each([ASK]).runs[0]",
        "client.evaluate([*client.parse(PRICE).tools, price], input=ASK)",
        "client.plan('', [price], code='const result = price()')",
    ],
)
def test_a_fork_runs_the_latest_def(notebook, start):
    run = notebook(f"def price(): return 1\nrun = {start}\nrun.wait()\nrun")
    notebook("def price(): return 2")
    [step] = [step for step in run.steps if step.name == "price"]
    assert (run.text(), run.fork(step, input={}).text()) == ("1", "2")


def test_a_retry_runs_the_mended_function(notebook):
    notebook("def price(): raise ValueError")
    batch = notebook("b = Agent('Context: price\\nGo.', price).each(['[]'])\nb.wait()\nb")
    assert batch.runs[0].error
    notebook("def price(): return 2")
    assert batch.retry().answers == ["none"]


@pytest.mark.parametrize(
    "code",
    [
        "for n in (1, 2):\n def price(n=n): return n\n runs.append(Agent(PRICE, price).start(ASK))",
        "def price(): return 1\nold = Agent(PRICE, price)\ndef price(): return 2\n"
        "runs.append(old.start(ASK))",
    ],
)
def test_a_namesake_is_not_taken_for_a_later_version(notebook, code):
    run = notebook(f"runs = []\n{code}\nruns[0]")
    assert (run.text(), run.fork(1, input={}).text()) == ("1", "1")


MCP_SERVER = """
from mcp.server.mcpserver import MCPServer
import itertools, rates
server, numbers = MCPServer("shop"), itertools.count(1)
@server.tool()
def price() -> str: return str(next(numbers) * rates.RATE)
server.run()
"""
DAEMON = """
import http.server, itertools, os, rates
numbers = itertools.count(1)
class Shop(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()
        self.wfile.write(b"%d" % (next(numbers) * rates.RATE))
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Shop).serve_forever()
"""


@pytest.mark.parametrize(
    ("server", "body"),
    [
        (MCP_SERVER, '#!mcp\n{"command": "python", "args": ["server.py"]}'),
        (DAEMON, "#!sys.daemon python3 server.py"),
        (
            DAEMON,
            "Tools: d\n#!http://d.daemon.gptscript.local\n---\n"
            "Name: d\n#!sys.daemon python3 server.py",
        ),
    ],
    ids=["mcp", "daemon", "webhook"],
)
def test_a_server_starts_anew_only_after_an_edit(client, server, body):
    def run(**options):
        text = f"{PRICE}\n---\nName: price\n{body}"
        return client.evaluate(text, input=calls("price"), **options)

    write({"server.py": server, "rates.py": "RATE = 1"})
    first = run()
    assert (first.text(), run().text()) == ("1", "2")
    write({"rates.py": "RATE = 100"})
    with pytest.warns(match="rates.py"):
        assert run(resume=first).text() == "100"
    assert run().text() == "200"
