"""Serves an ASGI application on loopback."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from tests.support import eventually


@contextmanager
def serving(app, port=0):
    """Gives the origin."""
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=0)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            yield origin
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def deaf_port(*, listening):
    """The origin of a port that refuses connections or, if `listening`, never answers them."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        if listening:
            holder.listen()
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"
