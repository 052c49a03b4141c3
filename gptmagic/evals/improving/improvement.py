"""An improvement, as its user holds it: one run, whose stages are batches."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import ndiff
from functools import cached_property
from typing import NamedTuple, NoReturn, TypeVar

from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import LimitError, OptionError
from gptmagic.evals.improving.source import source_of
from gptmagic.evals.report import Report
from gptmagic.runtime.masking import masked
from gptmagic.runtime.threads import engine_loop
from gptmagic.sdk.agent import Agent
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.each_row import EachRow
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import Session
from gptmagic.sdk.task import Task
from gptmagic.wording import count, visible

B = TypeVar("B", bound=Batch)
_SECONDS_BETWEEN_LOOKS = 0.5


class Attempt(NamedTuple):
    """A candidate's mean `score` in the search. Only the later test can prove a gain."""

    name: str
    score: float
    rows: int

    def __str__(self) -> str:
        return f"Tried {self.name}: {self.score:.2f} on {count(self.rows, 'row')}."


class Change(NamedTuple):
    """A text that the teacher has rewritten."""

    name: str
    before: str
    after: str


@dataclass
class _Stages(Task):
    """Drives the batches that the user's thread hands over, until `None` comes."""

    queue: asyncio.Queue[Batch | None]

    async def run(self, run_context: RunContext) -> Outcome:
        while stage := await self.queue.get():
            await stage.lifecycle.drive()
        return Outcome("The search has ended.")

    def again(self) -> NoReturn:
        raise OptionError("An improvement cannot be forked. Fork one of its report's runs.")


class Improvement(Run):
    """The result of `improve`. Display the result, or print it.

    Attributes:
        agent: The agent to use. If no gain was proved, this is the original agent.
        is_better: Whether the paired test on the rows set aside has shown a gain.
        best: The best agent that the search found, even if it did not pass the test.
        report: The comparison of the original agent with `best` on the rows set aside, or `None`
            if the test never began.
        verdict: The outcome, in words.
        forecast: The plan and its likely cost, in words.
        attempts: The candidates' scores in the search.
        changes: Each text that the teacher rewrote for `best`, before and after.
        notes: What was left out, and why.
        stage: The batch that is running now, or the last batch that ran.
    """

    def __init__(self, session: Session, context: RunContext, agent: Agent, forecast: str) -> None:
        self.agent = self.best = self._original = agent
        self.is_better = False
        self.report: Report | None = None
        self.verdict, self.forecast = "", forecast
        self.attempts: list[Attempt] = []
        self.changes: list[Change] = []
        self.notes: list[str] = []
        self.stage: Batch | None = None
        self._stages = _Stages(asyncio.Queue())
        super().__init__(session, self._stages, context, "improve")

    def __repr__(self) -> str:
        return f"<Improvement: {self.verdict or 'under way'}>"

    def __str__(self) -> str:
        return visible(masked("\n".join(filter(None, self._lines()))))

    @cached_property
    def source(self) -> str:
        """A cell of Python that makes `agent` again, with its examples."""
        return source_of(self.agent, self._original)

    def take(self, kind: type[B], task: EachRow, label: str, look: Callable[[B], None]) -> B:
        """Run a stage to its end, with a `look` at it now and then. A stop is raised."""
        context = self._context
        stage = kind(self._session, task, context.for_row(context.options, "stage", label), label)
        self.stage = stage
        self._hand_over(stage)
        with context.asking.present("waiter"):
            while not self._log.wait(lambda: stage.done or self.done, _SECONDS_BETWEEN_LOOKS):
                look(stage)
        if (stage.error or not stage.done) and (reason := self.lifecycle.stop_reason or self.error):
            raise reason
        if context.budget.refusal:
            raise LimitError(context.budget.refusal)
        look(stage)
        return stage

    def close(self) -> None:
        """Let the run end, since no stage is left."""
        self._hand_over(None)
        self.wait()

    def _hand_over(self, stage: Batch | None) -> None:
        engine_loop().call_soon_threadsafe(self._stages.queue.put_nowait, stage)

    def _lines(self) -> Iterator[str]:
        yield self.verdict
        yield str(self.report or "")
        yield from map(str, self.attempts)
        for name, before, after in self.changes:
            yield f"The teacher rewrote {name}:"
            yield from (
                line for line in ndiff(before.splitlines(), after.splitlines()) if line[0] != "?"
            )
        yield from self.notes
