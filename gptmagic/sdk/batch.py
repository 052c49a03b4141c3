"""Many runs as one: a program on each of many rows, under one budget."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from itertools import chain, groupby
from typing import Any, NamedTuple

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
from gptmagic.models.messages import Request
from gptmagic.runtime.masking import masked
from gptmagic.sdk.agent_run import AgentRun, AgentTurn, InnerRun
from gptmagic.sdk.inputs import Input, ParameterValues, Rows
from gptmagic.sdk.run import RunSetup
from gptmagic.sdk.task import Task
from gptmagic.wording import count, one_line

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


class _Job(NamedTuple):
    group: Group
    label: object
    input: Input
    sample: int


class _EachRow(Task):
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
        options = run_context.options
        jobs = chain.from_iterable([await self._jobs(group) for group in self.groups])
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(1 if options.force_sequential else options.max_parallel_requests):
                    workers.create_task(self._work(jobs, run_context))
        finally:
            stopped = AbortError("The run was stopped.")
            for job in jobs:
                await self._run_row(job, run_context, stopped)
        errors = [row.error for row in self.started if row.error]
        if cause := self._failure:
            raise type(cause)(f"{len(errors):,} of {count(self.total, 'row')} failed. {cause}")
        if errors and len(errors) == self.total:
            raise GPTScriptError(f"Every row failed. The first: {errors[0]}")
        return Outcome(summary(self.started))

    def value(self, answer: str) -> object:
        answers = [None if row.error else row.answer for row in self.started]
        return self.groups[0].rows.alike(answers) if len(self.groups) == 1 else answers

    async def _jobs(self, group: Group) -> Iterator[_Job]:
        """Load the program and check all rows, before any is run."""
        turn, options = group.turn, self._bases[group].options
        entry = turn.entry = turn.entry or await load_program(
            turn.script, turn.known_tools, options
        )
        if turn.definition.chat:
            raise OptionError("A chat cannot run for each row. Remove 'Chat: true'.")
        inputs = group.values.inputs(entry, input_text(options.input), group.rows)
        return _numbered(group, inputs)

    async def _work(self, jobs: Iterator[_Job], run_context: RunContext) -> None:
        for job in jobs:
            group, refusal = job.group, None
            if group in self._given_up:
                self._failure = self._failure or self._given_up[group]
                refusal = AbortError("It was not tried, since it would fail as earlier rows did.")
            error = await self._run_row(job, run_context, refusal)
            is_unavailable = isinstance(error, UnavailableError)
            self._unavailable[group] = self._unavailable[group] + 1 if is_unavailable else 0
            if isinstance(error, ReplayError):  # a stale recording must not pass as `None`
                self._failure = self._given_up.setdefault(group, error)
            elif error and self._unavailable[group] >= _MOST_UNAVAILABLE:
                self._given_up.setdefault(group, error)

    async def _run_row(
        self, job: _Job, run_context: RunContext, refusal: GPTScriptError | None
    ) -> GPTScriptError | None:
        entry = run_context.entry.child("row", job.input.text)
        setup = replace(self._setup(job.group, job.sample, run_context), entry=entry)
        row = InnerRun(replace(job.group.turn, opening=job.input), setup, job.label)
        position = len(self.started)
        self.started.append(row)
        try:
            await row.run_to_end(refusal)
        finally:
            self.ended.append(position)
        _free_encodings(entry)
        return row.error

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

    _task: _EachRow

    def __init__(self, groups: Sequence[Group], setup: RunSetup, label: object = "") -> None:
        super().__init__(_EachRow(groups, setup), setup, label)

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
        try:
            pandas = import_module("pandas")
        except ImportError:
            raise OptionError("to_frame() needs pandas. Install it, or read `runs`.") from None
        runs, groups = self.runs, self._task.groups
        index = groups[0].rows.index if runs and len(groups) == 1 else None
        return pandas.DataFrame(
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
    failures = _by_reason(runs, lambda run: [str(run.error)] if run.error else [])
    failed = sum(run.error is not None for run in runs)
    lines = [f"{failed:,} of {rows} failed, and have None as result:"]
    if not failed:
        lines = [f"Finished {rows}."]
    lines += (f"- {_named(labels)}: {reason}" for reason, labels in failures.items())
    for read in (lambda run: run.tool_errors, lambda run: run.notices):
        for reason, labels in _by_reason(runs, read).items():
            is_many = len(labels) > _MOST_WARNED_LABELS
            lines.append(f"! {count(len(labels), 'row') if is_many else _named(labels)}: {reason}")
    return "\n".join(lines)


def _by_reason(
    runs: Iterable[AgentRun], read: Callable[[AgentRun], list[str]]
) -> dict[str, list[object]]:
    labels: defaultdict[str, list[object]] = defaultdict(list)
    for run in runs:
        reasons = (one_line(reason, 200) for reason in read(run))
        has_room = len(labels) < _MOST_REASONS
        for reason in dict.fromkeys(r if has_room or r in labels else "others" for r in reasons):
            labels[reason].append(run.label)
    if others := labels.pop("others", None):
        labels["for other reasons, which to_frame() has."] = others
    return labels


def _named(labels: Sequence[object]) -> str:
    """As in "rows 3, 7 to 20"."""

    def stretch(numbered: tuple[int, object]) -> object:
        position, label = numbered
        return label - position if type(label) is int else object()

    names = []
    for _, numbered in groupby(enumerate(labels), stretch):
        run = [one_line(masked(str(label)), 60) for _, label in numbered]
        names += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    return f"{'row' if len(labels) == 1 else 'rows'} {', '.join(names)}"


def _free_encodings(row: Entry) -> None:
    """A batch keeps thousands of journals. All rows share their first message."""
    for call in row.walk():
        for step in call.children[-1:]:
            for message in step.input.messages[1:] if isinstance(step.input, Request) else ():
                message.forget_derived()


def _numbered(group: Group, inputs: Sequence[Input]) -> Iterator[_Job]:
    """Equal rows get different numbers, which makes each a sample of its own."""
    seen: Counter[str] = Counter()
    for label, input in zip(group.rows.labels, inputs, strict=True):
        yield _Job(group, label, input, seen[input.text])
        seen[input.text] += 1
