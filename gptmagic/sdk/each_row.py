"""The task of a batch: a program on each of many rows, under one budget."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple, Self

from gptmagic.engine.journal import Entry, digest
from gptmagic.engine.program import input_text
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Frame, Outcome
from gptmagic.errors import (
    AbortError,
    GPTScriptError,
    ReplayError,
    UnansweredError,
    UnavailableError,
)
from gptmagic.language.program import Tool
from gptmagic.models.messages import Request
from gptmagic.options import Options
from gptmagic.runtime.snapshots import Snapshot
from gptmagic.sdk.conversations import inputs_of_rows
from gptmagic.sdk.inputs import Input, ParameterValues, Rows
from gptmagic.sdk.run import Owner, Run
from gptmagic.sdk.summary import summary
from gptmagic.sdk.task import Task, Turn
from gptmagic.wording import count

_MOST_UNAVAILABLE = 10  # successive rows that cannot use their model, before the rest are given up


@dataclass(frozen=True, eq=False)
class Group:
    """One program and its `rows`. Its `options` override those of the batch."""

    turn: Turn
    rows: Rows
    values: ParameterValues = field(default_factory=ParameterValues)
    options: Mapping[str, Any] = field(default_factory=dict)

    def inputs(self, entry: Tool, text: str) -> list[Input]:
        """The input of each row, where `entry` is the loaded program and `text` its own input."""
        return inputs_of_rows(self.values, entry, text, self.rows)


class Row(NamedTuple):
    """The row at `position` in its `group`."""

    group: Group
    position: int
    label: object
    input: Input
    sample: int


class EachRow(Task):
    """`started` has the rows in their order, and `ended` their positions as they end.

    The groups take turns, so that a stop or a spent budget leaves all with the same rows.
    """

    _session: Owner

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = groups
        self.total = sum(len(group.rows.items) for group in groups)
        self.started: list[Run] = []
        self.ended: list[int] = []
        self.kept: Mapping[int, Run] = {}  # the rows that an earlier try has answered, by position
        self.given_up: dict[Group, GPTScriptError] = {}
        self.rows: list[Row] | None = None  # once they have been read
        self._turns = {group: group.turn for group in groups}
        self._options: dict[tuple[Group, int], Options] = {}  # by the number of the sample too
        self._variables: dict[Group, tuple[object, Snapshot]] = {}  # as given, and as they were
        self._bases: dict[Group, Options] = {}
        self._unavailable: Counter[Group] = Counter()
        self._failure: GPTScriptError | None = None

    @property
    def is_typed(self) -> bool:
        return True

    def prepare(self, session: Owner, options: Options) -> None:
        """On the user's thread: work out each group's options, and take its variables."""
        self._session = session
        for group in self.groups:
            base = session.resolve(group.options, options) if group.options else options
            self._bases[group] = base
            if self._variables.get(group, (None,))[0] is not base.vars:
                self._variables[group] = base.vars, Snapshot.of(base.vars)

    async def run(self, run_context: RunContext) -> Outcome:
        await self.load()
        await self.run_rows(run_context)
        errors = [row.error for row in self.started if row.error]
        if cause := self._failure:
            raise type(cause)(f"{len(errors):,} of {count(self.total, 'row')} failed. {cause}")
        if errors and len(errors) == self.total:
            raise GPTScriptError(f"Every row failed. The first: {errors[0]}")
        return Outcome(summary(self.started))

    def value(self, answer: str) -> object:
        return self.groups[0].rows.alike([None if r.error else r.answer for r in self.started])

    def again(self) -> Self:
        """The same rows, as they were first read, with the functions as they are now."""
        task = self.fresh()
        task._variables = dict(self._variables)
        task.rows, task._turns = self.rows, {g: turn.again() for g, turn in self._turns.items()}
        return task

    def fresh(self) -> Self:
        return type(self)(self.groups)

    def resumed(self, frame: Frame | None) -> Self:
        return self.again()

    async def load(self) -> None:
        for group, turn in self._turns.items():
            await turn.load(self._bases[group])
            await turn.load_examples(self._bases[group])

    async def run_rows(self, run_context: RunContext) -> None:
        """All rows are checked before any is run. Those that a stop leaves out fail."""
        if self.rows is None:
            by_group = [self._read(group) for group in self.groups]
            self.rows = list(filter(None, chain.from_iterable(zip_longest(*by_group))))
            run_context.user_thread.post(lambda: None)  # wakes the caller of `wait_until_read`
        rows, options = enumerate(self.rows), run_context.options

        async def work() -> None:
            for at, row in rows:
                await self._run_row(at, row, run_context)
                await self.after_row(at, run_context)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(1 if options.force_sequential else options.max_parallel_requests):
                    workers.create_task(work())
        finally:
            stopped = AbortError("The run was stopped.")
            for at, row in rows:
                await self._run_row(at, row, run_context, stopped)

    async def after_row(self, at: int, run_context: RunContext) -> None:
        """A hook: what a worker does once the row `at` has ended, before it takes the next."""

    def new_run(self, row: Row, run_context: RunContext, kind: str) -> Run:
        """A run that is part of the batch. It waits for `attempt`."""
        if (key := (row.group, row.sample)) not in self._options:
            base = self._bases[row.group]
            self._options[key] = base.changed(input="", sample=base.sample + row.sample)
        context = run_context.for_row(self._options[key], kind, row.input.key, str(row.label))
        context.namespace.start_row(self._variables[row.group][1])
        turn = replace(self._turns[row.group], opening=row.input)
        return Run(self._session, turn, context, row.label)

    async def attempt(self, group: Group, run: Run) -> None:
        """Drive `run` to its end, unless its `group` has been given up."""
        refusal = None
        if group in self.given_up:
            self._failure = self._failure or self.given_up[group]
            refusal = UnansweredError(
                "The row was not tried, since it would fail as earlier rows did."
            )
        await run.lifecycle.drive(refusal)
        _free_encodings(run.lifecycle.context.entry)
        is_unavailable = isinstance(error := run.error, UnavailableError)
        self._unavailable[group] = self._unavailable[group] + 1 if is_unavailable else 0
        if isinstance(error, ReplayError):  # a stale recording must not pass as `None`
            self._failure = self.given_up.setdefault(group, error)
        elif error and self._unavailable[group] >= _MOST_UNAVAILABLE:
            self.given_up.setdefault(group, error)

    def _read(self, group: Group) -> list[Row]:
        """Equal rows get different numbers, which makes each a sample of its own."""
        entry, text = self._turns[group].entry, input_text(self._bases[group].input)
        assert entry
        inputs = group.inputs(entry, text)
        rows, seen = [], Counter[str]()
        for position, (label, input) in enumerate(zip(group.rows.labels, inputs, strict=True)):
            rows.append(Row(group, position, label, input, seen[key := digest(input.key)]))
            seen[key] += 1
        return rows

    async def _run_row(
        self, at: int, row: Row, run_context: RunContext, refusal: GPTScriptError | None = None
    ) -> None:
        self.started.append(run := self.kept.get(at) or self.new_run(row, run_context, "row"))
        try:
            if at in self.kept:
                run_context.entry.adopt(run.lifecycle.context.entry, row.input.key)
            else:
                await (run.lifecycle.drive(refusal) if refusal else self.attempt(row.group, run))
        finally:
            self.ended.append(at)


def _free_encodings(row: Entry) -> None:
    """A batch keeps thousands of journals. All rows share their first message."""
    for call in row.walk():
        for step in call.children[-1:]:
            for message in step.input.messages[1:] if isinstance(step.input, Request) else ():
                message.forget_derived()
