"""Sends what a function prints to its recipient."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, Protocol, TextIO

from gptmagic.runtime.forking import in_forked_child
from gptmagic.runtime.patches.patch import Patch
from gptmagic.runtime.patches.threads import Inherited


class Recipient(Protocol):
    """What a function's output goes to."""

    def receive(self, text: str, stream: str) -> bool:
        """Take text that was written to "stdout" or "stderr". False leaves it to that stream."""

    def keep_secret(self, text: str) -> None:
        """Take note of a password that the function has asked for."""


_current: ContextVar[Recipient | None] = ContextVar("current", default=None)
_recipient: Inherited[Recipient | None] = Inherited(None)
in_forked_child(lambda: _current.set(None))


@contextmanager
def redirected(recipient: Recipient | None) -> Iterator[None]:
    """Send what this thread or task prints to `recipient`, or with `None` to the real streams."""
    current = _current.set(recipient)
    try:
        with _recipient.set_to(recipient), _STREAMS.applied() if recipient else nullcontext():
            yield
    finally:
        _current.reset(current)


def current_recipient() -> Recipient | None:
    return _current.get()


def inherited_recipient() -> Recipient | None:
    """Like `current_recipient`, but also in the threads and pool jobs that its code starts."""
    return _recipient.get()


class _Router:
    """Stands in for `sys.stdout` or `sys.stderr`."""

    def __init__(self, name: str, stream: TextIO) -> None:
        self.__wrapped__ = stream
        self._stream_name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def write(self, text: str) -> int:
        recipient = _current.get()
        if recipient and isinstance(text, str) and recipient.receive(text, self._stream_name):
            return len(text)
        return self.__wrapped__.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)


# Routers are kept alive: CPython's `print` can crash if another thread frees its stream.
_wrap_stream = lru_cache(maxsize=16)(_Router)


_STREAMS = Patch(
    lambda: [
        (sys, "stdout", partial(_wrap_stream, "stdout")),
        (sys, "stderr", partial(_wrap_stream, "stderr")),
    ]
)
