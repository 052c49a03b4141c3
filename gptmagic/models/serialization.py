"""The plain JSON form in which messages, requests and replies are stored.

A value is an object of its fields, and a part of a message also has its `type`. A field that is
left out of the `repr` is left out here too, while it has its default.
"""

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from gptmagic.models.messages import File, Image, Json, Reasoning, Text, ToolCall, ToolResult

T = TypeVar("T")

_PARTS = {
    "text": Text,
    "image": Image,
    "file": File,
    "reasoning": Reasoning,
    "call": ToolCall,
    "result": ToolResult,
}
_PART_NAMES = {kind: name for name, kind in _PARTS.items()}


def to_json(value: Any) -> Json:
    """The stored form of a `Message`, `Request`, `Reply` or anything that they hold."""
    stored: Json = _write(value, type(value))
    return stored


def from_json(kind: type[T], stored: object) -> T:
    """The `kind` that `stored` describes. Raises `ValueError` if it is not one."""
    try:
        value: T = _read(stored, kind)
    except (TypeError, LookupError) as error:
        raise ValueError(f"not a {kind.__name__}: {error}") from None
    return value


def _write(value: Any, hint: Any) -> Any:
    if isinstance(value, tuple):
        return [_write(item, get_args(hint)[0]) for item in value]
    if not is_dataclass(value):
        return value
    kind: type = type(value)
    stored = {"type": _PART_NAMES[kind]} if isinstance(hint, UnionType) else {}
    for name, (inner, implied) in _fields(kind).items():
        item = getattr(value, name)
        if item != implied:
            stored[name] = _write(item, inner)
    return stored


def _read(stored: Any, hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType and type(None) in arguments:
        return None if stored is None else _read(stored, arguments[0])
    if origin is UnionType and (part := _PARTS[stored["type"]]) in arguments:
        return _read({name: item for name, item in stored.items() if name != "type"}, part)
    if origin is tuple and isinstance(stored, list):
        return tuple(_read(item, arguments[0]) for item in stored)
    if isinstance(hint, type) and is_dataclass(hint) and isinstance(stored, dict):
        known = _fields(hint)
        return hint(**{name: _read(item, known[name][0]) for name, item in stored.items()})
    if (
        type(stored) is hint
        or (hint is float and type(stored) is int)
        or (origin is Mapping and isinstance(stored, dict))
        or (origin is Literal and stored in arguments)
    ):
        return stored
    raise TypeError(f"{type(stored).__name__} where {hint} belongs")


@cache
def _fields(kind: type) -> dict[str, tuple[Any, object]]:
    """The type of each field, and the value that need not be stored."""
    hints = get_type_hints(kind)
    return {field.name: (hints[field.name], _implied(field)) for field in fields(kind)}


def _implied(field: Field[Any]) -> object:
    if field.repr:
        return MISSING
    return field.default if field.default_factory is MISSING else field.default_factory()
