"""An interrupt of a call stops the runs that the call has started, or is waiting for."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Concatenate, ParamSpec, Protocol, TypeVar
from weakref import WeakSet

from gptmagic.runtime.interrupts import uninterrupted


class Abortable(Protocol):
    def abort(self) -> None: ...


P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A", bound=Abortable)
# For each call under way that `starts_runs`, the runs that it has started.
_started: ContextVar[tuple[WeakSet[Abortable], ...]] = ContextVar("started", default=())


def starts_runs(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function whose caller, after an interrupt, would have no run to stop."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        runs: WeakSet[Abortable] = WeakSet()
        try:
            with uninterrupted() as gate:
                token = _started.set((*_started.get(), runs))
                try:
                    return gate.allow(partial(function, *args, **kwargs))
                finally:
                    _started.reset(token)
        except KeyboardInterrupt as interrupt:
            _abort(runs, interrupt)
            raise

    return guarded


def waits_for_run(method: Callable[Concatenate[A, P], T]) -> Callable[Concatenate[A, P], T]:
    """Decorate a method, so that an interrupt in any part of it aborts the method's object."""

    @wraps(method)
    def guarded(run: A, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(run, *args, **kwargs)
        except KeyboardInterrupt as interrupt:
            _abort([run], interrupt)
            raise

    return guarded


@contextmanager
def starting(run: Abortable) -> Iterator[None]:
    """The block that sets `run` going. An interrupt finds the run either not begun, or known."""
    with uninterrupted():
        for runs in _started.get():
            runs.add(run)
        yield


@contextmanager
def brief_interrupt() -> Iterator[None]:
    """Have IPython show an interrupt as one line, without a traceback."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        _make_brief(interrupt)
        raise


def _abort(runs: Iterable[Abortable], interrupt: KeyboardInterrupt) -> None:
    with uninterrupted():
        _make_brief(interrupt)
        for run in list(runs):
            run.abort()


def _make_brief(interrupt: KeyboardInterrupt) -> None:
    vars(interrupt)["_render_traceback_"] = _one_line


def _one_line() -> list[str]:
    return ["KeyboardInterrupt: The run was stopped."]
