"""Things that outlive a run and end with its client: connections, servers, credentials."""

import asyncio
from typing import Protocol, TypeVar, cast

from gptmagic.runtime.forking import abandon, reset_in_forked_child
from gptmagic.runtime.threads import engine_loop


class Service(Protocol):
    async def aclose(self) -> None: ...


S = TypeVar("S", bound=Service)


class Services:
    """One instance of each service class, made when it is first needed in each process."""

    def __init__(self) -> None:
        self._instances: dict[type, Service] = {}
        self._slots: dict[tuple[str, int], asyncio.Semaphore] = {}
        reset_in_forked_child(self, Services._leave_to_parent)

    @property
    def are_in_use(self) -> bool:
        return bool(self._instances)

    def get(self, kind: type[S]) -> S:
        if kind not in self._instances:
            self._instances[kind] = kind()
        return cast(S, self._instances[kind])

    def slots(self, purpose: str, count: int) -> asyncio.Semaphore:
        """The semaphore that all runs share which allow `count` of something at once."""
        return self._slots.setdefault((purpose, count), asyncio.Semaphore(count))

    async def aclose(self) -> None:
        while self._instances:
            await self._instances.popitem()[1].aclose()

    def close_soon(self) -> None:
        """From any thread, and without waiting."""
        if self.are_in_use:
            asyncio.run_coroutine_threadsafe(self.aclose(), engine_loop())

    def _leave_to_parent(self) -> None:
        abandon(self._instances, self._slots)
        self._instances, self._slots = {}, {}
