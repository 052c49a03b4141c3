"""Finds and ends all that a command or a function started, wherever it has gone since.

A process can leave its parent, its group and its session, but it keeps its environment. So each
carries a mark there. As a script, this module kills those with the mark that it is given.
"""

import os
import secrets
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

MARK = "GPTMAGIC_STARTED_BY"


class FunctionProcesses:
    """The processes that were started from this one while a run's functions were under way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pids_before: list[set[int]] = []
        self._new: set[psutil.Process] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        # The mark stays: removing a variable raises KeyError in a thread that copies `os.environ`.
        if os.environ.get(MARK) != _own_mark():
            os.environ[MARK] = _own_mark()
        before = set(psutil.pids())
        with self._lock:
            self._pids_before.append(before)
        try:
            yield
        finally:
            with self._lock:
                self._note_new(before)
                self._pids_before.remove(before)

    def find(self, other_threads: Collection[threading.Thread]) -> set[psutil.Process]:
        """Those that are alive, but for any that are known to come from `other_threads`."""
        with self._lock:
            for before in self._pids_before:
                self._note_new(before)
            self._new = set(filter(is_alive, self._new))
            foreign = {pid for thread in other_threads for pid in _children_of(thread)}
            return _with_descendants(p for p in self._new if p.pid not in foreign and _is_own(p))

    def _note_new(self, before: set[int]) -> None:
        for pid in set(psutil.pids()) - before:
            with suppress(psutil.Error):
                self._new.add(psutil.Process(pid))


def new_mark() -> str:
    """The mark for a process that the engine starts."""
    return f"{_own_mark()}-{secrets.token_hex(4)}"


def command_processes(mark: str, group: int | None = None) -> set[psutil.Process]:
    """The processes that carry a command's `mark` or are in its `group`, and their descendants."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if _mark_of(process) == mark or (sys.platform != "win32" and os.getpgid(pid) == group):
                found.append(process)
    return _with_descendants(found)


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


def _own_mark() -> str:
    return str(os.getpid())


def _is_own(process: psutil.Process) -> bool:
    """Whether it is a child that the engine did not start, or an orphan that descends from one."""
    with suppress(psutil.Error):
        if process.ppid() == os.getpid():
            return not _mark_of(process).startswith(f"{_own_mark()}-")
        parent = process.parent()
        return _mark_of(process) == _own_mark() and not (parent and _mark_of(parent) == _own_mark())
    return False


def _mark_of(process: psutil.Process) -> str:
    with suppress(psutil.Error, OSError):
        return process.environ().get(MARK, "")
    return ""


def _children_of(thread: threading.Thread) -> list[int]:
    """Only Linux tells which thread started a process."""
    with suppress(OSError):
        listed = Path(f"/proc/self/task/{thread.native_id}/children").read_bytes()
        return [int(pid) for pid in listed.split()]
    return []


def _with_descendants(roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for root in roots:
        if root not in found:
            with suppress(psutil.Error):
                found |= {root, *root.children(recursive=True)}
    return found


if __name__ == "__main__":
    kill(command_processes(sys.argv[1]))
