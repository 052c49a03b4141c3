"""Examples as a model reads them: as earlier turns, between the system message and the history."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gptmagic.engine.request import user_message
from gptmagic.models.messages import Message, Request, as_text


class Example(NamedTuple):
    """An input as a call gets it, and the right answer as a model would write it."""

    input: str
    answer: str


def as_turns(examples: Iterable[Example]) -> tuple[Message, ...]:
    turns = ((user_message(e.input), Message("assistant", as_text(e.answer))) for e in examples)
    return tuple(message for turn in turns for message in turn)


def with_examples(request: Request, turns: Sequence[Message]) -> Request:
    """A request with no message of the user's gets none, since it would end on an answer."""
    start = request.example_span.start
    system, history = request.messages[:start], request.messages[start:]
    if not (turns and history):
        return request
    return replace(request, messages=(*system, *turns, *history), shots=len(turns) // 2)


def with_messages(request: Request, messages: Sequence[Message]) -> Request:
    """`request` as a user rewrote it. The turns that still precede its history are its examples."""
    edited = replace(request, messages=tuple(messages), shots=0)
    if not request.shots:
        return edited
    history = request.messages[request.example_span.stop :]
    starts = [at for at, message in enumerate(messages) if message == history[0]]
    end = starts[-1] if starts else max(len(messages) - len(history), 0)
    roles = [message.role for message in messages[edited.example_span.start : end]]
    shots = 0
    while roles[2 * shots : 2 * shots + 2] == ["user", "assistant"]:
        shots += 1
    return replace(edited, shots=shots)
