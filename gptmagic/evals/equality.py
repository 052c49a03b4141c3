"""Whether two values are equal, whatever types hold them.

Each value is first made plain, one level at a time. Text is then read as the kind of value that
it is compared with, so that a value equals its own JSON form.
"""

import dataclasses
import json
import math
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, KeysView, Mapping, Set, ValuesView
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pydantic
from pydantic_core import to_jsonable_python

from gptmagic.runtime.floats import as_printed, narrow_format
from gptmagic.runtime.tables import is_instance
from gptmagic.runtime.values import fields_of, unwrap

_PLAIN = frozenset({str, int, bool, list, dict, type(None)})
_SEQUENCES = (tuple, range, deque, KeysView, ValuesView)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?", re.IGNORECASE)
_TRUTHS = {"true": True, "false": False}
_NULLS = {"null", "nan", "nat"}  # as None, a Decimal and a NumPy time are written in JSON
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_equal(answer: object, expected: object) -> bool:
    """Whether both values are equal, ignoring case and surrounding space. "4" equals the number 4.

    Order and repeats do not count against a set. Times count to the microsecond.
    """
    if isinstance(expected, str) and isinstance(answer, Enum):
        answer, expected = expected, answer
    if isinstance(expected, Enum) and type(answer) is str:
        return _names_member(answer, expected)
    if _matches(_plain(answer), _plain(expected)):
        return True
    return any(
        _matches(form, _plain(data))
        for value, data in [(answer, expected), (expected, answer)]
        if isinstance(data, str | float | list | dict)
        for form in _written_forms(value)
    )


def as_label(value: object) -> str:
    """A key that is the same for equal values. It is not meant to be shown: `True` gives "1".

    No key can be the same in every case, since 7 equals both "7" and "007", which differ.
    """
    value = _plain(value)
    if isinstance(value, str):
        text = _folded(value)
        if (value := _TRUTHS.get(text, _iso_moment(text))) is None:
            return text
    if value is None:
        return ""
    if isinstance(value, Mapping):
        pairs = ((as_label(key), as_label(item)) for key, item in value.items())
        return json.dumps(dict(sorted(pairs)), ensure_ascii=False)
    if isinstance(value, list | _Unordered):
        labels = list(map(as_label, value))
        labels = sorted(set(labels)) if isinstance(value, _Unordered) else labels
        return json.dumps(labels, ensure_ascii=False)
    if isinstance(value, int | float | Decimal | Fraction):
        return _number_label(value)
    if isinstance(value, datetime):
        with suppress(OverflowError):
            value = value.astimezone(UTC) if value.tzinfo else value
        return _folded(value.isoformat().removesuffix("T00:00:00"))
    return _folded(to_jsonable_python(value) if isinstance(value, timedelta) else str(value))


def is_missing(value: object) -> bool:
    """Whether `value` is one of the ways in which a frame or a dict says that there is none."""
    if isinstance(value, Enum):  # a member is a label, whatever its value
        return False
    value = _plain(value)
    return value is None or (isinstance(value, str) and not value.strip())


class _Unordered(tuple[Any, ...]):
    """The items of a set, which may no longer be hashable once they are plain."""


def _plain(value: Any) -> Any:
    """The built-in counterpart of `value`, one level deep. Any null or NaN is `None`."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if is_instance(value, "pydantic", "BaseModel"):
        return _plain(value.root) if isinstance(value, pydantic.RootModel) else dict(value)
    if is_instance(value, "pyarrow", "Scalar"):
        return _plain(_from_arrow(value))
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return list(value)
    if is_instance(value, "numpy", "void") and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if is_instance(value, "numpy", "longdouble"):
        return _plain(float(value) if float(value) == value else Decimal(str(value)))
    if isinstance(value, Set) and not isinstance(value, KeysView):
        return _Unordered(value)
    value = unwrap(value) if (fields := fields_of(value)) is None else fields
    return list(value) if isinstance(value, _SEQUENCES) else _plain_scalar(value)


def _plain_scalar(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Decimal):
        return None if value.is_nan() else value
    if is_instance(value, "pandas", "Timestamp"):
        return value.to_pydatetime(warn=False)
    if is_instance(value, "pandas", "Timedelta"):
        return value.to_pytimedelta()
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value


def _from_arrow(scalar: Any) -> Any:
    if not scalar.is_valid:
        return None
    if is_instance(scalar, "pyarrow", "StructScalar"):
        return dict(scalar)
    if is_instance(scalar, "pyarrow", "MapScalar"):
        return {key.as_py(): item for key, item in zip(*scalar.values.flatten(), strict=True)}
    if is_instance(scalar, "pyarrow", "ListScalar"):
        return scalar.values
    return as_printed(scalar.as_py(), narrow_format(scalar.type))


def _written_forms(value: Any) -> Iterator[Any]:
    """Other ways in which a library writes `value` as data, such as with its fields' aliases."""
    if type(value) in _PLAIN:
        return
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        yield list(value)
    elif is_instance(value, "numpy", "float16", "float32"):
        yield float(value)
    elif is_instance(value, "numpy", "datetime64", "timedelta64"):
        yield str(value)
    elif is_instance(value, "numpy", "ndarray") and value.dtype.kind in "mM":
        yield value.astype(str).tolist()
    elif is_instance(value, "pydantic", "BaseModel") or dataclasses.is_dataclass(value):
        with suppress(TypeError, ValueError):  # it holds what JSON cannot
            yield _plain(unwrap(value))
        with suppress(TypeError, ValueError):
            yield to_jsonable_python(value, by_alias=True)


