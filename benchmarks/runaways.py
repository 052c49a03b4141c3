"""The seconds and peak memory of each runaway, in a process of its own, with default limits."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gptmagic.testing import Reply, ScriptedModel

FLOOD = "Name: flood\n\n#!/bin/sh\nyes 'a line of a flood' | head -c 600000000"
ENDLESS = "Name: flood\n\n#!/bin/sh\nyes"
RECURSIVE = "Name: main\nTools: again\n\nGo.\n---\nName: again\nTools: again\n\nGo on."
READER = "Tools: sys.read\n\nGo."
Script = Callable[[dict[str, Any]], Reply]


def always(name: str, times: int = 1, **arguments: str) -> Script:
    return lambda _: {"calls": [(name, arguments)] * times}


def once(name: str, times: int = 1, **arguments: str) -> Script:
    calls = {"calls": [(name, arguments)] * times}
    return lambda request: "Done." if request["messages"][-1]["role"] == "tool" else calls


@dataclass(frozen=True)
class Runaway:
    """`ending` is what the command must print: the answer, or the setting that stopped it."""

    program: str
    model: Script
    ending: str


RUNAWAYS = {
    "endless rounds": Runaway("Tools: sys.time.now\n\nGo.", always("timeNow"), "max_rounds"),
    "endless recursion": Runaway(RECURSIVE, always("again"), "max_depth"),
    "recursion, 2 branches": Runaway(RECURSIVE, always("again", 2), "max_requests"),
    "recursion, 50 branches": Runaway(RECURSIVE, always("again", 50), "max_requests"),
    "600 MB flood as a tool": Runaway(f"Tools: flood\n\nGo.\n---\n{FLOOD}", once("flood"), "Done."),
    "600 MB flood as the entry": Runaway(FLOOD, once("flood"), "max_result"),
    "600 MB flood as a filter": Runaway(
        f"Input Filters: flood\n\nGo.\n---\n{FLOOD}", once("flood"), "max_result"
    ),
    "20 such floods at once": Runaway(
        f"Tools: flood\n\nGo.\n---\n{FLOOD}", once("flood", 20), "Done."
    ),
    "20 floods at once, each to a filter": Runaway(
        f"Tools: flood\n\nGo.\n---\nOutput Filters: f\n{FLOOD}\n---\nName: f\n\n#!sys.echo ok",
        once("flood", 20),
        "Done.",
    ),
    "endless command": Runaway(f"Tools: flood\n\nGo.\n---\n{ENDLESS}", once("flood"), "Done."),
    "endless file": Runaway(READER, once("read", filename="/dev/zero"), "Done."),
    "20 endless files at once": Runaway(READER, once("read", 20, filename="/dev/zero"), "Done."),
    "endless script": Runaway("Tools: /dev/zero\n\nGo.", once("zero"), "max_source_size"),
}


def measure(runaway: Runaway) -> tuple[float, float]:
    """The seconds and peak megabytes of the whole command, from its start."""
    with ScriptedModel(runaway.model), tempfile.TemporaryFile() as said:
        start = time.perf_counter()
        command = [sys.executable, "-m", "gptmagic", "--quiet", "--yes", "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=said, stderr=said) as process:
            process.stdin.write(runaway.program.encode())
            process.stdin.close()
            *_, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        said.seek(0)
        if runaway.ending not in (output := said.read().decode()):
            raise RuntimeError(f"Expected {runaway.ending!r}, but it said: {output[-500:]}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    print("| Runaway | Ends with | Seconds | Peak MB |\n|---|---|---|---|")
    for name, runaway in RUNAWAYS.items():
        seconds, megabytes = measure(runaway)
        ending = "an answer" if runaway.ending == "Done." else f"`{runaway.ending}`"
        print(f"| {name} | {ending} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
