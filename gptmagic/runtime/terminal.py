"""Whether a person is there to answer on standard input."""

import inspect
import os
import sys
from contextlib import suppress
from typing import Any, TextIO

import psutil


def terminal() -> TextIO | None:
    """Where to show a question whose answer `input()` will read, or `None` if nobody would see it.

    The lines of a pipe are meant for something else, and a server's clients cannot type.
    """
    if not inspect.isbuiltin(input):  # a kernel or an IDE has one of its own
        return sys.stdout
    screens = [stream for stream in (sys.stdout, sys.stderr) if _is_a_tty(stream)]
    return screens[0] if screens and _is_a_tty(sys.stdin) and not _is_serving() else None


def is_on_a_page() -> bool:
    """Whether Voilà shows this kernel to a visitor. It sets the variable before the first cell."""
    return "VOILA_KERNEL_ID" in os.environ


def is_in_a_kernel() -> bool:
    """A kernel has its `input()` only while a cell runs, so a later cell may be able to ask."""
    return hasattr(_shell(), "kernel")


def is_in_a_notebook() -> bool:
    """Whether the user's code is in cells: those of a kernel, or of IPython at a terminal."""
    return _shell() is not None


def _shell() -> object:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def _is_a_tty(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def _is_serving() -> bool:
    """Whether a client is connected to a port on which this process listens.

    A child process is no client, since a command connects in order to show a form.
    """
    process = psutil.Process()
    sockets = _sockets(process)
    listening = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
    peers = {each.raddr for each in sockets if each.raddr and each.laddr.port in listening}
    family = [process, *process.children(recursive=True)] if peers else []
    return bool(peers - {each.laddr for member in family for each in _sockets(member)})


def _sockets(process: psutil.Process) -> list[Any]:
    with suppress(psutil.Error):
        connections = getattr(process, "net_connections", None) or process.connections  # before 6.0
        return list(connections("tcp"))
    return []
