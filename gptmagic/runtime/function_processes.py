"""Tells the processes that a run's functions have started from all others."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from gptmagic.runtime import process_tree
from gptmagic.runtime.patches.processes import hearing_of_processes
from gptmagic.runtime.patches.threads import Inherited

# The runs that the code works for: that of its function, and those that this run is nested in.
_employers: Inherited[tuple["FunctionProcesses", ...]] = Inherited(())


class FunctionProcesses:
    """The processes that a run's functions, or the threads that they put to work, have started.

    Python's ways to start one say who did. A new child that C code has started is taken for the
    function's, unless Linux lists it under another thread.
    """

    def __init__(self) -> None:
        self._mark = process_tree.new_mark("function")
        self._lock = threading.RLock()
        self._threads: set[threading.Thread] = set()
        self._pids_before: list[set[int]] = []
        self._own: set[psutil.Process] = set()
        self._foreign: set[int] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """The block in which a function runs."""
        with _employers.set_to((*_employers.get(), self)), hearing_of_processes(self):
            before = set(psutil.pids())
            with self._lock:
                self._threads.add(threading.current_thread())
                self._pids_before.append(before)
            try:
                yield
            finally:
                with self._lock:
                    self._note_new(before)
                    self._pids_before.remove(before)

    def mark(self) -> str | None:
        """The mark for a process that the calling code starts, if that code works for this run."""
        return self._mark if self in _employers.get() else None

    def started(self, pid: int) -> None:
        """The calling code, whoever it works for, has started this process."""
        with self._lock, suppress(psutil.Error):
            process = psutil.Process(pid)
            if self.mark():
                self._own.add(process)
            else:
                self._foreign.add(pid)
                self._own.discard(process)

    def find(self) -> set[psutil.Process]:
        """The function's processes that are still alive, with their descendants."""
        with self._lock:
            for before in self._pids_before:
                self._note_new(before)
            own = {p for p in self._own if not process_tree.is_of_the_engine(p)}
        found = process_tree.with_descendants(own) | process_tree.marked_processes(self._mark)
        return set(filter(process_tree.is_alive, found))

    def _note_new(self, before: set[int]) -> None:
        if not (new := set(psutil.pids()) - before - self._foreign):
            return
        for thread in set(threading.enumerate()) - self._threads:
            if self not in _employers.of_thread(thread):
                self._foreign.update(_children_of(thread))
        for pid in new - self._foreign:
            with suppress(psutil.Error):
                if (process := psutil.Process(pid)).ppid() == os.getpid():
                    self._own.add(process)


def _children_of(thread: threading.Thread) -> list[int]:
    """Only Linux tells which thread started a process."""
    with suppress(OSError):
        listed = Path(f"/proc/self/task/{thread.native_id}/children").read_bytes()
        return [int(pid) for pid in listed.split()]
    return []
