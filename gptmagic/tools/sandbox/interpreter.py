"""One confined Python process, as the engine sees it."""

import asyncio
import json
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Protocol, TypeVar

from gptmagic.errors import OptionError, ToolError
from gptmagic.options import Options
from gptmagic.runtime.confinement import Policy
from gptmagic.runtime.parcels import Courier, Parcel
from gptmagic.runtime.processes import Process, running
from gptmagic.runtime.stopping import GRACE_SECONDS
from gptmagic.tools.sandbox.replies import REPLY, Display, Ended, Loaded, Printed

Answer = TypeVar("Answer", Loaded, Ended)

_WORKER = "gptmagic.tools.sandbox.worker"
_SECONDS_TO_START = 120
_LAST_WORDS = 2_000
_PANDAS_OPTIONS = ("max_columns", "max_rows", "min_rows", "max_colwidth", "width", "precision")
_UNREADABLE = "The code wrote to the sandbox's own pipe, and was stopped."


class Listener(Protocol):
    def __call__(self, reply: Printed | Display, /) -> None: ...


class ProcessLost(ToolError):
    """The process has ended, or can no longer be used."""


class Interpreter:
    """After any error it is of no more use, and must be closed."""

    _process: Process

    def __init__(self, options: Options) -> None:
        self._options = options
        self._exit = AsyncExitStack()
        self._courier = Courier()
        self._line = bytearray()
        self._bytes_read = 0
        self._last_words = b""
        self._fault = ""
        self._answer: asyncio.Future[Loaded | Ended] | None = None
        self._listener: Listener | None = None

    @property
    def is_alive(self) -> bool:
        return hasattr(self, "_process") and not (self._fault or self._process.exited.is_set())

    async def start(self, policy: Policy, parcels: Sequence[Parcel]) -> None:
        """Start the process with the variables of `parcels`, of which later ones win."""
        command, env, folder = policy.command(_WORKER), policy.environment, Path(policy.workspace)
        starting = running(command, self._receive, env=env, folder=folder, stdin=True)
        self._process = await self._exit.enter_async_context(starting)
        request = {"parcels": list(map(self._courier.encode, parcels)), "pandas": _pandas_options()}
        seconds = max(_SECONDS_TO_START, self._options.sandbox_timeout)
        if refusal := (await self._ask(request, Loaded, seconds)).refusal:
            raise OptionError(
                f"The sandbox cannot open its copy of the variable {refusal[:_LAST_WORDS]}. If "
                "that needs a module of your own, give the module's folder with --sandbox-read."
            )

    async def run(self, code: str, listener: Listener) -> tuple[Ended, Parcel]:
        """How the `code` ended, and the names that it left."""
        self._listener = listener
        try:
            ended = await self._ask({"code": code}, Ended, self._options.sandbox_timeout)
            return ended, self._courier.decode(ended.names)
        except (KeyError, ValueError):
            raise ProcessLost(_UNREADABLE) from None
        finally:
            self._listener = None

    async def aclose(self) -> None:
        async with self._exit:
            if hasattr(self, "_process") and not self._process.exited.is_set():
                self._process.kill()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._process.exited.wait(), GRACE_SECONDS)

    async def _ask(self, request: object, kind: type[Answer], seconds: float) -> Answer:
        self._answer = answer = asyncio.get_running_loop().create_future()
        self._bytes_read, self._last_words = 0, b""
        self._process.send(json.dumps(request).encode() + b"\n")
        exited = asyncio.ensure_future(self._process.exited.wait())
        try:
            await asyncio.wait([answer, exited], timeout=seconds, return_when="FIRST_COMPLETED")
        finally:
            exited.cancel()
        if answer.done():
            if isinstance(result := answer.result(), kind):
                return result
            raise ProcessLost(_UNREADABLE)
        if not self._process.exited.is_set():
            limit = self._options.limit("sandbox_timeout")
            raise ProcessLost(f"The code took too long, and was stopped. {limit}")
        await self._exit.aclose()  # which reads what is left in its pipes
        raise ProcessLost(self._fault or self._how_it_ended())

    def _receive(self, pipe: int, data: bytes) -> bool:
        """A true result ends the process."""
        self._bytes_read += len(data)
        if self._bytes_read > self._options.max_read:
            limit = self._options.limit("max_read")
            self._fault = f"The code's output and variables are too large. {limit}"
        elif pipe == 2:
            self._last_words = (self._last_words + data)[-_LAST_WORDS:]
        elif not self._fault:
            *ends, rest = data.split(b"\n")
            try:
                for end in ends:
                    line, self._line = self._line + end, bytearray()
                    self._take(line)
            except (ValueError, RecursionError):
                self._fault = _UNREADABLE
            self._line += rest
        return bool(self._fault)

    def _take(self, line: bytearray) -> None:
        reply = REPLY.validate_python(json.loads(line))
        if isinstance(reply, Printed | Display):
            if self._listener:
                self._listener(reply)
        elif self._answer and not self._answer.done():
            self._answer.set_result(reply)

    def _how_it_ended(self) -> str:
        status = self._process.exit_code or 0
        how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
        return f"{self._last_words.decode(errors='replace').strip()}\nThe process {how}.".strip()


def _pandas_options() -> dict[str, object]:
    """How a frame prints here. A notebook's defaults differ from a script's."""
    get = getattr(sys.modules.get("pandas"), "get_option", None)
    return {f"display.{name}": get(f"display.{name}") for name in _PANDAS_OPTIONS} if get else {}
