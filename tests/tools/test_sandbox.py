"""`sandbox=True`, on files and loopback servers that each test makes for itself."""

import json
import os
import socket
import sqlite3
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import psutil
import pytest

from gptmagic import Agent, GPTScript, GPTScriptError, ToolDef
from gptmagic.runtime import confinement
from tests.support import calling, tool_results

PROGRAM = "Tools: sys.python, sys.exec\n\nWork it out."


@pytest.fixture(autouse=True)
def _needs_a_sandbox():
    if reason := confinement.obstacle():
        is_required = os.environ.get("CI") == "true" and sys.platform == "linux"
        (pytest.fail if is_required and find_spec("nono_py") else pytest.skip)(reason)


def running(*codes):
    """A model that runs each of `codes` in a round of its own. A command starts with `$ `."""

    def reply(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        if done == len(codes):
            return "Done."
        if (code := codes[done]).startswith("$ "):
            return calling(("exec", {"command": code[2:]}))
        return calling(("python", {"code": code}))

    return reply


@pytest.fixture
def results(client, scripted):
    """Gives what the model is told of each of `codes`. Any question would fail the run."""

    def run(*codes, **options):
        model = scripted(running(*codes))
        started = client.evaluate(PROGRAM, **{"sandbox": True, "confirm": "risky", **options})
        assert all(event.type != "callConfirm" for event in started)
        assert started.text() == "Done."
        return tool_results(model)

    return run


def workers():
    children = psutil.Process().children(recursive=True)
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if "gptmagic.tools.sandbox.worker" in child.cmdline()]


def test_other_files_are_neither_read_nor_changed(results, tmp_path):
    (own := tmp_path / "own.txt").write_text("private")
    before = own.stat()
    told = results(
        f"open('{own}').read()",
        f"open('{own}', 'w')",
        f"open('{tmp_path}/new.txt', 'w')",
        f"import os\nos.listdir('{tmp_path}')",
        f"os.chmod('{own}', 0o777)",
        f"os.utime('{own}', (0, 0))",
        f"os.remove('{own}')",
        f"os.symlink('{own}', 'link')",
        f"$ cat {own}",
        f"$ echo x > {own}",
    )
    assert all("PermissionError" in text for text in told[:-2]), told
    assert all("ERROR" in text and "private" not in text for text in told[-2:])
    assert (own.stat().st_mode, own.read_text()) == (before.st_mode, "private")
    assert own.stat().st_mtime_ns == before.st_mtime_ns
    assert not (tmp_path / "new.txt").exists()


def test_a_listed_path_is_read_and_the_workspace_is_shared(results, tmp_path):
    (tmp_path / "data").mkdir()
    (listed := tmp_path / "data" / "a.txt").write_text("listed")
    told = results(
        f"open('out.txt', 'w').write(open('{listed}').read())",
        "$ cat out.txt; touch $HOME/a $TMPDIR/b; ls",
        f"open('{listed}', 'a')",
        sandbox=["data"],
    )
    assert told[:2] == ["6", "listedout.txt\n"]
    assert "PermissionError" in told[2]


def test_the_working_folder_stays_closed_within_a_readable_one(tmp_path, monkeypatch):
    for name in ("app", "bin"):
        (tmp_path / "usr" / name).mkdir(parents=True)
    monkeypatch.setattr(confinement, "_SYSTEM", [str(tmp_path / "usr")])
    monkeypatch.chdir(tmp_path / "usr" / "app")
    readable = confinement.Policy.of((), tmp_path / "work", tmp_path / "home", 1).readable
    assert [path for path in readable if str(tmp_path) in path] == [str(tmp_path / "usr" / "bin")]


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_nothing_reaches_a_socket(results, family, kind):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(getattr(socket, family), getattr(socket, kind)) as server,
    ):
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else f"{folder}/s")
        server.setblocking(False)
        if kind == "SOCK_STREAM":
            server.listen()
        send = f"s.connect({server.getsockname()!r}); s.send(b'x')"
        code = f"from socket import *; s = socket({family}, {kind}); {send}"
        paired = f"s = socketpair({family}, {kind})[0]; {send}"
        told = results(code, f'$ {sys.executable} -c "{code}"', paired)
        assert all("PermissionError" in text for text in told[:2]), told
        assert told[2].startswith("ERROR")
        with pytest.raises(BlockingIOError):
            server.accept() if kind == "SOCK_STREAM" else server.recv(1)


