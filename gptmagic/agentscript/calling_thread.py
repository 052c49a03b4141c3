"""Waiting for a coroutine on a thread that may be running an event loop of its own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class CallingThread:
    """Runs a coroutine on a second thread, and does the jobs that it sends back."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._replies: SimpleQueue[tuple[object, BaseException | None]] = SimpleQueue()
        self._interrupted = False

    def call(self, job: Callable[[], object]) -> object:
        """From the coroutine: have the calling thread do `job`. The loop stands still meanwhile."""
        if self._interrupted:
            raise asyncio.CancelledError
        self._jobs.put(job)
        result, error = self._replies.get()
        if error:
            raise error
        return result

    def serve(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Do jobs until `coroutine` ends. An interrupt cancels it, and is raised when it has."""
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        task = runner.get_loop().create_task(coroutine)
        thread = threading.Thread(target=self._run_loop, args=(runner, task), daemon=True)
        thread.start()
        try:
            while job := self._jobs.get():
                self._do(job)
        except BaseException:
            self._cancel(task)
            raise
        finally:
            thread.join()
        return task.result()

    def _run_loop(self, runner: asyncio.Runner, task: asyncio.Task[Any]) -> None:
        try:
            with runner:
                runner.run(asyncio.wait([task]))
        finally:
            self._jobs.put(None)

    def _do(self, job: Callable[[], object]) -> None:
        try:
            self._replies.put((job(), None))
        except Exception as error:
            self._replies.put((None, error))

    def _cancel(self, task: asyncio.Task[Any]) -> None:
        self._interrupted = True
        with suppress(RuntimeError):  # The loop is closed if the task has just ended.
            task.get_loop().call_soon_threadsafe(task.cancel)
        self._replies.put((None, asyncio.CancelledError()))
