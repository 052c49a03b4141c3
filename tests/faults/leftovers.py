"""What a process holds, as a set that can be compared before and after."""

import threading
from pathlib import Path

import psutil

# The engine's thread lasts as long as the process, and so do the idle workers of its loop.
_LASTING = ("gptmagic-engine", "asyncio_")


def leftovers(temporary_folder):
    process = psutil.Process()
    sockets = process.connections() if psutil.version_info < (6,) else process.net_connections()
    return {
        *(f"process {child.pid}" for child in process.children(recursive=True)),
        *(f"thread {t.name}" for t in threading.enumerate() if not t.name.startswith(_LASTING)),
        *(f"socket {socket.laddr} {socket.raddr}" for socket in sockets),
        *(f"file {path}" for path in Path(temporary_folder).glob("gptmagic-*")),
    }


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
