"""A program's values.

null is None, a number is always a float, an array is a `list` and an object is a `dict`. A string
is a `str` of UTF-16 units, so an emoji is two characters, as in JavaScript. The rest are the
classes below.
"""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from types import CoroutineType
from typing import Any, ClassVar, TypeAlias, TypeVar

from gptmagic.agentscript.limits import Measured, checkpoint, meter
from gptmagic.agentscript.nodes import Node

Value: TypeAlias = Any
F = TypeVar("F", bound=Callable[..., Value])
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


class Undefined(Enum):
    UNDEFINED = "undefined"


UNDEFINED = Undefined.UNDEFINED


def is_nullish(value: Value) -> bool:
    return value is None or value is UNDEFINED


def is_primitive(value: Value) -> bool:
    return isinstance(value, str | float | bool) or is_nullish(value)


class Instance(Measured):
    """A built-in object other than a plain object or an array."""

    class_name: ClassVar[str]

    def properties(self) -> Mapping[str, Value]:
        """What the program can read, apart from methods."""
        return {}

    def __str__(self) -> str:
        return f"[object {self.class_name}]"


@dataclass(eq=False)
class Date(Instance):
    class_name = "Date"
    time: float  # Milliseconds since 1970, or NaN.


@dataclass(eq=False)
class Keyed(Instance):
    """A Map or a Set: pairs of key and value, found by `identity(key)`."""

    entries: dict[object, tuple[Value, Value]] = field(default_factory=dict)

    def put(self, key: Value, value: Value) -> None:
        self.entries[identity(key)] = (key, value)
        meter().check_items(len(self.entries))

    def pairs(self) -> Iterator[tuple[Value, Value]]:
        """Every entry, including those that are added on the way."""
        visited: set[object] = set()
        while fresh := [slot for slot in self.entries if slot not in visited]:
            meter().reserve_items(len(self.entries))
            visited.update(fresh)
            yield from (self.entries[slot] for slot in fresh if slot in self.entries)

    def properties(self) -> Mapping[str, Value]:
        return {"size": float(len(self.entries))}


class Map(Keyed):
    class_name = "Map"


class Set(Keyed):
    class_name = "Set"


def identity(value: Value) -> object:
    """A key that is equal for exactly the values that a Set takes to be the same."""
    if isinstance(value, bool):
        return ("boolean", value)
    if not is_primitive(value):
        return ("object", id(value))
    return value if value == value else ("NaN",)


@dataclass(eq=False)
class Cursor(Instance):
    """An iterator, such as `map.keys()` returns."""

    class_name = "Iterator"
    items: Iterator[Value]


class Match(list[Value]):
    """The array that a regular expression finds, with its `index`, `input` and `groups`."""

    details: dict[str, Value]


class Error(dict[str, Value]):
    """An Error. Its name and message are not among its keys, as in JavaScript."""

    def __init__(self, name: str, message: str, failed_tool: str | None = None) -> None:
        self.class_name = name
        self.details: dict[str, Value] = {"name": name, "message": message}
        self.failed_tool = failed_tool


class Thrown(Exception, Measured):
    """A value that the program has thrown. It is the only exception that `catch` sees."""

    def __init__(self, value: Value, place: Node | None = None) -> None:
        self.value = value
        self.place = place

    def at(self, place: Node) -> Thrown:
        """Note where this happened, unless a more exact place is known."""
        self.place = self.place or place
        return self.with_traceback(None)


def type_error(message: str) -> Thrown:
    return Thrown(Error("TypeError", message))


def range_error(message: str) -> Thrown:
    return Thrown(Error("RangeError", message))


def syntax_error(message: str) -> Thrown:
    return Thrown(Error("SyntaxError", message))


class FunctionValue(Instance, ABC):
    """Anything that a program can call."""

    class_name = "Function"
    name: str

    @abstractmethod
    def invoke(self, this: Value, args: Sequence[Value]) -> Awaitable[Value]: ...

    def __call__(self, *args: Value) -> Awaitable[Value]:
        return self.invoke(UNDEFINED, args)

    def properties(self) -> Mapping[str, Value]:
        return {"name": self.name}

    def __str__(self) -> str:
        return f"function {self.name}() {{ [native code] }}"


class Native(FunctionValue):
    """A library function. Missing arguments are undefined, and extra ones are dropped."""

    def __init__(self, name: str, body: Callable[..., Value], receiver: type | None = None) -> None:
        self.name = name
        self._body = body
        self._receiver = receiver
        kinds = [parameter.kind for parameter in inspect.signature(body).parameters.values()]
        self._variadic = inspect.Parameter.VAR_POSITIONAL in kinds
        self._arity = len(kinds) - self._variadic - kinds.count(inspect.Parameter.KEYWORD_ONLY)

    async def invoke(self, this: Value, args: Sequence[Value]) -> Value:
        if self._receiver:
            if not isinstance(this, self._receiver):
                raise type_error(f"{self.name} was called on the wrong kind of value")
            args = [this, *args]
        args = [*args, *[UNDEFINED] * (self._arity - len(args))]
        if meter().step():
            await checkpoint()
        result = self._body(*(args if self._variadic else args[: self._arity]))
        if isinstance(result, CoroutineType):
            result = await result
        if isinstance(result, str):
            meter().reserve_text(len(result))
        return float(result) if type(result) is int else result


@dataclass(eq=False)
class Constructor(FunctionValue):
    """A global such as `Map`: what `new` does, what a plain call does, and its statics."""

    name: str
    recognizes: Callable[[Value], bool]
    construct: Callable[..., Value] | None = None
    convert: Callable[..., Value] | None = None
    statics: Mapping[str, Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._construct = self.construct and Native(self.name, self.construct)
        self._convert = self.convert and Native(self.name, self.convert)

    def invoke(self, this: Value, args: Sequence[Value]) -> Awaitable[Value]:
        if not self._convert:
            raise type_error(f"Constructor {self.name} requires 'new'")
        return self._convert(*args)

    def new(self, args: Sequence[Value]) -> Awaitable[Value]:
        if not self._construct:
            raise type_error(f"Call {self.name} without 'new'")
        return self._construct(*args)

    def properties(self) -> Mapping[str, Value]:
        return {"name": self.name, **self.statics}


class Table(dict[str, Native]):
    """Library functions by name. With a `receiver` they are methods, and get `this` first."""

    def __init__(self, receiver: type | None = None) -> None:
        self._receiver = receiver

    def add(self, name: str, body: Callable[..., Value]) -> None:
        self[name] = Native(name, body, self._receiver)

    def define(self, body: F) -> F:
        """Add a function under its own name in camel case: `index_of` is `indexOf`."""
        first, *rest = body.__name__.strip("_").split("_")
        self.add(first + "".join(word.title() for word in rest), body)
        return body


def as_function(value: Value) -> FunctionValue:
    if not isinstance(value, FunctionValue):
        raise type_error("The callback is not a function")
    return value


def to_units(text: str) -> str:
    """Split each character beyond U+FFFF into its surrogate pair."""
    if text.isascii() or not _ASTRAL.search(text):
        return text
    return text.translate({code: _pair(code) for code in map(ord, set(text)) if code > 0xFFFF})


def from_units(units: str, errors: str = "surrogatepass") -> str:
    """Join surrogate pairs. `errors` says what becomes of half a pair."""
    if units.isascii():
        return units
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)


def _pair(code: int) -> str:
    high, low = divmod(code - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
