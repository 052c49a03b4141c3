"""One contestant's lap of `comparing.py`, in a process of its own. Prints its times as JSON.

Each contestant is a function that returns an evaluator: a function from rows to their mean score.
All stream their replies, have 64 requests at once and no cache, and print their own summary.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

Rows = list[dict[str, str]]
Evaluator = Callable[[Rows], float]

INSTRUCTIONS = "Which team should get this ticket? Answer in one word."
AT_ONCE = 64


def gptmagic() -> Evaluator:
    from gptmagic import Agent, compare

    agent = Agent(f"Param: text: a ticket\n\n{INSTRUCTIONS}", cache=False)

    def evaluate(rows: Rows) -> float:
        report = compare(agent, rows, expect="team", max_parallel_requests=AT_ONCE)
        print(report)
        return report.results[0].score.mean

    return evaluate


def pydantic_evals() -> Evaluator:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import EqualsExpected

    agent = Agent(OpenAIChatModel("scripted"), instructions=INSTRUCTIONS)

    async def drain(_: object, events: Any) -> None:  # a handler makes it stream
        async for _event in events:
            pass

    async def task(text: str) -> str:
        return (await agent.run(text, event_stream_handler=drain)).output

    def evaluate(rows: Rows) -> float:
        cases = [Case(inputs=row["text"], expected_output=row["team"]) for row in rows]
        dataset = Dataset(name="tickets", cases=cases, evaluators=[EqualsExpected()])
        averages = dataset.evaluate_sync(task, max_concurrency=AT_ONCE, progress=False).averages()
        print(averages)
        return averages.assertions

    return evaluate


def inspect() -> Evaluator:
    import os

    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import match
    from inspect_ai.solver import generate, system_message

    def evaluate(rows: Rows) -> float:
        samples = [Sample(input=row["text"], target=row["team"]) for row in rows]
        task = Task(
            samples, solver=[system_message(INSTRUCTIONS), generate()], scorer=match("exact")
        )
        [log] = eval(
            task,
            model="openai-api/openai/scripted",
            model_base_url=os.environ["OPENAI_BASE_URL"],
            model_args={"stream": True},
            max_connections=AT_ONCE,
            # Its fastest settings: no display, no control server and no log of each sample.
            display="none",
            ctl_server=False,
            log_samples=False,
            log_realtime=False,
        )
        print(log.results.scores)
        return log.results.scores[0].metrics["accuracy"].value

    return evaluate


def tickets(count: int) -> Rows:
    return [{"text": f"Ticket {n}", "team": ["billing", "tech"][n % 2]} for n in range(count)]


def stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    """No contestant may fetch anything, or report home."""
    if event == "socket.getaddrinfo" and arguments[0] not in {"127.0.0.1", b"127.0.0.1"}:
        raise OSError(f"The benchmark allows no connection to {arguments[0]}.")


def main(name: str, count: int) -> None:
    sys.addaudithook(stay_on_loopback)
    contestant = {each.__name__: each for each in (gptmagic, pydantic_evals, inspect)}[name]
    began = time.perf_counter()
    evaluate = contestant()
    evaluate(tickets(2))
    warm, cpu = time.perf_counter(), time.process_time()
    score = evaluate(tickets(count))
    times = {"rows": time.perf_counter() - warm, "CPU": time.process_time() - cpu}
    print(json.dumps({"start": warm - began, **times, "score": score}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
