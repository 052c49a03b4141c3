"""How well and how fast the embedded model labels text, through gptmagic and through DSPy."""

import argparse
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from benchmarks.labelling import peer
from benchmarks.labelling.tasks import Lap, Task, load_tasks, run_lap
from benchmarks.labelling.with_gptmagic import CONTESTANTS, MODEL
from gptmagic.models import local

HEADER = (
    f"{'task':11}{'way':23}{'score':>6}{'errors':>8}{'no label':>10}{'seconds':>9}"
    f"{'errors ratio':>14}{'time ratio':>12}"
)


class Result(NamedTuple):
    """The `errors` include the rows that are `unlabelled`."""

    rows: int
    errors: int
    unlabelled: int
    seconds: float

    @classmethod
    def of(cls, lap: Lap, expected: Sequence[str]) -> Self:
        errors = sum(got != label for got, label in zip(lap.answers, expected, strict=True))
        return cls(len(expected), errors, lap.answers.count(None), lap.seconds)

    @classmethod
    def total(cls, results: Collection[Self]) -> Self:
        return cls._make(map(sum, zip(*results, strict=True)))


def print_results(task: str, results: Mapping[str, Result]) -> None:
    """The line of each DSPy way has gptmagic's like way as a share of that line's figures."""
    for way, (rows, errors, unlabelled, seconds) in results.items():
        name = f"gptmagic {way}" if way in CONTESTANTS else f"DSPy {way}"
        line = f"{task:11}{name:23}{1 - errors / rows:6.2f}{errors:8}{unlabelled:10}{seconds:9.1f}"
        ours = results.get("plain" if way == "Predict" else "examples")
        if ours and way not in CONTESTANTS:
            line += f"{_ratio(ours.errors, errors):>14}{_ratio(ours.seconds, seconds):>12}"
        print(line, flush=True)


def _ratio(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f}" if theirs else "-"


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.labelling", description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", type=Path, help="has dspy and fastembed")
    parser.add_argument("--only", metavar="PATTERN", default="", help="for the tasks' names")
    parser.add_argument("--rows", type=int, help="score only this many rows of each task")
    parser.add_argument(
        "--ways",
        nargs="+",
        choices=[*CONTESTANTS, *peer.WAYS],
        help="the default is gptmagic's, and with --peer also DSPy's",
    )
    flags = parser.parse_args()
    flags.ways = flags.ways or [*CONTESTANTS, *(peer.WAYS if flags.peer else ())]
    if not flags.peer and set(flags.ways) & set(peer.WAYS):
        parser.error("DSPy's ways need --peer, with a Python that has dspy and fastembed")
    if flags.peer and not flags.peer.is_file():
        parser.error(f"there is no Python at {flags.peer}")
    if flags.rows is not None and flags.rows < 1:
        parser.error("--rows must be at least 1")
    names = list(load_tasks())
    flags.tasks = [name for name in names if re.match(flags.only, name)]
    if not flags.tasks:
        parser.error(f"--only matches none of {', '.join(names)}")
    return flags


def main() -> None:
    flags = parse_flags()
    tasks = load_tasks(flags.rows)
    ways: dict[str, Callable[[Task], Lap]] = {
        way: partial(run_lap, CONTESTANTS[way])
        if way in CONTESTANTS
        else partial(peer.run_lap, flags.peer, way)
        for way in flags.ways
    }
    print(f"{local.label(MODEL)} on model-labelled rows. A row with no label counts as an error.")
    print("A ratio is gptmagic's figure divided by DSPy's, both with examples or both without.")
    if "KNNFewShot" in ways:
        print(f"KNNFewShot finds neighbours with {peer.EMBEDDER}.")
    print(f"\n{HEADER}", flush=True)
    by_task = []
    for name in flags.tasks:
        task, expected = tasks[name]
        by_task.append({way: Result.of(run(task), expected) for way, run in ways.items()})
        print_results(name, by_task[-1])
    print_results("all", {way: Result.total([each[way] for each in by_task]) for way in ways})


if __name__ == "__main__":
    main()
