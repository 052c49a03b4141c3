"""The two ways to a server: the pipes of a process, and streamable HTTP."""

import asyncio
import math
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectSendStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from gptmagic.errors import ToolError
from gptmagic.options import Options
from gptmagic.runtime.masking import start_of
from gptmagic.runtime.processes import Process, running
from gptmagic.tools.mcp.config import HttpConfig, Program

_KEPT_OUTPUT = 4000
_SECONDS_TO_LEAVE = 0.5
# Colours and cursor movements, and the links that rich writes.
_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
Streams = tuple[Any, Any]


class Transport(ABC):
    """One use of a server. `ended` is set by whichever side is done with it first.

    `status` is that of the last HTTP request, if there was one.
    """

    def __init__(self, options: Options) -> None:
        self.ended = asyncio.Event()
        self.status = 0
        self._options = options

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Streams]:
        """The streams that the SDK reads and writes."""

    @property
    @abstractmethod
    def evidence(self) -> str:
        """What was seen outside the protocol that may explain a failure."""

    @property
    def _too_long(self) -> str:
        return f"Its answer is too long. {self._options.limit('max_result')}"


class Pipes(Transport):
    """A server's standard streams. The SDK's transport would outlive a killed kernel."""

    def __init__(self, program: Program, options: Options) -> None:
        super().__init__(options)
        self._program = program
        self._inbox, self._messages = anyio.create_memory_object_stream[SessionMessage](math.inf)
        self._line = bytearray()
        self._unanswered = 0
        self._other_output = b""
        self._fate = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        program = self._program
        env = program.inherited | dict(program.env)
        with self._inbox, self._messages:
            async with running(
                program.command, self._receive, env=env, folder=program.folder, stdin=True
            ) as process:
                watcher = asyncio.create_task(self._watch(process))
                try:
                    yield self._messages, _Input(process)
                    process.send(b"", close=True)
                    await asyncio.wait([watcher], timeout=_SECONDS_TO_LEAVE)
                finally:
                    watcher.cancel()

    @property
    def evidence(self) -> str:
        unfinished = start_of(self._line.decode(errors="replace"), _KEPT_OUTPUT)
        output = self._other_output.decode(errors="replace") + unfinished
        output = _TERMINAL_CODE.sub("", output).strip()
        return f"{self._fate}\nIt wrote:\n{output}".strip() if output else self._fate

    async def _watch(self, process: Process) -> None:
        await process.exited.wait()
        await process.stop()  # its last words may still be in the pipes
        self._fate = self._fate or f"It exited with status {process.exit_code}."
        self._inbox.close()
        self.ended.set()

    def _receive(self, pipe: int, data: bytes) -> bool:
        if pipe != 1:
            self._keep(data)
            return False
        self._unanswered += len(data)
        self._line += data
        if b"\n" in data:
            *lines, self._line = self._line.split(b"\n")
            self._keep(b"".join(line + b"\n" for line in lines if not self._deliver(line)))
        if flooded := self._unanswered > self._options.max_result:
            self._fate = self._too_long
        return flooded

    def _deliver(self, line: bytearray) -> bool:
        """Whether `line` is a message. Many servers print a banner or a log among them."""
        if b"jsonrpc" not in line or len(line) > self._options.max_result:
            return False
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
            self._inbox.send_nowait(SessionMessage(message))
        except (ValueError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            return False
        self._unanswered = len(self._line)
        return True

    def _keep(self, output: bytes) -> None:
        kept = self._other_output + output
        # Whole lines only, since half a secret would not be masked.
        is_long = len(kept) > _KEPT_OUTPUT
        self._other_output = kept[-_KEPT_OUTPUT:].partition(b"\n")[2] if is_long else kept


class _Input(ObjectSendStream[SessionMessage]):
    def __init__(self, process: Process) -> None:
        self._process = process

    async def send(self, item: SessionMessage) -> None:
        if self._process.exited.is_set():
            raise anyio.BrokenResourceError
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self._process.send(f"{line}\n".encode())

    async def aclose(self) -> None:
        """Do nothing, since the process owns the pipe."""


class Http(Transport):
    """Streamable HTTP. Redirects stay within the origin, so the headers go nowhere else."""

    def __init__(self, endpoint: HttpConfig, options: Options) -> None:
        super().__init__(options)
        self._endpoint = endpoint
        self._refusal = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        client = httpx2.AsyncClient(
            headers=self._endpoint.headers, timeout=None, event_hooks={"response": [self._inspect]}
        )
        async with (
            client,
            streamable_http_client(
                self._endpoint.url, http_client=client, max_sse_event_size=self._options.max_result
            ) as streams,
        ):
            yield streams

    @property
    def evidence(self) -> str:
        return self._refusal

    async def _inspect(self, response: httpx2.Response) -> None:
        """Note an error's status and limit a plain JSON answer. The SDK does neither."""
        if response.request.method == "POST":
            self.status = response.status_code
            status = f"It answered {response.status_code} {response.reason_phrase}."
            self._refusal = status if response.is_error else ""
        if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream, self._options.max_result, self._too_long)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, room: int, complaint: str) -> None:
        self._stream = stream
        self._room = room
        self._complaint = complaint

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._room -= len(chunk)
            if self._room < 0:
                raise ToolError(self._complaint)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
