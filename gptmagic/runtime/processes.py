"""Child processes that never outlive their call, or the kernel."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from gptmagic.errors import ToolError

_GRACE_SECONDS = 1.0
# Its input closes when this process ends, however that happens.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'

# Gets each piece of output, with 1 or 2 for its pipe. A true result kills the command.
OutputHandler = Callable[[int, bytes], object]


class Process(asyncio.SubprocessProtocol):
    """A running command."""

    transport: asyncio.SubprocessTransport

    def __init__(self, on_output: OutputHandler) -> None:
        self._on_output = on_output
        self.exited = asyncio.Event()
        self._drained = asyncio.Event()

    @property
    def exit_code(self) -> int | None:
        return self.transport.get_returncode()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self._on_output(fd, data):
            self.kill()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    def send(self, data: bytes, *, close: bool = False) -> None:
        pipe = self.transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(data)
        if close:
            pipe.close()

    def kill(self) -> None:
        """End the command and all that it started, at once."""
        if sys.platform == "win32":
            pid = str(self.transport.get_pid())
            subprocess.run(["taskkill", "/F", "/T", "/PID", pid], capture_output=True)
        else:
            self._signal(signal.SIGKILL)

    async def stop(self) -> None:
        """Ask the command to end, then make it, and read what is left in its pipes."""
        try:
            if not self.exited.is_set() and sys.platform != "win32":
                self._signal(signal.SIGTERM)
                await _briefly(self.exited)
        finally:
            self.kill()
            try:
                await _briefly(self._drained)
            finally:
                self.transport.close()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.transport.get_pid(), number)


@asynccontextmanager
async def running(
    command: Sequence[str],
    on_output: OutputHandler,
    *,
    env: Mapping[str, str],
    folder: Path,
    stdin: bool = False,
    merge_stderr: bool = False,
) -> AsyncIterator[Process]:
    """Run `command` in a process group of its own, which is ended on the way out."""
    process = Process(on_output)
    starting = asyncio.ensure_future(
        asyncio.get_running_loop().subprocess_exec(
            lambda: process,
            *command,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
            env=env,
            cwd=folder,
            start_new_session=True,
        )
    )
    try:
        await asyncio.shield(starting)
    except asyncio.CancelledError:
        # Left to asyncio, a cancelled start would end the command but not its children.
        with suppress(OSError, ValueError):
            await starting
            await process.stop()
        raise
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot run {command[0]}: {error}") from None
    watchdog = None
    try:
        watchdog = _start_watchdog(process.transport.get_pid())
        yield process
    finally:
        try:
            await process.stop()
        finally:
            if watchdog:
                watchdog.kill()
                watchdog.communicate()


def _start_watchdog(group: int) -> subprocess.Popen[bytes] | None:
    if sys.platform == "win32":
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    )


async def _briefly(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_GRACE_SECONDS):
            await event.wait()
