"""Child processes that never outlive their call, or the kernel."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any

from gptmagic.errors import ToolError
from gptmagic.runtime import process_tree, windows
from gptmagic.runtime.forking import close_in_forked_child
from gptmagic.runtime.stopping import GRACE_SECONDS, end_processes

# Gets each piece of output, with 1 or 2 for its pipe. A true result kills the command.
OutputHandler = Callable[[int, bytes], object]

# Its input closes when this process ends, however that happens.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"; exec "$@"'


class _Group:
    """A command's process group, and those of its descendants that have left it."""

    def __init__(self, pid: int, mark: str) -> None:
        self._pid = pid
        self._mark = mark
        kill_marked = [sys.executable, "-P", process_tree.__file__, mark]
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(pid), *kill_marked],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=_helper_variables(),
            start_new_session=True,
        )
        _keep_input_private(self._watchdog)

    async def terminate(self) -> None:
        try:
            await end_processes(process_tree.marked_processes(self._mark, self._pid))
        finally:  # any that they have started since
            process_tree.kill(process_tree.marked_processes(self._mark, self._pid))

    def kill(self) -> None:
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)

    def close(self) -> None:
        self._watchdog.kill()
        self._watchdog.communicate()


class Process(asyncio.SubprocessProtocol):
    """A running command."""

    transport: asyncio.SubprocessTransport

    def __init__(self, on_output: OutputHandler) -> None:
        self.mark = process_tree.new_mark()
        self.exited = asyncio.Event()
        self._on_output = on_output
        self._drained = asyncio.Event()
        self._family: _Group | windows.Job | None = None

    @property
    def exit_code(self) -> int | None:
        return self.transport.get_returncode()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport = transport
        if stdin := transport.get_pipe_transport(0):
            close_in_forked_child(self, stdin.get_extra_info("pipe"))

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

    def adopt(self) -> None:
        """Take charge of the command, and of all that it will start."""
        pid = self.transport.get_pid()
        self._family = windows.Job(pid) if sys.platform == "win32" else _Group(pid, self.mark)

    def kill(self) -> None:
        """End the command and its children at once."""
        if self._family:
            self._family.kill()

    async def stop(self) -> None:
        """Ask the command to end, then make it, and read what is left in its pipes.

        One that has ended by itself may leave a child that it has put in a session of its own.
        """
        try:
            if self._family and not self.exited.is_set():
                await self._family.terminate()
        finally:
            self.kill()
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(GRACE_SECONDS):
                        await self._drained.wait()
            finally:
                self.transport.close()
                if family := self._family:
                    self._family = None
                    family.close()


@asynccontextmanager
async def running(
    command: Sequence[str] | str,
    on_output: OutputHandler,
    *,
    env: Mapping[str, str],
    folder: Path,
    stdin: bool = False,
    merge_stderr: bool = False,
) -> AsyncIterator[Process]:
    """Run a program's words, or a line for the system's shell. It is ended on the way out."""
    process = Process(on_output)
    starting = asyncio.create_task(
        _start(
            process,
            command,
            {**env, process_tree.MARK: process.mark},
            folder,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
        )
    )
    try:
        await asyncio.shield(starting)
    except asyncio.CancelledError:
        # Left to asyncio, a cancelled start would end the command but not its children.
        with suppress(ToolError):
            await starting
            await process.stop()
        raise
    try:
        yield process
    finally:
        await process.stop()


async def _start(
    process: Process, command: Sequence[str] | str, env: dict[str, str], folder: Path, **pipes: int
) -> None:
    loop = asyncio.get_running_loop()
    name = "the shell" if isinstance(command, str) else command[0]
    # A kernel's Interrupt goes to its whole process group, which the command must therefore leave.
    settings: dict[str, Any] = {"env": env, "cwd": folder, "start_new_session": True, **pipes}
    if sys.platform == "win32":
        settings["env"] = env = windows.environment(env)
        settings["creationflags"] = windows.CREATION_FLAGS
        if isinstance(command, str):
            command = windows.shell_line(command)
        else:
            command = windows.command_line(command, env, folder)
    try:
        if isinstance(command, str):
            await loop.subprocess_shell(lambda: process, command, **settings)
        else:
            await loop.subprocess_exec(lambda: process, *command, **settings)
        try:
            process.adopt()
        except OSError:
            process.transport.close()
            raise
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot run {name}: {error}") from None


def start_module(
    module: str, *arguments: str, log: IO[bytes], variables: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """Start one of our modules, with pipes. It ends with this process: see `wait_for_parent`."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env={**os.environ, **variables, **_helper_variables()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
        creationflags=windows.CREATION_FLAGS if sys.platform == "win32" else 0,
    )
    if sys.platform == "win32":
        weakref.finalize(process, windows.Job(process.pid).close)
    _keep_input_private(process)
    return process


def wait_for_parent() -> None:
    """In a module that `start_module` started: block for as long as the parent lives."""
    if sys.platform == "win32":
        threading.Event().wait()  # its job ends it; a blocked read would hang the loading of a DLL
    else:
        sys.stdin.read()


def _keep_input_private(helper: subprocess.Popen[bytes]) -> None:
    """A helper takes the end of its input for the end of this process."""
    assert helper.stdin
    close_in_forked_child(helper, helper.stdin)


def _helper_variables() -> dict[str, str]:
    """A helper imports from where this process does, but not from the notebook's folder."""
    path = os.pathsep.join(filter(None, map(str, sys.path)))
    return {"PYTHONPATH": path, process_tree.MARK: process_tree.new_mark()}
