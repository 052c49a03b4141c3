"""One session with a server, from its handshake to its end."""

import asyncio
import logging

from mcp import Client
from pydantic import ValidationError

from gptmagic.options import Options
from gptmagic.tools.mcp.config import Address, Program
from gptmagic.tools.mcp.transports import Http, Pipes

_SECONDS_TO_CLOSE = 3.0

# Failures are raised. Without a handler, the SDK would print each with a traceback as well.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    """A task of its own holds the session, as the task that enters it must also leave it."""

    def __init__(self, address: Address, options: Options) -> None:
        self.transport = (
            Pipes(address, options) if isinstance(address, Program) else Http(address, options)
        )
        self.failure: Exception | None = None
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._holder = asyncio.create_task(self._hold())
        self._holder.add_done_callback(lambda _: self._settled.set())

    @property
    def is_over(self) -> bool:
        return self.transport.ended.is_set() or self._holder.done()

    async def client(self) -> Client:
        """Wait for the handshake."""
        await self._settled.wait()
        if self._client is None:
            raise self.failure or ConnectionError("the connection was closed")
        return self._client

    async def close(self) -> None:
        self.transport.ended.set()
        if self._client:
            await asyncio.wait([self._holder], timeout=_SECONDS_TO_CLOSE)
        self._holder.cancel()
        await asyncio.wait([self._holder], timeout=_SECONDS_TO_CLOSE)

    async def _hold(self) -> None:
        try:
            async with Client(
                self.transport.open(), cache=None, validate_tool_results=False
            ) as self._client:
                self._settled.set()
                await self.transport.ended.wait()
        except Exception as error:
            self.failure = error


def reason(error: BaseException) -> str:
    """The words for a failure, which the SDK's task groups may have wrapped."""
    if isinstance(error, BaseExceptionGroup):
        return reason(error.exceptions[0])
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return f"its answer does not follow the protocol ({place}: {first['msg']})"
    return str(error).strip().rstrip(".") or type(error).__name__
