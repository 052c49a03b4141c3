"""Picks the most common of several samples of an answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gptmagic.engine.request import AnswerFormat
from gptmagic.errors import ModelError
from gptmagic.language.document import ToolDef
from gptmagic.models.answers import parse_answer, without_thought
from gptmagic.models.messages import Message
from gptmagic.options import Options

# At this temperature a model draws each answer as often as it finds the answer likely.
VOTING_TEMPERATURE = 1.0
EQUAL_VOTES = (
    "At temperature 0 the votes are likely to be equal, so the confidence says little. "
    "Raise the temperature, or leave it out."
)


class Ballot(NamedTuple):
    """One sample's answer, why it counts for nothing if so, and the history that ends with it."""

    text: str
    problems: str | None
    history: list[Message]

    @property
    def is_valid(self) -> bool:
        return not self.problems


def as_first_prompt(definition: ToolDef, options: Options) -> ToolDef:
    """The prompt that a run starts with, at the temperature that the run's options ask for."""
    default = VOTING_TEMPERATURE if options.votes > 1 else None
    given = (options.temperature, definition.temperature)
    return replace(definition, temperature=next((t for t in given if t is not None), default))


def elect(
    ballots: Sequence[Ballot], expected: AnswerFormat | None, *, is_json: bool
) -> tuple[Ballot, int]:
    """The first ballot with the most common value, and the number of ballots with that value."""
    values = [_value(b.text, expected, is_json) if b.is_valid else None for b in ballots]
    counts = [0 if value is None else values.count(value) for value in values]
    return ballots[counts.index(max(counts))], max(counts)


def _value(text: str, expected: AnswerFormat | None, is_json: bool) -> tuple[bool, object] | None:
    """What equal answers share, or `None` for one that cannot be read."""
    if not (expected or is_json):
        return False, without_thought(text).strip()
    try:
        value = expected.instance(text) if expected else parse_answer(text)
    except ModelError:
        return None
    return isinstance(value, bool), value  # in Python 1 equals True
