"""How many of a beginner's small programs a model gets right."""

import argparse
import inspect
import json
import re
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.beginner import tools
from gptmagic import Agent, GPTScriptError, Run

PARTS = ("tuning", "held-out")
FUNCTIONS = [function for _, function in inspect.getmembers(tools, inspect.isfunction)]
MAX_ROUNDS = 4
MAX_TOKENS = 160


@dataclass(frozen=True)
class Task:
    """An entry of `tasks.toml`, which explains the fields."""

    kind: str
    number: int
    program: str
    input: str = ""
    turns: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    schema: str = ""
    answer: list[str] = field(default_factory=list)
    never: str = ""
    calls: list[str] | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.number}"

    @property
    def part(self) -> str:
        return "tuning" if self.number % 3 else "held-out"

    def run(self, model: str) -> Run:
        for name, text in self.files.items():
            Path(name).write_text(text, "utf-8")
        agent = Agent(
            self.program,
            *FUNCTIONS,
            schema=getattr(tools, self.schema) if self.schema else None,
            model=model,
            cache=False,
            confirm=False,
            max_rounds=MAX_ROUNDS,
            request={"max_tokens": MAX_TOKENS},
        )
        has_parameters = self.input.startswith("{")
        run = agent.start(**json.loads(self.input)) if has_parameters else agent.start(self.input)
        for turn in self.turns:
            run = run.next_chat(turn)
        return run

    def accepts(self, answer: str, calls: list[str]) -> bool:
        return (
            all(_found(pattern, answer) for pattern in self.answer)
            and not (self.never and _found(self.never, answer))
            and all(any(_found(pattern, call) for call in calls) for pattern in self.calls or ())
            and not (self.calls == [] and calls)
        )


def _found(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE | re.DOTALL) is not None


def load_tasks() -> Iterator[Task]:
    kinds = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
    for kind, entries in kinds.items():
        for number, entry in enumerate(entries, 1):
            yield Task(kind, number, **entry)


def attempt(task: Task, model: str) -> bool:
    """Run the task in an empty folder, and print how it went."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run = task.run(model)
        try:
            answer, failed = run.text(), False
        except GPTScriptError as error:
            answer, failed = str(error), True
    calls = [f"{step.name} {step.input}" for step in run.steps if step.kind == "tool"]
    is_right = not failed and task.accepts(answer, calls)
    print(
        f"{'right' if is_right else 'WRONG'}  {task.name:11} {answer[:120]!r} {calls}", flush=True
    )
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.beginner", description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--part", choices=PARTS, help="the default is both")
    parser.add_argument("--only", default="", help="a pattern for the tasks' names, such as chain")
    flags = parser.parse_args()
    for part in [flags.part] if flags.part else PARTS:
        tasks = [t for t in load_tasks() if t.part == part and re.match(flags.only, t.name)]
        start = time.perf_counter()
        right = sum(attempt(task, flags.model) for task in tasks)
        print(f"{part}: {right} of {len(tasks)} right, in {time.perf_counter() - start:.0f} s\n")


if __name__ == "__main__":
    main()
