"""Scores versions of an agent on some of the rows. Each scoring is a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from gptmagic.errors import GPTScriptError
from gptmagic.evals.compare import candidates_of
from gptmagic.evals.comparison import Comparison, Experiment
from gptmagic.evals.findings import Trial
from gptmagic.evals.improving.candidates import Version
from gptmagic.evals.improving.improvement import Improvement
from gptmagic.evals.report import Report
from gptmagic.runtime.progress import StatusLine
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.each_row import EachRow
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import Session
from gptmagic.sdk.spec import AgentSpec


class Trials:
    """Takes the stages of an `improvement`, on the rows and criteria of the `whole` experiment.

    The `options` are those of all runs. Progress goes to the `status` line, if there is one.
    """

    def __init__(
        self,
        session: Session,
        improvement: Improvement,
        whole: Experiment,
        options: Mapping[str, Any],
        status: StatusLine | None,
    ) -> None:
        self.improvement, self.whole = improvement, whole
        self._session, self._options, self._status = session, options, status
        self._known: dict[tuple[Version, int], Trial] = {}

    def tell(self, text: str) -> None:
        if self._status:
            for line in text.splitlines():
                self._status.show(line)

    def of(self, version: Version, positions: Sequence[int]) -> list[Trial]:
        """The trial of `version` on each of these rows. No row is run twice."""
        if new := [at for at in dict.fromkeys(positions) if (version, at) not in self._known]:
            experiment = self.experiment({version.name: version.spec}, new)
            trials = self.compare(experiment, f"Trying {version.name}").findings.trials
            if all(trial.ending == "unanswered" for trial in trials):
                raise trials[0].open_run().error or GPTScriptError("No answer came.")
            self._known |= {(version, at): trial for at, trial in zip(new, trials, strict=True)}
        return [self._known[version, at] for at in positions]

    def scores(self, version: Version, positions: Sequence[int]) -> list[float]:
        return list(map(score_of, self.of(version, positions)))

    def experiment(self, specs: Mapping[str, AgentSpec], positions: Sequence[int]) -> Experiment:
        rows = self.whole.rows.at(positions)
        groups = {name: spec.group(self._session, Rows.of(())) for name, spec in specs.items()}
        candidates = candidates_of(groups, [""], rows, 1, self._options)
        known = replace(self.whole.known, rows=rows.scored_rows(), notes=())
        return Experiment(candidates, rows, self.whole.criteria, known)

    def compare(self, experiment: Experiment, label: str) -> Report:
        report = self.improvement.take(Report, Comparison(experiment), label, self._show)
        if report.error:
            raise report.error
        return report

    def ask(self, spec: AgentSpec, input: str, label: str) -> Run:
        """One run of another agent, which has ended."""
        task = EachRow([spec.group(self._session, Rows.of([input]))])
        batch = self.improvement.take(Batch, task, label, lambda _: None)
        if batch.error and not batch.runs:
            raise batch.error
        return batch.runs[0]

    def _show(self, stage: Batch) -> None:
        total, _, ended = stage.progress
        self.tell(f"{stage.label}: {100 * len(ended) // total}%")


def score_of(trial: Trial) -> float:
    """The mean of its scores. In the search, a run with no score counts as wrong."""
    return fmean([score.value or 0.0 for score in trial.scores.values()] or [0.0])
