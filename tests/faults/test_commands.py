"""Commands that do not go quietly."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from gptmagic.errors import AbortError, ToolError
from tests.faults.leftovers import is_alive
from tests.support import eventually

CHILD = "sleep 300 & echo $$ $! > partial; mv partial pids"


def started():
    eventually(Path("pids").exists)
    return [int(pid) for pid in Path("pids").read_text().split()]


@pytest.mark.parametrize(
    "script",
    [
        f"trap '' TERM INT; {CHILD}; wait",
        f"exec >&- 2>&- <&-; {CHILD}; wait",
        f"{CHILD}; kill -STOP $$",
        f"trap '' TERM PIPE; {CHILD}; while :; do echo flood; done",
    ],
    ids=["ignores SIGTERM", "closes its pipes", "is suspended", "floods"],
)
def test_stopping_a_run_ends_a_command_that(client, script):
    run = client.evaluate(f"#!/bin/sh\n{script}")
    pids = started()
    run.abort()
    with pytest.raises(AbortError):
        run.text()
    eventually(lambda: not any(map(is_alive, pids)))
    assert client.evaluate("#!/bin/sh\necho next").text() == "next\n"


def test_a_command_that_leaves_a_child_holding_its_pipes_ends_with_it(client):
    assert client.evaluate(f"#!/bin/sh\ntrap '' TERM; {CHILD}; echo done").text() == "done\n"
    eventually(lambda: not any(map(is_alive, started())))


def test_a_command_that_closes_its_pipes_is_waited_for(client):
    with pytest.raises(ToolError, match="status 3"):
        client.evaluate("#!/bin/sh\nexec >&- 2>&-; sleep 0.2; exit 3").text()


def test_a_command_need_not_read_its_input(client):
    run = client.evaluate("Stdin: true\n\n#!/bin/sh\necho deaf", input="x" * 5_000_000)
    assert run.text() == "deaf\n"


def test_commands_end_with_a_kernel_that_is_killed(start_kernel):
    kernel = start_kernel()
    kernel.send(f"%%gptscript --workspace .\n#!/bin/sh -c '{CHILD}; wait'")
    pids = started()
    # The command may be quicker than the start of its watchdog.
    eventually(lambda: len(psutil.Process(kernel.pid).children()) == 2)
    os.kill(kernel.pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, pids)))
