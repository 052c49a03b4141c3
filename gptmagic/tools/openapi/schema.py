"""Writes a document's schemas out as plain JSON Schema of a bounded size, without `$ref`s."""

import math
from collections import deque
from collections.abc import Sequence

from gptmagic.models.messages import Json
from gptmagic.tools.openapi.node import Node

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_TEXTS = ("description", "format", "pattern", "contentMediaType")
_NUMBERS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_DEEPEST = 12
_COST_OF_A_SCHEMA = 30


def write_out(nodes: Sequence[Node], room: int) -> list[Json]:
    """The schemas of `nodes`, in about `room` characters.

    They are filled in level by level. Where one contains itself, or the room ends, only its
    type is given.
    """
    schemas = [_outline(node) for node in nodes]
    queue = deque((node, s, frozenset[int]()) for node, s in zip(nodes, schemas, strict=True))
    while queue and room > 0:
        node, schema, above = queue.popleft()
        if id(node.value) in above or len(above) > _DEEPEST:
            continue
        facts = _facts(node)
        room -= sum(len(key) + _size(value) for key, value in facts.items())
        if room < 0:
            break
        schema.update(facts)
        parts = _add_parts(node, schema)
        room -= _COST_OF_A_SCHEMA * len(parts) + _size(list(schema.get("properties", ())))
        queue.extend((part, outline, above | {id(node.value)}) for part, outline in parts)
    return schemas


def _outline(node: Node) -> Json:
    declared = node.raw("type")
    if isinstance(declared, list):
        kinds = [kind for kind in _TYPES if kind in declared]
    else:
        kinds = ["string"] if declared == "file" else [k for k in _TYPES if k == declared]
    outline: Json = {"type": kinds[0] if len(kinds) == 1 else kinds} if kinds else {}
    if "array" in kinds:
        outline["items"] = {}  # some servers refuse an array without
    return outline


def _facts(node: Node) -> Json:
    """The keywords that hold no schema. Nested data is left out: an alias can make it endless."""
    facts: Json = {key: text for key in _TEXTS if (text := node.text(key))}
    for key in (*_NUMBERS, "enum", "const", "default"):
        value = node.raw(key)
        if key in _NUMBERS:
            fits = type(value) in (int, float) and _is_scalar(value)
        elif isinstance(value, list):
            fits = all(map(_is_scalar, value))
        else:
            fits = key != "enum" and value is not None and _is_scalar(value)
        if fits:
            facts[key] = value
    return facts


def _add_parts(node: Node, schema: Json) -> list[tuple[Node, Json]]:
    """Give `schema` an outline of each schema within it, and return those with their nodes."""
    parts = []

    def outlined(part: Node) -> Json:
        parts.append((part, _outline(part)))
        return parts[-1][1]

    properties = {name: node["properties"][name] for name in node["properties"].names()}
    read_only = {name for name, part in properties.items() if part.raw("readOnly") is True}
    if properties:
        schema["properties"] = {n: outlined(p) for n, p in properties.items() if n not in read_only}
    required = [name.value for name in node["required"] if isinstance(name.value, str)]
    if required := [name for name in dict.fromkeys(required) if name not in read_only]:
        schema["required"] = required
    for key in ("items", "additionalProperties"):
        if node[key].names():
            schema[key] = outlined(node[key])
    for key in ("allOf", "anyOf", "oneOf", "prefixItems"):
        if members := list(node[key]):
            schema[key] = [outlined(member) for member in members]
    return parts


def _is_scalar(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int)


def _size(value: object) -> int:
    return (sum(map(_size, value)) if isinstance(value, list) else len(str(value))) + 4
