"""Has gepa search for better texts. Each run and each rewrite is a stage of the improvement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from gptmagic.errors import GPTScriptError
from gptmagic.evals.findings import Expense
from gptmagic.evals.improving.candidates import Candidates, Version
from gptmagic.evals.improving.improvement import Attempt
from gptmagic.evals.improving.teacher import (
    ROWS_IN_A_ROUND,
    account_of,
    request_for,
    rounds_for,
    text_in,
)
from gptmagic.evals.improving.texts import Texts, Wording
from gptmagic.evals.improving.trials import Trials
from gptmagic.sdk.spec import AgentSpec


@dataclass
class Rewriting:
    """gepa's adapter, for rewrites of `base`. Its data are the positions of rows.

    `on_best` hears of each rewrite that mends wrong rows and scores at least as well as all before.
    """

    trials: Trials
    candidates: Candidates
    wording: Wording
    teacher: AgentSpec
    base: Version
    on_best: Callable[[Version], None]
    _versions: dict[tuple[str, ...], Version] = field(default_factory=dict)
    _best_score: float = 0.0
    _rounds: int = 0
    _failure: Exception | None = None

    def run(self, seed: int) -> None:
        trials, chosen_on = self.trials, list(self.candidates.to_choose_on)
        self._versions[tuple(self.wording.original.values())] = self.base
        self._best_score = fmean(trials.scores(self.base, chosen_on))
        if not self._has_budget():
            return
        if not (wrong := self._wrong(self.candidates.to_learn_from) or self._wrong(chosen_on)):
            trials.improvement.notes.append(
                "No row of the search was wrong, so the teacher was not asked."
            )
            return
        optimize(
            seed_candidate=dict(self.wording.original),
            trainset=wrong,
            valset=chosen_on,
            adapter=self,  # type: ignore[arg-type]  # its protocol wants a method as an attribute
            reflection_minibatch_size=min(len(wrong), ROWS_IN_A_ROUND),
            stop_callbacks=self._is_over,
            logger=self,
            track_best_outputs=False,
            seed=seed,
        )
        if self._failure:
            raise self._failure

    def evaluate(
        self, batch: list[int], candidate: Texts, capture_traces: bool = False
    ) -> EvaluationBatch[int, int]:
        version = self._version(candidate)
        scores = self.trials.scores(version, batch)
        if batch == list(self.candidates.to_choose_on):
            self._consider(version, batch, fmean(scores))
        return EvaluationBatch(batch, scores, batch)

    def make_reflective_dataset(
        self, candidate: Texts, evaluated: EvaluationBatch[int, int], names: list[str]
    ) -> dict[str, list[dict[str, int]]]:
        pairs = dict(zip(evaluated.outputs, evaluated.scores, strict=True)).items()
        return {name: [{"at": at} for at, score in pairs if score < 1] for name in names}

    def propose_new_texts(
        self, candidate: Texts, dataset: Mapping[str, Sequence[Mapping[str, int]]], names: list[str]
    ) -> dict[str, str]:
        """An error is kept, and ends the search, since gepa would hide it and ask again."""
        [name] = names
        try:
            return self._rewritten(candidate, name, [row["at"] for row in dataset[name]])
        except Exception as error:
            self._failure = error
            return {}

    def log(self, message: str) -> None:
        """gepa's own account is not wanted, since the improvement shows its progress."""

    def _rewritten(self, texts: Texts, name: str, wrong: Sequence[int]) -> dict[str, str]:
        trials, schema = self.trials.of(self._version(texts), wrong), self.base.spec.schema
        expected = (self.trials.whole.rows.expected[at] for at in wrong)
        accounts = list(map(account_of, trials, expected))
        request = request_for(
            name, texts, self.wording.parameters, schema and schema.schema, accounts
        )
        # Each round is a sample of its own, or the cache would repeat a rewrite that has failed.
        teacher = self.teacher.updated({"sample": self._rounds})
        run = self.trials.ask(teacher, request, f"The teacher is rewriting {name}")
        if run.error:
            raise GPTScriptError(f"The teacher failed. {run.error}") from run.error
        try:
            text = self.wording.accepted(name, text_in(str(run.answer)))
        except ValueError as reason:
            note = f"A rewrite of {name} was refused, as {reason}."
            self.trials.improvement.notes += [note] * (note not in self.trials.improvement.notes)
            return {}
        return {name: text} if text != texts[name] else {}

    def _version(self, texts: Texts) -> Version:
        if (key := tuple(texts.values())) not in self._versions:
            name = f"rewrite {len(self._versions)}"
            name += f" and {self.base.name}" * (self.base is not self.candidates.original)
            spec = self.wording.applied(self.base.spec, texts)
            self._versions[key] = replace(self.base, name=name, spec=spec, texts=dict(texts))
        return self._versions[key]

    def _consider(self, version: Version, rows: Sequence[int], score: float) -> None:
        improvement = self.trials.improvement
        if any(attempt.name == version.name for attempt in improvement.attempts):
            return
        improvement.attempts.append(attempt := Attempt(version.name, score, len(rows)))
        self.trials.tell(str(attempt))
        if score >= self._best_score:
            self._best_score = score
            self.on_best(version)

    def _wrong(self, positions: Sequence[int]) -> list[int]:
        scores = self.trials.scores(self.base, positions)
        return [at for at, score in zip(positions, scores, strict=True) if score < 1]

    def _is_over(self, gepa_state: Any) -> bool:
        self._rounds = gepa_state.i + 1
        is_done = self._rounds >= rounds_for(self.wording) or self._failure is not None
        return is_done or not self._has_budget()

    def _has_budget(self) -> bool:
        """Whether one more round would leave enough for the test, without which all is wasted."""
        improvement, chosen_on = self.trials.improvement, self.candidates.to_choose_on
        context = improvement.lifecycle.context
        latest = Expense.total([trial.expense for trial in self.trials.of(self.base, chosen_on)])
        times = 2 + 2 * len(self.candidates.split.test) / len(chosen_on)
        used, options = context.budget.usage, context.options
        tokens = used.total_tokens + times * latest.tokens
        cost = (used.cost or 0) + times * (latest.cost or 0)
        if tokens > (options.token_budget or tokens) or cost > (options.cost_budget or cost):
            improvement.notes.append("The teacher stopped early, to leave budget for the test.")
            return False
        return True
