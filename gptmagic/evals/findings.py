"""What a comparison found, as plain records. A report reads them, and a file holds them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from gptmagic.evals.verdicts import final_text
from gptmagic.sdk.run import Run

# A run is "unanswered" because of its server or the comparison's budget, and not of its prompt.
Ending = Literal["answered", "failed", "unanswered", "stopped"]


@dataclass(frozen=True)
class Measure:
    """One of a report's scores, which reads the expected values in its `columns`.

    `scorer` is a digest of the scorer's definition, and is empty for scoring by equality.
    """

    name: str
    columns: tuple[str, ...] = ()
    scorer: str = ""
    is_for_cases: bool = False

    @property
    def label_column(self) -> str | None:
        """The column whose labels an answer is counted among, if there is just one."""
        return self.columns[0] if len(self.columns) == 1 and not self.is_for_cases else None

    def applies_to(self, expected: Mapping[str, object]) -> bool:
        return all(column in expected for column in self.columns)

    def expected_in(self, expected: Mapping[str, object]) -> object:
        """The label in the measure's only column, or a dict of the labels in its columns."""
        values = {column: expected.get(column) for column in self.columns}
        return values if len(values) > 1 else next(iter(values.values()), None)


class ScoredRow(Protocol):
    """A row as a report knows it."""

    @property
    def label(self) -> object: ...

    @property
    def expected(self) -> Mapping[str, object]:
        """The row's labels, by column. An expected column with no label is left out."""

    @property
    def input(self) -> str:
        """The start of what the agent got."""

    @property
    def content(self) -> Mapping[str, str]:
        """A digest of each field, by which a later comparison finds the row again."""


@dataclass(frozen=True)
class Score:
    """A `value` from 0 to 1, or the `error` of the scorer.

    `verdict` is what a judge said, and `mismatch` how the run differs from its test case.
    `label` is what the answer counts as among the labels. A file could not tell that afterwards,
    since JSON has no sets, enums or decimals.
    """

    value: float | None = None
    error: str | None = None
    verdict: str = ""
    mismatch: str = ""
    label: Any = None


@dataclass(frozen=True)
class Expense:
    """What it takes to run something, whether or not its replies came from the cache.

    `spent` is what this comparison paid. `None` stands for an unknown price or time.
    """

    tokens: int = 0
    cost: float | None = 0.0
    seconds: float | None = 0.0
    spent: float | None = 0.0

    @classmethod
    def total(cls, parts: Sequence["Expense"]) -> "Expense":
        def added(name: str) -> float | None:
            values = [getattr(part, name) for part in parts]
            return None if None in values else sum(values, 0.0)

        return cls(sum(part.tokens for part in parts), *map(added, ("cost", "seconds", "spent")))


@dataclass(frozen=True, eq=False)
class Trial:
    """One run of a variant on the row at the position `row`, with its `scores` by measure."""

    row: int
    repeat: int
    ending: Ending
    answer: object
    error: str | None
    scores: Mapping[str, Score]
    warnings: Sequence[str]
    expense: Expense
    confidence: float | None
    open_run: Callable[[], Run] = field(repr=False)  # a saved run is read only when it is wanted

    @property
    def said(self) -> object:
        """The trial's answer without the thinking before it."""
        return final_text(self.answer) if isinstance(self.answer, str) else self.answer

    def unpaid(self) -> "Trial":
        """This trial as a later comparison counts it, with nothing spent."""
        return replace(self, expense=replace(self.expense, spent=0.0))

    def score(self, measure: Measure) -> Score:
        return self.scores.get(measure.name, _NO_SCORE)


@dataclass(frozen=True, eq=False)
class Variant:
    """One agent on one model, with its `trials` by row and then by repeat.

    A variant that `is_reference` asks no model, and only gives the others a score to beat.
    """

    name: str
    agent: str
    model: str
    trials: Sequence[Trial]
    is_baseline: bool = False
    is_reference: bool = False


@dataclass(frozen=True)
class Findings:
    """`notes` say what was left out, and `error` why the comparison did not finish."""

    measures: Sequence[Measure]
    rows: Sequence[ScoredRow]
    repeat: int
    variants: Sequence[Variant]
    judging: Expense | None = None
    notes: Sequence[str] = ()
    error: str | None = None

    @property
    def trials(self) -> list[Trial]:
        return [trial for variant in self.variants for trial in variant.trials]


_NO_SCORE = Score()
