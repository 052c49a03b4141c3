"""JSON schemas as the TypeScript that a model reads."""

import json
import re
from collections.abc import Iterable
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
