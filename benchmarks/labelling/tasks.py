"""The tasks, and how a contestant is timed on one. DSPy's environment imports this module too."""

import time
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple


class Row(NamedTuple):
    text: str
    label: str


@dataclass(frozen=True)
class Task:
    """An entry of `tasks.toml` as a contestant sees it, which is without the test rows' labels."""

    input: str
    question: str
    labels: Sequence[str]
    train: Sequence[Row]
    texts: Sequence[str]

    @property
    def schema(self) -> Any:
        return Literal[tuple(self.labels)]


class Lap(NamedTuple):
    """One contestant's work on one task. A row that got no valid label has `None`."""

    answers: Sequence[str | None]
    seconds: float


Contestant = Callable[[Task], Sequence[str | None]]

_WARM_UP = Task(
    "a word",
    "What kind of thing is this?",
    ["animal", "plant"],
    [Row("otter", "animal"), Row("fern", "plant")],
    ["heron"],
)


def run_lap(contestant: Contestant, task: Task) -> Lap:
    """Learning from the training rows is timed. Importing and loading models is not."""
    contestant(_WARM_UP)
    start = time.perf_counter()
    answers = contestant(task)
    return Lap(answers, time.perf_counter() - start)


def load_tasks(rows: int | None = None) -> dict[str, tuple[Task, list[str]]]:
    """By name, each task with at most `rows` test rows, and the right labels of those rows."""
    entries = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
    tasks = {}
    for name, entry in entries.items():
        train, test = _shuffled(entry["train"]), _shuffled(entry["test"])[:rows]
        texts = [row.text for row in test]
        task = Task(entry["input"], entry["question"], list(entry["train"]), train, texts)
        tasks[name] = task, [row.label for row in test]
    return tasks


def _shuffled(texts_by_label: Mapping[str, Sequence[str]]) -> list[Row]:
    """`BootstrapFewShot` starts from the first rows, so those must not all have one label."""
    rows = [Row(text, label) for label, texts in texts_by_label.items() for text in texts]
    Random(0).shuffle(rows)
    return rows
