"""Servers that stay connected from one run to the next, and are connected again if they die."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from gptmagic.errors import ToolError
from gptmagic.language.reference import compact_json
from gptmagic.models.messages import Channel, split_attachments
from gptmagic.options import Options
from gptmagic.tools.base import Invocation
from gptmagic.tools.credentials import CredentialStore
from gptmagic.tools.http import Web
from gptmagic.tools.mcp.config import Address, HttpConfig, Program
from gptmagic.tools.mcp.transports import Http, Pipes
from gptmagic.tools.scripts import scripts_of

T = TypeVar("T")
_Request = Callable[[Client, asyncio.Timeout], Awaitable[T]]
_SECONDS_TO_CLOSE = 3.0


class Connection:
    """A session, held by a task of its own because one task must both enter and leave it."""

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


class McpServer:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.scripts: dict[str, str] = {}  # the digests of the code that it was started from
        self._name = ""
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()

    async def describe(self, call: Invocation) -> tuple[str, list[types.Tool]]:
        """The server's instructions and its tools, as they are now. An edited one starts anew."""

        async def ask(client: Client, _: asyncio.Timeout) -> tuple[str, list[types.Tool]]:
            return client.instructions or "", await _list_tools(client)

        self._name = call.tool.name
        if isinstance(self.address, Program):
            scripts = scripts_of(call, " ".join(f'"{word}"' for word in self.address.command))
            async with self._connecting:
                # The names of the scripts depend on the folder of the program that asks.
                if sorted(scripts.values()) != sorted(self.scripts.values()):
                    await self.close()
                self.scripts = scripts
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
        """Send a request, and retry it only if that cannot repeat an effect."""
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
            connection = self._connection = Connection(self.address, call.options)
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
        if isinstance(self.address, HttpConfig):
            store, sent = call.services.get(CredentialStore), self.address.variables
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


# Failures are raised. Without a handler, the SDK would print each with a traceback as well.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


def reason(error: BaseException) -> str:
    """The message of a failure, which the SDK's task groups may have wrapped."""
    if isinstance(error, BaseExceptionGroup):
        return reason(error.exceptions[0])
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return f"its answer does not follow the protocol ({place}: {first['msg']})"
    return str(error).strip().rstrip(".") or type(error).__name__


def present(result: types.CallToolResult, call: Invocation) -> str:
    """The result's text, then a `data:` line for each image, which the trace shows too."""
    texts, images = [], []
    for block in result.content:
        part = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(part, types.TextContent | types.TextResourceContents):
            texts.append(part.text)
        elif isinstance(part, types.ResourceLink):
            texts.append(f"{part.name}: {part.uri}")
        else:
            data = part.blob if isinstance(part, types.BlobResourceContents) else part.data
            data = "".join(data.split())
            if (
                part.mime_type
                and split_attachments(line := f"data:{part.mime_type};base64,{data}")[1]
            ):
                images.append(line)
                call.display({part.mime_type: data})
            else:
                texts.append(f"[{part.mime_type or 'binary'} content, which cannot be shown]")
    if not texts and result.structured_content is not None:
        texts.append(compact_json(result.structured_content))
    if result.is_error:
        raise ToolError("\n".join(texts) or f"{call.tool.name} failed, and gave no reason.")
    return "\n".join([*texts, *images])
