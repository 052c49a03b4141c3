"""Many runs as one, as their user holds them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from os import fspath
from typing import Any, NamedTuple, Self

from gptmagic.engine.run_context import RunContext
from gptmagic.errors import (
    OptionError,
)
from gptmagic.options import Location
from gptmagic.runtime.aborting import starts_runs, waits_for_run
from gptmagic.sdk.answer_frame import answer_frame
from gptmagic.sdk.each_row import EachRow
from gptmagic.sdk.review import Decision, Review
from gptmagic.sdk.run import Owner, Run
from gptmagic.sdk.summary import summary
from gptmagic.wording import count


class Batch(Run):
    """A run of a program for each of many rows. Each row is a `Run` too.

    The batch's events, calls and usage cover all rows. Its `text()` says which rows failed.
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
        self._retry: Batch | None = None
        self._review: Review | None = None
        task.prepare(session, context.options)
        super().__init__(session, task, context, label, parent)

    @property
    @waits_for_run
    def answers(self) -> Any:
        """Wait for the answers: a list, or a Series on the rows' index. A failed row has `None`."""
        if self._review is None:
            return self.answer
        return self._task.groups[0].rows.alike([each.answer for each in self._decisions()])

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
        self.wait()
        runs = self._task.started
        return [summary(runs)] if any(run.error or run.notices for run in runs) else self.notices

    @starts_runs
    def retry(self, **options: Any) -> Self:
        """Start a new batch that runs only the failed rows, each from its last finished step.

        `options`, such as a higher limit, apply to the failed rows.
        """
        batch = self.start_retry(options)
        answers = {n: a for group in self._task.groups for n, a in group.values.answers.items()}
        self._session.watch(batch, answers)
        return batch

    def start_retry(self, options: Mapping[str, Any]) -> Self:
        """Like `retry`, for a caller that shows the new batch itself."""
        latest: Batch = self
        while latest._retry:  # a step that an earlier retry has finished is not repeated either
            latest = latest._retry
        latest.wait()
        task, old, file = self._task.again(), self._context, self.lifecycle.file
        task.kept = {at: run for at, run in enumerate(self._task.started) if not run.error}
        same_file = {"resume": "", "save_state": file.name if file else ""}
        new = self._session.prepare({**same_file, **options}, after=old)
        new.use_journal(latest._context.journal.retried(latest._context.entry))
        latest._retry = retry = type(self)(self._session, task, new, self.label)
        retry._review = self._review
        return retry

    def wait_until_read(self) -> None:
        """Wait until the batch has read its rows and arguments. Later changes have no effect."""
        self._log.wait(lambda: self._task.rows is not None or self.done)

    @waits_for_run
    def review(self, file: Location) -> None:
        """Show a table in which to accept or correct the answers, with the least sure first.

        Each decision is written to the CSV `file` at once. From now on, the decisions in that file
        replace the model's answers in `answers` and `to_frame()`.
        """
        runs, task = self.runs, self._task
        if not task.rows:
            raise self.error or OptionError("The batch has no rows to review.")
        group, inputs = task.groups[0], [row.input for row in task.rows]
        shared = {name.lower() for name in group.values.given}
        self._review = Review(fspath(file), group.turn, runs, inputs, shared)
        self._session.show_review(self._review)

    @waits_for_run
    def to_frame(self) -> Any:
        """Wait for the end, and give a pandas frame with a line for each row, in order."""
        runs, group = self.runs, self._task.groups[0]
        index = group.rows.index if runs else None
        labels = [run.label for run in runs] if index is None else index
        return answer_frame(runs, self._decisions(), group.turn.schema, labels)

    def _decisions(self) -> list[Decision]:
        decided = self._review.corrections.read()[0] if self._review else {}
        return [
            Decision.of(run, decided[at]) if at in decided else Decision.of(run)
            for at, run in enumerate(self.runs)
        ]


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
