"""After `os.fork`, the child lets go of all that belongs to its parent, and starts afresh."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")
F = TypeVar("F", bound=Callable[[], object])


class File(Protocol):
    def fileno(self) -> int: ...


_resets: WeakKeyDictionary[Any, Callable[[Any], object]] = WeakKeyDictionary()
_private_files: WeakKeyDictionary[Any, File] = WeakKeyDictionary()


def in_forked_child(function: F) -> F:
    """Decorate a function that each forked child calls first."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)
    return function


def reset_in_forked_child(owner: T, reset: Callable[[T], object]) -> None:
    """Have each forked child call `reset(owner)`, for as long as `owner` lives."""
    _resets[owner] = reset


def close_in_forked_child(owner: object, file: File) -> None:
    """The other end of a pipe or a socket sees it close only once no process has a copy."""
    _private_files[owner] = file


def abandon(*inherited: object) -> None:
    """Keep these from being collected, even at exit: their clean-up would hit the parent's."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


@in_forked_child
def _let_go() -> None:
    with Path(os.devnull).open("r+b", buffering=0) as nothing:
        for file in list(_private_files.values()):
            with suppress(ValueError, OSError):  # it is closed
                # The number stays taken, since the file's object may yet close it.
                os.dup2(nothing.fileno(), file.fileno(), inheritable=False)
    _private_files.clear()
    for owner, reset in list(_resets.items()):
        reset(owner)
