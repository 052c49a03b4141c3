"""How time and memory grow with ten times the work. Linear growth is a factor of ten."""

import multiprocessing
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.contestants import TOOLS
from benchmarks.race import long_stream
from gptmagic import GPTScript
from gptmagic.testing import Reply, ScriptedModel


def serve(pipe: Connection) -> None:
    """The model has a process of its own, so that its work is not counted."""

    def answer(request: dict[str, Any]) -> Reply:
        model.requests.clear()
        workload, size = request["messages"][0]["content"].split()[-2:]
        if workload == "chunks":
            return long_stream(int(size))
        if workload == "rounds" and len(request["messages"]) <= 2 * int(size):
            return {"calls": [("page", {})]}
        return "done"

    with ScriptedModel(answer, environ=False) as model:
        pipe.send(model.env)
        pipe.recv()


def rounds(client: GPTScript, size: int) -> None:
    client.evaluate(f"Tools: page\nrounds {size}{TOOLS}", max_rounds=size).text()


def chunks(client: GPTScript, size: int) -> None:
    client.evaluate(f"chunks {size}").text()


def tools(client: GPTScript, size: int) -> None:
    names = [f"tool{number}" for number in range(size)]
    blocks = (f"Name: {name}\n#!sys.echo\nx" for name in names)
    client.evaluate("\n---\n".join([f"Tools: {', '.join(names)}\ntools {size}", *blocks])).text()


def turns(client: GPTScript, size: int) -> None:
    run = client.evaluate(f"Chat: true\nturns {size}")
    for _ in range(size):
        run = run.next_chat("Tell me more. " * 10)
    run.text()


def measure(work: Callable[[], None]) -> tuple[float, float]:
    """The best of three processor times in milliseconds, and the peak memory in megabytes."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(times) * 1000, peak / 1e6


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(theirs,), daemon=True)
    server.start()
    print(
        f"{'':8}{'size':>8}{'ms':>9}{'at 10x':>9}{'factor':>8}{'MB':>9}{'at 10x':>9}{'factor':>8}"
    )
    with GPTScript(env=ours.recv(), cache=False) as client:
        for workload, size in ((rounds, 40), (chunks, 20_000), (tools, 100), (turns, 40)):
            small, large = (measure(partial(workload, client, n)) for n in (size, 10 * size))
            cells = (f"{a:9.1f}{b:9.1f}{b / a:8.1f}" for a, b in zip(small, large, strict=True))
            print(f"{workload.__name__:8}{size:8}{''.join(cells)}")
    ours.send(None)
    server.join()


if __name__ == "__main__":
    main()
