"""How each variant did on each measure, and the differences between variants."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import fmean

from gptmagic.evals import statistics
from gptmagic.evals.baseline import SUFFIX
from gptmagic.evals.confusion import Confusion
from gptmagic.evals.findings import Expense, Findings, Measure, Variant
from gptmagic.sdk.summary import named_rows
from gptmagic.wording import count

_MOST_NAMED_ROWS = 20


class Result:
    """How one variant did on one measure. `rows` has the scores of each row, by its position."""

    def __init__(self, findings: Findings, variant: Variant, measure: Measure) -> None:
        self.findings, self.variant, self.measure = findings, variant, measure
        self.name = variant.name
        self.on_measure = f" for {measure.name}" * (len(findings.measures) > 1)
        applies = [measure.applies_to(row.expected) for row in findings.rows]
        self.trials = [trial for trial in variant.trials if applies[trial.row]]
        self.rows: defaultdict[int, list[float]] = defaultdict(list)
        for trial in self.trials:
            if (value := trial.score(measure).value) is not None:
                self.rows[trial.row].append(value)
        self.score = statistics.estimate(list(self.rows.values()))
        self.failed = sum(trial.ending == "failed" for trial in self.trials)
        self.unscored = len(self.trials) - sum(map(len, self.rows.values()))

    def __str__(self) -> str:
        if not self.rows:
            return f"{self.name} has no score{self.on_measure}"
        mean, low, high = self.score
        rows = count(len(self.rows), "row")
        return f"{self.name} scored {mean:.2f} ({low:.2f} to {high:.2f}){self.on_measure} on {rows}"

    @cached_property
    def means(self) -> dict[int, float]:
        return {row: math.fsum(scores) / len(scores) for row, scores in self.rows.items()}

    @cached_property
    def expense(self) -> Expense:
        return Expense.total([trial.expense for trial in self.variant.trials])

    @cached_property
    def confusion(self) -> Confusion | None:
        """`None` unless the answers are labels."""
        return Confusion.of(self.trials, self.findings.rows, self.measure)

    def without_least_sure(self, share: float) -> tuple[float, float]:
        """The score once that `share` of the runs is left out, and the least confidence kept.

        Of runs that are equally sure, no one goes before another, so each counts in part.
        """
        scores = defaultdict[float, list[float]](list)
        for trial in self.trials:
            if (value := trial.score(self.measure).value) is not None:
                scores[trial.confidence or 0.0].append(value)
        kept = room = max(round((1 - share) * sum(map(len, scores.values()))), 1)
        total = lowest = 0.0
        for confidence in sorted(scores, reverse=True):
            if taken := min(room, len(scores[confidence])):
                total += taken * fmean(scores[confidence])
                room, lowest = room - taken, confidence
        return total / kept, lowest

    def named(self, rows: Iterable[int]) -> str:
        labels = [self.findings.rows[row].label for row in dict.fromkeys(rows)]
        return named_rows(labels, _MOST_NAMED_ROWS)


@dataclass(frozen=True)
class Difference:
    """By how much `first` is ahead of `second`, on each of the `rows` that both have scored."""

    first: Result
    second: Result
    rows: Sequence[int]
    gaps: Sequence[float]
    p: float
    pair_count: int  # that `p` allows for

    @cached_property
    def size(self) -> statistics.Estimate:
        return statistics.estimate_difference(self.gaps)

    @property
    def is_clear(self) -> bool:
        return self.p < statistics.ALPHA

    @property
    def has_baseline(self) -> bool:
        return self.first.variant.is_baseline or self.second.variant.is_baseline

    @property
    def ahead(self) -> list[int]:
        return [row for row, gap in zip(self.rows, self.gaps, strict=True) if gap > 0]

    @property
    def behind(self) -> list[int]:
        return [row for row, gap in zip(self.rows, self.gaps, strict=True) if gap < 0]

    @property
    def verdict(self) -> str:
        first, second, rows = self.first.name, self.second.name, count(len(self.gaps), "row")
        if self.is_clear:
            return f"{first} is better than {second}{self.first.on_measure} on these {rows}."
        return f"{first} and {second} cannot be told apart{self.first.on_measure} on {rows}."

    @property
    def evidence(self) -> str:
        mean, low, high = self.size
        p = "p < 0.001" if self.p < 0.001 else f"p = {self.p:.{3 if self.p < 0.1 else 2}f}"
        p += f" allowing for {self.pair_count:,} pairs" if self.pair_count > 1 else ""
        failed = self.first.failed + self.second.failed
        return (
            f"Difference {mean:+.2f} ({low:+.2f} to {high:+.2f}), {p}: ahead on "
            f"{count(len(self.ahead), 'row')}, behind on {len(self.behind):,}."
            + (f" That counts {count(failed, 'failed run')} as 0." if failed else "")
            + (self._changes() if self.has_baseline else "")
        )

    def _changes(self) -> str:
        today, better, worse = self.first, self.ahead, self.behind
        if today.variant.is_baseline:
            today, better, worse = self.second, worse, better
        changes = {"better": better, "worse": worse}.items()
        said = " and ".join(f"{how} on {today.named(rows)}" for how, rows in changes if rows)
        return said and f" Since the baseline, {today.name} got {said}."


def differences(results: Sequence[Result]) -> list[Difference]:
    """The differences among today's `results` of one measure, and then against the baseline.

    A result with a namesake in the baseline is held against that one alone. The two kinds of
    pair answer two questions, so neither kind's test allows for the pairs of the other.
    """
    today = [result for result in results if not result.variant.is_baseline]
    earlier = {result.name: result for result in results if result.variant.is_baseline}
    against_baseline = [
        (result, old)
        for result in today
        for name, old in earlier.items()
        if name == result.name + SUFFIX or result.name + SUFFIX not in earlier
    ]
    return _tested(combinations(today, 2)) + _tested(against_baseline)


def _tested(pairs: Iterable[tuple[Result, Result]]) -> list[Difference]:
    """The difference of each pair of results that share a row, with the leading result first."""
    found = []
    for one, other in pairs:
        if rows := [row for row in one.means if row in other.means]:
            gaps = statistics.differences(one.means, other.means)
            is_behind = math.fsum(gaps) < 0
            found.append(
                (other, one, rows, [-gap for gap in gaps])
                if is_behind
                else (one, other, rows, gaps)
            )
    p_values = statistics.holm([statistics.p_value(gaps) for *_, gaps in found])
    return [Difference(*pair, p, len(found)) for pair, p in zip(found, p_values, strict=True)]
