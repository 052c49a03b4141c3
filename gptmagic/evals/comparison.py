"""The batch behind `compare`: each variant on each row, scored as soon as it has answered."""

import inspect
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from gptmagic.engine.events import CallChat
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.engine.trace import Trace
from gptmagic.errors import GPTScriptError, OptionError, ReplayError, UnansweredError
from gptmagic.evals import scoring
from gptmagic.evals.cases import Case, answer_mismatch, call_mismatch
from gptmagic.evals.confusion import Labels
from gptmagic.evals.criteria import Criterion
from gptmagic.evals.equality import is_equal
from gptmagic.evals.findings import Ending, Expense, Findings, Score, Trial, Variant
from gptmagic.evals.labelled import Labelled
from gptmagic.runtime.masking import masked
from gptmagic.sdk.each_row import EachRow, Group, Row
from gptmagic.sdk.inputs import Input, uses
from gptmagic.sdk.probabilities import confidence_of
from gptmagic.sdk.run import Run
from gptmagic.wording import count, one_line


@dataclass(frozen=True, eq=False)
class Candidate:
    """One agent on one model, yet to be run. Its `group` has each row once for each repeat."""

    name: str
    agent: str
    model: str  # empty where the agent keeps its own
    group: Group
    is_reference: bool = False


@dataclass(frozen=True)
class Experiment:
    """What is compared. `known` has all that is known before any run, such as a baseline."""

    candidates: Sequence[Candidate]
    rows: Labelled
    criteria: Sequence[Criterion]
    known: Findings


class Measuring(EachRow):
    """The task of a report."""

    @abstractmethod
    def findings(self) -> Findings:
        """What the task has found, once it has ended."""

    def value(self, answer: str) -> object:
        return [trial.answer for trial in self.findings().trials]


