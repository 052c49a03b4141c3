"""The threads whose event loops run the engine and the user's coroutines, and the workers."""

import asyncio
import dis
import inspect
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from types import FrameType
from weakref import WeakSet

from gptmagic.runtime import aborting
from gptmagic.runtime.forking import abandon, in_forked_child

ASYNC_CODE = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# Tasks that run one cell after another, and so do not end with the cell that starts a run.
DISPATCHERS: WeakSet[asyncio.Task[object]] = WeakSet()


class _Thread(threading.Thread):
    """The `depth` keeps a run that this thread waits for off any loop that waits for the thread."""

    depth = 0


class _LoopThread(_Thread):
    """Runs a loop until it has been replaced and has no task left. The engine's has depth 0."""

    def __init__(self, depth: int) -> None:
        name = f"gptmagic-functions-{depth}" if depth else "gptmagic-engine"
        super().__init__(name=name, daemon=True)
        self.depth = depth
        self.loop = _new_loop()

    def run(self) -> None:
        loop = self.loop
        asyncio.set_event_loop(loop)
        while _threads.get(self.depth) is self:
            with suppress(SystemExit, KeyboardInterrupt):  # raised in a task of the user's
                loop.run_forever()
        if tasks := asyncio.all_tasks(loop):
            loop.run_until_complete(asyncio.wait(tasks))
        loop.close()


class Worker:
    """Does jobs in order on one thread, which starts with the first job and ends after `close`.

    Unlike the thread of an executor, one that is stuck does not keep the process from ending.
    """

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], object]] = deque()  # the first may be under way
        self._changed = threading.Condition()
        self._has_thread = self._is_closed = False

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def submit(self, job: Callable[[], object]) -> None:
        """`job` gets the caller's context variables, and must pass on its own failure."""
        with self._changed:
            self._jobs.append(partial(copy_context().run, job))
            self._changed.notify()
            if not self._has_thread:
                thread = _Thread(target=self._work, name="gptmagic-worker", daemon=True)
                thread.depth = current_depth()
                thread.start()
                self._has_thread = True

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _work(self) -> None:
        while self._wait_for_job():
            with suppress(SystemExit, KeyboardInterrupt):
                self._jobs[0]()
            self._jobs.popleft()

    def _wait_for_job(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._is_closed)
            self._has_thread = bool(self._jobs)
            return self._has_thread


_threads: dict[int, _LoopThread] = {}
_starting = threading.RLock()  # a signal handler may need the engine
_PAUSE_SECONDS = 10
_pauses: dict[int, threading.Event] = {}  # by the thread that is forking


def _pause_engine() -> None:
    """Let a fork fall between two of the engine's steps, when it is in no lock and no import."""
    engine = _threads.get(0)
    if engine is None or engine is threading.current_thread():
        return
    is_paused = threading.Event()
    has_forked = _pauses[threading.get_ident()] = threading.Event()

    def pause() -> None:
        is_paused.set()
        has_forked.wait(_PAUSE_SECONDS)

    engine.loop.call_soon_threadsafe(pause)
    is_paused.wait(_PAUSE_SECONDS)


def _resume_engine() -> None:
    if has_forked := _pauses.pop(threading.get_ident(), None):
        has_forked.set()


@in_forked_child
def _forget_threads() -> None:
    global _starting
    abandon(*_threads.values())
    _threads.clear()
    _pauses.clear()
    _starting = threading.RLock()


if sys.platform == "win32":

    def _new_loop() -> asyncio.AbstractEventLoop:
        """The kind that ipykernel sets cannot start a process.

        Made on the main thread, this kind would take over the waking of it by signals.
        """
        with ThreadPoolExecutor() as other_thread:
            return other_thread.submit(asyncio.ProactorEventLoop).result()

else:
    _new_loop = asyncio.new_event_loop
    os.register_at_fork(before=_pause_engine, after_in_parent=_resume_engine)


def engine_loop() -> asyncio.AbstractEventLoop:
    """The loop that all runs share. The user's code never runs on it, so cannot block it."""
    return _loop(0)


def guest_loop(depth: int) -> asyncio.AbstractEventLoop:
    """A loop for the user's coroutines. One that waits for a run hands on to the next depth."""
    return _loop(depth + 1)


def current_depth() -> int:
    thread = threading.current_thread()
    return thread.depth if isinstance(thread, _Thread) else 0


def replace_loop_of(blocked: threading.Thread | None) -> None:
    """Give later coroutines a new loop, if the `blocked` thread is one of ours."""
    with _starting:
        if isinstance(blocked, _LoopThread) and _threads.get(blocked.depth) is blocked:
            del _threads[blocked.depth]
            blocked.loop.call_soon_threadsafe(blocked.loop.stop)


def _loop(depth: int) -> asyncio.AbstractEventLoop:
    with _starting:
        if not (depth in _threads and is_running(_threads[depth])):
            _threads[depth] = _LoopThread(depth)
            _threads[depth].start()
        return _threads[depth].loop


def is_running(thread: threading.Thread) -> bool:
    """Before Python 3.13, an interrupt within `thread.is_alive()` makes that false for good."""
    return thread in threading.enumerate()


def is_awaited() -> bool:
    """Whether the call of the function that asks stands right after an `await`.

    It lets one method serve sync and async callers, and still return a plain `str` to the first.
    """
    caller = sys._getframe(2)
    while caller.f_globals is vars(aborting) and caller.f_back:  # a decorator's frame
        caller = caller.f_back
    return bool(caller.f_code.co_flags & ASYNC_CODE) and next_operation(caller) == "GET_AWAITABLE"


def next_operation(frame: FrameType) -> str:
    """What `frame` will do with the result of the call that it is making."""
    following = (dis.opname[code] for code in frame.f_code.co_code[frame.f_lasti + 2 :: 2])
    return next(name for name in following if name not in {"CACHE", "EXTENDED_ARG"})
