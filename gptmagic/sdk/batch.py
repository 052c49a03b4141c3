"""Many runs as one: a program on each of many rows, under one budget."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from gptmagic.engine.journal import Entry
from gptmagic.engine.program import input_text, load_program
from gptmagic.engine.run_context import Parent, RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import (
    AbortError,
    GPTScriptError,
    OptionError,
    ReplayError,
    UnavailableError,
)
from gptmagic.language.program import Tool
from gptmagic.models.messages import Request
from gptmagic.runtime.masking import masked
from gptmagic.sdk.agent_run import AgentRun, AgentTurn, InnerRun
from gptmagic.sdk.inputs import Input, ParameterValues, Rows
from gptmagic.sdk.run import RunSetup
from gptmagic.sdk.task import Task
from gptmagic.wording import count, one_line

T = TypeVar("T")
_MOST_UNAVAILABLE = 10  # successive rows that cannot use their model, before the rest are given up
_MOST_REASONS = 10
_MOST_WARNED_LABELS = 10


@dataclass(frozen=True, eq=False)
class Group:
    """One program and its `rows`. Its `options` override those of the batch."""

    turn: AgentTurn
    rows: Rows
    values: ParameterValues = field(default_factory=ParameterValues)
    options: Mapping[str, Any] = field(default_factory=dict)


class Job(NamedTuple):
    """The row at `position` in its `group`."""

    group: Group
    position: int
    label: object
    input: Input
    sample: int


class EachRow(Task):
    """`started` has the rows in their order, and `ended` their positions as they end."""

    def __init__(self, groups: Sequence[Group], setup: RunSetup) -> None:
        self.groups = groups
        self.total = sum(len(group.rows.items) for group in groups)
        self.started: list[AgentRun] = []
        self.ended: list[int] = []
        self._bases = {g: setup.derive(g.options, None) if g.options else setup for g in groups}
        self._setups: dict[tuple[Group, int], RunSetup] = {}
        self._unavailable: Counter[Group] = Counter()
        self._given_up: dict[Group, GPTScriptError] = {}
        self._failure: GPTScriptError | None = None

    async def run(self, run_context: RunContext) -> Outcome:
        options, jobs = run_context.options, await self._all_jobs()
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(1 if options.force_sequential else options.max_parallel_requests):
                    workers.create_task(self._work(jobs, run_context))
        finally:
            stopped = AbortError("The run was stopped.")
            for job in jobs:
                await self._run_row(job, run_context, stopped)
        return self._outcome()

    def value(self, answer: str) -> object:
        answers = [None if row.error else row.answer for row in self.started]
        return self.groups[0].rows.alike(answers) if len(self.groups) == 1 else answers

    def _outcome(self) -> Outcome:
        errors = [row.error for row in self.started if row.error]
        if cause := self._failure:
            raise type(cause)(f"{len(errors):,} of {count(self.total, 'row')} failed. {cause}")
        if errors and len(errors) == self.total:
            raise GPTScriptError(f"Every row failed. The first: {errors[0]}")
        return Outcome(summary(self.started))

    async def _all_jobs(self) -> Iterator[Job]:
        """Load the programs and check all rows, before any is run."""
        return chain.from_iterable([await self._jobs(group) for group in self.groups])

    async def _load(self, group: Group) -> Tool:
        turn, options = group.turn, self._bases[group].options
        turn.entry = turn.entry or await load_program(turn.script, turn.known_tools, options)
        if turn.definition.chat:
            raise OptionError("A chat cannot run for each row. Remove 'Chat: true'.")
        return turn.entry

    async def _jobs(self, group: Group) -> Iterator[Job]:
        text = input_text(self._bases[group].options.input)
        return _numbered(group, group.values.inputs(await self._load(group), text, group.rows))

    async def _work(self, jobs: Iterator[Job], run_context: RunContext) -> None:
        for job in jobs:
            await self._take(job, run_context)

    async def _take(self, job: Job, run_context: RunContext) -> None:
        """All that a worker does for one row."""
        await self._run_row(job, run_context)

    async def _run_row(
        self, job: Job, run_context: RunContext, refusal: GPTScriptError | None = None
    ) -> None:
        row, position = self._new_run(job, run_context, "row"), len(self.started)
        self._add(job, row)
        try:
            await (row.run_to_end(refusal) if refusal else self._attempt(job.group, row))
        finally:
            self.ended.append(position)

    def _add(self, job: Job, run: AgentRun) -> None:
        self.started.append(run)

    def _new_run(self, job: Job, run_context: RunContext, kind: str) -> InnerRun:
        entry = run_context.entry.child(kind, job.input.text)
        setup = replace(self._setup(job.group, job.sample, run_context), entry=entry)
        return InnerRun(replace(job.group.turn, opening=job.input), setup, job.label)

    async def _attempt(self, group: Group, run: InnerRun) -> None:
        """Run it, unless its `group` has been given up."""
        refusal = None
        if group in self._given_up:
            self._failure = self._failure or self._given_up[group]
            refusal = AbortError("It was not tried, since it would fail as earlier rows did.")
        await run.run_to_end(refusal)
        _free_encodings(run._entry)
        is_unavailable = isinstance(error := run.error, UnavailableError)
        self._unavailable[group] = self._unavailable[group] + 1 if is_unavailable else 0
        if isinstance(error, ReplayError):  # a stale recording must not pass as `None`
            self._failure = self._given_up.setdefault(group, error)
        elif error and self._unavailable[group] >= _MOST_UNAVAILABLE:
            self._given_up.setdefault(group, error)

    def _setup(self, group: Group, sample: int, run_context: RunContext) -> RunSetup:
        if (group, sample) not in self._setups:
            base = self._bases[group]
            own: dict[str, Any] = {"input": "", "sample": base.options.sample + sample}
            self._setups[group, sample] = replace(
                base,
                options=replace(base.options, **own),
                workspace=run_context.workspace,
                derive=lambda changes, workspace: base.derive({**own, **changes}, workspace),
                journal=run_context.journal,
                parent=Parent(run_context),
            )
        return self._setups[group, sample]


class Batch(AgentRun):
    """A run of a program for each of many rows. Each row is a `Run` too.

    Its events, calls and usage are those of all rows, and its text says which of them failed.
    """

    _task: EachRow

    def __init__(
        self, work: Sequence[Group] | EachRow, setup: RunSetup, label: object = ""
    ) -> None:
        super().__init__(work if isinstance(work, EachRow) else EachRow(work, setup), setup, label)

    @property
    def answers(self) -> Any:
        """Wait for the answers: a list, or a Series on the rows' index. A failed row has `None`."""
        return self.answer

    @property
    def runs(self) -> Sequence[AgentRun]:
        """Wait for the end, and give the run of each row, in order."""
        self.wait()
        return self._task.started

    @cached_property
    def rows(self) -> Mapping[Any, AgentRun]:
        """Wait for the end, and give the run of each row by its label."""
        return _ByLabel(self.runs)

    @property
    def progress(self) -> "Progress":
        return Progress(self._task.total, self._task.started, self._task.ended)

    def to_frame(self) -> Any:
        """Wait for the end, and give a pandas frame with a line for each row, in order."""
        runs, groups = self.runs, self._task.groups
        index = groups[0].rows.index if runs and len(groups) == 1 else None
        return _pandas().DataFrame(
            {
                "state": [str(run.state) for run in runs],
                "answer": [None if run.error else run.answer for run in runs],
                "error": [run.error and str(run.error) for run in runs],
                "notices": [run.notices for run in runs],
                "tool_errors": [run.tool_errors for run in runs],
            },
            index=[run.label for run in runs] if index is None else index,
            dtype=object,
        )

    def _related(self, task: Task, setup: RunSetup) -> "Batch":
        return Batch(self._task.groups, setup, self.label)


