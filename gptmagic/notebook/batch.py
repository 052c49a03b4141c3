"""A run of `--each`, as a front end follows it."""

from collections.abc import Callable

from gptmagic.engine.events import Question
from gptmagic.engine.questions import is_open
from gptmagic.engine.trace import Trace
from gptmagic.notebook.each import EachRow
from gptmagic.sdk.answering import Answers
from gptmagic.sdk.run import Run
from gptmagic.views.terminal import footer

_LOOK_SECONDS = 0.1


class Batch:
    """`answers` fill in the fields of forms."""

    def __init__(self, task: EachRow, run: Run, answers: Answers) -> None:
        self.run = run
        self.answers = answers
        self.total = len(task.rows.items)
        self.trace = Trace()
        self._task = task

    @property
    def done(self) -> int:
        """The rows that have ended, the failed ones too."""
        return len(self._task.results) + self.failed

    @property
    def failed(self) -> int:
        return len(self._task.errors)

    def follow(self, look: Callable[[], None]) -> None:
        """Call `look` about ten times a second until the run ends. An interrupt stops it."""
        try:
            while not self.run.wait(_LOOK_SECONDS):
                self._catch_up()
                look()
        finally:
            self.run.abort()

    def answer_all(self, answer: Callable[[Run, Question, Answers], None]) -> None:
        for question in self.trace.questions.values():
            if is_open(question.id):
                answer(self.run, question, self.answers)

    def summary(self) -> str:
        """The finished run in a few lines."""
        self._catch_up()
        return "\n".join(filter(None, [self.trace.answer, footer(self.trace)]))

    def _catch_up(self) -> None:
        self.trace.update(self.run.events(self.trace.position))
