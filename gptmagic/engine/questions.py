"""The questions that runs are waiting on. Any thread may answer one."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from gptmagic.errors import QuestionError
from gptmagic.runtime.interrupts import uninterrupted

T = TypeVar("T")
_PREFIX = "question-"
_numbers = itertools.count(1)
_open: dict[str, tuple[type, Future[Any]]] = {}


@dataclass(frozen=True)
class Verdict:
    """The answer to a confirmation. `always` covers the tool's other calls in this run.

    At a pause, `always` means to go on to the next breakpoint. `code` is a plan's program as the
    user edited it. `input` and `output` replace those of the step.
    """

    accept: bool
    message: str = ""
    always: bool = False
    code: str | None = None
    input: object = None
    output: object = None


@dataclass(frozen=True)
class FormValues:
    """The answer to a form. `values` is `None` if it was cancelled."""

    values: Mapping[str, str] | None


def new_id() -> str:
    return f"{_PREFIX}{next(_numbers)}"


async def wait_for_answer(
    question_id: str,
    kind: type[T],
    announce: Callable[[], None],
    on_answer: Callable[[T], object] = lambda _: None,
) -> T:
    """Open a question, `announce` it, and wait for an answer of this `kind`.

    The thread that answers calls `on_answer`, before that thread can look at another question.
    """
    future: Future[T] = Future()
    future.add_done_callback(lambda _: future.cancelled() or on_answer(future.result()))
    _open[question_id] = (kind, future)
    try:
        announce()
        return await asyncio.wrap_future(future)
    finally:
        del _open[question_id]


@uninterrupted()
def is_open(question_id: str) -> bool:
    question = _open.get(question_id)
    return question is not None and not question[1].done()


@uninterrupted()
def answer(question_id: str, value: Verdict | FormValues) -> None:
    """Settle a question. One that is settled already, or whose run has ended, is left alone."""
    if not str(question_id).startswith(_PREFIX):
        raise QuestionError(f"There is no question {question_id!r}. Pass the event's id.")
    if question := _open.get(question_id):
        kind, future = question
        if not isinstance(value, kind):
            method = "confirm" if kind is Verdict else "prompt_response"
            raise QuestionError(f"Answer {question_id} with {method}().")
        with suppress(InvalidStateError):
            future.set_result(value)
