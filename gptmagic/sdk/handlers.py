"""Delivers a run's events to the handlers given to `Run.on`."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from gptmagic.engine.events import Event, RunEventType, RunFinish
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.threads import engine_loop

Handler = Callable[[Any], object]
_delivering: ContextVar["Handlers | None"] = ContextVar("delivering", default=None)


@dataclass
class _Subscription:
    type: RunEventType
    handler: Handler
    position: int = 0


class Handlers:
    """Calls handlers in order on a thread of their own, so that one may block or start a run."""

    def __init__(
        self,
        events: Sequence[Event],
        inbox: Inbox,
        on_failure: Callable[[Exception], None],
        on_idle: Callable[[], None],
    ) -> None:
        self._events = events
        self._inbox = inbox
        self._on_failure = on_failure
        self._on_idle = on_idle
        self._subscriptions: list[_Subscription] = []
        self._is_active = False

    @property
    def are_done(self) -> bool:
        """Whether all have had the last event. A handler that asks does not wait for itself."""
        return not self._is_active or _delivering.get() is self

    def add(self, type: RunEventType, handler: Handler) -> None:
        with self._inbox.changed:
            self._subscriptions.append(_Subscription(type, handler))
            self._inbox.changed.notify_all()
            if not self._is_active:
                self._is_active = True
                threading.Thread(target=self._deliver, name="gptmagic-events", daemon=True).start()

    def _deliver(self) -> None:
        _delivering.set(self)
        while subscription := self._next():
            event = self._events[subscription.position]
            subscription.position += 1
            if subscription.type in {RunEventType.EVENT, event.type}:
                try:
                    self._call(subscription.handler, event)
                except Exception as error:
                    self._on_failure(error)
        self._on_idle()

    def _next(self) -> _Subscription | None:
        """The subscription that is furthest behind, once there is an event for it."""
        with self._inbox.changed:
            while True:
                slowest = min(self._subscriptions, key=lambda s: s.position)
                if slowest.position < len(self._events):
                    return slowest
                if self._events and isinstance(self._events[-1], RunFinish):
                    self._is_active = False
                    return None
                self._inbox.changed.wait()

    def _call(self, handler: Handler, event: Event) -> None:
        result = handler(event)
        if inspect.isawaitable(result):
            awaitable: Awaitable[object] = result
            waiting = self._inbox.on_users_loop(lambda: awaitable)
            asyncio.run_coroutine_threadsafe(waiting, engine_loop()).result()
