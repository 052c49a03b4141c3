"""JavaScript's conversions between types."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal

from gptmagic.agentscript.dates import describe_time
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    WHITESPACE,
    Cursor,
    Date,
    Error,
    FunctionValue,
    Map,
    Set,
    Value,
    from_units,
    is_nullish,
    is_primitive,
    to_units,
    type_error,
)

DECIMAL = re.compile(r"[+-]?(?:Infinity|(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?)", re.ASCII)
_PREFIXED = re.compile(r"0(?:x[0-9a-f]{1,255}|o[0-7]{1,255}|b[01]{1,255})", re.IGNORECASE)
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_TYPE_NAMES = {bool: "boolean", float: "number", str: "string", type(UNDEFINED): "undefined"}


def type_of(value: Value) -> str:
    return (
        "function" if isinstance(value, FunctionValue) else _TYPE_NAMES.get(type(value), "object")
    )


def truthy(value: Value) -> bool:
    if isinstance(value, bool | float | str):
        return bool(value) and value == value
    return not is_nullish(value)


def to_primitive(value: Value) -> Value:
    return value if is_primitive(value) else to_string(value)


def to_number(value: Value) -> float:
    if isinstance(value, float | bool):
        return float(value)
    if isinstance(value, Date):
        return value.time
    if is_nullish(value):
        return 0.0 if value is None else math.nan
    text = to_string(value).strip(WHITESPACE) or "0"
    if _PREFIXED.fullmatch(text):
        return float(int(text, 0))
    return float(text) if DECIMAL.fullmatch(text) else math.nan


def to_integer(value: Value, default: int = 0) -> int:
    """Drop the fraction. Infinity becomes a number beyond any length."""
    if value is UNDEFINED:
        return default
    number = to_number(value)
    return 0 if math.isnan(number) else int(max(-(2.0**53), min(number, 2.0**53)))


def to_int32(value: Value) -> int:
    number = to_number(value)
    return wrap_int32(int(number)) if math.isfinite(number) else 0


def wrap_int32(number: int) -> int:
    return (number + 0x8000_0000) % 0x1_0000_0000 - 0x8000_0000


def to_index(key: Value) -> int | None:
    """The position that `key` names in an array, if it names one."""
    if isinstance(key, float):
        return int(key) if key >= 0 and key.is_integer() else None
    return int(key) if isinstance(key, str) and _INDEX.fullmatch(key) else None


def to_slice(start: Value, end: Value, length: int) -> slice:
    """The range that `slice(start, end)` means, where negative numbers count from the end."""
    return slice(*slice(to_integer(start), to_integer(end, length)).indices(length))


def to_string(value: Value) -> str:
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case float():
            return format_number(value)
        case None:
            return "null"
        case list():
            return join(value, ",")
        case Error():
            name, message = (to_string(value.get(k, value.details[k])) for k in ("name", "message"))
            return meter().join(filter(None, [name, message]), ": ")
        case dict():
            return "[object Object]"
        case Date():
            return describe_time(value.time)
    return "undefined" if value is UNDEFINED else str(value)


def join(items: list[Value], separator: str) -> str:
    return meter().join(("" if is_nullish(item) else to_string(item) for item in items), separator)


def format_number(number: float) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    if number.is_integer() and abs(number) < 2**53:
        return str(int(number))
    shortest = Decimal(repr(number).removesuffix(".0"))
    return format(shortest, "f" if 1e-6 <= abs(number) < 1e21 else "e")


def iterate(value: Value) -> Iterator[Value]:
    """What `for...of` and spreading go through."""
    match value:
        case list():
            return iter(value)
        case str():
            return (to_units(character) for character in from_units(value))
        case Map():
            return (list(pair) for pair in value.pairs())
        case Set():
            return (key for key, _ in value.pairs())
        case Cursor():
            return value.items
    raise type_error(f"{'null' if value is None else type_of(value)} is not iterable")


def to_list(value: Value) -> list[Value]:
    return meter().collect(iterate(value))


def own_entries(value: Value) -> list[tuple[str, Value]]:
    """The keys and values of an object in JavaScript's order: whole numbers first."""
    if not isinstance(value, dict | list | str):
        return []
    meter().reserve_items(len(value))
    meter().work(len(value))
    if not isinstance(value, dict):
        return [(str(index), item) for index, item in enumerate(value)]
    return sorted(value.items(), key=lambda entry: _key_rank(entry[0]))


def _key_rank(key: str) -> int:
    index, last = to_index(key), 0xFFFF_FFFF
    return last if index is None else min(index, last)