class Progress(NamedTuple):
    """The rows that have `started`, and the positions of those that have `ended`. Both grow."""

    total: int
    started: Sequence[AgentRun]
    ended: Sequence[int]


class _ByLabel(Mapping[Any, AgentRun]):
    def __init__(self, runs: Sequence[AgentRun]) -> None:
        self._runs: dict[Any, list[AgentRun]] = {}
        for run in runs:
            self._runs.setdefault(run.label, []).append(run)

    def __getitem__(self, label: Any) -> AgentRun:
        run, *others = self._runs[label]
        if others:
            raise OptionError(f"Several rows have the label {label!r}. Use runs[POSITION].")
        return run

    def __iter__(self) -> Iterator[Any]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        return f"<{count(len(self), 'row')} by label>"


def summary(runs: Sequence[AgentRun]) -> str:
    """How rows ended. It names every row that failed, and counts those with a warning."""
    rows = count(len(runs), "row")
    failures = by_reason((run.label, [str(run.error)]) for run in runs if run.error)
    failed = sum(run.error is not None for run in runs)
    lines = [f"{failed:,} of {rows} failed, and have None as result:"]
    if not failed:
        lines = [f"Finished {rows}."]
    lines += (f"- {named_rows(labels)}: {reason}" for reason, labels in failures.items())
    for read in (attrgetter("tool_errors"), attrgetter("notices")):
        for reason, labels in by_reason((run.label, read(run)) for run in runs).items():
            is_many = len(labels) > _MOST_WARNED_LABELS
            lines.append(
                f"! {count(len(labels), 'row') if is_many else named_rows(labels)}: {reason}"
            )
    return "\n".join(lines)


