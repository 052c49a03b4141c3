"""The changes that let an interrupt through."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from types import FrameType

from gptmagic.runtime.patches.patch import Patch

DELIVERY_SECONDS = 0.01
_REAL_SYSTEM = os.system
_UnraisableHook = Callable[["sys.UnraisableHookArgs"], object]


@contextmanager
def on_interrupt(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Have `handler` take interrupts during the block. Only the main thread gets any.

    This is no `Patch`, since each block brings a handler of its own, and the blocks nest.
    """
    if not takes_signals():
        yield
        return
    previous = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def losing_no_interrupt() -> Iterator[None]:
    """Send an interrupt again if it fell in a finalizer or a weak reference's callback.

    Python drops any exception there, and the collector can run those at any moment.
    """
    with _UNRAISABLE.applied() if takes_signals() else nullcontext():
        yield


def interruptible_system() -> AbstractContextManager[None]:
    """Replace `os.system` during the block, as C's `system` has the process ignore interrupts."""
    return _SYSTEM.applied()


def takes_signals() -> bool:
    """A handler that was not set from Python could not be put back."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and signal.getsignal(signal.SIGINT) is not None


def send_interrupt(thread_id: int) -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(thread_id, signal.SIGINT)


def _wrap_unraisablehook(usual: _UnraisableHook) -> _UnraisableHook:
    @wraps(usual)
    def resend(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(DELIVERY_SECONDS, send_interrupt, [threading.get_ident()]).start()
        else:
            usual(unraisable)

    return resend


def _wrap_system(system: object) -> object:
    """`_system` does not call what it replaces, so it must not replace a mock or a wrapper."""
    return _system if system is _REAL_SYSTEM else system


@wraps(_REAL_SYSTEM, assigned=())
def _system(command: str | bytes | os.PathLike[str]) -> int:
    code = subprocess.call(os.fsdecode(command), shell=True, close_fds=False)
    if sys.platform == "win32":
        return code
    return code << 8 if code >= 0 else -code  # the form that `os.wait` gives


_UNRAISABLE = Patch(lambda: [(sys, "unraisablehook", _wrap_unraisablehook)])
_SYSTEM = Patch(
    lambda: [
        (os, "system", _wrap_system),
        # The main module is the notebook, which may have imported the name.
        (sys.modules.get("__main__"), "system", _wrap_system),
    ]
)
