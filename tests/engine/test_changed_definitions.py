"""A fork, a retry and a resumed run notice an edit, and run the code as it is now."""

import json
from pathlib import Path

import pytest

from gptmagic import Agent
from gptmagic.tools.command_line import files_run_by
from gptmagic.tools.scripts import scripts_in
from tests.runtime.jobs import posix_only

pytestmark = pytest.mark.usefixtures("allow_all")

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


def is_reused(run):
    run.wait()
    assert not run.error
    return [step.reused for step in run.steps if step.kind == "tool"]


def commands(*lines):
    return json.dumps([["exec", {"command": line}] for line in lines])


@pytest.mark.parametrize(
    ("command", "name", "text"),
    [
        (". ./lib", "lib", "echo N"),
        ('cd sub && A=1 sh -e "my job" 2>/dev/null', "sub/my job", "echo N"),
        ('. "$(pwd)/lib"', "lib", "echo N"),
        ("echo $(sh < job)", "job", "echo N"),
        ("sh -c 'sh outer'", "inner", "echo N"),
        ("awk -f rules /dev/null", "rules", "BEGIN { print N }"),
    ],
)
@pytest.mark.parametrize("by_model", [False, pytest.param(True, marks=posix_only)])
def test_a_file_that_a_command_runs_counts(client, command, name, text, by_model):
    def run(**options):
        if by_model:
            return client.evaluate("Tools: sys.exec\nGo.", input=commands(command), **options)
        program = f"{PRICE}\n---\nName: price\n#!/bin/sh\n{command}"
        return client.evaluate(program, input=calls("price"), **options)

    write({name: text.replace(" N", " 1"), "outer": ". ./inner"})
    assert run(save_state="run.json").text() == "1"
    assert is_reused(run(resume="run.json")) == [True]
    write({name: text.replace(" N", " 2")})
    with pytest.warns(match=name):
        assert run(resume="run.json").text() == "2"


def test_a_script_outside_the_folder_counts_unless_it_is_installed():
    write({"lib": "", "bin/tool": "#!/bin/sh", "sub/a": ""})
    folder = Path("sub").absolute()
    found = scripts_in(". ../lib; ../bin/tool", folder, folder, {})
    assert [Path(name).name for name in found] == ["lib"]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("make -s all", ["./GNUmakefile", "./makefile", "./Makefile"]),
        ("make -f rules", ["rules"]),
        ("sqlite3 shop.db < query.sql > dump.sql", ["query.sql"]),
        ("python3 -u -m shop data", ["shop.py", "shop/__main__.py"]),
        ("bash -euo pipefail job data", ["job"]),
        ("jq . data; grep sh log; cp -r . out; echo make; sh > log", []),
    ],
)
def test_code_is_told_from_data(command, files):
    assert list(dict.fromkeys(files_run_by(command))) == files


def test_a_file_that_a_command_only_reads_or_writes_does_not_count(client):
    write({"app.py": "a = 1", "job": "echo done >> $1", "log": "", ".env": "A=1"})
    input = commands("cat app.py", "cp app.py copy.py", "sh job log", ". ./.env")
    first = client.evaluate("Tools: sys.exec\nGo.", input=input)
    first.wait()
    write({"app.py": "a = 2", "log": "edited", ".env": "A=2"})
    again = client.evaluate("Tools: sys.exec\nGo.", input=input, resume=first)
    assert is_reused(again) == [True] * 4


@posix_only
def test_a_script_that_the_run_rewrites_is_state_even_after_a_kill(client):
    write({"job": "echo 1"})
    input = commands("sh job", "echo 'echo 2' > job", "cp run.json killed.json", "sh job")
    first = client.evaluate("Tools: sys.exec\nGo.", input=input, save_state="run.json")
    assert first.text().split() == ["1", "2"]
    assert is_reused(first.fork(-1)) == [True] * 4
    again = client.evaluate("Tools: sys.exec\nGo.", input=input, resume="killed.json")
    assert is_reused(again) == [True, True, False, False]


@pytest.mark.parametrize("rate", ["cfg['rate']", "cfg[KEY]"])
def test_a_counter_hides_no_setting_in_its_dict(notebook, rate):
    notebook(
        "KEY, cfg = 'rate', {'rate': 1, 'stats': {'calls': 0}}\n"
        f"def count(): cfg['stats']['calls'] += 1\ndef price(): count(); return {rate}\n"
        "def run(**how):\n"
        " return client.evaluate([*client.parse(PRICE).tools, price], input=ASK, **how)\n"
        "first = run(); first.wait()"
    )
    assert is_reused(notebook("run(resume=first)")) == [True]
    again = notebook("cfg['rate'] = 2\nrun(resume=first)")
    assert (is_reused(again), again.steps[1].output) == ([False], "2")


def test_a_store_is_state_in_all_of_its_keys(client):
    accounts = {"ann": 0, "bo": 0}

    def deposit(name: str):
        accounts[name] += 1

    program = [*client.parse("Tools: deposit\nGo.").tools, deposit]
    input = json.dumps([["deposit", {"name": "ann"}]])
    first = client.evaluate(program, input=input)
    first.wait()
    accounts["bo"] = 5
    assert is_reused(client.evaluate(program, input=input, resume=first)) == [True]


@pytest.mark.parametrize("name", ["inner.gpt", "job"])
@pytest.mark.parametrize("is_batch", [False, True])
def test_a_function_depends_on_the_files_of_a_run_that_it_starts(client, name, is_batch):
    def price():
        if is_batch:
            return Agent(Path("inner.gpt")).each(["row"]).answers[0]
        return client.run("inner.gpt").text()

    def run(**options):
        program = [*client.parse(PRICE).tools, price]
        return client.evaluate(program, input=calls("price"), **options)

    write({"inner.gpt": "#!/bin/sh\n. ./job", "job": "echo 1"})
    assert run(save_state="run.json").text() == "1"
    assert is_reused(run(resume="run.json")) == [True, True]
    write({name: "#!/bin/sh\necho 2"})
    with pytest.warns(match=f"a change to the file {name}"):
        assert run(resume="run.json").text() == "2"
