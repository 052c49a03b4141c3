"""Whether two values are equal, whatever types hold them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal

from gptmagic.runtime.values import unwrap


def is_equal(answer: object, expected: object) -> bool:
    """Whether they are equal, ignoring case and surrounding space. "4" equals the number 4."""
    answer, expected = unwrap(answer), unwrap(expected)
    if isinstance(answer, Mapping) and isinstance(expected, Mapping):
        has_same_keys = answer.keys() == expected.keys()
        return has_same_keys and all(is_equal(answer[key], expected[key]) for key in expected)
    if isinstance(answer, list | tuple) and isinstance(expected, list | tuple):
        return len(answer) == len(expected) and all(map(is_equal, answer, expected))
    if isinstance(answer, str) != isinstance(expected, str):
        with suppress(ArithmeticError):  # one is no number
            return Decimal(str(answer)) == Decimal(str(expected))
    return answer == expected or as_label(answer) == as_label(expected)


def as_label(value: object) -> str:
    """The text that is the same for equal values."""
    value = unwrap(value)
    is_whole = isinstance(value, float) and value.is_integer()
    return (f"{value:.0f}" if is_whole else str(value)).strip().casefold()


def is_missing(value: object) -> bool:
    """Whether `value` is one of the ways in which a frame or a dict says that there is none."""
    value = unwrap(value)
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float | Decimal) and math.isnan(value))
