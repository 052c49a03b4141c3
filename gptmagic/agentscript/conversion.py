"""Values on their way in and out of a run. Only data crosses, and always as a copy.

Python values come in through JSON, which is also how a saved run keeps them. There
`{"$date": milliseconds}` is a date, `{"$number": "nan"}` is a number that JSON lacks, and a real
key that starts with `$` has a second `$`.
"""

import dataclasses
import math
import sys
from collections.abc import Collection, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from pathlib import PurePath
from typing import Any, TypeAlias
from uuid import UUID

from gptmagic.agentscript.coercion import own_entries, to_list, to_string
from gptmagic.agentscript.dates import clip, from_datetime, to_datetime
from gptmagic.agentscript.library.regexp import RegExp
from gptmagic.agentscript.limits import Limits
from gptmagic.agentscript.scheduler import Promise
from gptmagic.agentscript.text import from_units, to_units
from gptmagic.agentscript.values import (
    UNDEFINED,
    Cursor,
    Date,
    Error,
    Function,
    Instance,
    Map,
    Set,
    Thrown,
    Value,
    is_nullish,
)

Json: TypeAlias = Any

_MAX_NESTING = 100
_BYTES_PER_VALUE = 32


class NotDataError(ValueError):
    """A value cannot cross. The message completes "it holds ..."."""


class Encoder:
    """Turns Python values into JSON data, up to the limit on memory."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.size = 0

    def encode(self, value: object, depth: int = 0) -> Json:
        _check_nesting(depth)
        self.size += _BYTES_PER_VALUE + (len(value) if isinstance(value, str) else 0)
        if self.size > self._limits.memory:
            raise self._limits.exceeded("memory", "The size of the data given to the program")
        if value is None or type(value) in (bool, str):
            return value
        match value := _simplified(value):
            case None | bool():
                return value
            case int() | float() | Decimal() | Real():
                return _encode_number(value)
            case str() | PurePath() | UUID() | time():
                return str(value)
            case datetime():
                return {"$date": from_datetime(value)}
            case date():
                return {"$date": from_datetime(datetime.combine(value, time()))}
            case Mapping():
                return {_key(key): self.encode(item, depth + 1) for key, item in value.items()}
            case Collection() if not isinstance(value, bytes | bytearray | memoryview):
                return [self.encode(item, depth + 1) for item in _in_order(value)]
        raise NotDataError(
            f"a value of type {type(value).__name__}, which is not data. "
            "Convert it to strings, numbers, dates, lists or dicts"
        )


def _simplified(value: Any) -> Any:
    """The built-in counterpart of a value. A library that is not loaded made no values."""
    if type(value) in (str, int, float, list, dict):
        return value
    pandas, numpy, pydantic = map(sys.modules.get, ("pandas", "numpy", "pydantic"))
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if pandas and isinstance(value, pandas.DataFrame):
        return (value.reset_index() if any(value.index.names) else value).to_dict("records")
    if pandas and isinstance(value, pandas.Series):
        return value.tolist() if value.index.dtype.kind == "i" else value.to_dict()
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        if value.dtype.kind in "mM":  # Finer times would come out as bare integers.
            value = value.astype(f"{value.dtype.kind}8[ms]")
        return _simplified(value.tolist())
    if pydantic and isinstance(value, pydantic.BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, timedelta):
        return value / timedelta(milliseconds=1)
    return _simplified(value.value) if isinstance(value, Enum) else value


def _encode_number(number: Any) -> Json:
    if type(number) is int and (abs(number) > sys.float_info.max or float(number) != number):
        raise NotDataError("an integer too large for JavaScript. Pass it as a string")
    return float(number) if math.isfinite(number) else {"$number": str(float(number))}


def _key(key: object) -> str:
    match key := _simplified(key):
        case str():
            return f"${key}" if key.startswith("$") else key
        case None | bool() | float():
            return to_string(key)
        case int() | date() | UUID():
            return str(key)
    raise NotDataError(f"a key of type {type(key).__name__}. Use strings as keys")


def _in_order(items: Collection[object]) -> Collection[object]:
    """A set's order differs between processes, so it is sorted."""
    if not isinstance(items, set | frozenset):
        return items
    return sorted(items, key=lambda item: (0, item) if isinstance(item, Real) else (1, str(item)))


def _check_nesting(depth: int) -> None:
    if depth > _MAX_NESTING:
        raise NotDataError(f"a circular value, or one nested more than {_MAX_NESTING} deep")


def decode(data: Json) -> Value:
    """The program's value for what an `Encoder` made."""
    match data:
        case None | bool():
            return data
        case int() | float():
            return float(data)
        case str():
            return to_units(data)
        case list():
            return [decode(item) for item in data]
        case {"$date": milliseconds}:
            return Date(clip(milliseconds))
        case {"$number": name}:
            return float(name)
        case dict():
            return {to_units(key.removeprefix("$")): decode(item) for key, item in data.items()}
    raise TypeError(f"{type(data).__name__} is not JSON")


class Exporter:
    """Turns a program's values into plain Python. What they share stays shared."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._done: dict[int, tuple[Value, object, int]] = {}
        self.size = 0

    def export(self, value: Value) -> Any:
        self.size = 0
        return self._export(value, 0)

    def _export(self, value: Value, depth: int) -> object:
        # Shared parts count each time, since whoever prints or sends the value repeats them.
        _check_nesting(depth)
        size_before = self.size
        if id(value) in self._done:
            _, exported, size = self._done[id(value)]
            self.size += size
        else:
            self.size += _BYTES_PER_VALUE + (len(value) if isinstance(value, str) else 0)
            exported = self._convert(value, depth + 1)
            if isinstance(exported, list | dict) or (
                isinstance(value, str) and not value.isascii()
            ):
                self._done[id(value)] = (value, exported, self.size - size_before)
        if self.size > self._limits.memory:
            raise self._limits.exceeded("memory", "The size of a value that leaves the program")
        return exported

    def _convert(self, value: Value, depth: int) -> object:
        match value:
            case float():
                return int(value) if value.is_integer() and abs(value) < 1e21 else value
            case str() | RegExp():
                return from_units(str(value), "replace")
            case list() | Set() | Cursor():
                return [self._export(item, depth) for item in to_list(value)]
            case dict() | Map():
                return {
                    from_units(to_string(key), "replace"): self._export(item, depth)
                    for key, item in _entries(value)
                    if item is not UNDEFINED and not isinstance(item, Function)
                }
            case Date():
                return None if math.isnan(value.time) else to_datetime(value.time)
            case Promise(settled=True) if not isinstance(value.outcome, Thrown):
                return self._export(value.outcome, depth)
            case Instance():
                raise NotDataError(f"a {value.class_name}, which is not data")
        return None if is_nullish(value) else value


def _entries(value: dict[str, Value] | Map) -> list[tuple[Value, Value]]:
    if isinstance(value, Map):
        return list(value.pairs())
    return [*(value.details.items() if isinstance(value, Error) else ()), *own_entries(value)]
