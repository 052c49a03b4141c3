"""A `#!sys.daemon` body: a server that starts when first needed, and ends with its client."""

import asyncio
import re
import socket
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from gptmagic.errors import ToolError
from gptmagic.language.program import Link, Tool
from gptmagic.runtime.processes import Process, running
from gptmagic.runtime.shell import plain_lines, with_script, without_folder
from gptmagic.tools.base import Body, CallKind, Invocation
from gptmagic.tools.command import Command
from gptmagic.tools.environment import tool_environment
from gptmagic.tools.installation import Tail
from gptmagic.tools.scripts import scripts_of

_HOST = "127.0.0.1"
_FIRST_LINE = re.compile(r"#!\s*sys\.daemon\b[ \t]*(?:\(\s*path\s*=\s*/?([^)\s]*)\s*\))?(.*)")
_POLL_SECONDS = 0.02


class Daemon(Body):
    """Makes sure that the server is up. Only a start asks for approval."""

    kind = CallKind.SERVICE

    @staticmethod
    def is_body_of(tool: Tool) -> bool:
        return bool(_FIRST_LINE.match(tool.definition.instructions))

    def uses(self, call: Invocation) -> dict[str, str]:
        return scripts_of(call, call.tool.definition.instructions)

    async def run(self, call: Invocation) -> str:
        server = call.services.get(Daemons).server_of(call.tool)
        async with server.lock:
            if not await server.is_running(call, call.tool):
                await server.start(call)
        return server.ready_url


async def daemon_origin(call: Invocation, link: Link) -> str:
    """Where the daemon listens. Starting it is a call of its own, with its own credentials."""
    server = call.services.get(Daemons).server_of(link.tool)
    if not await server.is_running(call, link.tool):
        await call.delegate(replace(link, tool=replace(link.tool, native=Daemon())), "")
    return server.origin


class Daemons:
    """A client's servers. A tool has one, however often its cell is edited and run."""

    def __init__(self) -> None:
        self._servers: dict[object, DaemonProcess] = {}

    def server_of(self, tool: Tool) -> "DaemonProcess":
        place = tool.source and tool.source.label
        return self._servers.setdefault((place, tool.name.lower()), DaemonProcess())

    async def aclose(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers.values()))


class DaemonProcess:
    """One daemon's process, if it has been started."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._process: Process | None = None
        self._identity: object = None
        self._scripts: dict[str, str] = {}
        self._port = 0
        self._ready_path = ""

    @property
    def origin(self) -> str:
        return f"http://{_HOST}:{self._port}"

    @property
    def ready_url(self) -> str:
        return f"{self.origin}/{self._ready_path}"

    async def is_running(self, call: Invocation, tool: Tool) -> bool:
        """Whether the daemon is alive, listens, and came from this definition and these scripts."""
        if not self._process or self._process.exited.is_set() or self._identity != _identity(tool):
            return False
        scripts = scripts_of(call, tool.definition.instructions, tool)
        if any(scripts.get(name, old) != old for name, old in self._scripts.items()):
            return False
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(_HOST, self._port), 1)
        except OSError as error:
            return not isinstance(error, ConnectionRefusedError)  # a busy server is slow to accept
        writer.close()
        return True

    async def start(self, call: Invocation) -> None:
        first_line, _, script = call.tool.definition.instructions.partition("\n")
        _, path, command_line, _ = _FIRST_LINE.split(first_line)
        command = Command(command_line.strip(), script)
        await call.approve(replace(command.approval(call), input=""))
        await self.stop()
        self._scripts = scripts_of(call, call.tool.definition.instructions)
        self._port, self._ready_path = _free_port(), path or ""
        ports = dict.fromkeys(["PORT", "GPTSCRIPT_PORT"], str(self._port))
        async with AsyncExitStack() as stack:
            python, env = await command.interpreter(call, tool_environment(call) | ports)
            words, scratch = stack.enter_context(with_script(command.words(env, python), script))
            tail = Tail()
            process = await stack.enter_async_context(
                running(words, tail.add, env=env, folder=call.folder, stdin=True, merge_stderr=True)
            )
            if trouble := await self._wait_until_ready(call, process):
                await stack.aclose()
                said = without_folder(plain_lines(str(tail)), scratch)
                raise ToolError(f"The daemon {call.tool.name} {trouble}\n{said}".strip())
            self._stack = stack.pop_all()
        self._process, self._identity = process, _identity(call.tool)

    async def stop(self) -> None:
        self._process = None
        await self._stack.aclose()

    async def _wait_until_ready(self, call: Invocation, process: Process) -> str | None:
        """What went wrong, if the server did not get ready."""
        import httpx2

        with suppress(TimeoutError):
            async with (
                asyncio.timeout(call.options.service_timeout),
                httpx2.AsyncClient(trust_env=False, timeout=None) as http,
            ):
                while not process.exited.is_set():
                    with suppress(httpx2.HTTPError):
                        async with http.stream("GET", self.ready_url) as response:
                            if response.status_code == httpx2.codes.OK:
                                return None
                    await asyncio.sleep(_POLL_SECONDS)
                return f"ended with exit status {process.exit_code} before it was ready."
        limit = call.options.limit("service_timeout")
        return f"did not answer 200 at /{self._ready_path} on its PORT in time. {limit}"


def _identity(tool: Tool) -> object:
    return tool.definition, tool.source and tool.source.folder


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])
