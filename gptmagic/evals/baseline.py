"""Adds the variants of an earlier report to a comparison, on the rows that the two share."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from gptmagic.errors import OptionError
from gptmagic.evals.confusion import Labels
from gptmagic.evals.findings import Findings, Measure, ScoredRow, Trial, Variant
from gptmagic.wording import count

SUFFIX = " (baseline)"


def with_baseline(today: Findings, earlier: Findings) -> Findings:
    """`today` with the variants that `earlier` ran itself, as if they had run on today's rows."""
    shared = [m for m in today.measures if _counterpart(m, earlier)]
    if not shared:
        raise OptionError(
            f"The baseline was scored {_described(earlier.measures)}, and this comparison is "
            f"scored {_described(today.measures)}. Give the same expect and score, or save a new "
            "baseline."
        )
    labels = {column for measure in today.measures for column in measure.columns}
    positions = _pairing(earlier.rows, today.rows, labels)
    if not positions:
        raise OptionError(
            "The baseline has none of these rows, which are paired by their content and labels. "
            "Compare on the baseline's rows, or save a new baseline."
        )
    notes = list(today.notes)
    if new := len(today.rows) - len(positions):
        notes.append(f"The baseline lacks {new:,} of these rows, or has other labels for them.")
    if gone := len(earlier.rows) - len(positions):
        notes.append(f"Left out {count(gone, 'row')} that only the baseline has.")
    notes += (f"The baseline has no score {m.name!r}." for m in today.measures if m not in shared)
    known = {m.name: Labels(today.rows, c) if (c := m.label_column) else None for m in shared}
    own = (v for v in earlier.variants if not (v.is_baseline or v.is_reference))
    variants = [_moved(variant, positions, known) for variant in own]
    return replace(today, variants=variants, notes=notes)


def _counterpart(measure: Measure, earlier: Findings) -> bool:
    """Whether `earlier` has the same measure. A different scorer raises `OptionError`."""
    for old in earlier.measures:
        if (old.name, old.columns) == (measure.name, measure.columns):
            if old.scorer != measure.scorer:
                raise OptionError(
                    f"The baseline's score {measure.name!r} came from another scorer, so the two "
                    "cannot be compared. Use the same scorer, or save a new baseline."
                )
            return True
    return False


def _described(measures: Sequence[Measure]) -> str:
    if measures[0].is_for_cases:
        return "on test cases"
    return " and ".join(
        f"by a scorer named {m.name!r}" if m.scorer else f"on the column {m.name!r}"
        for m in measures
    )


def _pairing(
    earlier: Sequence[ScoredRow], today: Sequence[ScoredRow], labels: Collection[str]
) -> dict[int, int]:
    """Today's position of each earlier row. A column that only one side has does not count."""
    both = earlier, today
    old, new = ({name for row in rows for name in row.content} for rows in both)
    names = sorted(old & new)
    if all(name in labels for name in names):
        return {}
    # If each side has a column of its own, one may be renamed, and the rest must tell rows apart.
    if old - new and new - old and any(_distinct(r, names) < _distinct(r, old | new) for r in both):
        return {}
    waiting: defaultdict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for position, row in reversed(list(enumerate(today))):
        waiting[tuple(map(row.content.get, names))].append(position)
    twins = (waiting[tuple(map(row.content.get, names))] for row in earlier)
    return {position: free.pop() for position, free in enumerate(twins) if free}


def _distinct(rows: Sequence[ScoredRow], names: Collection[str]) -> int:
    return len({tuple(map(row.content.get, names)) for row in rows})


def _moved(
    variant: Variant, positions: dict[int, int], labels: Mapping[str, Labels | None]
) -> Variant:
    """`variant` on today's row positions, with only the scores that `labels` names.

    Its labels are replaced by today's, because a file has only their JSON form.
    """

    def moved(trial: Trial) -> Trial:
        row, scores = positions[trial.row], {}
        for name, known in labels.items():
            if score := trial.scores.get(name):
                scores[name] = replace(score, label=known.of(score.label, row)) if known else score
        return replace(trial.unpaid(), row=row, scores=scores)

    trials = (moved(trial) for trial in variant.trials if trial.row in positions)
    ordered = sorted(trials, key=lambda trial: (trial.row, trial.repeat))
    return Variant(variant.name + SUFFIX, variant.agent + SUFFIX, variant.model, ordered, True)
