"""A run's events: kept in order, waited for by sync or async code, and given to handlers."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from gptmagic.engine.events import Event, RunEventType, RunFinish
from gptmagic.errors import GPTScriptError
from gptmagic.runtime.aborting import waits_for_run
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.runtime.threads import engine_loop

Handler = Callable[[Any], object]
_delivering: ContextVar["EventLog | None"] = ContextVar("delivering", default=None)


@dataclass
class _Subscription:
    type: RunEventType
    handler: Handler
    position: int = 0


class EventLog:
    """Waiting on it serves the run's `inbox`. `abort` is called if a wait is cut short.

    Handlers are called in order on a thread of their own, so that one may block or start a run.
    """

    def __init__(
        self,
        inbox: Inbox,
        abort: Callable[[], None],
        on_failure: Callable[[GPTScriptError], None],
    ) -> None:
        self.events: list[Event] = []
        self._inbox = inbox
        self._abort = abort
        self._on_failure = on_failure
        self._wakers: list[Callable[[], object]] = []
        self._subscriptions: list[_Subscription] = []
        self._is_followed = self._is_delivering = False

    def has_ended(self) -> bool:
        return bool(self.events) and isinstance(self.events[-1], RunFinish)

    def is_settled(self) -> bool:
        """Whether all handlers have had the last event. One that asks does not wait for itself."""
        return self.has_ended() and (not self._is_delivering or _delivering.get() is self)

    def append(self, event: Event) -> None:
        with self._inbox.changed:
            if not self.has_ended():  # a stopped function may still print
                self.events.append(event)
        if self._is_followed or isinstance(event, RunFinish):  # waking a thread is slow
            self._wake()

    def abort(self) -> None:
        self._abort()

    @waits_for_run
    def wait(self, until: Callable[[], bool], timeout: float | None = None) -> bool:
        return self._inbox.serve(until, timeout)

    async def wait_async(self, until: Callable[[], bool]) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(changed.set)

        if self._inbox.is_inherited and until():
            return
        self._inbox.serve_on_running_loop()
        self._wakers.append(wake)
        try:
            while not until():
                await changed.wait()
                changed.clear()
        except asyncio.CancelledError:
            await asyncio.to_thread(self._abort)
            raise
        finally:
            self._wakers.remove(wake)

    def __iter__(self) -> Iterator[Event]:
        position, self._is_followed = 0, True
        while not self.has_ended() or self._has(position):
            self.wait(partial(self._has, position))
            yield self.events[position]
            position += 1

    async def __aiter__(self) -> AsyncIterator[Event]:
        position, self._is_followed = 0, True
        while not self.has_ended() or self._has(position):
            await self.wait_async(partial(self._has, position))
            yield self.events[position]
            position += 1

    def subscribe(self, type: RunEventType, handler: Handler) -> None:
        with uninterrupted(), self._inbox.changed:
            self._is_followed = True
            self._subscriptions.append(_Subscription(type, handler))
            self._inbox.changed.notify_all()
            if not self._is_delivering:
                self._is_delivering = True
                threading.Thread(target=self._deliver, name="gptmagic-events", daemon=True).start()

    def _has(self, position: int) -> bool:
        return position < len(self.events)

    def _wake(self) -> None:
        with self._inbox.changed:
            self._inbox.changed.notify_all()
        for wake in tuple(self._wakers):
            wake()

    def _deliver(self) -> None:
        _delivering.set(self)
        while subscription := self._next():
            event = self.events[subscription.position]
            subscription.position += 1
            if subscription.type in {RunEventType.EVENT, event.type}:
                try:
                    self._call(subscription.handler, event)
                except Exception as error:
                    self._on_failure(_handler_error(error))
        self._wake()

    def _next(self) -> _Subscription | None:
        """The subscription that is furthest behind, once there is an event for it."""
        with self._inbox.changed:
            while True:
                slowest = min(self._subscriptions, key=lambda s: s.position)
                if slowest.position < len(self.events):
                    return slowest
                if self.has_ended():
                    self._is_delivering = False
                    return None
                self._inbox.changed.wait()

    def _call(self, handler: Handler, event: Event) -> None:
        result = handler(event)
        if inspect.isawaitable(result):
            awaitable: Awaitable[object] = result
            waiting = self._inbox.on_users_loop(lambda: awaitable)
            asyncio.run_coroutine_threadsafe(waiting, engine_loop()).result()


def _handler_error(cause: Exception) -> GPTScriptError:
    is_about_json = "is not JSON serializable" in str(cause)
    advice = ". For an event as JSON, use json.dumps(event.to_dict())." if is_about_json else ""
    error = GPTScriptError(f"An event handler raised {cause!r}{advice}")
    error.__cause__ = cause
    return error
