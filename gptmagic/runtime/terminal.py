"""Whether a person is there to answer on standard input."""

import inspect
import sys
from contextlib import suppress
from typing import TextIO

import psutil


def terminal() -> TextIO | None:
    """Where to show a question whose answer `input()` will read, or `None` if nobody would see it.

    The lines of a pipe are meant for something else, and a server's clients cannot type.
    """
    if not inspect.isbuiltin(input):  # a kernel or an IDE has one of its own
        return sys.stdout
    screens = [stream for stream in (sys.stdout, sys.stderr) if _is_a_tty(stream)]
    return screens[0] if screens and _is_a_tty(sys.stdin) and not _is_serving() else None


def _is_a_tty(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def _is_serving() -> bool:
    """Whether another process is connected to a port on which this one listens."""
    with suppress(psutil.Error):
        process = psutil.Process()
        sockets = getattr(process, "net_connections", None) or process.connections
        found = sockets("tcp")
        listening = {each.laddr.port for each in found if each.status == psutil.CONN_LISTEN}
        own = {each.laddr for each in found}
        return any(e.raddr and e.laddr.port in listening and e.raddr not in own for e in found)
    return False
