"""Commands, servers and interrupts in a real kernel, which has its own ideas about event loops."""

import json
from pathlib import Path

import psutil
import pytest

from gptmagic.models.local import is_installed
from gptmagic.models.local.weights import locate
from gptmagic.testing import ScriptedModel
from tests.kernel import Kernel
from tests.runtime.jobs import JOB, assert_all_end, job_processes, windows_only, write_job
from tests.support import require

CELL = "%%gptscript --disable-cache --out out\nTools: f\n\nGo."
SERVER = Path(__file__).parents[1] / "tools" / "harbour_mcp.py"


def call_and_repeat(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    return {"calls": [(request["tools"][0]["function"]["name"], {})]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernel")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(call_and_repeat) as model:
        yield model


@pytest.fixture(scope="module")
def kernel(folder, model):
    with Kernel(folder) as kernel:
        yield kernel


def printed(kernel, *cells):
    for cell in cells:
        result = kernel.run(cell)
        assert result.error is None
    return result.text.strip()


def test_a_command_runs(kernel):
    assert printed(kernel, "%%gptscript --out out\n#!python3\nprint('Ærø')", "print(out)") == "Ærø"


@windows_only
def test_a_path_keeps_its_backslashes(kernel, folder):
    (folder / "a.gpt").write_text("#!sys.echo\nfound")
    assert printed(kernel, f"%gptscript --out out {folder / 'a.gpt'}", "print(out)") == "found"


@windows_only
def test_an_mcp_server_starts(kernel):
    server = json.dumps({"command": "python", "args": [str(SERVER)], "allowedTools": ["pid"]})
    cell = f"%%gptscript --yes --out out\nTools: s\n\nGo.\n---\nName: s\n\n#!mcp\n{server}"
    assert psutil.pid_exists(int(printed(kernel, cell, "print(out)")))


def test_interrupt_ends_a_command_and_its_children(kernel, folder):
    write_job(folder)
    cell = kernel.send(f"%%gptscript\n#!python3\n{JOB}")
    processes = job_processes(folder)
    kernel.manager.interrupt_kernel()
    assert kernel.result(cell).reply["status"] == "error"
    assert_all_end(processes)


@pytest.mark.parametrize(
    "function",
    [
        "def f(): os.system(line)",
        "def f(): system(line)",
        "async def f(): os.system(line)",
        "def f():\n  try: subprocess.run(line, shell=True)\n  except: return 'carry on'",
    ],
    ids=["os.system", "imported", "async", "bare except"],
)
def test_interrupt_ends_the_run_and_the_queued_cell(kernel, folder, model, function):
    imports = "import os, subprocess\nfrom os import system"
    printed(kernel, f"{imports}\nline = {write_job(folder)!r}\n{function}")
    requests = len(model.requests)
    cell, queued = kernel.send(CELL), kernel.send("print('went on')")
    processes = job_processes(folder)
    kernel.manager.interrupt_kernel()
    assert kernel.result(cell).reply["status"] == "error"
    assert kernel.result(queued).reply["status"] != "ok"
    assert len(model.requests) == requests + 1
    assert_all_end(processes)
    assert printed(kernel, "async def f(): return 'again'", CELL, "print(out)") == "again"


@windows_only
def test_a_killed_kernel_takes_the_embedded_model_along(start_kernel, monkeypatch):
    require(is_installed() and locate("local").is_present, "the embedded model is not prepared")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    kernel = start_kernel()
    cell = "%%gptscript --model local --out out\nMax Tokens: 8\n\nName the capital of France."
    assert "Paris" in printed(kernel, cell, "print(out)")
    servers = psutil.Process(kernel.pid).children(recursive=True)
    assert servers
    psutil.Process(kernel.pid).kill()
    assert_all_end(servers)


def test_a_killed_kernel_takes_its_commands_along(start_kernel):
    kernel = start_kernel()
    kernel.send(f"%%gptscript\n#!python3\n{JOB}")
    processes = job_processes()
    psutil.Process(kernel.pid).kill()
    assert_all_end(processes)
