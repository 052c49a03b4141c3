"""Rate limits: when a server is busy, all requests to it slow down, and speed up again."""

import asyncio
import heapq
import itertools
import math
import time
from collections.abc import Awaitable, Callable

from gptmagic.models.failures import GATEWAY_ERRORS, HTTPFailure, requested_wait
from gptmagic.models.messages import Channel, Listener, Reply

# Most limits are counted by the minute, so a server that refuses for longer will not recover.
_PATIENCE_SECONDS = 60
_PATIENCE_WITH_A_GATEWAY_SECONDS = 5
_LONGEST_WAIT_SECONDS = 120
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.25, 15


class Throttle:
    """Limits the requests under way at one endpoint, to as many as it has been seen to take.

    A refusal lowers the limit to the number that the server is still working on, which may be
    none, and holds it there for the wait that the server names. Then it grows, ever faster.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._cause = "Rate limit"
        self._limit = math.inf
        self._active = 0
        self._numbers = itertools.count()
        self._queue: list[tuple[int, asyncio.Future[None]]] = []  # a heap: the oldest goes first
        self._hold: asyncio.TimerHandle | None = None
        self._backoff = _FIRST_BACKOFF_SECONDS
        self._step = 1
        self._answers_at_limit = 0
        self._progressed_at = self._refused_at = -math.inf

    async def send(
        self, request: Callable[[], Awaitable[Reply]], listener: Listener, timeout: float
    ) -> Reply:
        """The reply to `request`, which is repeated for as long as the server makes progress."""
        number, started = next(self._numbers), time.monotonic()
        while True:
            await self._enter(number, listener)
            try:
                reply = await request()
            except HTTPFailure as failure:
                if not failure.is_busy or failure.is_spent or failure.is_about_the_input:
                    raise
                wait = requested_wait(failure)
                stalled = time.monotonic() - max(started, self._progressed_at)
                if wait > min(timeout, _LONGEST_WAIT_SECONDS):
                    raise
                if stalled > min(timeout, _patience(failure)) and self._active == 1:
                    failure.advice = f"The server has refused every request for {stalled:.0f} s."
                    raise
                self._cause = "Rate limit" if failure.status == 429 else "Overload"
                wait = wait or _FIRST_BACKOFF_SECONDS
                self._announce(listener)
                self._slow_down(wait)
            else:
                self._speed_up()
                return reply
            finally:
                self._active -= 1
                self._admit()
            listener.report(self._waiting(wait), Channel.STATUS)
            await asyncio.sleep(wait)

    async def _enter(self, number: int, listener: Listener) -> None:
        if self._active < self._limit:
            self._active += 1
            return
        listener.report(self._waiting(), Channel.STATUS)
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (number, turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # its turn came just as it was stopped
                self._active -= 1
                self._admit()
            raise

    def _admit(self) -> None:
        while self._queue and self._active < self._limit:
            _, turn = heapq.heappop(self._queue)
            if not turn.cancelled():
                self._active += 1
                turn.set_result(None)

    def _announce(self, listener: Listener) -> None:
        """A status passes, so one notice stays to tell why many requests took so long."""
        if self._active > 1:
            if time.monotonic() - self._refused_at > _PATIENCE_SECONDS:
                state = "was overloaded" if self._cause == "Overload" else "has a rate limit"
                notice = f"{self._name} {state}, so requests to it had to wait."
                listener.report(notice, Channel.NOTICE)
            self._refused_at = time.monotonic()

    def _slow_down(self, wait: float) -> None:
        loop = asyncio.get_running_loop()
        self._limit = min(self._limit, self._active - 1)
        self._step, self._answers_at_limit = 1, 0
        until = loop.time() + wait
        if self._hold:
            until = max(until, self._hold.when())
            self._hold.cancel()
        else:
            until = max(until, loop.time() + self._backoff)
            self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF_SECONDS)
        self._hold = loop.call_at(until, self._end_hold)

    def _end_hold(self) -> None:
        self._hold = None
        self._limit += 1
        self._admit()

    def _speed_up(self) -> None:
        self._progressed_at, self._backoff = time.monotonic(), _FIRST_BACKOFF_SECONDS
        if not self._hold:
            self._answers_at_limit += 1
            if self._answers_at_limit >= self._limit:
                self._limit += self._step
                self._step, self._answers_at_limit = 2 * self._step, 0

    def _waiting(self, wait: float = 0) -> str:
        if self._hold and not self._limit:
            wait = max(wait, self._hold.when() - asyncio.get_running_loop().time())
        how_long = f"{math.ceil(wait)} s" if wait else "for a turn"
        return f"{self._cause} at {self._name}: waiting {how_long}."


def _patience(failure: HTTPFailure) -> float:
    is_doubtful = failure.status in GATEWAY_ERRORS and not requested_wait(failure)
    return _PATIENCE_WITH_A_GATEWAY_SECONDS if is_doubtful else _PATIENCE_SECONDS
