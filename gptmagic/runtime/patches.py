"""What gptmagic changes in the process while a user's function runs, and puts back afterwards.

That is `os.system`, `Thread.start`, `ThreadPoolExecutor.submit`, `sys.stdout`, `sys.stderr`,
`sys.unraisablehook` and the handler of SIGINT. Only the variable `process_tree.MARK` stays set.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, partial, wraps
from types import FrameType, FunctionType
from typing import Any, Protocol, TextIO
from weakref import WeakKeyDictionary

DELIVERY_SECONDS = 0.01
_REAL_SYSTEM = os.system
# An object, the name of its attribute, and what makes a stand-in for the attribute's value.
_Place = tuple[object, str, Callable[[Any], Any]]
_UnraisableHook = Callable[["sys.UnraisableHookArgs"], object]


class _Patch:
    """Attributes that are replaced while anyone needs them, and then put back.

    A stand-in has the original as `__wrapped__`. If another library has wrapped or replaced the
    stand-in since, that library's value stays.
    """

    def __init__(self, places: Callable[[], Iterable[_Place]]) -> None:
        self._places = places
        self._holders: set[object] = set()  # an interrupt could leave a count wrong for good
        self._latest: dict[str, Any] = {}  # by name; reusing a stand-in is faster than wrapping
        self._lock = threading.Lock()

    @contextmanager
    def applied(self) -> Iterator[None]:
        holder = object()
        try:
            with self._lock:
                self._holders.add(holder)
                self._replace()
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                if not self._holders:
                    self._put_back()

    def _replace(self) -> None:
        for owner, name, wrap in self._places():
            value = getattr(owner, name, None)
            if value is None or _is_stand_in(value):
                continue
            latest = self._latest.get(name)
            stand_in = latest if latest is not None and latest.__wrapped__ is value else wrap(value)
            if stand_in is not value:
                self._latest[name] = stand_in
                setattr(owner, name, stand_in)

    def _put_back(self) -> None:
        for owner, name, _ in self._places():
            value: Any = getattr(owner, name, None)
            if _is_stand_in(value):
                setattr(owner, name, value.__wrapped__)


def _is_stand_in(value: object) -> bool:
    """Whether this module made it. Wrappers may copy the attributes and `__class__` of ours."""
    return type(value) is _Router or (
        type(value) is FunctionType and value.__globals__ is globals()
    )


# Interrupts


@contextmanager
def on_interrupt(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Have `handler` take interrupts during the block. Only the main thread gets any.

    This is no `_Patch`, since each block brings a handler of its own, and the blocks nest.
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


# Output, and the threads that a function puts to work


class Recipient(Protocol):
    """What a function's output goes to."""

    def receive(self, text: str, stream: str) -> bool:
        """Take text that was written to "stdout" or "stderr". False leaves it to that stream."""


_current: ContextVar[Recipient | None] = ContextVar("current", default=None)
_inherited: ContextVar[Recipient | None] = ContextVar("inherited")
_of_threads: WeakKeyDictionary[threading.Thread, Recipient] = WeakKeyDictionary()


@contextmanager
def redirected(recipient: Recipient | None) -> Iterator[None]:
    """Send what this thread or task prints to `recipient`, or with `None` to the real streams."""
    current, inherited = _current.set(recipient), _inherited.set(recipient)
    try:
        with nullcontext() if recipient is None else _REDIRECTION.applied():
            yield
    finally:
        _inherited.reset(inherited)
        _current.reset(current)


def current_recipient() -> Recipient | None:
    return _current.get()


def inherited_recipient() -> Recipient | None:
    """The recipient also holds in the threads that its code starts, and the jobs that it submits.

    Python does not pass a context variable on to those.
    """
    return _inherited.get(_of_threads.get(threading.current_thread()))


class _Router:
    """Stands in for `sys.stdout` or `sys.stderr`."""

    def __init__(self, name: str, stream: TextIO) -> None:
        self.__wrapped__ = stream
        self._stream_name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def write(self, text: str) -> int:
        recipient = _current.get()
        if recipient and isinstance(text, str) and recipient.receive(text, self._stream_name):
            return len(text)
        return self.__wrapped__.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)


# Routers are kept alive: CPython's `print` can crash if another thread frees its stream.
_wrap_stream = lru_cache(maxsize=16)(_Router)


def _wrap_start(usual: Callable[..., None]) -> Callable[..., None]:
    @wraps(usual)
    def start(thread: threading.Thread) -> None:
        if recipient := inherited_recipient():
            _of_threads[thread] = recipient
        usual(thread)

    return start


def _wrap_submit(usual: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    """A pool's thread works for many, so each job brings its own recipient, even if it has none."""

    @wraps(usual)
    def submit(pool: object, job: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return usual(pool, _work_for, inherited_recipient(), partial(job, *args, **kwargs))

    return submit


def _work_for(recipient: Recipient | None, job: Callable[[], object]) -> object:
    token = _inherited.set(recipient)
    try:
        return job()
    finally:
        _inherited.reset(token)


_UNRAISABLE = _Patch(lambda: [(sys, "unraisablehook", _wrap_unraisablehook)])
_SYSTEM = _Patch(
    lambda: [
        (os, "system", _wrap_system),
        # The main module is the notebook, which may have imported the name.
        (sys.modules.get("__main__"), "system", _wrap_system),
    ]
)
_REDIRECTION = _Patch(
    lambda: [
        (sys, "stdout", partial(_wrap_stream, "stdout")),
        (sys, "stderr", partial(_wrap_stream, "stderr")),
        (threading.Thread, "start", _wrap_start),
        (ThreadPoolExecutor, "submit", _wrap_submit),
    ]
)