class Comparison(Measuring):
    """A judge is one more group of the batch, with no rows of its own."""

    def __init__(self, experiment: Experiment) -> None:
        judges = [c.scorer for c in experiment.criteria if isinstance(c.scorer, Group)]
        super().__init__([*(candidate.group for candidate in experiment.candidates), *judges])
        self.experiment = experiment
        self._judgements: dict[Group, list[Run]] = {judge: [] for judge in judges}
        self._trials: dict[int, Trial] = {}
        self._first_errors: dict[str, Exception] = {}  # of each measure's scorer
        known = experiment.known
        self._labels = {c: Labels(known.rows, c) for m in known.measures if (c := m.label_column)}

    def findings(self) -> Findings:
        known = self.experiment.known
        trials: dict[Group, list[Trial]] = {group: [] for group in self.groups}
        for at, row in enumerate((self.rows or ())[: len(self.started)]):
            trials[row.group].append(self._trials.get(at) or self._trial(at, "stopped", {}))
        variants = [_variant(each, trials[each.group]) for each in self.experiment.candidates]
        judged = [_expense(run) for runs in self._judgements.values() for run in runs]
        judging = Expense.total(judged) if judged else None
        variants += known.variants
        return Findings(known.measures, known.rows, known.repeat, variants, judging, known.notes)

    async def run(self, run_context: RunContext) -> Outcome:
        """A variant that always fails is a result. A stale recording or a broken scorer is not."""
        await self.load()
        for candidate in self.experiment.candidates:
            self._check(candidate)
        await self.run_rows(run_context)
        if stale := next((e for e in self.given_up.values() if isinstance(e, ReplayError)), None):
            raise ReplayError(*stale.args)
        for judge, runs in self._judgements.items():
            scoring.check_scale(runs, judge.turn.schema)
        answered = [trial for trial in self._trials.values() if trial.ending == "answered"]
        for name, error in self._first_errors.items():
            if all(trial.scores[name].error for trial in answered if name in trial.scores):
                scorer = f"The scorer {name!r}" if self.experiment.criteria[1:] else "The scorer"
                message = f"{scorer} failed on every answer. The first error: {_described(error)}"
                raise GPTScriptError(message) from error
        return Outcome(f"Compared {count(self.total, 'run')}.")

    async def after_row(self, at: int, run_context: RunContext) -> None:
        cause, scores = self.started[at].error, {}
        if isinstance(cause, UnansweredError) or run_context.budget.has_raised(cause):
            self._trials[at] = self._trial(at, "unanswered", {})
            return
        row = self._position(at)[0]
        expected = self.experiment.rows.expected[row]
        for criterion in self.experiment.criteria:
            if (measure := criterion.measure).applies_to(expected):
                try:
                    score = Score(0.0) if cause else await self._score(criterion, at, run_context)
                except Exception as error:
                    self._first_errors.setdefault(measure.name, error)
                    score = Score(error=_described(error))
                if measure.label_column and not cause:
                    answer = scoring.scored_answer(self.started[at])
                    score = replace(score, label=self._labels[measure.label_column].of(answer, row))
                scores[measure.name] = score
        self._trials[at] = self._trial(at, "failed" if cause else "answered", scores)

    def fresh(self) -> Self:
        return type(self)(self.experiment)

    def _position(self, at: int) -> tuple[int, int]:
        """Which row the run `at` is of, and which repeat."""
        assert self.rows
        return divmod(self.rows[at].position, self.experiment.known.repeat)

    def _trial(self, at: int, ending: Ending, scores: Mapping[str, Score]) -> Trial:
        run = self.started[at]
        answer, error = (None, str(run.error)) if run.error else (run.answer, None)
        warnings = [w for w in run.tool_errors + run.notices if not (error and w.endswith(error))]
        row, repeat = self._position(at)
        facts = scores, warnings, _expense(run), confidence_of(run.lifecycle)
        trial = Trial(row, repeat, ending, answer, error, *facts, lambda: run)
        return trial.unpaid() if at in self.kept else trial

    def _check(self, candidate: Candidate) -> None:
        definition = candidate.group.turn.definition
        if candidate.model and definition.model_name:
            raise OptionError(
                f"{candidate.agent} has the line 'Model: {definition.model_name}', which outranks "
                "the models to compare. Remove that line."
            )
        declared = {name.lower() for name in definition.parameters}
        open_names = declared - {name.lower() for name in candidate.group.values.given}
        for column in self.experiment.rows.hidden:
            if column.lower() in open_names and uses(definition, column):
                raise OptionError(
                    f"{candidate.agent} uses ${{{column}}}, but that is the expected column, which "
                    "no agent may see. Remove the parameter, or expect another column."
                )

    async def _score(self, criterion: Criterion, at: int, run_context: RunContext) -> Score:
        assert self.rows
        rows, run, position = self.experiment.rows, self.started[at], self._position(at)[0]
        scorer, answer = criterion.scorer, scoring.scored_answer(run)
        expected = criterion.measure.expected_in(rows.expected[position])
        if isinstance(case := rows.shown.items[position], Case):
            mismatch = call_mismatch(case, run) or (None if scorer else answer_mismatch(case, run))
            if mismatch or scorer is None:
                return Score(float(not mismatch), mismatch=mismatch or "")
        if scorer is None:
            part = scoring.compared_part(answer, criterion.measure.columns[0], expected)
            return Score(float(is_equal(part, expected)))
        known = {"answer": answer, "expected": expected, "row": rows.whole[position], "run": run}
        arguments = {name: known[name] for name in criterion.arguments}
        if isinstance(scorer, Group):
            if "run" in arguments:
                arguments["run"] = scoring.steps_for_a_judge(run)
            input = Input().adding({**scorer.values.given, **arguments})
            row = Row(scorer, position, self.rows[at].label, input, self.rows[at].sample)
            key = scorer, input.text, row.sample
            judge = await run_context.once(key, partial(self._judge, row, run_context))
            value = scoring.judged_score(judge, scorer.turn.schema)
            return Score(value, verdict=one_line(masked(judge.text()), 400))
        result = await run_context.user_thread.call(partial(scorer, **arguments))
        if inspect.isawaitable(pending := result):
            result = await run_context.user_thread.wait_for(lambda: pending)
        return Score(scoring.as_score(result))

    async def _judge(self, row: Row, run_context: RunContext) -> Run:
        run = self.new_run(row, run_context, "judge")
        self._judgements[row.group].append(run)
        await self.attempt(row.group, run)
        return run


def _variant(candidate: Candidate, trials: Sequence[Trial]) -> Variant:
    events = (event for trial in trials for event in trial.open_run().events())
    model = candidate.model or next((e.model for e in events if isinstance(e, CallChat)), "")
    return Variant(
        candidate.name, candidate.agent, model, trials, is_reference=candidate.is_reference
    )


def _expense(run: Run) -> Expense:
    """The total of the run's requests and tools. Time spent in the queue does not count."""
    calls = Trace(run.events()).calls.values()
    replies = (exchange.reply for call in calls for exchange in call.exchanges if exchange.reply)
    requests = [
        Expense(r.usage.total_tokens, r.original_cost, r.original_seconds, r.usage.cost)
        for r in replies
    ]
    tools = (Expense(seconds=call.seconds or 0.0) for call in calls if not call.timeline)
    return Expense.total([*requests, *tools])


def _described(error: Exception) -> str:
    return masked(str(error) if isinstance(error, GPTScriptError) else repr(error))
