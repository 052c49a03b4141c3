"""Many runs as one: a program on each of many rows, under one budget."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from itertools import chain, groupby, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple, Self, TypeVar

from gptmagic.engine.journal import Entry
from gptmagic.engine.program import input_text
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Frame, Outcome
from gptmagic.errors import (
    AbortError,
    GPTScriptError,
    OptionError,
    ReplayError,
    UnavailableError,
)
from gptmagic.models.messages import Request
from gptmagic.options import Options
from gptmagic.runtime.aborting import starts_runs, waits_for_run
from gptmagic.runtime.masking import masked
from gptmagic.sdk.inputs import Input, ParameterValues, Rows
from gptmagic.sdk.run import Owner, Run
from gptmagic.sdk.task import Task, Turn
from gptmagic.wording import count, one_line

T = TypeVar("T")
_MOST_UNAVAILABLE = 10  # successive rows that cannot use their model, before the rest are given up
_MOST_REASONS = 10
_MOST_WARNED_LABELS = 10
_RETRY = "The batch's retry() goes on with the failed rows alone, and repeats no finished step."


@dataclass(frozen=True, eq=False)
class Group:
    """One program and its `rows`. Its `options` override those of the batch."""

    turn: Turn
    rows: Rows
    values: ParameterValues = field(default_factory=ParameterValues)
    options: Mapping[str, Any] = field(default_factory=dict)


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
        self._bases: dict[Group, Options] = {}
        self._unavailable: Counter[Group] = Counter()
        self._failure: GPTScriptError | None = None

    @property
    def is_typed(self) -> bool:
        return True

    def prepare(self, session: Owner, options: Options) -> None:
        """Work out each group's options from the batch's own, on the user's thread."""
        self._session = session
        for group in self.groups:
            self._bases[group] = (
                session.resolve(group.options, options) if group.options else options
            )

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
        task.rows, task._turns = self.rows, {g: turn.again() for g, turn in self._turns.items()}
        return task

    def fresh(self) -> Self:
        return type(self)(self.groups)

    def resumed(self, frame: Frame | None) -> Self:
        return self.again()

    async def load(self) -> None:
        for group, turn in self._turns.items():
            await turn.load(self._bases[group])
            if turn.definition.chat:
                raise OptionError("A chat cannot run for each row. Remove 'Chat: true'.")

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
        context = run_context.for_row(self._options[key], kind, row.input.text)
        turn = replace(self._turns[row.group], opening=row.input)
        return Run(self._session, turn, context, row.label)

    async def attempt(self, group: Group, run: Run) -> None:
        """Drive `run` to its end, unless its `group` has been given up."""
        refusal = None
        if group in self.given_up:
            self._failure = self._failure or self.given_up[group]
            refusal = AbortError("It was not tried, since it would fail as earlier rows did.")
        await run.execution.drive(refusal)
        _free_encodings(run.execution.context.entry)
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
        inputs = group.values.inputs(entry, text, group.rows)
        rows, seen = [], Counter[str]()
        for position, (label, input) in enumerate(zip(group.rows.labels, inputs, strict=True)):
            rows.append(Row(group, position, label, input, seen[input.text]))
            seen[input.text] += 1
        return rows

    async def _run_row(
        self, at: int, row: Row, run_context: RunContext, refusal: GPTScriptError | None = None
    ) -> None:
        self.started.append(run := self.kept.get(at) or self.new_run(row, run_context, "row"))
        try:
            if at in self.kept:
                run_context.entry.adopt(run.execution.context.entry, row.input.text)
            else:
                await (run.execution.drive(refusal) if refusal else self.attempt(row.group, run))
        finally:
            self.ended.append(at)


class Batch(Run):
    """A run of a program for each of many rows. Each row is a `Run` too.

    Its events, calls and usage are those of all rows, and its text says which of them failed.
    """

    def __init__(
        self,
        session: Owner,
        task: EachRow,
        context: RunContext,
        label: object = "",
        parent: Run | None = None,
    ) -> None:
        self._task = task
        task.prepare(session, context.options)
        super().__init__(session, task, context, label, parent)

    @property
    @waits_for_run
    def answers(self) -> Any:
        """Wait for the answers: a list, or a Series on the rows' index. A failed row has `None`."""
        return self.answer

    @property
    @waits_for_run
    def runs(self) -> Sequence[Run]:
        """Wait for the end, and give the run of each row, in order."""
        self.wait()
        return self._task.started

    @cached_property
    def rows(self) -> Mapping[Any, Run]:
        """Wait for the end, and give the run of each row by its label."""
        return _ByLabel(self.runs)

    @property
    def progress(self) -> "Progress":
        return Progress(self._task.total, self._task.started, self._task.ended)

    @property
    def warnings(self) -> list[str]:
        has_news = any(run.error or run.notices for run in self.runs)
        return [summary(self.runs)] if has_news else self.notices

    @starts_runs
    def retry(self, **options: Any) -> Self:
        """A new batch in which only the failed rows go on, each from its last finished step.

        `options`, such as a higher limit, hold for those rows.
        """
        batch = self.start_retry(options)
        answers = {n: a for group in self._task.groups for n, a in group.values.answers.items()}
        self._session.watch(batch, answers)
        return batch

    def start_retry(self, options: Mapping[str, Any]) -> Self:
        """Like `retry`, for a caller that shows the new batch itself."""
        self.wait()
        task, old, file = self._task.again(), self._context, self.execution.file
        task.kept = {at: run for at, run in enumerate(self._task.started) if not run.error}
        same_file = {"resume": "", "save_state": file.name if file else ""}
        new = self._session.prepare({**same_file, **options}, after=old)
        new.use_journal(old.journal.retried(old.entry))
        return type(self)(self._session, task, new, self.label)

    def wait_until_read(self) -> None:
        """From then on, a change to the user's rows or arguments cannot reach the batch."""
        self._log.wait(lambda: self._task.rows is not None or self.done)

    @waits_for_run
    def to_frame(self) -> Any:
        """Wait for the end, and give a pandas frame with a line for each row, in order."""
        runs = self.runs
        index = self._task.groups[0].rows.index if runs else None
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


class Progress(NamedTuple):
    """The rows that have `started`, and the positions of those that have `ended`. Both grow."""

    total: int
    started: Sequence[Run]
    ended: Sequence[int]


class _ByLabel(Mapping[Any, Run]):
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs: dict[Any, list[Run]] = {}
        for run in runs:
            self._runs.setdefault(run.label, []).append(run)

    def __getitem__(self, label: Any) -> Run:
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


def summary(runs: Sequence[Run], remedy: str = _RETRY) -> str:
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
    return "\n".join([*lines, remedy] if failed and remedy else lines)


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
