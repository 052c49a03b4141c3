"""The shape of a variable, which is all that a model is told of it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from gptmagic.models.messages import Json

# The keys of a larger object are data, such as the names in a price list, and stay out.
_MOST_FIELDS = 200
_MOST_LIKE_FIELDS = 12


def shape_of(encoded: Any) -> Json:
    """The JSON schema of what an `Encoder` made. It holds no value and no length."""
    return _shape([encoded], are_rows=False)


def _shape(values: Sequence[Any], *, are_rows: bool) -> Json:
    by_kind = defaultdict(list)
    for value in values:
        by_kind[_kind(value)].append(value)
    shapes = [_shape_of_kind(kind, by_kind[kind], are_rows) for kind in sorted(by_kind)]
    return shapes[0] if len(shapes) == 1 else {"anyOf": shapes}


def _kind(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case float() | {"$number": _}:
            return "number"
        case {"$date": _}:
            return "date"
        case str():
            return "string"
    return "array" if isinstance(value, list) else "object"


def _shape_of_kind(kind: str, values: Sequence[Any], are_rows: bool) -> Json:
    match kind:
        case "date":
            return {"type": "string", "format": "date-time"}
        case "array":
            items = [item for value in values for item in value]
            return {"type": "array", "items": _shape(items, are_rows=True)}
        case "object":
            return _object_shape(values, are_rows)
    return {"type": kind}


def _object_shape(objects: Sequence[Json], are_rows: bool) -> Json:
    fields = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            fields[key.removeprefix("$")].append(value)
    values = [value for column in fields.values() for value in column]
    is_lookup = not are_rows and len({_kind(value) for value in values} - {"null"}) == 1
    if len(fields) > (_MOST_LIKE_FIELDS if is_lookup else _MOST_FIELDS):
        return {"type": "object", "additionalProperties": _shape(values, are_rows=False)}
    return {
        "type": "object",
        "properties": {key: _shape(column, are_rows=False) for key, column in fields.items()},
        "required": [key for key, column in fields.items() if len(column) == len(objects)],
    }
