"""What the sandbox adds to each row of an agent that writes pandas code."""

import sys
import time

import pandas as pd

from gptmagic import Agent
from gptmagic.runtime.confinement import obstacle
from gptmagic.testing import Reply, ScriptedModel

ROWS = 50
MOST_SECONDS_ADDED = 1.0
PROGRAM = "Param: shop: a shop's number\nTools: sys.python\n\nWhat did shop ${shop} sell in all?"
CODES = ("own = sales[sales.shop == int(shop)]", "int(own.total.sum())")


def answer(request: dict) -> Reply:
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    if len(results) == len(CODES):
        return results[-1]
    return {"calls": [("python", {"code": CODES[len(results)]})]}


def seconds_for(sales: pd.DataFrame, rows: int, **options: object) -> float:
    agent = Agent(PROGRAM, vars={"sales": sales}, cache=False, **options)
    start = time.perf_counter()
    answers = [int(run.text()) for run in agent.each(list(range(rows))).runs]
    seconds = time.perf_counter() - start
    if answers != sales.groupby("shop").total.sum().tolist()[:rows]:
        sys.exit(f"Wrong answers with {options}: {answers}")
    return seconds


def main() -> int:
    if reason := obstacle():
        print(f"Not measured, since there is no sandbox. {reason}")
        return 0
    sales = pd.DataFrame({"shop": [n % ROWS for n in range(10_000)], "total": range(10_000)})
    with ScriptedModel(answer):
        seconds_for(sales, 1, confirm=False)
        free, alone = seconds_for(sales, ROWS, confirm=False), seconds_for(sales, 1, sandbox=True)
        confined = seconds_for(sales, ROWS, sandbox=True)
    added = (confined - free) / ROWS
    print(f"{ROWS} rows: {free:.1f} s unconfined, {confined:.1f} s confined. One: {alone:.2f} s.")
    print(f"Added to a row: {added:.2f} s, of at most {MOST_SECONDS_ADDED}.")
    return added > MOST_SECONDS_ADDED


if __name__ == "__main__":
    sys.exit(main())
