"""Chooses one candidate on the search's rows, and tests it once on the rows set aside."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from gptmagic.evals import statistics
from gptmagic.evals.improving.candidates import Candidates, Version
from gptmagic.evals.improving.improvement import Attempt, Change
from gptmagic.evals.improving.references import references
from gptmagic.evals.improving.texts import Wording
from gptmagic.evals.improving.trials import Trials
from gptmagic.evals.report import Report
from gptmagic.sdk.agent import Agent
from gptmagic.sdk.examples import Examples
from gptmagic.sdk.spec import AgentSpec
from gptmagic.sdk.task import Turn
from gptmagic.wording import count

_BEFORE, _AFTER = "before", "after"
_UNCHANGED = "`agent` is the original."


@dataclass
class Search:
    """A search that writes each finding to the improvement at once, so a stop loses nothing."""

    trials: Trials
    candidates: Candidates
    loaded: Turn
    teaching: tuple[AgentSpec, Wording] | None
    seed: int
    best: Version | None = None

    def run(self) -> None:
        leader = self._try_examples()
        if self.teaching:
            from gptmagic.evals.improving.rewriting import Rewriting  # gepa is an extra

            teacher, wording = self.teaching
            Rewriting(self.trials, self.candidates, wording, teacher, leader, self._keep).run(
                self.seed
            )
        if self.best:
            self._test(self.best)
        else:
            self.trials.improvement.verdict = f"The search found nothing to test. {_UNCHANGED}"

    def stopped(self, reason: str) -> None:
        """A test that is cut short proves nothing, since its end was not fixed in advance."""
        found = f" `best` has {self.best.name}, but no gain is proved." if self.best else ""
        self.trials.improvement.verdict = " ".join(
            filter(None, ["Stopped before the test was over.", reason, _UNCHANGED + found])
        )

    def _try_examples(self) -> Version:
        """The version that a teacher builds on: the best with examples, unless that is no gain."""
        original, best = self._try(self.candidates.original), None
        for version in self.candidates.challengers:
            scores = self._try(version)
            if best is None or _is_ahead(scores, best):
                best = scores
                self._keep(version)
        has_helped = best is not None and fmean(best) > fmean(original)
        return self.best if self.best and has_helped else self.candidates.original

    def _try(self, version: Version) -> list[float]:
        scores = self.trials.scores(version, self.candidates.to_choose_on)
        self.trials.improvement.attempts.append(
            attempt := Attempt(version.name, fmean(scores), len(scores))
        )
        self.trials.tell(str(attempt))
        return scores

    def _keep(self, version: Version) -> None:
        self.best, improvement = version, self.trials.improvement
        improvement.best = Agent(version.spec)
        original = self.teaching[1].original if self.teaching else {}
        changes = (Change(name, original[name], text) for name, text in version.texts.items())
        improvement.changes = [change for change in changes if change.before != change.after]

    def _test(self, best: Version) -> None:
        improvement, candidates = self.trials.improvement, self.candidates
        specs = {_BEFORE: candidates.original.spec, _AFTER: best.spec}
        experiment = self.trials.experiment(specs, candidates.split.test)
        if candidates.learned:
            examples = Examples.of(candidates.learned, self.loaded.definition, self.loaded.schema)
            before, _ = experiment.candidates
            others = references(before.group, self.loaded, examples)
            experiment = replace(experiment, candidates=[*experiment.candidates, *others])
        label = "Testing on the rows set aside"
        try:
            report = self.trials.compare(experiment, label)
        finally:
            stage = improvement.stage
            if isinstance(stage, Report) and stage.label == label and stage.done:
                improvement.report = stage
        rows = f"the {count(len(candidates.split.test), 'row')} set aside"
        if _is_proved(report):
            improvement.agent, improvement.is_better = Agent(best.for_use()), True
            improvement.verdict = f"Better with {best.name}, on {rows}.{_growth(best)}"
        else:
            improvement.verdict = f"No gain was proved for {best.name}, on {rows}. {_UNCHANGED}"


def _is_ahead(scores: Sequence[float], others: Sequence[float]) -> bool:
    """Whether the lead is over one standard error. A smaller lead on few rows is mostly luck."""
    gaps = [score - other for score, other in zip(scores, others, strict=True)]
    return math.fsum(gaps) > math.hypot(*gaps)


def _is_proved(report: Report) -> bool:
    """Whether one score is better, allowing for the number of scores, and none is worse."""
    pairs = report.pairs
    adjusted = zip(pairs, statistics.holm([pair.p for pair in pairs]), strict=True)
    is_worse = any(pair.is_clear and pair.first.name == _BEFORE for pair in pairs)
    return not is_worse and any(p < statistics.ALPHA for _, p in adjusted)


def _growth(best: Version) -> str:
    if not best.final_examples:
        return ""
    scored = count(len(best.spec.options["examples"]), "example")
    return (
        f" The tested agent, `best`, chooses among {scored}. The agent to use, `agent`, also has "
        f"the rows set aside as examples, which makes {len(best.final_examples):,}."
    )
