"""A run of `--each`, as a front end follows it."""

from gptmagic.engine.trace import Trace
from gptmagic.notebook.each import EachRow
from gptmagic.sdk.answering import Answers
from gptmagic.sdk.run import Run
from gptmagic.views.terminal import footer


class Batch:
    """`answers` fill in the fields of forms."""

    def __init__(self, task: EachRow, run: Run, answers: Answers) -> None:
        self.run = run
        self.answers = answers
        self.total = len(task.rows.items)
        self._task = task

    @property
    def done(self) -> int:
        """The rows that have ended, the failed ones too."""
        return len(self._task.results) + self.failed

    @property
    def failed(self) -> int:
        return len(self._task.errors)

    def summary(self) -> str:
        """The finished run in a few lines."""
        trace = Trace(self.run.events())
        return "\n".join(filter(None, [trace.answer, footer(trace)]))
