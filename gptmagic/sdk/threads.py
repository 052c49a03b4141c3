"""The engine's thread, and the way back from it to the thread of the user's own code."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import TypeVar

from gptmagic.errors import AbortError

T = TypeVar("T")
_Job = Callable[[Callable[[], asyncio.AbstractEventLoop]], None]
_starting = threading.Lock()
_thread = threading.local()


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
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()

    async def call(self, function: Callable[[], T]) -> T:
        result: Future[T] = Future()
        self._post(lambda _: _call_into(result, function))
        return await asyncio.wrap_future(result)

    async def wait_for(self, start: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            return await start()

        if self._loop and self._loop.is_running():
            # Only that loop's own thread knows whether it is free, or blocked in `serve`.
            choice: Future[asyncio.AbstractEventLoop] = Future()
            self._post(lambda choose: _call_into(choice, choose))
            loop = await asyncio.wrap_future(choice)
        else:
            loop = _guest_loop(self._depth)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), loop))

    def serve(self, until: Callable[[], bool], timeout: float | None = None) -> bool:
        """Work until `until()` is true, which is checked whenever `changed` is notified."""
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
        self._loop = asyncio.get_running_loop()
        self._loop.call_soon(self._work_on_loop)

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
            self._work(asyncio.get_running_loop)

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
