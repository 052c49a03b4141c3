"""What only Windows needs: job objects, its way to start a program, and hearing interrupts."""

import atexit
import ctypes
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import wintypes
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import psutil

from gptmagic.errors import ToolError

# Suspended until it is in its job, and with a hidden console, which Ctrl-C does not reach.
CREATION_FLAGS = 0x4 | 0x8000000
_PROCESS_TERMINATE_AND_SET_QUOTA = 0x0101
_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_listeners: list[Callable[[], object]] = []


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", wintypes.LARGE_INTEGER * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits", ctypes.c_size_t * 4),
    )


class Job:
    """Holds a suspended process, which it resumes, and all that this starts.

    Windows ends them when the job is closed, or when this process ends in any way.
    """

    def __init__(self, pid: int) -> None:
        system = _kernel32()
        self._handle = wintypes.HANDLE(system.CreateJobObjectW(None, None))
        process = wintypes.HANDLE(system.OpenProcess(_PROCESS_TERMINATE_AND_SET_QUOTA, 0, pid))
        limits = _ExtendedLimits(_BasicLimits(flags=_KILL_ON_JOB_CLOSE))
        setting = _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
        try:
            if not (
                system.SetInformationJobObject(self._handle, *setting)
                and system.AssignProcessToJobObject(self._handle, process)
            ):
                raise OSError("Windows refused to put it in a job object")
            psutil.Process(pid).resume()
        except BaseException:
            self.close()
            raise
        finally:
            system.CloseHandle(process)

    async def terminate(self) -> None:
        """A program without a window cannot be asked to end."""
        self.kill()

    def kill(self) -> None:
        _kernel32().TerminateJobObject(self._handle, 1)

    def close(self) -> None:
        _kernel32().CloseHandle(self._handle)


@cache
def _kernel32() -> Any:
    library: Any = None
    if sys.platform == "win32":
        library = ctypes.WinDLL("kernel32")
        library.CreateJobObjectW.restype = library.OpenProcess.restype = wintypes.HANDLE
    return library


def environment(env: Mapping[str, str]) -> dict[str, str]:
    """Each name once, whatever its case, with what any program needs to start and write UTF-8."""
    needed = {name: os.environ[name] for name in ("SYSTEMROOT", "COMSPEC") if name in os.environ}
    return {"PYTHONUTF8": "1", **needed, **{name.upper(): value for name, value in env.items()}}


def shell_line(line: str) -> str:
    """A line for cmd, which would otherwise write in the console's old code page."""
    return f'"%SYSTEMROOT%\\System32\\chcp.com" 65001 >nul & {line}'


def command_line(words: Sequence[str], env: Mapping[str, str], folder: Path) -> list[str] | str:
    """`words` with the program looked up. For a batch file, such as npx, it is a line for cmd."""
    name, *arguments = words
    if name.startswith("/") and PurePosixPath(name).parent.name == "bin":
        name = PurePosixPath(name).name
    if name == "env" and arguments:
        name, *arguments = arguments
    program = git_shell(name, env) if name in {"sh", "bash"} else _find(name, env, folder) or name
    if not program.lower().endswith((".bat", ".cmd")):
        return [program, *arguments]
    if any(re.search(r'["%\r\n]', argument) for argument in arguments):
        raise ToolError(
            f'Cannot run {name}: Windows would read a ", a % or a line break in the arguments of '
            "a batch file as a command. Pass that text in an environment variable."
        )
    return " ".join(f'"{word}"' for word in [program, *arguments])


def _find(name: str, env: Mapping[str, str], folder: Path | None = None) -> str | None:
    """Unlike Windows itself, this follows the command's own PATH, and not the current folder."""
    places = [Path(place) for place in env.get("PATH", "").split(os.pathsep) if place]
    if folder and re.search(r"[\\/]", name):
        places = [folder]
    endings = (".exe", ".com", ".cmd", ".bat")
    names = [name] if name.lower().endswith(endings) else [name + ending for ending in endings]
    files = (str(place / name) for place in places for name in names)
    return next(filter(os.path.isfile, files), None)


def git_shell(name: str, env: Mapping[str, str]) -> str:
    """The `bash` on the PATH is usually that of WSL, which sees other files and variables."""
    git = _find("git", env)
    homes = [
        *(Path(git).parents[1:3] if git else ()),
        Path(env.get("PROGRAMFILES", r"C:\Program Files"), "Git"),
        Path(env.get("LOCALAPPDATA", Path.home() / "AppData/Local"), "Programs/Git"),
    ]
    for home in homes:
        if (shell := home / "bin" / f"{name}.exe").is_file():
            return str(shell)
    raise ToolError(
        f"Windows has no {name}. Write #!python3 and a Python script, which runs everywhere, "
        "or install Git for Windows, whose shell is then used."
    )


@cache
def executable_for(script: Path, name: str) -> Path:
    """A program that runs a Python `script`. Unlike a batch file, it mangles no argument."""
    from distlib.scripts import ScriptMaker

    folder = Path(tempfile.mkdtemp(prefix="gptmagic_bin-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    maker = ScriptMaker(None, str(folder))
    maker.variants = {""}
    maker.script_template = f"import runpy; runpy.run_path({str(script)!a}, run_name='__main__')"
    maker.script_template = maker.script_template.replace("%", "%%")
    return Path(maker.make(f"{name} = script:main", {"interpreter_args": ["-I", "-S"]})[0])


@contextmanager
def hearing_interrupts(listener: Callable[[], object]) -> Iterator[None]:
    """Call `listener` on an interrupt, which on Windows does not wake a blocked main thread."""
    previous = signal.set_wakeup_fd(_wakeup_socket().fileno())
    try:
        _listeners.append(listener)
        yield
    finally:
        _listeners.remove(listener)
        signal.set_wakeup_fd(previous)


@cache
def _wakeup_socket() -> socket.socket:
    """Python writes the number of each signal here, as soon as it comes."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def listen() -> None:
        while numbers := reader.recv(64):
            if signal.SIGINT in numbers:
                for listener in tuple(_listeners):
                    listener()

    threading.Thread(target=listen, name="gptmagic-interrupts", daemon=True).start()
    return writer
