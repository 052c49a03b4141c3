"""Makes pydantic's JSON schema small and plain, since a model reads it with every request."""

from typing import Any

from pydantic import TypeAdapter

from gptmagic.models.messages import Json

_HOLD_SCHEMAS = {"items", "additionalProperties", "propertyNames", "not"}
_HOLD_LISTS = {"anyOf", "oneOf", "allOf", "prefixItems"}
_HOLD_MAPPINGS = {"properties", "patternProperties"}
_NOISE = {"title", "$defs", "discriminator"}


def result_schema(hint: Any) -> Json:
    """The schema of a result with this type `hint`. It is empty if pydantic has none."""
    try:
        return tidy(TypeAdapter(hint).json_schema(mode="serialization", by_alias=False))
    except Exception:  # pydantic has many ways to refuse a type
        return {}


def tidy(schema: Json) -> Json:
    """`schema` without titles, and with no `$ref` but those of types that contain themselves."""
    definitions: Json = schema.get("$defs", {})
    recursive: list[str] = []

    def visit(node: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(node, dict):
            return node
        tidied = {key: child(key, node[key], within) for key in node if key not in _NOISE}
        name = tidied.get("$ref", "").removeprefix("#/$defs/")
        if name in within and name not in recursive:
            recursive.append(name)
        if name in within or name not in definitions:
            return tidied
        del tidied["$ref"]
        return visit(definitions[name], (*within, name)) | tidied

    def child(key: str, value: Any, within: tuple[str, ...]) -> Any:
        if key in _HOLD_MAPPINGS:
            return {name: visit(part, within) for name, part in value.items()}
        if key in _HOLD_LISTS:
            return [visit(part, within) for part in value]
        return visit(value, within) if key in _HOLD_SCHEMAS else value

    root: Json = visit(schema, ())
    for name in recursive:
        root.setdefault("$defs", {})[name] = visit(definitions[name], tuple(recursive))
    return root
