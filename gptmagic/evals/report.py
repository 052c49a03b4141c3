"""What a comparison found: a score for each variant, and the differences between them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from numbers import Real
from typing import Any

from gptmagic.engine.events import CallChat
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.evals import statistics
from gptmagic.evals.comparison import Comparison, Experiment, Trial, Variant
from gptmagic.models.messages import Usage
from gptmagic.sdk.batch import Batch, data_frame
from gptmagic.sdk.run import Run
from gptmagic.sdk.summary import by_reason, named_rows
from gptmagic.wording import count, visible

_MOST_NAMED_ROWS = 20


class Result:
    """How one variant did. `rows` has the scores of each row that has any, by its position."""

    def __init__(self, variant: Variant, trials: Sequence[Trial]) -> None:
        self.name, self.agent, self.trials = variant.name, variant.agent, trials
        events = (event for trial in trials for event in trial.run.events())
        self.model = variant.model or next((e.model for e in events if isinstance(e, CallChat)), "")
        self.rows: defaultdict[int, list[float]] = defaultdict(list)
        for trial in trials:
            if trial.score is not None:
                self.rows[trial.row].append(trial.score)
        self.means = {row: math.fsum(scores) / len(scores) for row, scores in self.rows.items()}
        self.score = statistics.estimate(list(self.rows.values()))
        self.failed = sum(trial.has_failed for trial in trials)
        self.unscored = sum(trial.score is None for trial in trials)
        self.usage = sum((trial.run.usage for trial in trials), Usage())
        self.seconds = sum(trial.seconds for trial in trials)

    def __str__(self) -> str:
        if not self.rows:
            return f"{self.name} has no score"
        mean, low, high = self.score
        rows = count(len(self.rows), "row")
        return f"{self.name} scored {mean:.2f} ({low:.2f} to {high:.2f}) on {rows}"


@dataclass(frozen=True)
class Difference:
    """By how much `first` is ahead of `second`, on each row that both have a score for."""

    first: Result
    second: Result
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
    def verdict(self) -> str:
        first, second, rows = self.first.name, self.second.name, count(len(self.gaps), "row")
        if self.is_clear:
            return f"{first} is better than {second} on these {rows}."
        return f"{first} and {second} cannot be told apart on {rows}."

    @property
    def evidence(self) -> str:
        mean, low, high = self.size
        ahead, behind = sum(gap > 0 for gap in self.gaps), sum(gap < 0 for gap in self.gaps)
        p = "p < 0.001" if self.p < 0.001 else f"p = {self.p:.{3 if self.p < 0.1 else 2}f}"
        p += f" allowing for {self.pair_count} pairs" if self.pair_count > 1 else ""
        failed = self.first.failed + self.second.failed
        return (
            f"Difference {mean:+.2f} ({low:+.2f} to {high:+.2f}), {p}: ahead on "
            f"{count(ahead, 'row')}, behind on {behind:,}."
            + (f" That counts {count(failed, 'failed run')} as 0." if failed else "")
        )


class Report(Batch):
    """The runs of a comparison, with their scores. Display it, or print it."""

    _task: Comparison

    def __str__(self) -> str:
        lines = [f"{result}." for result in self.results]
        lines += (f"{pair.verdict} {pair.evidence}" for pair in self.pairs)
        return visible("\n".join([*lines, *self.problems]))

    @property
    def runs(self) -> Sequence[Run]:
        """The runs in the order of `to_frame()`: by agent, model, row and repeat."""
        self.wait()
        return [trial.run for trial in self._task.trials]

    def summary(self) -> Any:
        """A pandas frame with a line for each agent and model. `n` counts rows, not repeats."""
        results = self.results
        return data_frame(
            {
                "agent": [result.agent for result in results],
                "model": [result.model for result in results],
                "n": [len(result.rows) for result in results],
                "score": [result.score.mean for result in results],
                "low": [result.score.low for result in results],
                "high": [result.score.high for result in results],
                "errors": [result.failed + result.unscored for result in results],
                "tokens": [result.usage.total_tokens for result in results],
                "cost": [result.usage.cost for result in results],
                "seconds": [result.seconds for result in results],
            }
        )

    def differences(self) -> Any:
        """A pandas frame with a line for each two variants, paired by row."""
        pairs = self.pairs
        return data_frame(
            {
                "first": [pair.first.name for pair in pairs],
                "second": [pair.second.name for pair in pairs],
                "n": [len(pair.gaps) for pair in pairs],
                "difference": [pair.size.mean for pair in pairs],
                "low": [pair.size.low for pair in pairs],
                "high": [pair.size.high for pair in pairs],
                "p": [pair.p for pair in pairs],
            }
        )

    def to_frame(self) -> Any:
        """A pandas frame with a line for each of `runs`."""
        results, experiment = self.results, self.experiment
        trials = [trial for result in results for trial in result.trials]
        usages = [trial.run.usage for trial in trials]
        return data_frame(
            {
                "agent": [trial.variant.agent for trial in trials],
                "model": [result.model for result in results for _ in result.trials],
                "row": [experiment.rows.labels[trial.row] for trial in trials],
                "repeat": [trial.repeat for trial in trials],
                "answer": [None if trial.run.error else trial.run.answer for trial in trials],
                "expected": [experiment.expected[trial.row] for trial in trials],
                "score": [math.nan if trial.score is None else trial.score for trial in trials],
                "error": [trial.run.error and str(trial.run.error) for trial in trials],
                "score_error": [trial.score_problem for trial in trials],
                "tokens": [usage.total_tokens for usage in usages],
                "cost": [usage.cost for usage in usages],
                "seconds": [trial.seconds for trial in trials],
            },
            as_they_are=("answer", "expected", "error", "score_error"),
        )

    def require(self, score: float) -> None:
        """Raise `GPTScriptError` if any variant's score is lower, or if a run has none."""
        check_required(score)
        lines = []
        for result in self.results:
            if round(result.score.mean - score, 12) < 0:
                short = (row for row, scores in result.rows.items() if min(scores) < score)
                labels = [self.experiment.rows.labels[row] for row in short]
                rows = named_rows(labels, _MOST_NAMED_ROWS)
                lines.append(f"{result}, below the required {score:g}. It fell short on {rows}.")
            if result.unscored:
                runs = count(result.unscored, "run")
                lines.append(f"{result.name} has {runs} with no score, so {score:g} is not shown.")
        if lines or self.error:
            raise GPTScriptError(visible("\n".join([*lines, *self.problems])))

    @property
    def experiment(self) -> Experiment:
        return self._task.experiment

    @property
    def judgements(self) -> Sequence[Run]:
        """The runs of the judge, if an agent scored."""
        return self._task.judgements

    @cached_property
    def results(self) -> Sequence[Result]:
        self.wait()
        trials = self._task.trials
        return [Result(v, [t for t in trials if t.variant is v]) for v in self.experiment.variants]

    @cached_property
    def pairs(self) -> Sequence[Difference]:
        """Each two variants that share a row, with the one that is ahead first."""
        found = []
        for one, other in combinations(self.results, 2):
            if gaps := statistics.differences(one.means, other.means):
                is_behind = math.fsum(gaps) < 0
                found.append((other, one, [-g for g in gaps]) if is_behind else (one, other, gaps))
        p_values = statistics.holm([statistics.p_value(gaps) for *_, gaps in found])
        return [Difference(*pair, p, len(found)) for pair, p in zip(found, p_values, strict=True)]

    @property
    def problems(self) -> list[str]:
        """Why runs failed or have no score, and what they warned of."""
        lines = [line for result in self.results for line in self._problems_of(result)]
        return [str(self.error), *lines] if self.error else lines

    def _problems_of(self, result: Result) -> Iterator[str]:
        labels = self.experiment.rows.labels
        ended = [
            t for t in result.trials if t.score is not None or t.score_error or t.is_unanswered
        ]
        failed = [(t.row, [str(t.run.error)]) for t in ended if t.has_failed]
        unanswered = [(t.row, [str(t.run.error)]) for t in ended if t.is_unanswered]
        unscored = [(t.row, [t.score_problem]) for t in ended if t.score_problem]
        warned = [(t.row, t.run.tool_errors + t.run.notices) for t in ended]
        if cut_off := len(result.trials) - len(ended):
            yield f"{result.name} has {count(cut_off, 'run')} that did not end, with no score."
        for what, told in [
            ("failed on {}, for a score of 0", failed),
            ("has no score on {}, as no answer came", unanswered),
            ("has no score on {}, as the scorer failed", unscored),
            ("warned on {}", warned),
        ]:
            for reason, rows in by_reason(told).items():
                named = named_rows([labels[row] for row in dict.fromkeys(rows)], _MOST_NAMED_ROWS)
                yield f"{result.name} {what.format(named)}: {reason}"


def check_required(score: object) -> None:
    if not (isinstance(score, Real) and 0 <= float(score) <= 1):
        raise OptionError(f"A required score is a number from 0 to 1, not {score!r}.")
