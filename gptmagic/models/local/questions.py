"""Writes the question with which a small model is asked for one of a fixed set of values.

Try any change on the tuning sets of `benchmarks/labelling`, and on rows of other kinds.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import NamedTuple

from gptmagic.language.reference import json_fields
from gptmagic.models.choices import Choice, choices_in, resolved
from gptmagic.models.local.adaptation import (
    PLACEHOLDER,
    SYSTEM_PROMPT,
    Parts,
    as_words,
    conversation,
    fill_in,
    reminder,
)
from gptmagic.models.messages import Message, Request, Scalar, as_text
from gptmagic.runtime.similarity import likeness


class Cue(NamedTuple):
    """The start of a reply, after which the model's odds for each label are read.

    One that `spells` is followed by a whole label. After any other, each word of a label counts.
    """

    text: str
    weight: float
    spells: bool = False


_SPELLED = (Cue('The answer is "', 1, spells=True),)
# A small model seldom hits a label's first word, but it does know what a text is about.
_FOR_LABELS = (Cue("In one word:", 2), Cue("Keywords:", 2), *_SPELLED)
_FOR_YES_OR_NO = (Cue("Answer:", 1), *_SPELLED)
# Each of these three is wrong on other rows, so together they make far fewer errors than any alone.
_AFTER_EXAMPLES, _WITHOUT_EXAMPLES, _OF_THE_NEAREST = 0.3, 0.6, 5.0
_BLANKS = ("N/A", "", "...")
_NOUNS = ("apple", "chair", "river")
_LONGEST_LIST = 600  # characters of labels that stand in for an input
_YES_OR_NO = {"yes", "no", "true", "false"}
_PLAIN_NAMES = {
    "answer",
    "category",
    "class",
    "grade",
    "label",
    "rating",
    "result",
    "score",
    "verdict",
}
_VERB = re.compile(r"(is|are|was|has|have|does|can|should|needs|contains) ")
_WORD_BREAK = re.compile(r"_+|(?<=[a-z])(?=[A-Z][a-z])")
# A value on a line of its own, with or without a caption, or after the end of a sentence.
_BARE_VALUE = re.compile(
    rf"(?:^(?:[\w ]{{1,20}}:)?|(?<=[.?:]) )[ \"']*{PLACEHOLDER.pattern}[\"']*$", re.MULTILINE
)

Values = Mapping[str, str]  # an input's fields
Messages = tuple[Message, ...]


class Prompt(NamedTuple):
    """What the model reads before the `cues`, and the `weight` of what it then says.

    `blanks` are the same messages with no real input. They show what the model would say anyway.
    """

    messages: Messages
    cues: tuple[Cue, ...]
    blanks: tuple[Messages, ...] = ()
    weight: float = 1


@dataclass(frozen=True)
class Question:
    """The `prompts` after which the odds of `labels`, the words for a choice's values, are read.

    `support` is added to the log odds of a label, for the examples near the input that have it.
    """

    choice: Choice
    labels: tuple[str, ...]
    prompts: tuple[Prompt, ...]
    support: Mapping[str, float] = field(default_factory=dict)


def questions_for(request: Request) -> list[Question]:
    """A question for each part of the answer that is one of a fixed set."""
    if not (request.schema and (choices := choices_in(request.schema))):
        return []
    parts = Parts.of(request)
    is_alone = len(resolved(request.schema, request.schema).get("properties", ())) < 2
    return [_question(choice, parts, is_alone=is_alone) for choice in choices]


@dataclass(frozen=True)
class _Wording:
    """How an input is put to the model: with the `instructions`, and then the `closing` words."""

    instructions: str
    closing: str
    is_input_first: bool

    def task(self, values: Values) -> str:
        write = _input_first if self.is_input_first else _input_in_place
        return _paragraphs(write(self.instructions, values), self.closing)

    def prompt(self, values: Values, cues: tuple[Cue, ...], blanks: Iterable[Values]) -> Prompt:
        messages, *blank = (conversation([self.task(each)]) for each in (values, *blanks))
        return Prompt(messages, cues, tuple(blank))

    def after(self, examples: Sequence[tuple[Values, str]], values: Values) -> Prompt:
        shorten = _closing_question if self.is_input_first else reminder
        briefly = replace(self, instructions=shorten(self.instructions))
        first, *later = (*(input for input, _ in examples), values)
        tasks = [self.task(first), *map(briefly.task, later)]
        answers = [f"The answer is {_quoted(label)}." for _, label in examples]
        return Prompt(conversation(tasks, answers), _SPELLED, weight=_AFTER_EXAMPLES)


def _question(choice: Choice, parts: Parts, *, is_alone: bool) -> Question:
    labels = _labels(choice.values)
    is_yes_or_no = {label.lower() for label in labels} - {"none"} <= _YES_OR_NO
    asked = "" if is_alone else _about_field(choice, is_yes_or_no)
    instructions = _paragraphs(parts.instructions, "" if asked else choice.description)
    if is_alone and is_yes_or_no and choice.field and not choice.description:
        # Unless the prompt asks a question, only the field's name says what "yes" means.
        implied = "" if "?" in instructions else _about_field(choice, is_yes_or_no)
        instructions = _paragraphs(instructions, implied)
    if parts.history:  # earlier turns have shown the model what to say, so no blank can
        listed = f"{SYSTEM_PROMPT} Possible answers: {', '.join(map(_quoted, labels))}."
        opening = conversation([fill_in(instructions, parts.given) + parts.notes], system=listed)
        closing = [Message("user", as_text(asked))] if asked else []
        return Question(choice, labels, (Prompt((*opening, *parts.history, *closing), _SPELLED),))
    # A prompt with no input holds its own.
    instructions, given = (instructions, parts.given) if parts.given else ("", instructions)
    wording = _Wording(instructions, _paragraphs(parts.notes, asked), is_yes_or_no and not asked)
    values = _values(given)
    prompts = _without_examples(wording, values, labels, is_yes_or_no=is_yes_or_no)
    if not (examples := list(_labelled(parts.examples, choice, labels))):
        return Question(choice, labels, prompts)
    prompts = tuple(each._replace(weight=each.weight * _WITHOUT_EXAMPLES) for each in prompts)
    prompts += (wording.after(examples, values),)
    return Question(choice, labels, prompts, _support(values, examples))


def _without_examples(
    wording: _Wording, values: Values, labels: Sequence[str], *, is_yes_or_no: bool
) -> tuple[Prompt, ...]:
    if wording.is_input_first and len(values) > 1:
        # A judge compares its inputs, so its blanks are one match and one mismatch.
        pair = dict.fromkeys(values, _NOUNS[0]), dict(zip(values, cycle(_NOUNS), strict=False))
        orders = wording, replace(wording, is_input_first=False)
        return tuple(each.prompt(values, _SPELLED, pair)._replace(weight=0.5) for each in orders)
    # A list of all labels favours none, and is more like a real input than a blank is.
    lists = (", ".join(order)[:_LONGEST_LIST] for order in (labels, labels[::-1]))
    blanks = (dict.fromkeys(values, blank) for blank in (*_BLANKS, *lists))
    return (wording.prompt(values, _FOR_YES_OR_NO if is_yes_or_no else _FOR_LABELS, blanks),)


def _values(input: str) -> dict[str, str]:
    """An input's fields, or its plain text under no name."""
    return {name: as_words(value) for name, value in json_fields(input).items()} or {"": input}