def _matches(one: Any, other: Any) -> bool:
    """Whether two plain values are equal."""
    if isinstance(other, str):
        one, other = other, one
    if isinstance(one, str):
        return _spells(one.strip(), other)
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return _has_same_fields(one, other)
    if isinstance(one, list | _Unordered) and isinstance(other, list | _Unordered):
        if isinstance(one, _Unordered) or isinstance(other, _Unordered):
            return _is_within(one, other) and _is_within(other, one)
        return len(one) == len(other) and all(map(is_equal, one, other))
    if isinstance(one, Number) and isinstance(other, Number):
        return _is_same_number(one, other)
    if isinstance(one, date) and isinstance(other, date):
        return _is_same_moment(one, other)
    with suppress(TypeError, ValueError, RuntimeError):  # == of an unknown array is no bool
        return bool(one == other)
    return False


def _spells(text: str, value: Any) -> bool:
    """Whether `text` is a way to write the plain `value`."""
    if value is None:
        return text.casefold() in _NULLS
    if isinstance(value, str):
        if _folded(text) == _folded(value) or {text, value.strip()} == {'""', ""}:
            return True
        one, other = _iso_moment(text), _iso_moment(value.strip())
        return one is not None and other is not None and _is_same_moment(one, other)
    if isinstance(value, PurePath):
        return _folded(str(type(value)(text))) == _folded(str(value))
    for kind, read in _READERS:
        if isinstance(value, kind):
            with suppress(ValueError, ArithmeticError, RecursionError):
                return _matches(read(text), value)
            break
    return _folded(text) == _folded(str(value))


def _names_member(text: str, member: Enum) -> bool:
    """Whether `text` is the member's value or, where it is no member's value, its name."""
    if is_equal(text, member.value):
        return True
    is_its_name = _folded(text) == _folded(member.name or "")
    return is_its_name and not any(is_equal(text, other.value) for other in type(member))


def _has_same_fields(one: Mapping[Any, Any], other: Mapping[Any, Any]) -> bool:
    if one.keys() == other.keys():
        return all(is_equal(one[key], other[key]) for key in one)
    if len(one) != len(other) or all(isinstance(key, str) for key in [*one, *other]):
        return False
    pairs, others = one.items(), other.items()  # JSON has made text of the keys of one
    return _is_within(pairs, others) and _is_within(others, pairs)


def _is_within(items: Any, others: Any) -> bool:
    by_label = {as_label(other): [other] for other in others}  # which saves most searches
    return all(
        any(is_equal(item, other) for other in by_label.get(as_label(item), ()))
        or any(is_equal(item, other) for other in others)
        for item in items
    )


def _is_same_number(one: Any, other: Any) -> bool:
    """A float stands for its exact value, for its digits, and for a fraction that rounds to it."""
    if one == other:
        return True
    if isinstance(other, float):
        one, other = other, one
    if not isinstance(one, float) or isinstance(other, float):
        return False
    if isinstance(other, Fraction) and other.denominator > 1:
        with suppress(OverflowError):
            return float(other) == one
    return bool(Decimal(repr(one)) == other)


def _is_same_moment(one: date, other: date) -> bool:
    """A date is its midnight in any zone. A time with a zone never equals one without."""
    if not isinstance(one, datetime):
        one, other = other, one
    if not isinstance(one, datetime):
        return one == other
    if not isinstance(other, datetime):
        return one.date() == other and one.time() == time()
    if one.utcoffset() is None or other.utcoffset() is None:
        return one == other
    return one - _EPOCH == other - _EPOCH  # == is wrong in the hour that a clock repeats


def _number_label(number: int | float | Decimal | Fraction) -> str:
    with suppress(OverflowError):
        if not _is_same_number(nearest := float(number), number):
            return str(number) if number != int(number) else str(int(number))
        return str(int(number)) if nearest.is_integer() else repr(nearest)
    return str(number)


def _folded(text: str) -> str:
    """Unicode's canonical caseless form. The compatibility form would make x² equal x2."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text.strip()).casefold())


def _iso_moment(text: str) -> date | None:
    with suppress(ValueError):
        return _read_moment(text) if _ISO_DATE.fullmatch(text) else None
    return None


def _read_moment(text: str) -> date:
    with suppress(ValueError):
        return date.fromisoformat(text)
    return datetime.fromisoformat(text.upper())


def _read_number(text: str) -> object:
    if text.casefold() in _TRUTHS:
        return _TRUTHS[text.casefold()]
    return Fraction(text) if "/" in text else _plain(Decimal(text))


@cache
def _durations() -> pydantic.TypeAdapter[timedelta]:
    return pydantic.TypeAdapter(timedelta)


_READERS: list[tuple[Any, Callable[[str], object]]] = [
    (complex, complex),
    (Number, _read_number),
    (date, _read_moment),
    (time, lambda text: time.fromisoformat(text.upper())),
    (timedelta, lambda text: _durations().validate_python(text.upper())),
    (UUID, UUID),
    (Mapping | list | _Unordered, json.loads),
]
