"""What a fork at a run's last step costs, and what the journal adds to a run."""

import sys
import time
from collections.abc import Callable

from gptmagic import GPTScript, Run, ToolDef
from gptmagic.testing import Reply, ScriptedModel

ROUNDS = 100  # and so 201 steps
LAPS = 7
MOST_FOR_A_FORK = 0.1


def page(number: int) -> str:
    return f"page {number} " * 200


def answer(request: dict) -> Reply:
    done = len(request["messages"]) // 2
    return {"calls": [("page", {"number": done})]} if done < ROUNDS else "done"


def best(work: Callable[[], Run]) -> float:
    times = []
    for _ in range(LAPS):
        start = time.perf_counter()
        work().text()
        times.append(time.perf_counter() - start)
    return min(times) * 1000


def main() -> int:
    program = [ToolDef(tools=["page"], instructions="Read every page."), page]
    with ScriptedModel(answer), GPTScript(cache=False, max_rounds=ROUNDS) as client:
        whole = best(lambda: client.evaluate(program))
        run = client.evaluate(program)
        run.text()
        last = run.steps[-1]
        fork = best(lambda: run.fork(last, instructions="Read them all."))
    print(f"{len(run.steps)} steps: {whole:.0f} ms. A fork at the last: {fork:.1f} ms.")
    print(f"Ratio: {fork / whole:.3f}, of at most {MOST_FOR_A_FORK}.")
    return fork / whole > MOST_FOR_A_FORK


if __name__ == "__main__":
    sys.exit(main())