def _labelled(
    examples: Iterable[tuple[str, str]], choice: Choice, labels: Sequence[str]
) -> Iterator[tuple[dict[str, str], str]]:
    """The input and the label of each example that has a value for `choice`."""
    by_json = dict(zip(map(_quoted, choice.values), labels, strict=True))
    for input, answer in examples:
        with suppress(ValueError, LookupError, TypeError):  # a fork may have rewritten the answer
            value = json.loads(answer)
            yield _values(input), by_json[_quoted(value[choice.field] if choice.field else value)]


def _support(values: Values, examples: Sequence[tuple[Values, str]]) -> dict[str, float]:
    """The nearest example counts most, and one that is unlike the input hardly counts."""
    support: defaultdict[str, float] = defaultdict(float)
    for rank, (input, label) in enumerate(reversed(examples), 1):
        texts = " ".join(values.values()), " ".join(input.values())
        support[label] += _OF_THE_NEAREST * likeness(*texts) / rank
    return support


def _labels(values: Sequence[Scalar]) -> tuple[str, ...]:
    """The values as ordinary words or, if two would then read alike, as JSON."""

    def words(value: Scalar) -> str:
        if value is None or isinstance(value, bool):
            return {None: "none", True: "yes", False: "no"}[value]
        return _WORD_BREAK.sub(" ", str(value)).strip()

    labels = tuple(map(words, values))
    return labels if len(set(labels)) == len(labels) else tuple(map(_quoted, values))


def _about_field(choice: Choice, is_yes_or_no: bool) -> str:
    """The question for one of a record's fields. The prompt itself asks for a plain `score`."""
    name = _WORD_BREAK.sub(" ", choice.field).strip().lower()
    if choice.description or name in _PLAIN_NAMES:
        return choice.description
    if not is_yes_or_no:
        return f"What is the {name}?"
    return f"{name.capitalize()}?" if _VERB.match(name) else f"Is it {name}?"


def _input_in_place(instructions: str, values: Values) -> str:
    named = {name.lower() for name in PLACEHOLDER.findall(instructions)}
    rest = {name: value for name, value in values.items() if name.lower() not in named}
    filled = fill_in(instructions, json.dumps({n: v for n, v in values.items() if n not in rest}))
    return _paragraphs(filled, _captioned(rest) if len(values) > 1 else "".join(rest.values()))


def _input_first(instructions: str, values: Values) -> str:
    """Asked before the text, the model says yes to whatever sounds pleasant."""
    if not instructions:
        return _input_in_place(instructions, values)
    known = {name.lower() for name in values}

    def is_known(found: re.Match[str]) -> bool:
        return found[1].lower() in known

    text = _BARE_VALUE.sub(lambda found: "" if is_known(found) else found[0], instructions)
    text = PLACEHOLDER.sub(lambda found: f"the {found[1]}" if is_known(found) else found[0], text)
    question = _closing_question(text)
    return _paragraphs(text.replace(question, "", 1), _captioned(values), question)


def _closing_question(instructions: str) -> str:
    """The last paragraph that asks something, or else the last one."""
    paragraphs = [paragraph for paragraph in instructions.split("\n\n") if paragraph.strip()]
    return max(reversed(paragraphs), key=lambda paragraph: "?" in paragraph, default="")


def _captioned(values: Values) -> str:
    return "\n".join(f'{name.capitalize() or "Text"}: "{value}"' for name, value in values.items())


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, texts)))


def _quoted(value: Scalar) -> str:
    return json.dumps(value, ensure_ascii=False)
