"""Says in a few lines how the rows of a batch ended."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from gptmagic.runtime.masking import masked
from gptmagic.sdk.run import Run
from gptmagic.wording import count, one_line

T = TypeVar("T")
_MOST_REASONS = 10
_MOST_WARNED_LABELS = 10
_RETRY = "The batch's retry() runs only the failed rows again, and repeats no finished step."


def summary(runs: Sequence[Run], remedy: str = _RETRY) -> str:
    """How rows ended. It names every row that failed, and counts those with a warning."""
    rows = count(len(runs), "row")
    failures = by_reason((run.label, [str(run.error)]) for run in runs if run.error)
    failed = sum(run.error is not None for run in runs)
    lines = [f"{failed:,} of {rows} failed, and have None as result:"]
    if not failed:
        lines = [f"Finished {rows}."]
    lines += (f"- {named_rows(labels)}: {reason}" for reason, labels in failures.items())
    for read in (attrgetter("tool_errors"), attrgetter("notices")):
        for reason, labels in by_reason((run.label, read(run)) for run in runs).items():
            is_many = len(labels) > _MOST_WARNED_LABELS
            lines.append(
                f"! {count(len(labels), 'row') if is_many else named_rows(labels)}: {reason}"
            )
    return "\n".join([*lines, remedy] if failed and remedy else lines)


def by_reason(rows: Iterable[tuple[T, Iterable[str]]], width: int = 200) -> dict[str, list[T]]:
    """The labels of the `rows` that have each of the first few reasons."""
    labels: defaultdict[str, list[T]] = defaultdict(list)
    for label, texts in rows:
        reasons = (one_line(text, width) for text in texts)
        has_room = len(labels) < _MOST_REASONS
        for reason in dict.fromkeys(r if has_room or r in labels else "others" for r in reasons):
            labels[reason].append(label)
    if others := labels.pop("others", None):
        labels["for other reasons, which to_frame() has."] = others
    return labels


def _row_name(label: object) -> str:
    """A label that is not a number is quoted, so that it stands apart from the sentence."""
    text = one_line(masked(str(label)), 60)
    return text if text.removeprefix("-").isdecimal() else f'"{text}"'


def named_rows(labels: Sequence[object], most: int | None = None) -> str:
    """As in "rows 3, 7 to 20". Those after the first `most` are only counted."""

    def stretch(numbered: tuple[int, object]) -> object:
        position, label = numbered
        return label - position if type(label) is int else object()

    names = []
    for _, numbered in groupby(enumerate(named := labels[:most]), stretch):
        run = [_row_name(label) for _, label in numbered]
        names += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    rest = f" and {len(labels) - len(named):,} more" if len(named) < len(labels) else ""
    return f"{'row' if len(labels) == 1 else 'rows'} {', '.join(names)}{rest}"
