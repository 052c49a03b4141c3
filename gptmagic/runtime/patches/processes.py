"""Tells who starts each process, and marks those of a function."""

import os
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import wraps
from multiprocessing.process import BaseProcess
from typing import Any, Protocol

from gptmagic.runtime.forking import in_forked_child
from gptmagic.runtime.patches.patch import Patch
from gptmagic.runtime.process_tree import MARK, has_engines_mark

_POSITION_OF_ENV = 10  # among the parameters of `Popen`


class ProcessListener(Protocol):
    """A listener that is called by the code that starts a process, on that code's thread."""

    def mark(self) -> str | None:
        """What to add to the process's `MARK`."""

    def started(self, pid: int) -> None: ...


_listeners: list[ProcessListener] = []
in_forked_child(_listeners.clear)


@contextmanager
def hearing_of_processes(listener: ProcessListener) -> Iterator[None]:
    """Tell `listener` of each process that any thread starts from Python during the block."""
    _listeners.append(listener)
    try:
        with _PROCESSES.applied():
            yield
    finally:
        with suppress(ValueError):  # a forked child has forgotten it
            _listeners.remove(listener)


def _marks(env: Mapping[str, str]) -> dict[str, str]:
    """What the listeners add to `env`. The engine looks after its own processes."""
    old = dict(env).get(MARK, "").split()  # `os.environb` refuses to look up a `str`
    new = [mark for listener in set(_listeners) if (mark := listener.mark())]
    return {MARK: " ".join([*old, *new])} if new and not has_engines_mark(old) else {}


def _announce(pid: int) -> None:
    for listener in set(_listeners):
        listener.started(pid)


def _wrap_popen(usual: Callable[..., None]) -> Callable[..., None]:
    @wraps(usual)
    def start(process: subprocess.Popen[Any], *args: Any, **kwargs: Any) -> None:
        env = os.environ if kwargs.get("env") is None else kwargs["env"]
        if len(args) <= _POSITION_OF_ENV and (marks := _marks(env)):
            kwargs["env"] = {**env, **marks}
        usual(process, *args, **kwargs)
        _announce(process.pid)

    return start


def _wrap_multiprocessing(usual: Callable[..., None]) -> Callable[..., None]:
    @wraps(usual)
    def start(process: Any) -> None:
        usual(process)
        _announce(process.pid)

    return start


def _wrap_spawn(usual: Callable[..., int]) -> Callable[..., int]:
    @wraps(usual)
    def spawn(*args: Any, **kwargs: Any) -> int:
        marks = _marks(os.environ)
        if pid := usual(*args, **kwargs):
            _announce(pid)
        else:  # in a forked child, for the programs that it starts
            os.environ.update(marks)
        return pid

    return spawn


_PROCESSES = Patch(
    lambda: [
        (subprocess.Popen, "__init__", _wrap_popen),
        (BaseProcess, "start", _wrap_multiprocessing),
        *((os, name, _wrap_spawn) for name in ("fork", "posix_spawn", "posix_spawnp")),
    ]
)
