"""A batch against servers that answer 429: the rows lost, and the share of capacity used."""

import contextlib
import io
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.testing import Reply, ScriptedModel

ROWS = 300
REPLY_SECONDS = 0.3
AT_ONCE = 5
PER_WINDOW, WINDOW_SECONDS = 40, 2
LEAST_SHARE = 0.8

Server = Callable[[dict[str, Any]], Reply]


def five_at_once(headers: dict[str, str]) -> Server:
    places = threading.Semaphore(AT_ONCE)

    def answer(_: dict[str, Any]) -> Reply:
        if not places.acquire(blocking=False):
            return {"status": 429, "headers": headers}
        time.sleep(REPLY_SECONDS)
        places.release()
        return "ok"

    return answer


def so_many_per_window() -> Server:
    lock, ends, left = threading.Lock(), 0.0, 0

    def answer(_: dict[str, Any]) -> Reply:
        nonlocal ends, left
        with lock:
            if (now := time.monotonic()) >= ends:
                ends, left = now + WINDOW_SECONDS, PER_WINDOW
            if not left:
                return {"status": 429, "headers": {"Retry-After": f"{ends - now:.3f}"}}
            left -= 1
        return {"text": "ok", "delay": REPLY_SECONDS}

    return answer


def run_batch(shell: InteractiveShell, server: Server, rows: int) -> tuple[int, int, float]:
    """The rows lost, the requests made and the seconds taken."""
    shell.user_ns.update(rows=[f"row {number}" for number in range(rows)], answers=[])
    with ScriptedModel(server) as model, contextlib.redirect_stdout(io.StringIO()):
        started = time.monotonic()
        shell.run_cell_magic("gptscript", "--each rows --out answers", "Classify.")
        seconds = time.monotonic() - started
    return rows - shell.user_ns["answers"].count("ok"), len(model.requests), seconds


def main() -> None:
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "gptmagic")
    run_batch(shell, lambda _: "ok", 1)  # imports are not what is measured
    rate = AT_ONCE / REPLY_SECONDS
    servers = {
        "5 at once, Retry-After": (five_at_once({"Retry-After": "1"}), rate),
        "5 at once, no header": (five_at_once({}), rate),
        "40 in each 2 s": (so_many_per_window(), PER_WINDOW / WINDOW_SECONDS),
    }
    print(f"{'server':24}{'lost':>6}{'requests':>10}{'seconds':>9}{'capacity':>10}")
    falls_short = False
    for name, (server, rows_per_second) in servers.items():
        lost, requests, seconds = run_batch(shell, server, ROWS)
        share = ROWS / seconds / rows_per_second
        print(f"{name:24}{lost:6}{requests:10}{seconds:9.1f}{share:10.0%}")
        falls_short |= lost > 0 or share < LEAST_SHARE
    sys.exit(falls_short)


if __name__ == "__main__":
    main()
