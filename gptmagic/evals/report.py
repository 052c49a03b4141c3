"""What a comparison found: a score for each variant, and the differences between them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from os import fspath
from typing import Any, NoReturn

from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.evals import frames
from gptmagic.evals.comparison import Measuring
from gptmagic.evals.findings import Findings, Variant
from gptmagic.evals.report_file import write_findings
from gptmagic.evals.results import Difference, Result, differences
from gptmagic.options import Location
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.run import Run
from gptmagic.sdk.summary import by_reason
from gptmagic.wording import count, visible

_MOST_PAIRS = 6
_LONGEST_REASON = 500  # room for the two calls of a mismatch


class Report(Batch):
    """The result of `compare`: every run with its score. Display the report, or print it.

    A variant is one agent on one model. `summary()` gives each variant's score, and `require()`
    raises an error if a score is too low.
    """

    _task: Measuring

    def __str__(self) -> str:
        lines = [f"{result}." for result in self.results]
        lines += (f"{pair.verdict} {pair.evidence}" for pair in self.main_pairs)
        return visible("\n".join(filter(None, [*lines, self.other_pairs, *self.problems])))

    @property
    def runs(self) -> Sequence[Run]:
        """The runs in the order of `to_frame()`: by agent, model, row and repeat."""
        return [trial.open_run() for trial in self.findings.trials]

    def summary(self) -> Any:
        """A pandas frame with a line for each agent, model and score. `n` counts rows."""
        return frames.summary(self.results)

    def differences(self) -> Any:
        """A pandas frame that compares each pair of variants on the rows that both have scored."""
        return frames.differences(self.pairs)

    def by_label(self) -> Any:
        """A pandas frame with the precision, recall and F1 of each variant for each label."""
        return frames.by_label(self.results)

    def confusion(self) -> Any:
        """A pandas frame that counts runs, with expected labels as rows and answers as columns."""
        return frames.confusion(self.results)

    def to_frame(self) -> Any:
        """A pandas frame with a line for each run, in the order of `runs`."""
        return frames.trials(self.findings)

    def review(self, file: Location) -> NoReturn:
        raise OptionError("A report's rows already have labels. Review a batch from agent.each.")

    def save(self, file: Location) -> None:
        """Write the report and its traces to `file`, for `load_run` or a later `baseline`."""
        write_findings(fspath(file), self.findings)

    def require(self, score: float | None = None, *, no_worse: bool = False) -> None:
        """Raise `GPTScriptError` unless every variant meets the requirements.

        A run with no score fails both requirements.

        Args:
            score: The lowest acceptable score, from 0 to 1.
            no_worse: Fail if the paired test finds a variant worse than the baseline.
        """
        findings = self.findings
        has_baseline = any(variant.is_baseline for variant in findings.variants)
        check_required(score, no_worse=no_worse, has_baseline=has_baseline)
        today = [r for r in self.results if not (r.variant.is_baseline or r.variant.is_reference)]
        lines = [line for result in today for line in _shortfalls(result, score)]
        if no_worse:
            pairs = [pair for pair in self.pairs if pair.has_baseline]
            worse = (pair for pair in pairs if pair.is_clear and pair.first.variant.is_baseline)
            lines += (f"{pair.verdict} {pair.evidence}" for pair in worse)
            if not pairs:
                lines.append("No row has a score both here and in the baseline.")
        if lines or findings.error:
            raise GPTScriptError(visible("\n".join([*lines, *self.problems])))

    @cached_property
    def findings(self) -> Findings:
        self.wait()
        return replace(self._task.findings(), error=str(self.error) if self.error else None)

    @cached_property
    def results(self) -> Sequence[Result]:
        """Each variant's result on each measure, ordered by measure and then by variant."""
        found = self.findings
        return [Result(found, v, measure) for measure in found.measures for v in found.variants]

    @cached_property
    def pairs(self) -> Sequence[Difference]:
        tested = [result for result in self.results if not result.variant.is_reference]
        by_measure = ([r for r in tested if r.measure is m] for m in self.findings.measures)
        return [pair for results in by_measure for pair in differences(results)]

    @cached_property
    def main_pairs(self) -> Sequence[Difference]:
        """The pairs to show. If there are many, only pairs with the baseline or a best variant."""
        if len(self.pairs) <= _MOST_PAIRS:
            return self.pairs
        today = (
            r
            for r in self.results
            if r.rows and not (r.variant.is_baseline or r.variant.is_reference)
        )
        ranked = sorted(today, key=lambda result: -result.score.mean)
        best = {result.measure: result for result in reversed(ranked)}
        return [
            pair
            for pair in self.pairs
            if pair.has_baseline or best[pair.first.measure] in (pair.first, pair.second)
        ]

    @property
    def other_pairs(self) -> str:
        rest = len(self.pairs) - len(self.main_pairs)
        return f"differences() has {count(rest, 'more pair')}." if rest else ""

    @property
    def problems(self) -> list[str]:
        """What was left out, why runs failed or have no score, and what they warned of."""
        findings = self.findings
        lines = [line for variant in findings.variants for line in self._problems_of(variant)]
        return list(filter(None, [findings.error, *findings.notes, *lines]))

    def _problems_of(self, variant: Variant) -> Iterator[str]:
        results = [result for result in self.results if result.variant is variant]
        ended = [trial for trial in variant.trials if trial.ending != "stopped"]
        if cut_off := len(variant.trials) - len(ended):
            yield f"{variant.name} has {count(cut_off, 'run')} that did not end, with no score."
        scores = [(t.row, score) for t in ended for score in t.scores.values()]
        told: dict[str, list[tuple[int, Sequence[str]]]] = {
            "failed and scored 0 on {}": [
                (t.row, [str(t.error)]) for t in ended if t.ending == "failed"
            ],
            "has no score on {}, as no answer came": [
                (t.row, [str(t.error)]) for t in ended if t.ending == "unanswered"
            ],
            "has no score on {}, as the scorer failed": [
                (row, [score.error]) for row, score in scores if score.error
            ],
            "does not match the case on {}": [
                (row, [score.mismatch]) for row, score in scores if score.mismatch
            ],
            "warned on {}": [(t.row, t.warnings) for t in ended if t.warnings],
        }
        for what, reasons in told.items():
            for reason, rows in by_reason(reasons, _LONGEST_REASON).items():
                yield f"{variant.name} {what.format(results[0].named(rows))}: {reason}"


def check_required(score: object, *, no_worse: bool, has_baseline: bool) -> None:
    if no_worse and not has_baseline:
        raise OptionError("no_worse (--no-worse) needs an earlier report as baseline (--baseline).")
    is_fraction = isinstance(score, Real) and 0 <= float(score) <= 1
    if not (is_fraction or (score is None and no_worse)):
        raise OptionError(f"A required score is a number from 0 to 1, not {score!r}.")


def _shortfalls(result: Result, required: float | None) -> Iterator[str]:
    if required is not None and round(result.score.mean - required, 12) < 0:
        short = result.named(row for row, scores in result.rows.items() if min(scores) < required)
        yield f"{result}, below the required {required:g}. It fell short on {short}."
    if result.unscored or not result.rows:
        claim = "it is no worse" if required is None else f"it scores {required:g}"
        runs = count(result.unscored, "run")
        yield (
            f"{result.name} has {runs} with no score{result.on_measure}, so these rows do not "
            f"prove that {claim}."
        )
