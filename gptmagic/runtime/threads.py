"""The engine's thread, and the way back from it to the thread of the user's own code."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from gptmagic.errors import AbortError, GPTScriptError

T = TypeVar("T")
_Job = Callable[[Callable[[], asyncio.AbstractEventLoop]], None]
_starting = threading.Lock()
_thread = threading.local()
_working_for: ContextVar["Inbox | None"] = ContextVar("working_for", default=None)


def engine_loop() -> asyncio.AbstractEventLoop:
    """The loop that all runs share. The user's code never runs on it, so cannot block it."""
    with _starting:
        return _loop(0)


def _guest_loop(depth: int) -> asyncio.AbstractEventLoop:
    """A loop for the user's coroutines. One that waits for a run hands on to the next depth."""
    with _starting:
        return _loop(depth + 1)


@cache
def _loop(depth: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        _thread.depth = depth
        asyncio.set_event_loop(loop)
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # raised in a task of the user's
                loop.run_forever()

    name = f"gptmagic-functions-{depth}" if depth else "gptmagic-engine"
    threading.Thread(target=serve, name=name, daemon=True).start()
    return loop


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loop.cache_clear)


class Inbox:
    """Work for the thread that waits for a run, which is where the user's functions belong.

    A thread that blocks does the work in `serve`. One that awaits does it on its own loop.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._jobs: deque[_Job] = deque()
        self._depth: int = getattr(_thread, "depth", 0)
        self._is_working = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._owner: asyncio.Task[object] | None = None
        self._loops_in_use: list[asyncio.AbstractEventLoop] = []
        with suppress(RuntimeError):
            self._loop, self._owner = asyncio.get_running_loop(), asyncio.current_task()

    async def call(self, function: Callable[[], T]) -> T:
        result: Future[T] = Future()
        self._post(lambda _: _call_into(result, function))
        try:
            return await asyncio.wrap_future(result)
        except asyncio.CancelledError:
            if result.cancel():
                raise
            # It cannot be stopped, and a saved plan must know that it ran. Stop at the next wait.
            with suppress(Exception):
                value = await asyncio.wrap_future(result)
                if task := asyncio.current_task():
                    task.uncancel()
                    task.cancel()
                return value
            raise

    async def wait_for(self, start: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            _working_for.set(self)
            try:
                return await start()
            except KeyboardInterrupt:
                raise AbortError("The run was interrupted.") from None

        loop = await self._reserve_loop()
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), loop))
        finally:
            self._loops_in_use.remove(loop)

    def serve(self, until: Callable[[], bool], timeout: float | None = None) -> bool:
        """Work until `until()` is true, which is checked whenever `changed` is notified."""
        if timeout is None and not until() and self._would_block_own_work():
            raise GPTScriptError(
                "Waiting here would block the loop on which this run has an async function "
                "or handler under way. Use `await run`."
            )
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            with self.changed:
                left = None if deadline is None else deadline - time.monotonic()
                self.changed.wait_for(lambda: until() or self._jobs, left)
            if until():
                return True
            self._work(lambda: _guest_loop(getattr(_thread, "depth", 0)))
            if deadline is not None and time.monotonic() >= deadline:
                return until()

    def serve_on_running_loop(self) -> None:
        self._loop, self._owner = asyncio.get_running_loop(), asyncio.current_task()
        self._loop.call_soon(self._work_on_loop)

    async def _reserve_loop(self) -> asyncio.AbstractEventLoop:
        def reserve(loop: asyncio.AbstractEventLoop) -> asyncio.AbstractEventLoop:
            self._loops_in_use.append(loop)
            return loop

        if not (self._loop and self._loop.is_running()):
            return reserve(_guest_loop(self._depth))
        # Only that loop's own thread knows whether it is free, or blocked in `serve`.
        choice: Future[asyncio.AbstractEventLoop] = Future()
        self._post(lambda choose: _call_into(choice, lambda: reserve(choose())))
        return await asyncio.wrap_future(choice)

    def _would_block_own_work(self) -> bool:
        try:
            is_in_use = asyncio.get_running_loop() in self._loops_in_use
        except RuntimeError:
            return False
        return is_in_use and _working_for.get() is not self

    def _loop_to_lend(self) -> asyncio.AbstractEventLoop:
        """Once the cell that started a run has ended, a later one may block the kernel's loop."""
        if self._owner and self._owner.done():
            return _guest_loop(self._depth)
        return asyncio.get_running_loop()

    def _post(self, job: _Job) -> None:
        with self.changed:
            self._jobs.append(job)
            self.changed.notify_all()
        if self._loop:
            with suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(self._work_on_loop)

    def _work_on_loop(self) -> None:
        # Under nest-asyncio a function can turn the loop, and must not be overtaken by the next.
        while self._jobs and not self._is_working:
            self._work(self._loop_to_lend)

    def _work(self, choose_loop: Callable[[], asyncio.AbstractEventLoop]) -> None:
        try:
            job = self._jobs.popleft()
        except IndexError:
            return
        self._is_working = True
        try:
            job(choose_loop)
        finally:
            self._is_working = False


def _call_into(result: Future[T], function: Callable[[], T]) -> None:
    if not result.set_running_or_notify_cancel():
        return
    try:
        result.set_result(function())
    except Exception as error:
        result.set_exception(error)
    except BaseException:
        result.set_exception(AbortError("The run was interrupted."))
        raise
