"""Servers that stay connected from one run to the next, and are connected again if they die."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from gptmagic.errors import ToolError
from gptmagic.models.messages import Channel
from gptmagic.tools.base import Invocation
from gptmagic.tools.credentials import CredentialStore
from gptmagic.tools.http import Web
from gptmagic.tools.mcp.config import Address, HttpConfig
from gptmagic.tools.mcp.connection import Connection, reason

T = TypeVar("T")
_Request = Callable[[Client, asyncio.Timeout], Awaitable[T]]


class McpServer:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._name = ""
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()

    async def describe(self, call: Invocation) -> tuple[str, list[types.Tool]]:
        """The server's instructions and its tools, as they are now."""

        async def ask(client: Client, _: asyncio.Timeout) -> tuple[str, list[types.Tool]]:
            return client.instructions or "", await _list_tools(client)

        self._name = call.tool.name
        try:
            return await self._send(call, ask, repeatable=True)
        except ToolError:
            await self.close()  # one that cannot even list its tools gets a fresh start
            raise

    async def call_tool(self, call: Invocation, name: str) -> types.CallToolResult:
        async def ask(client: Client, silence: asyncio.Timeout) -> types.CallToolResult:
            async def report(progress: float, total: float | None, message: str | None) -> None:
                with suppress(RuntimeError):  # the call is over
                    now = asyncio.get_running_loop().time()
                    silence.reschedule(now + call.options.service_timeout)
                    steps = f"{progress:g} of {total:g}" if total else f"{progress:g}"
                    call.report(message or steps, Channel.STATUS)

            return await client.call_tool(name, call.arguments, progress_callback=report)

        return await self._send(call, ask, repeatable=False)

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _send(self, call: Invocation, request: _Request[T], *, repeatable: bool) -> T:
        """A request is sent again only if that cannot make anything happen twice."""
        may_retry = self._connection is not None
        while True:
            connection = await self._connect(call)
            try:
                async with asyncio.timeout(call.options.service_timeout) as silence:
                    return await request(await connection.client(), silence)
            except (ConnectionClosedError, SessionNotFoundError) as error:
                await connection.close()
                if not (may_retry and (repeatable or isinstance(error, SessionNotFoundError))):
                    raise await self._failure(call, connection, error) from None
                may_retry = False
            except Exception as error:
                raise await self._failure(call, connection, error) from None

    async def _connect(self, call: Invocation) -> Connection:
        async with self._connecting:
            if self._connection and not self._connection.is_over:
                return self._connection
            await self.close()
            call.services.get(Web).keep_out_of_log(call.secrets)
            call.report(f"Connecting to {self._name}", Channel.STATUS)
            connection = self._connection = Connection(self._address, call.options)
            try:
                async with asyncio.timeout(call.options.service_timeout):
                    await connection.client()
            except asyncio.CancelledError:
                await connection.close()
                raise
            except Exception as error:
                await connection.close()
                raise await self._failure(call, connection, error) from None
            return connection

    async def _failure(
        self, call: Invocation, connection: Connection, error: Exception
    ) -> ToolError:
        if isinstance(error, TimeoutError):
            problem = f"did not answer in time. {call.options.limit('service_timeout')}"
        else:
            problem = f"failed: {reason(connection.failure or error)}."
        evidence = connection.transport.evidence
        if isinstance(self._address, HttpConfig):
            store, sent = call.services.get(CredentialStore), self._address.variables
            evidence += f" {await store.refused(call, connection.transport.status, sent)}"
        return ToolError(f"The MCP server {self._name} {problem}\n{evidence}".strip())


class Servers:
    """The service that holds a client's servers."""

    def __init__(self) -> None:
        self._servers: dict[Address, McpServer] = {}

    def at(self, address: Address) -> McpServer:
        return self._servers.setdefault(address, McpServer(address))

    async def aclose(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers.values()))


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    page = await client.list_tools()
    tools = {tool.name: tool for tool in page.tools}
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools.update((tool.name, tool) for tool in page.tools)
    return list(tools.values())
