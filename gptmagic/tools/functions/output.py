"""Sends what a function prints and displays to its own call, and leaves other output alone."""

import asyncio
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import groupby
from typing import Any, ClassVar, Protocol, TextIO

from gptmagic.models.messages import Channel
from gptmagic.runtime.inheritance import Inherited
from gptmagic.runtime.masking import start_of
from gptmagic.tools.base import Invocation

_STREAMS = {"stdout": Channel.OUTPUT, "stderr": Channel.STDERR}
_MOST_DISPLAYS = 50
_current: ContextVar["CallOutput | None"] = ContextVar("output", default=None)
_origin: Inherited["CallOutput"] = Inherited()
_capturing: set["CallOutput"] = set()
_swapping = threading.Lock()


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
        output = _current.get()
        return output if output in _capturing else None

    @staticmethod
    def origin() -> "CallOutput | None":
        """Like `current`, but also in a thread that the function has put to work."""
        output = _origin.get()
        return output if output in _capturing else None

    @staticmethod
    def is_capturing() -> bool:
        """Whether any function is running."""
        return bool(_capturing)

    @contextmanager
    def capture(self) -> Iterator[None]:
        if self.screen:
            self.screen.mask_cell()
        self.call.secrets.add_dotenv_files([self.call.folder / ".env"])
        token = _current.set(self)
        try:
            _start_routing(self)
            with _origin.holding(self):
                yield
        finally:
            self.call.secrets.add_variables(os.environ)  # the function may have loaded a .env
            _stop_routing(self)
            _current.reset(token)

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
                self._loop.call_soon_threadsafe(self._flush)

    def display(self, bundle: Mapping[str, str]) -> None:
        if len(self.displays) < _MOST_DISPLAYS:
            self.displays.append(bundle)
            self._loop.call_soon_threadsafe(self.call.display, bundle)
        elif not self._has_dropped_displays:
            self._has_dropped_displays = True
            self.report(f"[Only the first {_MOST_DISPLAYS} displays are shown.]\n", Channel.STDERR)

    def _flush(self) -> None:
        with self._lock:
            pending, self._pending = self._pending, []
        self.call.secrets.add_variables(os.environ)
        for channel, pieces in groupby(pending, key=lambda piece: piece[0]):
            self.call.report("".join(text for _, text in pieces), channel)


@contextmanager
def uncaptured() -> Iterator[None]:
    """Output reaches the user at once, even from within a function."""
    token = _current.set(None)
    try:
        with _origin.set_to(None):
            yield
    finally:
        _current.reset(token)


class _Router:
    """Stands in for `sys.stdout` or `sys.stderr` while any function runs."""

    def __init__(self, stream: TextIO, channel: Channel) -> None:
        self.stream = stream
        self._channel = channel

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        output = CallOutput.current()
        if output is None or not isinstance(text, str):
            return self.stream.write(text)
        output.write(text, self._channel)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)


# Routers are kept alive: CPython's `print` can crash if another thread frees its stream.
_router = lru_cache(maxsize=16)(_Router)


def _start_routing(output: CallOutput) -> None:
    with _swapping:
        _capturing.add(output)
        for name, channel in _STREAMS.items():
            stream = getattr(sys, name)
            if stream is not None and not isinstance(stream, _Router):
                setattr(sys, name, _router(stream, channel))


def _stop_routing(output: CallOutput) -> None:
    with _swapping:
        _capturing.discard(output)
        for name in () if _capturing else _STREAMS:
            if isinstance(router := getattr(sys, name), _Router):
                setattr(sys, name, router.stream)
