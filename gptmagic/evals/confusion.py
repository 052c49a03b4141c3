"""Which labels a variant answered where which were expected."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from gptmagic.evals import statistics
from gptmagic.evals.equality import as_label, is_equal
from gptmagic.evals.findings import Measure, ScoredRow, Trial
from gptmagic.evals.scoring import compared_part
from gptmagic.models.answers import sole_json
from gptmagic.runtime.values import unwrap

FAILED = "(failed)"
_MOST_SEARCHED = 100  # more labels than these are free answers, of which few are alike


class Labels:
    """The labels in one `column` of the `rows`, and which of them an answer is."""

    def __init__(self, rows: Sequence[ScoredRow], column: str) -> None:
        self._rows, self._column = rows, column
        labels = (row.expected[column] for row in rows if column in row.expected)
        self._by_key = {as_label(label): label for label in labels}

    def of(self, answer: object, row: int) -> object:
        """The label that `answer` equals, trying the label of `row` first, or else the answer."""
        right = self._rows[row].expected.get(self._column)
        part = compared_part(answer, self._column, right)
        if is_equal(part, right):
            return right
        if (key := as_label(part)) in self._by_key:
            return self._by_key[key]
        for label in self._by_key.values() if len(self._by_key) <= _MOST_SEARCHED else ():
            # Equal texts have one key, but "2.0" also equals 2, and a name its enum's member.
            if not (type(part) is type(label) is str) and is_equal(part, label):
                return label
        if isinstance(part, str) and _is_several(unwrap(right)) and (data := sole_json(part)):
            return json.loads(data)
        return part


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
        if (column := measure.label_column) is None:
            return None
        scored = [trial for trial in trials if trial.score(measure).value is not None]
        expected = {trial.row: unwrap(rows[trial.row].expected[column]) for trial in scored}
        values: dict[str, object] = {}

        def label(value: object) -> str:
            values.setdefault(key := as_label(value), value)
            return key

        def members(value: Any) -> set[str]:
            return set(map(label, value)) if _is_several(value) else set()

        keys = {row: label(value) for row, value in expected.items()}
        has_tags = all(map(_is_several, expected.values()))
        wanted = {row: members(value) for row, value in expected.items()} if has_tags else {}
        counts, tags, accepted = Counter[tuple[str, str]](), [], set()
        for trial in scored:
            answer = FAILED if trial.error else unwrap(trial.score(measure).label)
            counts[keys[trial.row], label(answer)] += 1
            if has_tags:
                tags.append((wanted[trial.row], members(answer)))
            elif trial.score(measure).value == 1:
                accepted.add(label(answer))
        # A scorer may accept free text. A matrix would count that as wrong, against the score.
        known = set(keys.values())
        is_free_text = accepted - known or known.isdisjoint(given for _, given in counts)
        if not counts or (measure.scorer and is_free_text):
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


def _is_several(label: object) -> bool:
    return isinstance(label, list | tuple)
