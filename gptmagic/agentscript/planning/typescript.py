"""What a model is told of types: the shapes of variables, and JSON schemas as TypeScript."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from gptmagic.models.messages import Json

DATE_FORMATS = ("date", "date-time")
_DEEPEST = 8
_IDENTIFIER = re.compile(r"(?!\d)[\w$]+")
_RESERVED = re.compile(
    "await|break|case|catch|class|const|continue|debugger|default|delete|do|else|enum|export|"
    "extends|false|finally|for|function|if|import|in|instanceof|let|new|null|return|super|switch|"
    "this|throw|true|try|typeof|undefined|var|void|while|with|yield"
)
# The keys of a larger object are data, such as the names in a price list, and stay out.
_MOST_FIELDS = 200
_MOST_LIKE_FIELDS = 12


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name)) and not _RESERVED.fullmatch(name)


def type_of(schema: Any, depth: int = 0) -> str:
    """The type of the values that `schema` allows. What it does not say is `any`."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return "any"
    match schema:
        case {"const": value}:
            return _literal(value)
        case {"enum": [*values]}:
            return _union(map(_literal, values))
        case {"anyOf": [*choices]} | {"oneOf": [*choices]}:
            return _union(type_of(choice, depth + 1) for choice in choices)
        case {"allOf": [*parts]} if parts:
            return " & ".join(type_of(part, depth + 1) for part in parts)
        case {"type": [*kinds]}:
            return _union(type_of({**schema, "type": kind}, depth + 1) for kind in kinds)
        case {"prefixItems": [*items]}:
            return f"[{', '.join(type_of(item, depth + 1) for item in items)}]"
        case {"type": "array"}:
            item = type_of(schema.get("items"), depth + 1)
            return f"{item}[]" if item.isalpha() else f"Array<{item}>"
        case {"properties": dict(properties)} if properties:
            return f"{{ {'; '.join(_fields(schema, depth + 1))} }}"
        case {"type": "object"}:
            return f"Record<string, {type_of(schema.get('additionalProperties'), depth + 1)}>"
        case {"type": "string"} if schema.get("format") in DATE_FORMATS:
            return "Date"
        case {"type": "integer"}:
            return "number"
        case {"type": "string" | "number" | "boolean" | "null" as kind}:
            return str(kind)
    return "any"


def choices(schema: Any) -> list[Json]:
    """`schema`, and each alternative that it allows."""
    if not isinstance(schema, dict):
        return []
    return [schema, *(choice for choice in schema.get("anyOf") or () if isinstance(choice, dict))]


def parameter_list(schema: Json) -> str:
    """The properties of an object's `schema`, as a function's parameters."""
    return ", ".join(_fields(schema, depth=0))


def comment(lines: Iterable[str]) -> str:
    """A documentation comment and its line end, or nothing if all `lines` are empty."""
    text = "\n".join(filter(None, lines)).replace("*/", "* /").replace("\n", "\n * ")
    return text and f"/** {text} */\n"


def _fields(schema: Json, depth: int) -> Iterable[str]:
    required = schema.get("required")
    for name, part in schema["properties"].items():
        key = name if _IDENTIFIER.fullmatch(name) else _literal(name)
        mark = "" if isinstance(required, list) and name in required else "?"
        yield f"{key}{mark}: {type_of(part, depth)}"


def _union(types: Iterable[str]) -> str:
    return " | ".join(dict.fromkeys(types)) or "any"


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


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
