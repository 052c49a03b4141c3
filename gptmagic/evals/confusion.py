"""Which labels a variant answered where which were expected."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gptmagic.evals import statistics
from gptmagic.evals.equality import as_label, is_equal
from gptmagic.evals.findings import Measure, ScoredRow, Trial
from gptmagic.evals.scoring import compared_part
from gptmagic.runtime.values import unwrap

FAILED = "(failed)"


@dataclass(frozen=True)
class Confusion:
    """`counts` has the runs for each expected and answered label, and `values` each label's value.

    A label is a key from `as_label`. `tags` has each run's two sets, if a row has several labels.
    """

    counts: Counter[tuple[str, str]]
    values: dict[str, object]
    rows: Counter[str]  # how many rows expect each label
    tags: Sequence[tuple[set[str], set[str]]]

    @classmethod
    def of(
        cls, trials: Sequence[Trial], rows: Sequence[ScoredRow], measure: Measure
    ) -> Self | None:
        if len(measure.columns) != 1 or measure.is_for_cases:
            return None
        column = measure.columns[0]
        scored = [trial for trial in trials if trial.score(measure).value is not None]
        expected = {trial.row: unwrap(rows[trial.row].expected[column]) for trial in scored}
        values: dict[str, object] = {}

        def label(value: object) -> str:
            values.setdefault(key := as_label(value), value)
            return key

        def members(value: object) -> set[str]:
            return set(map(label, value)) if isinstance(value, list | tuple) else set()

        keys = {row: label(value) for row, value in expected.items()}
        has_tags = all(isinstance(value, list | tuple) for value in expected.values())
        wanted = {row: members(value) for row, value in expected.items()} if has_tags else {}
        counts, tags = Counter[tuple[str, str]](), []
        for trial in scored:
            right = rows[trial.row].expected[column]
            answer = FAILED if trial.error else compared_part(trial.said, column, right)
            given = keys[trial.row] if is_equal(answer, right) else label(unwrap(answer))
            counts[keys[trial.row], given] += 1
            if has_tags:
                tags.append((wanted[trial.row], members(unwrap(answer))))
        # A scorer may judge free text, of which no two answers are alike.
        if not counts or (
            measure.scorer and {given for _, given in counts}.isdisjoint(keys.values())
        ):
            return None
        labels = (key for row in wanted.values() for key in row) if has_tags else keys.values()
        return cls(counts, values, Counter(labels), tags)

    @property
    def expected(self) -> list[str]:
        return sorted({expected for expected, _ in self.counts}, key=self._order)

    @property
    def answered(self) -> list[str]:
        """The expected labels, and then the answers that no row expects."""
        expected = self.expected
        return expected + sorted({given for _, given in self.counts} - {*expected}, key=self._order)

    @property
    def kappa(self) -> float:
        return math.nan if self.tags else statistics.kappa(self.counts)

    def by_label(self) -> dict[str, statistics.LabelScores]:
        """`n` counts rows. If a row has several labels, each is a yes or a no of its own."""
        if self.tags:
            given = {key for pair in self.tags for keys in pair for key in keys}
            scores = {key: self._of_tag(key) for key in sorted(given, key=self._order)}
        else:
            unordered = statistics.by_label(self.counts)
            scores = {key: unordered[key] for key in self.answered if key != FAILED}
        return {key: score._replace(n=self.rows[key]) for key, score in scores.items()}

    def _of_tag(self, key: str) -> statistics.LabelScores:
        pairs = Counter((str(key in right), str(key in given)) for right, given in self.tags)
        return statistics.by_label(pairs)[str(True)]

    def _order(self, key: str) -> tuple[float, str]:
        """Numbers by their size, and anything else by its text."""
        value = self.values[key]
        return (value, "") if isinstance(value, int | float) else (math.inf, key)
