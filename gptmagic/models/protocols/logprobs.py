"""Works out how likely each choice of an answer was, from the `logprobs` of the reply's tokens.

A server lists a few alternatives to each token that the model wrote, and nothing of what would
have followed them. So an alternative counts for a choice only if it can begin no other choice.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gptmagic.models.answers import find_json, is_json, without_thought
from gptmagic.models.choices import Choice
from gptmagic.models.messages import Json, Probability

# Every server that lists alternatives allows this many.
_ALTERNATIVES = 5
# OpenAI's logprob for a token that is too unlikely to have been measured.
_UNMEASURED = -9999
# A choice is left out if more than this may belong either to it or to another.
_MOST_DOUBT = 0.01
_END = b"\n"  # stands for the token that ends a reply, which has no text
_AFTER_A_VALUE = re.compile(rb"\s*[,}`]|\s*\n")
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class _Token:
    """A token and its alternatives, `others`. `probability` is 0 if the server gave none."""

    text: bytes
    probability: float
    others: tuple["_Token", ...] = ()


def with_alternatives(extra: Mapping[str, Any], choices: Sequence[Choice]) -> Mapping[str, Any]:
    """The user's fields. `logprobs` alone would tell nothing of the choices that were not taken."""
    is_wanted = choices and extra.get("logprobs") is True
    return {"top_logprobs": _ALTERNATIVES, **extra} if is_wanted else extra


def probabilities_in(
    logprobs: Sequence[Json], reply: str, choices: Sequence[Choice]
) -> tuple[Probability, ...]:
    """The choices' probabilities. Malformed `logprobs` give none, and do not spoil the `reply`."""
    try:
        tokens = list(map(_read_token, logprobs))
        starts = _value_starts(b"".join(token.text for token in tokens), reply)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return ()
    return tuple(
        Probability(choice.field, choice.values[index], min(probability, 1.0))
        for choice in choices
        if choice.field in starts
        for index, probability in _weigh(choice, *_from(tokens, starts[choice.field]))
    )


def _read_token(entry: Json) -> _Token:
    token, *listed = map(_read_one, [entry, *(entry.get("top_logprobs") or ())])
    others = tuple(each for each in listed if each.text != token.text and each.probability)
    # llama.cpp streams the tokens of one character as one, with the numbers of only the last.
    is_joined = len(others) == len(listed) and not token.text.isascii()
    if is_joined and any(each.probability == token.probability for each in others):
        return _Token(token.text, 0.0)
    return _Token(token.text, token.probability, others)


def _read_one(entry: Json) -> _Token:
    """Only `bytes` can hold a part of a character."""
    data, logprob = entry.get("bytes"), entry.get("logprob")
    text = bytes(list(data)) if data else (entry.get("token") or "").encode(errors="replace")
    if logprob is not None and logprob > _UNMEASURED:
        return _Token(text, math.exp(min(logprob, 0)))
    return _Token(text, 0.0)


def _value_starts(written: bytes, reply: str) -> dict[str, int]:
    """Where in `written` the whole answer starts, and each of its fields' values."""
    found = find_json(reply)
    answer = (found if is_json(found) else without_thought(reply)).strip()
    # The tokens may also spell a thought or a fence that the server took out of the reply.
    ending = reply[reply.rindex(answer) :].rstrip()
    start = written.rindex(ending.encode())
    fields = _field_starts(answer) if answer.startswith("{") else {}
    return {"": start} | {name: start + len(answer[:at].encode()) for name, at in fields.items()}


def _field_starts(record: str) -> dict[str, int]:
    def skip(position: int) -> int:
        return len(record) - len(record[position:].lstrip(" \t\r\n:,"))

    starts, position = {}, skip(1)
    while record[position] != "}":
        name, position = _decode(record, position)
        starts[name] = skip(position)
        position = skip(_decode(record, starts[name])[1])
    return starts


def _from(tokens: Sequence[_Token], start: int) -> tuple[bytes, Sequence[_Token]]:
    """What the token that holds the byte `start` has before it, and the tokens from that one on."""
    for index, token in enumerate(tokens):
        if start < len(token.text):
            return token.text[:start], tokens[index:]
        start -= len(token.text)
    return b"", ()


def _weigh(choice: Choice, lead: bytes, tokens: Sequence[_Token]) -> Iterator[tuple[int, float]]:
    """Follow the `tokens` until one value is left, and give each value's index and probability."""
    spellings = [_spellings(value, may_be_bare=not choice.field) for value in choice.values]
    shares: defaultdict[frozenset[int], float] = defaultdict(float)
    left, written, reached = frozenset(range(len(spellings))), b"", 1.0
    for token in tokens:
        step: defaultdict[frozenset[int], float] = defaultdict(float)
        for each in (token, *token.others):
            text = written + (each.text or _END)
            fitting = frozenset(n for n in left if _can_begin(text, lead, spellings[n]))
            step[fitting] += each.probability
        taken = next(iter(step))
        if not taken:
            return
        step.pop(frozenset(), None)
        written += token.text
        if step.keys() == {left}:
            continue
        # How the model lays out or splits what all values share says nothing of its choice.
        if taken != left:
            whole = max(1 - step.pop(left, 0.0), sum(step.values()))
        else:
            whole = sum(step.values()) if token.probability else 1.0
        for fitting, probability in step.items():
            shares[fitting] += reached * probability / whole if probability else 0.0
        left = taken
        if len(left) == 1:
            break
        reached = shares.pop(left)
    else:
        shares[left] += reached
    for index in range(len(spellings)):
        known = shares.get(frozenset({index}), 0.0)
        doubt = sum(share for fitting, share in shares.items() if index in fitting) - known
        if doubt < min(known, _MOST_DOUBT):
            yield index, known


def _spellings(value: object, *, may_be_bare: bool) -> set[bytes]:
    texts = {json.dumps(value), json.dumps(value, ensure_ascii=False)}
    if may_be_bare and isinstance(value, str) and value:
        texts.add(value)
    return {text.encode(errors="replace") for text in texts}


def _can_begin(text: bytes, lead: bytes, spellings: set[bytes]) -> bool:
    """Whether `text` may go on to be `lead`, with any white space, and then one of `spellings`."""
    for mark in b"".join(lead.split()):
        text = text.lstrip()
        if text and text[0] != mark:
            return False
        text = text[1:]
    text = text.lstrip()
    return any(
        spelling.startswith(text.rstrip() if text.rstrip() == spelling else text)
        or (text.startswith(spelling) and _AFTER_A_VALUE.match(text, len(spelling)))
        for spelling in spellings
    )