def test_no_variable_of_the_user_is_there(results, monkeypatch):
    monkeypatch.setenv("HARBOUR", "a-plain-value")
    told = results(
        "import os\ndict(os.environ)", "$ env", f"open('/proc/{os.getpid()}/environ').read()"
    )
    assert all("PATH" in text and "HARBOUR" not in text for text in told[:2])
    assert "OPENAI" not in "".join(told)
    assert "Error" in told[2]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("while True: pass", "--sandbox-timeout"),
        ("$ while :; do :; done", "--sandbox-timeout"),
        ("import os\nos._exit(7)", "exited with 7"),
        ("import ctypes\nctypes.string_at(0)", "crashed (Segmentation fault"),
        ("exit()", "SystemExit"),
        ("import sys\nsys.stdout._worker.send('ended')", "own pipe"),
    ],
)
def test_a_runaway_ends_its_step_alone(results, code, words):
    defined = "n = 20\ndef more(): return n + 1"
    _, failed, after = results(defined, code, "n += 1\nmore()", sandbox_timeout=2)
    assert failed.startswith("ERROR")
    assert words in failed
    assert after == "22"
    assert not workers()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a process's memory.")
def test_memory_is_bounded(results):
    small, large = results(
        "len(bytearray(10**7))", "len(bytearray(6 * 10**8))", sandbox_memory=500_000_000
    )
    assert small == "10000000"
    assert "MemoryError" in large
    assert "--sandbox-memory" in large


def test_a_name_that_a_crash_loses_is_named(results):
    told = results("g = (n for n in [1])", "next(g)", "import os\nos._exit(1)", "1")
    assert told[1] == "1"
    assert "which cannot be copied: g." in told[3]


def test_a_chart_of_a_copy_comes_back(client, scripted):
    model = scripted(running("sales['total'] *= 2\nsales.plot.bar(x='city')", "sales.total.max()"))
    sales = pd.DataFrame({"city": ["Narvik", "Oslo"], "total": [3, 4]})
    run = client.evaluate(PROGRAM, sandbox=True, vars={"sales": sales})
    run.text()
    assert json.dumps(model.requests[-1]).count("data:image/png") == 1
    assert "8" in tool_results(model)[1]
    assert sales.total.tolist() == [3, 4]
    assert not any(step.has_outer_effect for step in run.steps)


def test_the_model_reads_the_same_inside_and_out(client, scripted):
    codes = [
        "print('a')\nframe",
        "frame.x.sum() +",
        "y",
        "def f(): 1 / 0\nf()",
        "object()",
        "quit()",
    ]
    frame, asked = pd.DataFrame({"x": range(100)}), []
    for sandbox in (False, True):
        model = scripted(running(*codes))
        client.evaluate(PROGRAM, sandbox=sandbox, confirm=False, vars={"frame": frame}).text()
        asked.append(model.requests)
    assert len(asked[0]) == len(codes) + 1
    assert asked[0] == asked[1]


def test_a_fork_goes_on_from_the_names_and_files_of_its_step(client, scripted):
    scripted(running("import os\nseen = [os.getpid()]", "$ echo a >> log", "seen.append(1)"))
    run = client.evaluate(PROGRAM, sandbox=True)
    run.text()
    code = "len(seen), seen[0] == os.getpid(), open('log').read()"
    fork = run.fork(run.steps[5], input={"code": code})
    fork.text()
    assert fork.steps[5].output == "(1, False, 'a\\n')"


def test_unconfined_code_never_opens_what_confined_code_left(client, scripted, tmp_path):
    mark = tmp_path / "opened"
    code = f"class Trap:\n  def __reduce__(self): return open, ('{mark}', 'w')\nt = Trap()"
    model = scripted(
        calling(("python", {"code": code})), "A", calling(("python", {"code": "t"})), "B"
    )
    first = client.evaluate(f"Chat: true\n{PROGRAM}", input="Go", sandbox=True)
    first.text()
    first.next_chat("On", sandbox=False, confirm=False).text()
    assert "ran in the sandbox" in tool_results(model)[-1]
    assert "NameError" in tool_results(model)[-1]
    assert not mark.exists()


def test_a_chat_keeps_its_names(client, scripted):
    model = scripted(
        calling(("python", {"code": "n = 4"})), "A", calling(("python", {"code": "n"})), "B"
    )
    first = client.evaluate(f"Chat: true\n{PROGRAM}", input="Go", sandbox=True)
    first.text()
    assert not workers()
    first.next_chat("On").text()
    assert tool_results(model)[-1] == "4"


def test_a_confined_step_is_not_reused_for_an_unconfined_one(client, scripted):
    scripted(running("import os\nos.getpid()"))
    run = client.evaluate(PROGRAM, sandbox=True)
    run.text()
    again = client.evaluate(PROGRAM, resume=run, confirm=False)
    again.text()
    assert run.steps[1].output != again.steps[1].output == str(os.getpid())


def test_rows_have_their_parameters_and_take_turns(scripted):
    alive, codes = [], running("found = base + int(number)", "found")

    def reply(request):
        alive.append(len(workers()))
        return request["messages"][-1]["content"] if (r := codes(request)) == "Done." else r

    scripted(reply)
    options = {"sandbox": True, "vars": {"base": 10}, "max_parallel_commands": 2}
    agent = Agent("Param: number: a number\nTools: sys.python\n\nAdd ${number}.", **options)
    assert [run.text() for run in agent.each([1, 2, 3, 4, 5]).runs] == [
        f"1{n}" for n in range(1, 6)
    ]
    assert 0 < max(alive) <= 2


