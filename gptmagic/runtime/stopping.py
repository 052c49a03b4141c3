"""The calls of the user's functions in one run, and what it takes to stop them."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import psutil

from gptmagic.errors import AbortError
from gptmagic.runtime.function_processes import FunctionProcesses
from gptmagic.runtime.interrupts import Interruptible
from gptmagic.runtime.patches import interruptible_system
from gptmagic.runtime.process_tree import is_alive, kill, terminate

GRACE_SECONDS = 1.0
MOMENT_SECONDS = 0.1
_POLL_SECONDS = 0.01
_watchers: set[asyncio.Task[None]] = set()


class FunctionCalls:
    """Knows which of a run's functions are under way, and which processes they started."""

    def __init__(self) -> None:
        self._calls: dict[Interruptible, threading.Thread] = {}
        self._has_had_calls = False
        self._processes = FunctionProcesses()
        self._stopped_by: threading.Thread | None = None
        self._winding_down: asyncio.Task[None] | None = None

    @property
    def are_stopped(self) -> bool:
        return self._stopped_by is not None

    @contextmanager
    def running(self, call: Interruptible) -> Iterator[None]:
        self._has_had_calls = True
        try:
            self._calls[call] = threading.current_thread()
            if self.are_stopped:
                raise AbortError("The run was stopped.")
            with self._processes.watching(), interruptible_system():
                yield
        finally:
            self._calls.pop(call, None)

    def stop(self) -> None:
        """Let no more functions start."""
        self._stopped_by = threading.current_thread()

    async def wind_down(self) -> list[Interruptible]:
        """Interrupt the functions and end their processes. Returns the calls that will not end."""
        if self._has_had_calls:
            self._winding_down = self._winding_down or asyncio.create_task(self._wind_down())
            await asyncio.shield(self._winding_down)
        return self._unfinished()

    async def _wind_down(self) -> None:
        await self._have_ended(MOMENT_SECONDS)  # a quick function is best left whole
        started = self._processes.find()  # before a function can start one to clean up
        for call in tuple(self._calls):
            call.interrupt()
        await end_processes(started)
        await self._have_ended(GRACE_SECONDS)
        kill(self._processes.find())
        if not await self._have_ended(GRACE_SECONDS / 2):
            watcher = asyncio.create_task(self._keep_killing())
            _watchers.add(watcher)
            watcher.add_done_callback(_watchers.discard)

    async def _keep_killing(self) -> None:
        """While a function holds the main thread, no later cell can have started a process."""
        while any(call.thread is threading.main_thread() for call in tuple(self._calls)):
            kill(self._processes.find())
            await asyncio.sleep(MOMENT_SECONDS)

    async def _have_ended(self, seconds: float) -> bool:
        return await comes_true(lambda: not self._unfinished(), seconds)

    def _unfinished(self) -> list[Interruptible]:
        """A coroutine on the thread that waits for the stop can only end afterwards."""
        calls = self._calls.copy().items()
        return [call for call, thread in calls if call.thread or thread is not self._stopped_by]


async def end_processes(processes: Collection[psutil.Process]) -> None:
    """Ask them to end, and then make them."""
    try:
        terminate(processes)
        await comes_true(lambda: not any(map(is_alive, processes)), GRACE_SECONDS)
    finally:
        kill(processes)


async def comes_true(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True
