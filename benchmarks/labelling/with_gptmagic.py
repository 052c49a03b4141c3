"""gptmagic's contestants, which use only the public API."""

from collections.abc import Sequence

from benchmarks.labelling.tasks import Contestant, Task
from gptmagic import Agent

MODEL = "local"


def plain(task: Task) -> Sequence[str | None]:
    return _label(task)


def examples(task: Task) -> Sequence[str | None]:
    return _label(task, examples=[(row.text, row.label) for row in task.train])


def _label(task: Task, **options: object) -> Sequence[str | None]:
    program = f"Param: text: {task.input}\n\n{task.question}"
    agent = Agent(program, schema=task.schema, model=MODEL, cache=False, **options)
    answers: list[str | None] = agent.each(task.texts).answers
    return answers


CONTESTANTS: dict[str, Contestant] = {"plain": plain, "examples": examples}
