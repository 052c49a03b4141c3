"""Many rows of work, as a front end sees them."""

from collections.abc import Callable
from typing import Protocol

from gptmagic.engine.events import Question
from gptmagic.engine.questions import is_open
from gptmagic.models.messages import Usage
from gptmagic.sdk.answering import Answers
from gptmagic.sdk.run import Run

_LOOK_SECONDS = 0.1


class Batch(Protocol):
    """`done` counts the rows that have ended, the `failed` ones too."""

    total: int
    answers: Answers

    @property
    def done(self) -> int: ...

    @property
    def failed(self) -> int: ...

    @property
    def usage(self) -> Usage: ...

    def wait(self, timeout: float) -> bool:
        """Wait, running the program's Python functions, and tell whether all rows have ended."""

    def abort(self) -> None: ...

    def questions(self) -> list[tuple[Run, Question]]:
        """The open questions, each with the run that asks it."""


def wait_for(batch: Batch, look: Callable[[], None]) -> None:
    """Call `look` about ten times a second until `batch` ends. An interrupt stops the batch."""
    try:
        while not batch.wait(_LOOK_SECONDS):
            look()
    finally:
        batch.abort()


def answer_all(batch: Batch, answer: Callable[[Run, Question, Answers], None]) -> None:
    for run, question in batch.questions():
        if is_open(question.id):
            answer(run, question, batch.answers)