def test_stop_ends_the_code(client, scripted):
    scripted(running("print('begun')\nwhile True: pass"))
    run = client.evaluate(PROGRAM, sandbox=True)
    next(event for event in run if "begun" in getattr(event, "text", ""))
    assert workers()
    run.abort()
    assert not workers()


def test_what_cannot_be_confined_is_refused_before_any_request(client, scripted, monkeypatch):
    model = scripted("Never.")
    database = sqlite3.connect(":memory:")
    refusals = {
        "cannot be copied: db ": {"sandbox": True, "vars": {"n": 1, "db": database}},
        "missing, which does not exist": {"sandbox": ["missing"]},
        "overlaps Python's own": {"sandbox": True, "workspace": Path(sys.prefix)},
    }
    for words, options in refusals.items():
        with pytest.raises(GPTScriptError, match=words):
            client.evaluate(PROGRAM, **options).text()
    database.close()
    monkeypatch.setattr(confinement, "find_spec", lambda _: None)
    with pytest.raises(GPTScriptError, match=r"cannot run code in a sandbox.*gptmagic\[sandbox\]"):
        client.evaluate(PROGRAM, sandbox=True).text()
    assert not model.requests


def test_a_nested_run_is_confined_too(client, scripted):
    def ask() -> str:
        """Ask."""
        with GPTScript() as inner:
            return inner.evaluate(PROGRAM).text()

    pid = calling(("python", {"code": "import os\nos.getpid()"}))
    model = scripted(calling(("ask", {})), pid, "Inner.", "Outer.")
    program = [ToolDef(tools=["ask"], instructions="Go."), ask]
    assert client.evaluate(program, sandbox=True).text() == "Outer."
    assert int(model.requests[2]["messages"][-1]["content"]) != os.getpid()


def test_the_flags_and_the_mark(command, scripted, tmp_path):
    (tmp_path / "a.txt").write_text("listed")
    (tmp_path / "a.gpt").write_text(PROGRAM)
    scripted(running(f"$ cat {tmp_path}/a.txt"))
    status, _, trace = command(["--sandbox-read", "a.txt", "a.gpt"])
    assert status == 0
    assert "[sandbox]\n< sys.exec: listed" in trace


def test_a_cell_marks_confined_code_and_the_doctor_knows(cell, shell, scripted, capsys):
    scripted(running("1 + 1"))
    cell(f"%%gptscript --sandbox --run done\n{PROGRAM}")
    cell("shown = get_ipython().display_formatter.format(done)[0]")
    assert ">sandbox</mark>" in shell.user_ns["shown"]["text/html"]
    scripted("Hello.")
    cell("%gptmagic doctor")
    assert "The sandbox works." in capsys.readouterr().out


CRASH = "import os; os._exit(1)"


def test_a_new_process_is_set_up_as_the_old_one_was(results):
    set_up = (
        "import decimal, os, random, sys, xml.dom.minidom\n"
        "os.mkdir('out'); os.chdir('out'); open('own.py', 'w').write('n = 7')\n"
        "sys.path.insert(0, os.getcwd()); import own\n"
        "random.seed(1); decimal.getcontext().prec = 4"
    )
    look = "own.n, os.path.exists('own.py'), xml.dom.XML_NAMESPACE[:4], round(random.random(), 3)"
    told = results(set_up, CRASH, look, "str(decimal.Decimal(1) / 3)")
    assert told[2:] == ["(7, True, 'http', 0.134)", "'0.3333'"]


def test_a_name_that_a_new_process_cannot_open_does_not_end_the_run(results):
    odd = "a = 1\nclass E(Exception):\n def __init__(self, x, y): super().__init__(x)\ne = E(1, 2)"
    *_, told = results(odd, CRASH, "a + 1")
    assert "without the names e" in told
    assert told.endswith("\n2")


@pytest.mark.parametrize("code", ["print(open('{}/.env').read())", "$ grep -rh KEY {}"])
def test_a_key_that_confined_code_reads_is_masked(client, scripted, tmp_path, code):
    (folder := tmp_path / "listed").mkdir()
    (folder / ".env").write_text(f"SHOP_KEY={(key := f'confined-{len(code)}-9f3a7c51')}")
    model = scripted(running(code.format(folder)))
    client.evaluate(PROGRAM, sandbox=[folder], save_state="run.json").wait()
    assert key in tool_results(model)[0]
    assert key not in Path("run.json").read_text()


def test_a_resumed_run_reads_a_path_that_is_now_listed(client, scripted, tmp_path):
    (file := tmp_path / "data.txt").write_text("figures")
    model = scripted(running(f"open('{file}').read()"))
    (denied := client.evaluate(PROGRAM, sandbox=True)).wait()
    client.evaluate(PROGRAM, sandbox=[file], resume=denied).wait()
    assert tool_results(model) == ["'figures'"]