def by_reason(rows: Iterable[tuple[T, Iterable[str]]]) -> dict[str, list[T]]:
    """The labels of the `rows` that have each of the first few reasons."""
    labels: defaultdict[str, list[T]] = defaultdict(list)
    for label, texts in rows:
        reasons = (one_line(text, 200) for text in texts)
        has_room = len(labels) < _MOST_REASONS
        for reason in dict.fromkeys(r if has_room or r in labels else "others" for r in reasons):
            labels[reason].append(label)
    if others := labels.pop("others", None):
        labels["for other reasons, which to_frame() has."] = others
    return labels


def named_rows(labels: Sequence[object], most: int | None = None) -> str:
    """As in "rows 3, 7 to 20". Those after the first `most` are only counted."""

    def stretch(numbered: tuple[int, object]) -> object:
        position, label = numbered
        return label - position if type(label) is int else object()

    names = []
    for _, numbered in groupby(enumerate(named := labels[:most]), stretch):
        run = [one_line(masked(str(label)), 60) for _, label in numbered]
        names += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    rest = f" and {len(labels) - len(named):,} more" if len(named) < len(labels) else ""
    return f"{'row' if len(labels) == 1 else 'rows'} {', '.join(names)}{rest}"


def data_frame(columns: Mapping[str, Sequence[object]], as_they_are: Collection[str] = ()) -> Any:
    """A pandas frame. Pandas converts the values of no column that is named in `as_they_are`."""
    pandas = _pandas()
    kept = {name: pandas.Series(columns[name], dtype=object) for name in as_they_are}
    return pandas.DataFrame({**columns, **kept})


def _pandas() -> Any:
    try:
        return import_module("pandas")
    except ImportError:
        raise OptionError("A frame needs pandas. Install it, or read `runs`.") from None


def _free_encodings(row: Entry) -> None:
    """A batch keeps thousands of journals. All rows share their first message."""
    for call in row.walk():
        for step in call.children[-1:]:
            for message in step.input.messages[1:] if isinstance(step.input, Request) else ():
                message.forget_derived()


def _numbered(group: Group, inputs: Sequence[Input]) -> Iterator[Job]:
    """Equal rows get different numbers, which makes each a sample of its own."""
    seen: Counter[str] = Counter()
    for position, (label, input) in enumerate(zip(group.rows.labels, inputs, strict=True)):
        yield Job(group, position, label, input, seen[input.text])
        seen[input.text] += 1
