"""Sends what a function prints and displays to its own call, and leaves other output alone."""

import asyncio
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from typing import ClassVar, Protocol

from gptmagic.models.messages import Channel
from gptmagic.runtime.masking import start_of
from gptmagic.runtime.patches import current_recipient, inherited_recipient, redirected
from gptmagic.runtime.patches.passwords import PASSWORDS
from gptmagic.tools.base import Invocation

_STREAMS = {"stdout": Channel.OUTPUT, "stderr": Channel.STDERR}
_MOST_DISPLAYS = 50
_capturing: set["CallOutput"] = set()


class Screen(Protocol):
    """A place that can show more than text. A notebook has one."""

    def rich_form(self, value: object) -> Mapping[str, str]:
        """`value` by MIME type, leaving out plain text."""

    def show(self, bundle: Mapping[str, str]) -> None: ...

    def mask_cell(self) -> None:
        """Mask what the cell prints, since a function's subprocesses and threads write there."""


class CallOutput:
    """The output of one call. It is made on the engine's thread, and written from any."""

    screen: ClassVar[Screen | None] = None

    def __init__(self, call: Invocation) -> None:
        self.displays: list[Mapping[str, str]] = []
        self.printed: list[str] = []
        self.call = call
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._pending: list[tuple[Channel, str]] = []
        self._room = call.options.max_tool_output
        self._has_dropped_displays = False

    @staticmethod
    def current() -> "CallOutput | None":
        """The output of the function that this thread or task is running."""
        return _if_capturing(current_recipient())

    @staticmethod
    def origin() -> "CallOutput | None":
        """Like `current`, but also in a thread that the function has put to work."""
        return _if_capturing(inherited_recipient())

    @staticmethod
    def is_capturing() -> bool:
        """Whether any function is running."""
        return bool(_capturing)

    @contextmanager
    def capture(self) -> Iterator[None]:
        if self.screen:
            self.screen.mask_cell()
        named = self.call.input if ".env" in self.call.input else ""
        self.call.secrets.add_dotenv_files(self.call.folder, named)
        try:
            _capturing.add(self)
            with redirected(self), PASSWORDS.applied():
                yield
        finally:
            self.call.secrets.add_variables(os.environ)  # the function may have loaded a .env
            _capturing.discard(self)

    def receive(self, text: str, stream: str) -> bool:
        """A task that outlives the function prints to the stream itself."""
        if self not in _capturing:
            return False
        self.write(text, _STREAMS[stream])
        return True

    def keep_secret(self, text: str) -> None:
        self.call.secrets.add(text)

    def write(self, text: str, channel: Channel) -> None:
        with self._lock:
            room, self._room = self._room, self._room - len(text)
        if room < 0:
            return
        if len(text) > room:
            limit = self.call.options.limit("max_tool_output")
            text = f"{start_of(text, room)}\n[... The rest is omitted. {limit} ...]\n"
        self.printed.append(text)
        self.report(text, channel)

    def report(self, text: str, channel: Channel) -> None:
        """Like `write`, but for text that is shown however much has been printed."""
        with self._lock:
            self._pending.append((channel, text))
            if len(self._pending) == 1:
                self._loop.call_soon_threadsafe(self.flush)

    def display(self, bundle: Mapping[str, str]) -> None:
        if len(self.displays) < _MOST_DISPLAYS:
            self.displays.append(bundle)
            self._loop.call_soon_threadsafe(self.call.display, bundle)
        elif not self._has_dropped_displays:
            self._has_dropped_displays = True
            self.report(f"[Only the first {_MOST_DISPLAYS} displays are shown.]\n", Channel.STDERR)

    def flush(self) -> None:
        """On the engine's thread: pass on what has been reported."""
        with self._lock:
            pending, self._pending = self._pending, []
        self.call.secrets.add_variables(os.environ)
        for channel, pieces in groupby(pending, key=lambda piece: piece[0]):
            self.call.report("".join(text for _, text in pieces), channel)


@contextmanager
def uncaptured() -> Iterator[None]:
    """Output reaches the user at once, even from within a function."""
    with redirected(None):
        yield


def _if_capturing(output: object) -> CallOutput | None:
    return output if isinstance(output, CallOutput) and output in _capturing else None
