"""Interrupts: hearing the user's, putting one off, and sending one to the user's own code."""

import contextlib
import ctypes
import signal
import sys
import threading
import time
import traceback
import types
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar, cast

from gptmagic.errors import AbortError
from gptmagic.runtime import windows
from gptmagic.runtime.patches import (
    DELIVERY_SECONDS,
    losing_no_interrupt,
    on_interrupt,
    send_interrupt,
    takes_signals,
)

__all__ = ["Gate", "Interruptible", "losing_no_interrupt", "on_interrupt", "uninterrupted"]

T = TypeVar("T")
_EDGES = ("__enter__", "__exit__")


class Gate:
    """The handler of SIGINT in an `uninterrupted` block. While it is shut, an interrupt waits.

    Python raises an interrupt between any two steps, even within `Condition` and `Future`, whose
    locks then stay held. So code that shares those with the engine keeps the gate shut, and opens
    it only for the user's code and for waits.
    """

    def __init__(self, usual: Any) -> None:
        self.is_open = True
        self._usual = usual
        self._is_due = False
        self._raised = 0
        self._awaited: threading.Condition | None = None

    def __call__(self, number: int, frame: types.FrameType | None) -> None:
        if self.is_open:
            try:
                self._usual(number, frame)
            except KeyboardInterrupt:
                self._raised += 1
                raise
        else:
            self._is_due = True
            if changed := self._awaited:
                with changed:
                    changed.notify_all()

    def allow(self, function: Callable[[], T]) -> T:
        """Call `function` with the gate open. An interrupt comes out, whatever catches it there."""
        was_open, raised = self.is_open, self._raised
        try:
            self.is_open = True
            self.deliver()
            result = function()
        except Exception:
            if self._raised == raised:
                raise
        finally:
            self.is_open = was_open
        if self._raised > raised:
            raise KeyboardInterrupt
        return result

    def wait(self, changed: threading.Condition, until: Callable[[], object], most: float) -> None:
        """Like `changed.wait_for`, but an interrupt is raised only once the lock is released."""
        if self._raised:  # a finalizer has swallowed it
            raise KeyboardInterrupt
        with changed:
            self._awaited = changed
            changed.wait_for(lambda: self._is_due or until(), most)
            self._awaited = None
        self.allow(lambda: None)

    def deliver(self) -> None:
        """Raise the interrupt that has been put off, if there is one and the gate is open."""
        if self.is_open and self._is_due:
            self._is_due = False
            signal.raise_signal(signal.SIGINT)


@contextmanager
def uninterrupted() -> Iterator[Gate]:
    """Put off an interrupt until the end of the block. Blocks that nest share their gate."""
    usual = signal.getsignal(signal.SIGINT) if takes_signals() else None
    gate = usual if isinstance(usual, Gate) else Gate(usual)
    was_open, gate.is_open = gate.is_open, False
    try:
        with on_interrupt(gate) if callable(usual) and gate is not usual else nullcontext():
            yield gate
    finally:
        gate.is_open = was_open
        gate.deliver()


class Interruptible:
    """Runs the user's code so that no interrupt is lost on it, whatever it catches.

    An interrupt from the user is told to `on_interrupt`, and is raised again if the code swallows
    it. One sent with `interrupt` ends in an `AbortError`. `thread` is where the code is running.
    """

    def __init__(self, on_interrupt: Callable[[], object]) -> None:
        self.thread: threading.Thread | None = None
        self._on_interrupt = on_interrupt
        self._lock = threading.Lock()
        self._takes_signals = False
        self._was_interrupted = False
        self._has_had_interrupt = False
        self._was_stopped = False
        self._is_signal_due = False

    def run(self, function: Callable[[], T]) -> T:
        self._was_interrupted = self._has_had_interrupt = self._was_stopped = False
        try:
            with uninterrupted() as gate, self._listening():
                result = gate.allow(partial(self._run, function))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and not self._was_stopped:
                self._on_interrupt()
                raise
            if not (self._was_interrupted or self._was_stopped):
                raise
        finally:
            self.thread = None  # an interrupt may have cut `_run` short of this
        if self._was_interrupted:
            raise KeyboardInterrupt
        if self._was_stopped:
            raise AbortError("The run was stopped.")
        return result

    @types.coroutine
    def run_async(self, start: Callable[[], Awaitable[T]]) -> Generator[Any, Any, T]:
        """Await what `start` gives. An interrupt can reach its steps, but not the loop between."""

        async def awaiting() -> T:
            return await start()

        coroutine = awaiting()
        step = partial(coroutine.send, None)
        with closing(coroutine):
            while True:
                try:
                    awaited = self.run(step)
                except StopIteration as end:
                    return cast(T, end.value)
                try:
                    step = partial(coroutine.send, (yield awaited))
                except BaseException as error:
                    step = partial(coroutine.throw, error)

    def interrupt(self) -> None:
        """From another thread: raise `KeyboardInterrupt` in the code, unless it has had one."""
        with self._lock:
            thread = self.thread
            if not (thread and thread.ident) or self._has_had_interrupt or self._was_stopped:
                return
            self._was_stopped = True
            if self._takes_signals:  # only a signal ends a sleep, or a wait for input
                self._is_signal_due = True
                send_interrupt(thread.ident)
            else:
                exception = ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), exception)

    def _run(self, function: Callable[[], T]) -> T:
        try:
            self.thread = threading.current_thread()
            return function()
        finally:
            with self._lock:
                self.thread = None
            if self._was_stopped:  # an interrupt that is on its way must arrive here, not later
                time.sleep(DELIVERY_SECONDS)

    @contextmanager
    def _listening(self) -> Iterator[None]:
        self._takes_signals = takes_signals()
        if not self._takes_signals:
            yield
            return
        usual = signal.getsignal(signal.SIGINT)

        def handle(number: int, frame: types.FrameType | None) -> None:
            if self._is_signal_due:
                self._is_signal_due = False
                raise KeyboardInterrupt
            if callable(usual):
                try:
                    usual(number, frame)  # that of an event loop raises nothing
                except KeyboardInterrupt:
                    self._was_interrupted = True
                    if not _is_setting_up_or_tidying(frame):  # else the stop sends another
                        self._has_had_interrupt = True
                        raise
                finally:
                    self._on_interrupt()

        is_windows = sys.platform == "win32"
        hearing = windows.hearing_interrupts(self._on_interrupt) if is_windows else nullcontext()
        with on_interrupt(handle), hearing:
            yield


def _is_setting_up_or_tidying(frame: types.FrameType | None) -> bool:
    """Whether gptmagic is entering or leaving a context manager around the user's code.

    An exception there could leave the process patched, and later output captured.
    """
    for each, _ in traceback.walk_stack(frame):
        if each.f_code is Interruptible.run.__code__ or not each.f_back:
            break
        is_edge = each.f_globals is vars(contextlib) and each.f_code.co_name in _EDGES
        if is_edge and each.f_back.f_globals.get("__name__", "").startswith("gptmagic."):
            return True
    return False
