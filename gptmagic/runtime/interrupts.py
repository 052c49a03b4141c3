"""Interrupts: hearing the user's, putting one off, and sending one to the user's own code."""

import ctypes
import signal
import sys
import threading
import time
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

__all__ = ["Interruptible", "losing_no_interrupt", "on_interrupt", "uninterrupted"]

T = TypeVar("T")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off an interrupt until the end of the block."""
    received: list[object] = []
    with on_interrupt(lambda *_: received.append(True)):
        yield
    if received:
        signal.raise_signal(signal.SIGINT)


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
        self._was_stopped = False
        self._is_signal_due = False

    def run(self, function: Callable[[], T]) -> T:
        self._was_interrupted = self._was_stopped = False
        try:
            with self._listening():
                result = self._run(function)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and not self._was_stopped:
                self._on_interrupt()
                raise
            if not (self._was_interrupted or self._was_stopped):
                raise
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
            if not (thread and thread.ident) or self._was_interrupted or self._was_stopped:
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
                    raise
                finally:
                    self._on_interrupt()

        is_windows = sys.platform == "win32"
        hearing = windows.hearing_interrupts(self._on_interrupt) if is_windows else nullcontext()
        with on_interrupt(handle), hearing:
            yield
