"""Passes values on to the threads that a function puts to work, which Python does not."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from gptmagic.runtime.forking import reset_in_forked_child
from gptmagic.runtime.patches.patch import Patch

T = TypeVar("T")


class Inherited(Generic[T]):
    """A context variable that also holds in the threads and pool jobs that the code starts."""

    def __init__(self, default: T) -> None:
        self._default = default
        self._variable: ContextVar[T] = ContextVar("inherited")
        self._of_threads: WeakKeyDictionary[threading.Thread, T] = WeakKeyDictionary()
        _inherited.append(self)
        reset_in_forked_child(self, lambda self: self._variable.set(default))

    def get(self) -> T:
        return self._variable.get(self.of_thread(threading.current_thread()))

    def of_thread(self, thread: threading.Thread) -> T:
        """The value that `thread` was started with."""
        return self._of_threads.get(thread, self._default)

    def pass_to(self, thread: threading.Thread) -> None:
        self._of_threads[thread] = self.get()

    def bind(self, job: Callable[[], object]) -> Callable[[], object]:
        """`job`, with the value as it is now wherever the job runs."""
        return partial(self._call_with, self.get(), job)

    @contextmanager
    def set_to(self, value: T) -> Iterator[None]:
        token = self._variable.set(value)
        try:
            with _THREADS.applied() if value else nullcontext():
                yield
        finally:
            self._variable.reset(token)

    def _call_with(self, value: T, job: Callable[[], object]) -> object:
        token = self._variable.set(value)
        try:
            return job()
        finally:
            self._variable.reset(token)


_inherited: list[Inherited[Any]] = []


def _wrap_start(usual: Callable[..., None]) -> Callable[..., None]:
    @wraps(usual)
    def start(thread: threading.Thread) -> None:
        for variable in _inherited:
            variable.pass_to(thread)
        usual(thread)

    return start


def _wrap_submit(usual: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    """A pool's thread works for many, so each job brings its own values, even the defaults."""

    @wraps(usual)
    def submit(pool: object, job: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        work: Callable[[], object] = partial(job, *args, **kwargs)
        for variable in _inherited:
            work = variable.bind(work)
        return usual(pool, work)

    return submit


_THREADS = Patch(
    lambda: [(threading.Thread, "start", _wrap_start), (ThreadPoolExecutor, "submit", _wrap_submit)]
)
