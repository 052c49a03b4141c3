"""Finds and ends all that a command or a function started, wherever it has gone since.

A process can leave its parent, its group and its session, but it keeps its environment. So each
carries marks there. As a script, this module kills those with the mark that it is given.
"""

import os
import secrets
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil

MARK = "GPTMAGIC_STARTED_BY"


def new_mark(starter: str = "engine") -> str:
    """The mark for a process that the engine starts, or for all that another `starter` does."""
    return f"{os.getpid()}-{starter}-{secrets.token_hex(4)}"


def is_of_the_engine(process: psutil.Process) -> bool:
    return has_engines_mark(_marks_of(process))


def has_engines_mark(marks: Iterable[str]) -> bool:
    return any(mark.startswith(f"{os.getpid()}-engine-") for mark in marks)


def marked_processes(mark: str, group: int | None = None) -> set[psutil.Process]:
    """The processes that carry `mark` or are in a command's `group`, and their descendants."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            is_in_group = sys.platform != "win32" and os.getpgid(pid) == group
            if is_in_group or mark in _marks_of(process):
                found.append(process)
    return with_descendants(found)


def terminate(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def is_alive(process: psutil.Process) -> bool:
    """Unlike waiting for it, this leaves its exit status to whoever started it."""
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _marks_of(process: psutil.Process) -> list[str]:
    with suppress(psutil.Error, OSError):
        return process.environ().get(MARK, "").split()
    return []


def with_descendants(roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for root in roots:
        if root not in found:
            with suppress(psutil.Error):
                found |= {root, *root.children(recursive=True)}
    return found


if __name__ == "__main__":
    kill(marked_processes(sys.argv[1]))
