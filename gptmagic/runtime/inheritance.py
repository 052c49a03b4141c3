"""Passes a value on to other threads, which Python does not do for a context variable."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")


class Inherited(Generic[T]):
    """A value that also holds in the threads that its code starts, and the jobs that it submits.

    `Thread.start` and `ThreadPoolExecutor.submit` are wrapped only while some value is held.
    """

    def __init__(self) -> None:
        self._value: ContextVar[T | None] = ContextVar("inherited")
        self._of_threads: WeakKeyDictionary[threading.Thread, T] = WeakKeyDictionary()
        self._lock = threading.Lock()
        self._holders = 0
        self._wrappers: dict[tuple[type, str], Any] = {}

    def get(self) -> T | None:
        return self._value.get(self._of_threads.get(threading.current_thread()))

    @contextmanager
    def holding(self, value: T) -> Iterator[None]:
        try:
            self._count(1)
            with self.set_to(value):
                yield
        finally:
            self._count(-1)

    @contextmanager
    def set_to(self, value: T | None) -> Iterator[None]:
        """Like `holding`, but it wraps nothing."""
        token = self._value.set(value)
        try:
            yield
        finally:
            self._value.reset(token)

    def _count(self, change: int) -> None:
        hooks: dict[tuple[type, str], Callable[..., Any]] = {
            (threading.Thread, "start"): self._start,
            (ThreadPoolExecutor, "submit"): self._submit,
        }
        with self._lock:
            self._holders += change
            for place, hook in hooks.items():
                method = getattr(*place)
                if self._holders and place not in self._wrappers:
                    self._wrappers[place] = _wrapped(method, hook)
                    setattr(*place, self._wrappers[place])
                elif not self._holders and self._wrappers.get(place) is method:
                    # One that another library has wrapped in its turn stays in place.
                    setattr(*place, self._wrappers.pop(place).__wrapped__)

    def _start(self, start: Callable[..., None], thread: threading.Thread) -> None:
        if (value := self.get()) is not None:
            self._of_threads[thread] = value
        start(thread)

    def _submit(
        self, submit: Callable[..., Future[Any]], pool: object, job: Any, /, *args: Any, **kw: Any
    ) -> Future[Any]:
        """A pool's thread works for many, so each job brings its own value, even if it has none."""
        return submit(pool, self._work, self.get(), partial(job, *args, **kw))

    def _work(self, value: T | None, job: Callable[[], object]) -> object:
        with self.set_to(value):
            return job()


def _wrapped(method: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return hook(method, *args, **kwargs)

    return wrapper
