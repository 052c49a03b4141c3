"""Runs a program on gptmagic's own behalf, such as git or pip, and keeps the end of its output."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gptmagic.errors import ToolError
from gptmagic.runtime.processes import running

_KEPT_BYTES = 2000


class Tail:
    """The last of what a process wrote."""

    def __init__(self) -> None:
        self._data = b""

    def add(self, pipe: int, data: bytes) -> None:
        self._data = (self._data + data)[-_KEPT_BYTES:]

    def __str__(self) -> str:
        return self._data.decode(errors="replace").strip()


async def run_chore(
    command: Sequence[str], *, env: Mapping[str, str], folder: Path, patience: float = math.inf
) -> str:
    """The end of the output, which a failure raises as a `ToolError`.

    A silence of `patience` seconds raises `TimeoutError`.
    """
    tail, clock = Tail(), asyncio.get_running_loop().time
    last_heard = clock()

    def collect(pipe: int, data: bytes) -> None:
        nonlocal last_heard
        last_heard = clock()
        tail.add(pipe, data)

    async with running(command, collect, env=env, folder=folder, merge_stderr=True) as process:
        while not process.exited.is_set():
            if clock() >= last_heard + patience:
                raise TimeoutError
            with suppress(TimeoutError):
                await asyncio.wait_for(process.exited.wait(), last_heard + patience - clock())
    if process.exit_code:
        raise ToolError(str(tail))
    return str(tail)
