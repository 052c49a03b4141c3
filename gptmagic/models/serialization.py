"""The plain JSON form in which dataclasses, such as messages and replies, are stored.

A value is an object of its fields. A field that is left out of the `repr` is left out here too,
while it has its default. The `type` of a message's part is always there.
"""

from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from gptmagic.models.messages import Message

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


def to_json(value: Any) -> Any:
    """The stored form of `value`. That of a message is shared, so it must not be changed."""
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    if isinstance(value, Message):
        return value.derived(_fields_json)
    return _fields_json(value) if is_dataclass(value) else value


def from_json(kind: type[T], stored: object) -> T:
    """The `kind` that `stored` describes. Raises `ValueError`, quoting nothing, if it is none."""
    try:
        value: T = _adapter(kind).validate_python(stored)  # type: ignore[arg-type]
    except ValueError:
        raise ValueError(f"not a {kind.__name__}") from None
    return value


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # slow to import

    return TypeAdapter(kind)


def _fields_json(value: Any) -> dict[str, Any]:
    stored = {}
    for field in fields(value):
        item = getattr(value, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if field.repr or field.name == "type" or item != default:
            stored[field.name] = to_json(item)
    return stored
