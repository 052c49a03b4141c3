"""The way back from the engine's thread to the thread of the user's own code."""

import asyncio
import math
import os
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gptmagic.errors import AbortError, GPTScriptError
from gptmagic.runtime.interrupts import Interruptible, uninterrupted
from gptmagic.runtime.stopping import MOMENT_SECONDS, FunctionCalls, comes_true
from gptmagic.runtime.terminal import is_in_a_notebook
from gptmagic.runtime.threads import (
    DISPATCHERS,
    Worker,
    current_depth,
    engine_loop,
    guest_loop,
    replace_loop_of,
)

T = TypeVar("T")
CLEAN_UP_SECONDS = 5
_working_for: ContextVar["Inbox | None"] = ContextVar("working_for", default=None)


class _Server(NamedTuple):
    """The thread that does a job: which loop it lends, and whether a function may hold it up."""

    choose_loop: Callable[[], asyncio.AbstractEventLoop]
    may_block: bool


_Job = Callable[[_Server], object]


class Inbox:
    """Work for the thread that waits for a run, which is where the user's functions belong.

    A thread that blocks does the work in `serve`. One that awaits does it on its own loop.
    Outside a notebook that loop has others to serve, so the run's `Worker` takes sync functions.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._jobs: deque[_Job] = deque()
        self._calls = FunctionCalls()
        self._worker = Worker()
        self._task: asyncio.Task[Any] | None = None
        self._depth = current_depth()
        self._pid = os.getpid()
        self._is_working = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._owner: asyncio.Task[object] | None = None
        self._loops_in_use: list[asyncio.AbstractEventLoop] = []
        with suppress(RuntimeError):
            self._loop, self._owner = asyncio.get_running_loop(), asyncio.current_task()

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a forked child of the one that has the run."""
        return self._pid != os.getpid()

    async def until_stopped(self, work: Coroutine[Any, Any, T]) -> T:
        """Do the run's `work`. After `stop`, end all that it began, and raise `AbortError`."""
        self._task = task = asyncio.create_task(work)
        if self._calls.are_stopped:
            task.cancel()
        try:
            await asyncio.gather(task, return_exceptions=True)
        finally:
            self._task = None
            self._worker.close()
        if not self._calls.are_stopped:
            return task.result()
        await self._calls.wind_down()
        raise AbortError("The run was stopped.")

    def stop(self) -> None:
        """Cancel the run's work, from any thread. An interrupt in a function does this too."""
        if not (self._calls.are_stopped or self.is_inherited):
            self._calls.stop()
            engine_loop().call_soon_threadsafe(lambda: self._task and self._task.cancel())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Have the engine do `work`, and serve it until it ends. An interrupt stops it."""
        ended: list[asyncio.Task[T]] = []

        def finish(task: asyncio.Task[T]) -> None:
            if not task.cancelled():
                task.exception()  # after an interrupt nobody asks, and asyncio would log it
            with self.changed:
                ended.append(task)
                self.changed.notify_all()

        def start() -> None:
            asyncio.create_task(self.until_stopped(work)).add_done_callback(finish)

        with uninterrupted():
            engine_loop().call_soon_threadsafe(start)
            try:
                self.serve(lambda: bool(ended) and not self._jobs)
            except BaseException:
                self.stop()
                with self.changed:
                    self.changed.wait_for(lambda: ended, CLEAN_UP_SECONDS)
                raise
        return ended[0].result()

    def post(self, function: Callable[[], object]) -> None:
        """Have `function` called in its turn, without waiting for it."""

        def job(_: object) -> None:
            if self._worker.is_busy:  # or a question of the function's own run is asked twice
                self._worker.submit(partial(self._post, job))
                return
            with uninterrupted() as gate:
                gate.allow(function)

        self._post(job)

    async def call(
        self, function: Callable[[], T], on_stuck: Callable[[], None] | None = None
    ) -> T:
        """The result of the user's `function`. `on_stuck` is called if it outlasts a stop."""
        call = Interruptible(self.stop)
        result: Future[T] = Future()

        def work() -> T:
            with self._calls.running(call):
                return call.run(function)

        def job(server: _Server) -> None:
            if server.may_block and not self._worker.is_busy:
                _call_into(result, work)
            else:
                self._worker.submit(partial(_call_into, result, work))

        self._post(job)
        try:
            return await self._unless_stopped(asyncio.wrap_future(result))
        except asyncio.CancelledError:
            if result.cancel():
                raise
            await comes_true(lambda: result.done() or self._calls.are_stopped, math.inf)
            await self._wind_down(call, on_stuck)
            if not result.done() or result.exception():
                raise
            # It has finished, and a saved run must know that. Stop at the next wait.
            if task := asyncio.current_task():
                task.uncancel()
                task.cancel()
            return result.result()

    async def wait_for(
        self, start: Callable[[], Awaitable[T]], on_stuck: Callable[[], None] | None = None
    ) -> T:
        """Like `call`, for an async function."""
        call = Interruptible(self.stop)

        async def work() -> T:
            with self._calls.running(call):
                return await call.run_async(start)

        try:
            return await self._unless_stopped(self.on_users_loop(work))
        except asyncio.CancelledError:
            await self._wind_down(call, on_stuck)
            if not await comes_true(lambda: not call.thread, MOMENT_SECONDS):
                replace_loop_of(call.thread)
            raise

    async def on_users_loop(self, start: Callable[[], Awaitable[T]]) -> T:
        """Await what `start` gives on the waiting thread's loop, or if that is blocked, on ours."""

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
        if until():
            return True
        if timeout is None and self._would_block_own_work():
            raise GPTScriptError(
                "Waiting here would block the event loop, which this run needs for an async "
                "function or handler. Use `await run`."
            )
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with uninterrupted() as gate:
            while True:
                self._require_own_process()
                # On Windows, an interrupt takes effect only between waits.
                left = min(deadline - time.monotonic(), MOMENT_SECONDS)
                gate.wait(self.changed, lambda: until() or self._jobs, left)
                if until():
                    return True
                self._work(_Server(lambda: guest_loop(current_depth()), may_block=True))
                if time.monotonic() >= deadline:
                    return until()

    def serve_on_running_loop(self) -> None:
        self._require_own_process()
        self._loop, self._owner = asyncio.get_running_loop(), asyncio.current_task()
        self._loop.call_soon(self._work_on_loop)

    def _require_own_process(self) -> None:
        if self.is_inherited:
            raise GPTScriptError(
                "This run was under way when the process forked, and goes on only in the parent. "
                "Wait for the run before the fork, or start the run in the child process."
            )

    async def _unless_stopped(self, result: Awaitable[T]) -> T:
        """A function that a stop has ended did not fail, though it may end before the cancel."""
        try:
            return await result
        except Exception:
            if self._calls.are_stopped:
                raise asyncio.CancelledError from None
            raise

    async def _wind_down(self, call: Interruptible, on_stuck: Callable[[], None] | None) -> None:
        if self._calls.are_stopped and call in await self._calls.wind_down() and on_stuck:
            on_stuck()

    async def _reserve_loop(self) -> asyncio.AbstractEventLoop:
        def reserve(loop: asyncio.AbstractEventLoop) -> asyncio.AbstractEventLoop:
            self._loops_in_use.append(loop)
            return loop

        if not (self._loop and self._loop.is_running()):
            return reserve(guest_loop(self._depth))
        # Only that loop's own thread knows whether it is free, or blocked in `serve`.
        choice: Future[asyncio.AbstractEventLoop] = Future()
        self._post(lambda server: _call_into(choice, lambda: reserve(server.choose_loop())))
        return await asyncio.wrap_future(choice)

    def _would_block_own_work(self) -> bool:
        try:
            is_in_use = asyncio.get_running_loop() in self._loops_in_use
        except RuntimeError:
            return False
        return is_in_use and _working_for.get() is not self

    def _loop_to_lend(self) -> asyncio.AbstractEventLoop:
        """Once the cell that started a run has ended, a later one may block the kernel's loop."""
        if self._owner and (self._owner.done() or self._owner in DISPATCHERS):
            return guest_loop(self._depth)
        return asyncio.get_running_loop()

    def _post(self, job: _Job) -> None:
        with uninterrupted(), self.changed:
            self._jobs.append(job)
            self.changed.notify_all()
        if self._loop:
            with suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(self._work_on_loop)

    def _work_on_loop(self) -> None:
        # Under nest-asyncio a function can turn the loop, and must not be overtaken by the next.
        while self._jobs and not self._is_working:
            with uninterrupted():
                self._work(_Server(self._loop_to_lend, may_block=is_in_a_notebook()))

    def _work(self, server: _Server) -> None:
        """Do one job. The caller puts off interrupts, which a job allows in the user's code."""
        try:
            job = self._jobs.popleft()
        except IndexError:
            return
        self._is_working = True
        try:
            job(server)
        finally:
            self._is_working = False


def _call_into(result: Future[T], function: Callable[[], T]) -> None:
    if not result.set_running_or_notify_cancel():
        return
    try:
        value = function()
    except Exception as error:
        result.set_exception(error)
    except BaseException:
        result.set_exception(AbortError("The run was interrupted."))
        raise
    else:
        result.set_result(value)
