"""Values on their way in and out of a run. Only data crosses, and always as a copy.

Python values come in through JSON, which is also how a saved run keeps them. There
`{"$date": milliseconds}` is a date, `{"$number": "nan"}` is a number that JSON lacks, and a real
key that starts with `$` has a second `$`.
"""

import math
import sys
from collections.abc import Collection, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from pathlib import PurePath
from typing import Any, TypeAlias
from uuid import UUID

from gptmagic.agentscript.coercion import own_entries, to_list, to_string
from gptmagic.agentscript.dates import clip, from_datetime, to_datetime
from gptmagic.agentscript.library.regexp import RegExp
from gptmagic.agentscript.limits import Limits
from gptmagic.agentscript.scheduler import Promise
from gptmagic.agentscript.values import (
    UNDEFINED,
    Cursor,
    Date,
    Error,
    FunctionValue,
    Instance,
    Map,
    Set,
    Thrown,
    Value,
    from_units,
    is_nullish,
    to_units,
)
from gptmagic.runtime.tables import is_instance
from gptmagic.runtime.values import EQUAL_KEYS, fields_of, unwrap

Json: TypeAlias = Any

_MAX_NESTING = 100
_BYTES_PER_VALUE = 32


class NotDataError(ValueError):
    """A value is not data. The message completes the sentence "it holds ..."."""


class Encoder:
    """Turns Python values into JSON data, up to the limit on memory.

    `warnings` say what was lost.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.size = 0
        self.warnings: dict[str, None] = {}

    def encode(self, value: object, depth: int = 0) -> Json:
        _check_nesting(depth)
        self.size += _BYTES_PER_VALUE + (len(value) if isinstance(value, str) else 0)
        if self.size > self._limits.memory:
            raise self._limits.exceeded("memory", "The size of the data given to the program")
        if value is None or type(value) in (bool, str):
            return value
        match value := self._unwrap(value):
            case None | bool():
                return value
            case timedelta():
                return value / timedelta(milliseconds=1)
            case int() | float() | Decimal() | Real():
                if isinstance(value, Decimal) and value.is_finite():
                    self._warn_if(Decimal(str(float(value))) != value, "A Decimal is rounded.")
                return _encode_number(value)
            case str() | PurePath() | UUID() | time():
                return str(value)
            case datetime():
                return {"$date": from_datetime(value)}
            case date():
                return {"$date": from_datetime(datetime.combine(value, time()))}
            case Mapping():
                data = {_key(key): self.encode(item, depth + 1) for key, item in value.items()}
                self._warn_if(len(data) < len(value), EQUAL_KEYS)
                return data
            case Collection() if not isinstance(value, bytes | bytearray | memoryview):
                return [self.encode(item, depth + 1) for item in value]
        raise NotDataError(
            f"a value of type {type(value).__name__}, which is not data. "
            "Convert it to strings, numbers, dates, lists or dicts"
        )

    def _unwrap(self, value: Any) -> Any:
        """Plans rely on the shapes that are documented, even where those cannot hold all."""
        if is_instance(value, "pandas", "Series"):
            index, advice = value.index, "Pass its reset_index() to keep them."
            if index.dtype.kind == "i":
                is_labelled = index.name is not None or list(index) != list(range(len(index)))
                self._warn_if(is_labelled, f"A Series loses its integer labels. {advice}")
                value = value.reset_index(drop=True)
            elif not index.is_unique:
                self._warn_if(True, f"A Series loses the values of repeated labels. {advice}")
                return dict(unwrap(value))
        plain = unwrap(value)
        if not isinstance(plain, Mapping | list | int | float):
            self._warn_if(fields_of(plain) is not None, "A record loses its fields' names.")
        return plain

    def _warn_if(self, is_lost: bool, warning: str) -> None:
        if is_lost:
            self.warnings[warning] = None


def _encode_number(number: Any) -> Json:
    if type(number) is int and (abs(number) > sys.float_info.max or float(number) != number):
        raise NotDataError("an integer too large for JavaScript. Pass it as a string")
    return float(number) if math.isfinite(number) else {"$number": str(float(number))}


def _key(key: object) -> str:
    match key := unwrap(key):
        case str():
            return f"${key}" if key.startswith("$") else key
        case None | bool() | float():
            return to_string(key)
        case timedelta():
            return to_string(key / timedelta(milliseconds=1))
        case int() | date() | UUID():
            return str(key)
    raise NotDataError(f"a key of type {type(key).__name__}. Use strings as keys")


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
    """Turns a program's values into plain Python. A value used twice stays one object."""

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
                    if item is not UNDEFINED and not isinstance(item, FunctionValue)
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
