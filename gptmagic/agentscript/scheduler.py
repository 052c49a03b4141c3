"""Promises, and the scheduler that runs a program's concurrent parts in JavaScript's order.

The interpreter's coroutines are driven here, not by asyncio. That makes the order of events
repeatable, and keeps the program's call stack off Python's. An *outcome* is either a value or
a `Thrown`.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import CoroutineType, coroutine
from typing import Any, TypeAlias

from gptmagic.agentscript.limits import Measured, meter
from gptmagic.agentscript.values import Instance, Thrown, Value, type_error

Frame: TypeAlias = Coroutine[Any, Any, Value]

_SECONDS_BETWEEN_YIELDS = 0.01


class Promise(Instance):
    """An outcome that may not be known yet."""

    class_name = "Promise"

    def __init__(self) -> None:
        self.settled = False
        self.outcome: Value = None
        self._waiters: list[_Fiber] = []

    def resolve(self, outcome: Value) -> None:
        """Settle with `outcome`, or follow it if it is a promise."""
        if self.settled:
            return
        scheduler = _current.get()
        if outcome is self:
            outcome = type_error("Chaining cycle detected for promise")
        if isinstance(outcome, Promise):
            scheduler.ready.append(_Fiber([wait(outcome)], self))
            return
        self.settled, self.outcome = True, outcome
        if isinstance(outcome, Thrown):
            scheduler.unhandled[self] = outcome
        for fiber in self._waiters:
            self.wake(fiber)
        self._waiters.clear()

    def wake(self, fiber: _Fiber) -> None:
        """Let `fiber` go on with the outcome, as soon as there is one."""
        if not self.settled:
            self._waiters.append(fiber)
            return
        scheduler = _current.get()
        scheduler.unhandled.pop(self, None)
        fiber.incoming = self.outcome
        scheduler.ready.append(fiber)


@dataclass(eq=False)
class _Fiber(Measured):
    """One call stack. `incoming` is the outcome that its top frame gets next."""

    frames: list[Frame]
    promise: Promise | None = None
    incoming: Value = None
    depth_below: int = 0

    def advance(self) -> object:
        """Run the top frame until it asks the scheduler for something."""
        if isinstance(self.incoming, Thrown):
            return self.frames[-1].throw(self.incoming.with_traceback(None))
        return self.frames[-1].send(self.incoming)


async def attempt(work: Awaitable[Value]) -> Value:
    """The outcome of `work`."""
    try:
        return await work
    except Thrown as thrown:
        return thrown


def unwrap(outcome: Value) -> Value:
    if isinstance(outcome, Thrown):
        raise outcome.with_traceback(None)
    return outcome


def to_promise(value: Value) -> Promise:
    if isinstance(value, Promise):
        return value
    promise = Promise()
    promise.resolve(value)
    return promise


async def wait(value: Value) -> Value:
    """JavaScript's `await`."""
    return await _request(to_promise(value))


async def enter(frame: Frame) -> Value:
    """Run `frame` as a call, on top of the current stack."""
    return await _request(frame)


async def spawn(frame: Frame) -> Promise:
    """Run `frame` until it has to wait, as the call of an async function does."""
    fiber = _Fiber([frame])
    await _request(fiber)
    fiber.promise = Promise()
    if not fiber.frames:
        fiber.promise.resolve(fiber.incoming)
    return fiber.promise


async def overlap(frame: Frame) -> Value:
    """The result of `frame` or, if it has to wait for a tool, a promise of that."""
    fiber = _Fiber([frame])
    await _request(fiber)
    if not fiber.frames:
        return unwrap(fiber.incoming)
    fiber.promise = Promise()
    return fiber.promise


@coroutine
def _request(request: Promise | _Fiber | Frame) -> Generator[object, Value, Value]:
    return (yield request)


class Scheduler(Measured):
    """Runs fibers. `roots` is whatever else holds the program's values."""

    def __init__(self, roots: object) -> None:
        self.ready: deque[_Fiber] = deque()
        self.unhandled: dict[Promise, Thrown] = {}
        self._running: list[_Fiber] = []  # Each was started by the one before it.
        self._roots = roots
        self._next_yield = 0.0

    @contextmanager
    def installed(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            for fiber in [*self._running, *self.ready]:
                for frame in fiber.frames:
                    frame.close()

    def start(self, frame: Frame) -> Promise:
        promise = Promise()
        self.ready.append(_Fiber([frame], promise))
        return promise

    async def run_until_idle(self) -> None:
        """Run until every fiber has ended or waits for something from outside."""
        while self._running or self.ready:
            if not self._running:
                self._running.append(self.ready.popleft())
                self._running[0].depth_below = 0
            self._advance(self._running[-1])
            if meter().step():
                await self._check()

    def _advance(self, fiber: _Fiber) -> None:
        try:
            request = fiber.advance()
        except StopIteration as returned:
            self._leave_frame(fiber, returned.value)
        except Thrown as thrown:
            self._leave_frame(fiber, thrown.with_traceback(None))
        else:
            fiber.incoming = None
            self._serve(fiber, request)

    def _leave_frame(self, fiber: _Fiber, outcome: Value) -> None:
        del fiber.frames[-1]
        fiber.incoming = outcome
        if not fiber.frames:
            self._running.pop()
            if fiber.promise:
                fiber.promise.resolve(outcome)

    def _serve(self, fiber: _Fiber, request: object) -> None:
        depth = fiber.depth_below + len(fiber.frames)
        match request:
            case Promise():
                request.wake(self._running.pop())
            case _Fiber():
                request.depth_below = depth
                self._running.append(request)
            case CoroutineType():
                fiber.frames.append(request)
        if depth > meter().limits.depth:
            raise meter().limits.exceeded("depth", "The depth of function calls")

    async def _check(self) -> None:
        meter().check(self)
        if time.monotonic() > self._next_yield:
            with meter().waiting():
                await asyncio.sleep(0)
            self._next_yield = time.monotonic() + _SECONDS_BETWEEN_YIELDS


_current: ContextVar[Scheduler] = ContextVar("scheduler")
