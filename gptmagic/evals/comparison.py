"""The batch behind `compare`: each variant on each row, scored as soon as it has answered."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.engine.trace import Trace
from gptmagic.errors import GPTScriptError, OptionError, ReplayError, UnansweredError
from gptmagic.evals import scoring
from gptmagic.evals.equality import is_equal
from gptmagic.runtime.masking import masked
from gptmagic.sdk.each_row import EachRow, Group, Row
from gptmagic.sdk.inputs import Input, Rows, uses
from gptmagic.sdk.run import Run
from gptmagic.wording import count


@dataclass(frozen=True, eq=False)
class Variant:
    """One agent on one model. Its `group` has each row once for each repeat."""

    name: str
    agent: str
    model: str  # empty where the agent keeps its own
    group: Group


@dataclass(frozen=True)
class Experiment:
    """What is compared. `rows` are whole, and `expected` has their values in the column `expect`.

    A `score` that is a `Group` is a judge. It takes the `score_arguments`, as a function does.
    """

    variants: Sequence[Variant]
    rows: Rows
    repeat: int
    expect: str | None
    expected: Sequence[object]
    score: Callable[..., Any] | Group | None
    score_arguments: Sequence[str]


@dataclass(eq=False)
class Trial:
    """One run of a variant, on the row at the position `row`.

    It has no `score` if its scorer failed, or if the comparison was stopped before that. Nor has
    one that `is_unanswered`, because of the server or the comparison's budget.
    """

    variant: Variant
    row: int
    repeat: int
    run: Run
    score: float | None = None
    score_error: Exception | None = None
    is_unanswered: bool = False
    judge: Run | None = field(default=None, repr=False)

    @property
    def has_failed(self) -> bool:
        """Whether its run failed by itself, and not by a stop."""
        return self.score is not None and self.run.error is not None

    @property
    def score_problem(self) -> str | None:
        if (error := self.score_error) is None:
            return None
        return masked(str(error) if isinstance(error, GPTScriptError) else repr(error))

    @cached_property
    def seconds(self) -> float:
        """The time of its requests and tools, added up. A request's wait for its turn is not."""
        calls = Trace(self.run.events()).calls.values()
        requests = (exchange.seconds for call in calls for exchange in call.exchanges)
        tools = (call.seconds for call in calls if not call.timeline)
        return sum(filter(None, [*requests, *tools]), 0.0)


class Comparison(EachRow):
    """A judge is one more group of the batch, with no rows of its own."""

    def __init__(self, experiment: Experiment) -> None:
        judges = [experiment.score] if isinstance(experiment.score, Group) else []
        super().__init__([*(variant.group for variant in experiment.variants), *judges])
        self.experiment = experiment
        self.judgements: list[Run] = []
        self._variants = {variant.group: variant for variant in experiment.variants}
        self._trials: dict[int, Trial] = {}

    @property
    def trials(self) -> list[Trial]:
        """Those that have started: by variant, then by row, then by repeat."""
        trials = map(self._trial, range(len(self.started)))
        order = {variant: n for n, variant in enumerate(self.experiment.variants)}
        return sorted(trials, key=lambda trial: order[trial.variant])

    async def run(self, run_context: RunContext) -> Outcome:
        """A variant that always fails is a result. A stale recording or a broken scorer is not."""
        await self.load()
        for variant in self.experiment.variants:
            self._check(variant)
        await self.run_rows(run_context)
        if stale := next((e for e in self.given_up.values() if isinstance(e, ReplayError)), None):
            raise ReplayError(*stale.args)
        answered = [trial for trial in self.trials if not trial.run.error]
        if answered and all(trial.score_error for trial in answered):
            message = f"The scorer failed on every answer. The first: {answered[0].score_problem}"
            raise GPTScriptError(message) from answered[0].score_error
        return Outcome(f"Compared {count(self.total, 'run')}.")

    async def after_row(self, at: int, run_context: RunContext) -> None:
        assert self.rows
        trial, row = self._trial(at), self.rows[at]
        cause = trial.run.error
        if isinstance(cause, UnansweredError) or run_context.budget.has_raised(cause):
            trial.is_unanswered = True
            return
        try:
            trial.score = 0.0 if cause else await self._score(trial, row, run_context)
        except Exception as error:
            trial.score_error = error

    def value(self, answer: str) -> object:
        return [None if trial.run.error else trial.run.answer for trial in self.trials]

    def fresh(self) -> Self:
        return type(self)(self.experiment)

    def _trial(self, at: int) -> Trial:
        if at not in self._trials:
            assert self.rows
            row, repeat = divmod(self.rows[at].position, self.experiment.repeat)
            self._trials[at] = Trial(
                self._variants[self.rows[at].group], row, repeat, self.started[at]
            )
        return self._trials[at]

    def _check(self, variant: Variant) -> None:
        definition, expect = variant.group.turn.definition, self.experiment.expect
        if variant.model and definition.model_name:
            raise OptionError(
                f"{variant.agent} has the line 'Model: {definition.model_name}', which outranks "
                "the models to compare. Remove it."
            )
        if expect is None or expect.lower() in map(str.lower, variant.group.values.given):
            return
        if expect.lower() in map(str.lower, definition.parameters) and uses(definition, expect):
            raise OptionError(
                f"{variant.agent} uses ${{{expect}}}, but that is the expected column, which no "
                "agent may see. Remove the parameter, or expect another column."
            )

    async def _score(self, trial: Trial, row: Row, run_context: RunContext) -> float:
        experiment, run = self.experiment, trial.run
        score, expected = experiment.score, experiment.expected[trial.row]
        answer = scoring.scored_answer(run)
        if score is None:
            answer = scoring.compared_part(answer, experiment.expect or "", expected)
            turn = row.group.turn
            if expected is None and not (turn.schema or turn.definition.json_response):
                raise GPTScriptError(f"The row has no value for {experiment.expect!r}.")
            return float(is_equal(answer, expected))
        whole = experiment.rows.items[trial.row]
        known = {"answer": answer, "expected": expected, "row": whole, "run": run}
        arguments = {name: known[name] for name in experiment.score_arguments}
        if isinstance(score, Group):
            if "run" in arguments:
                arguments["run"] = scoring.steps_for_a_judge(run)
            input = Input().adding({**score.values.given, **arguments})
            judging = partial(self._judge, row._replace(group=score, input=input), run_context)
            trial.judge = await run_context.once((score, input.text, row.sample), judging)
            return scoring.judged_score(trial.judge, score.turn.schema)
        result = await run_context.user_thread.call(partial(score, **arguments))
        if inspect.isawaitable(pending := result):
            result = await run_context.user_thread.wait_for(lambda: pending)
        return scoring.as_score(result)

    async def _judge(self, row: Row, run_context: RunContext) -> Run:
        run = self.new_run(row, run_context, "judge")
        self.judgements.append(run)
        await self.attempt(row.group, run)
        return run
