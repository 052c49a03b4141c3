"""Runs git and pip for gptmagic itself, and finds the folders for what they fetch."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from gptmagic.errors import ToolError
from gptmagic.models.replay import cache_folder
from gptmagic.options import Options
from gptmagic.runtime.processes import running

_KEPT_BYTES = 2000
VERSION = 1


class Tail:
    """The last of what a process wrote."""

    def __init__(self) -> None:
        self._data = b""

    def add(self, pipe: int, data: bytes) -> None:
        self._data = (self._data + data)[-_KEPT_BYTES:]

    def __str__(self) -> str:
        return self._data.decode(errors="replace").strip()


async def run_quietly(
    command: Sequence[str], *, env: Mapping[str, str], folder: Path, timeout: float = math.inf
) -> str:
    """The end of the output, which a failure raises as a `ToolError`.

    A silence of `timeout` seconds raises `TimeoutError`.
    """
    tail, clock = Tail(), asyncio.get_running_loop().time
    last_heard = clock()

    def collect(pipe: int, data: bytes) -> None:
        nonlocal last_heard
        last_heard = clock()
        tail.add(pipe, data)

    async with running(command, collect, env=env, folder=folder, merge_stderr=True) as process:
        while not process.exited.is_set():
            if clock() >= last_heard + timeout:
                raise TimeoutError
            with suppress(TimeoutError):
                await asyncio.wait_for(process.exited.wait(), last_heard + timeout - clock())
    if process.exit_code:
        raise ToolError(str(tail))
    return str(tail)


def storage_folder(options: Options, kind: str) -> Path:
    """The cache's folder for one `kind` of thing. Raises `OSError` if it cannot be made."""
    cache = cache_folder(options) if options.cache_dir else platformdirs.user_cache_path("gptmagic")
    folder = cache / f"{kind}-v{VERSION}"
    if not folder.is_dir():
        folder.mkdir(0o700, parents=True, exist_ok=True)  # a repository may be a private one
        (folder / ".gitignore").write_text("*\n")  # the replies beside it may be committed
    return folder
