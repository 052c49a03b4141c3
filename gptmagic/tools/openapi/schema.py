"""Writes a document's schemas out as plain JSON Schema of a bounded size, without `$ref`s."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from gptmagic.models.messages import Json
from gptmagic.tools.openapi.node import Node

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_TEXTS = ("description", "format", "pattern", "contentMediaType")
_NUMBERS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_EXCLUSIVE = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_DEEPEST = 12
_COST_OF_A_SCHEMA = 30


def write_out(nodes: Sequence[Node], room: int, *, is_response: bool = False) -> list[Json]:
    """The schemas of `nodes`, in about `room` characters.

    They are filled in level by level. Where one contains itself, or the room ends, only its
    type is given. A request has no `readOnly` properties, and a response no `writeOnly` ones.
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
        parts = _add_parts(node, schema, "writeOnly" if is_response else "readOnly")
        room -= _COST_OF_A_SCHEMA * len(parts) + _size(list(schema.get("properties", ())))
        queue.extend((part, outline, above | {id(node.value)}) for part, outline in parts)
    return schemas


def _layers(node: Node) -> list[Node]:
    """A schema and, from OpenAPI 3.1 on, the keywords beside each `$ref` to it, which apply too."""
    if node.referrers and node.files.root.text("openapi") >= "3.1":
        return [node, *reversed(node.referrers)]
    return [node]


def _outline(node: Node) -> Json:
    declared = next(filter(None, (layer.raw("type") for layer in _layers(node)[::-1])), None)
    if isinstance(declared, list):
        kinds = [kind for kind in _TYPES if kind in declared]
    else:
        kinds = ["string"] if declared == "file" else [k for k in _TYPES if k == declared]
    is_nullable = node.raw("nullable") is True or node.raw("x-nullable") is True
    if is_nullable and kinds and "null" not in kinds:
        kinds.append("null")
    outline: Json = {"type": kinds[0] if len(kinds) == 1 else kinds} if kinds else {}
    if "array" in kinds:
        outline["items"] = {}  # some servers refuse an array without
    return outline


def _facts(node: Node) -> Json:
    facts: Json = {}
    for layer in _layers(node):
        for key, value in _own_facts(layer).items():
            facts[key] = _stricter(key, facts[key], value) if key in facts else value
    return facts


def _stricter(key: str, inner: Any, outer: Any) -> Any:
    if key == "enum":
        return [choice for choice in inner if choice in outer]
    if key.startswith(("min", "exclusiveMin")):
        return max(inner, outer)
    return min(inner, outer) if key.startswith(("max", "exclusiveMax")) else outer


def _own_facts(node: Node) -> Json:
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
    for bound, exclusive in _EXCLUSIVE.items():
        if bound in facts and node.raw(exclusive) is True:  # as it was written before 3.1
            facts[exclusive] = facts.pop(bound)
    return facts


def _add_parts(node: Node, schema: Json, hiding_flag: str) -> list[tuple[Node, Json]]:
    """Give `schema` an outline of each schema within it, and return those with their nodes."""
    parts = []

    def outlined(part: Node) -> Json:
        parts.append((part, _outline(part)))
        return parts[-1][1]

    def all_of(members: list[Node]) -> Json:
        return outlined(members[0]) if len(members) == 1 else {"allOf": [*map(outlined, members)]}

    layers = _layers(node)
    properties = defaultdict[str, list[Node]](list)
    for layer in layers:
        for name in layer["properties"].names():
            properties[name].append(layer["properties"][name])
    hidden = {n for n, p in properties.items() if any(_has_flag(part, hiding_flag) for part in p)}
    if properties:
        schema["properties"] = {n: all_of(p) for n, p in properties.items() if n not in hidden}
    required = [n.value for layer in layers for n in layer["required"] if isinstance(n.value, str)]
    if required := [name for name in dict.fromkeys(required) if name not in hidden]:
        schema["required"] = required
    for key in ("items", "additionalProperties"):
        if members := [layer[key] for layer in layers if layer[key].names()]:
            schema[key] = all_of(members)
    for key in ("allOf", "anyOf", "oneOf", "prefixItems"):
        for layer in layers:
            if members := list(layer[key]):
                outlines = [outlined(member) for member in members]
                if key in schema:
                    schema.setdefault("allOf", []).append({key: outlines})
                else:
                    schema[key] = outlines
    return parts


def _has_flag(node: Node, flag: str) -> bool:
    return any(layer.raw(flag) is True for layer in _layers(node))


def _is_scalar(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int)


def _size(value: object) -> int:
    return (sum(map(_size, value)) if isinstance(value, list) else len(str(value))) + 4
