"""The Python name and the Python choices of a field, which its JSON Schema does not have."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pydantic_core import to_jsonable_python

from gptmagic.models.messages import Scalar

_Node = Mapping[str, Any]  # of pydantic's core schema


@dataclass(frozen=True)
class TypedField:
    """`members` are the values that its enums and literals list."""

    name: str
    members: tuple[object, ...] = ()

    def value(self, written: Scalar) -> object:
        """What the JSON value `written` stands for. No validator of the user's runs for that."""
        for member in self.members:
            # In Python 1 equals True, and in JSON it does not.
            if repr(to_jsonable_python(member, fallback=str)) == repr(written):
                return member
        return written


def typed_field(schema: _Node, key: str) -> TypedField:
    """The field that JSON names `key`, or all of `schema` if `key` is empty."""
    definitions = {each["ref"]: each for each in schema.get("definitions", ())}
    outer = list(_layers(schema, definitions))
    name, layers = key, outer
    for own_name, field in (each for layer in outer for each in _fields(layer)):
        if key in _keys(field, own_name):
            name, layers = own_name, list(_layers(field, definitions))
            break
    members = [each for layer in layers for each in layer.get("members", layer.get("expected", ()))]
    if any(map(_keeps_enum_values, outer)):
        members = [each.value if isinstance(each, Enum) else each for each in members]
    return TypedField(name, tuple(members))


def _layers(node: _Node, definitions: Mapping[str, _Node]) -> Iterator[_Node]:
    """`node`, and all that it wraps or unites, down to a record's fields."""
    yield node
    reference = node.get("schema_ref", "")
    inner = [node.get("schema"), node.get("json_schema"), definitions.get(reference)]
    if node["type"] == "union":
        inner += (each[0] if isinstance(each, tuple) else each for each in node["choices"])
    unvisited = {name: each for name, each in definitions.items() if name != reference}
    for each in filter(None, inner):
        yield from _layers(each, unvisited)


def _fields(node: _Node) -> list[tuple[str, _Node]]:
    if node["type"] == "dataclass-args":
        return [(field["name"], field) for field in node["fields"]]
    return list(node["fields"].items()) if node["type"] in {"model-fields", "typed-dict"} else []


def _keys(field: _Node, name: str) -> list[object]:
    alias = field.get("validation_alias", name)
    if isinstance(alias, str):
        return [alias]
    return [path[0] for path in alias if isinstance(path, list) and len(path) == 1] or [name]


def _keeps_enum_values(node: _Node) -> bool:
    kind = node.get("cls")
    config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    return bool(config and config.get("use_enum_values"))
