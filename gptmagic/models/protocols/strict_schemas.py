"""Whether a provider that enforces a schema strictly would still allow every answer that fits."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gptmagic.models.providers import ProtocolName

Schema = Mapping[str, Any]

# For each protocol that is strict, how many fields of each kind a schema may have:
# https://platform.claude.com/docs/en/build-with-claude/structured-outputs#schema-complexity-limits
_LIMITS: dict[ProtocolName, Counter[str]] = {"anthropic": Counter(optional=24, union=16)}
_COMBINERS = ("anyOf", "oneOf", "allOf")
_TYPING = frozenset({"type", "enum", "const", *_COMBINERS})
# A strict schema has neither tuples nor keys that it does not list.
_UNSUPPORTED = ("prefixItems", "additionalProperties", "patternProperties", "propertyNames")


class _Unenforceable(Exception):
    pass


def can_enforce(schema: Schema, protocol: ProtocolName) -> bool:
    if protocol not in _LIMITS:
        return True
    try:
        return _FieldCounter(schema).count(schema) <= _LIMITS[protocol]
    except _Unenforceable:
        return False


class _FieldCounter:
    """Counts the optional and the union fields of a schema, with a definition's at each use."""

    def __init__(self, root: Schema) -> None:
        self._unvisited = {f"#/$defs/{name}": each for name, each in root.get("$defs", {}).items()}
        self._counts: dict[str, Counter[str]] = {}

    def count(self, schema: object) -> Counter[str]:
        if not isinstance(schema, Mapping):
            raise _Unenforceable
        if "$ref" in schema:
            return self._count_definition(schema["$ref"])
        if _would_be_narrowed(schema):
            raise _Unenforceable
        fields = schema.get("properties", {})
        within = [*fields.values(), *(each for name in _COMBINERS for each in schema.get(name, ()))]
        within += [schema["items"]] if "items" in schema else []
        counts = sum(map(self.count, within), Counter[str]())
        counts["optional"] += len(fields.keys() - set(schema.get("required", ())))
        counts["union"] += bool({"anyOf", "oneOf"} & schema.keys()) or _has_several_types(schema)
        return counts

    def _count_definition(self, reference: str) -> Counter[str]:
        if reference not in self._counts:
            # A definition that refers to itself finds `None` here, and so is refused.
            self._counts[reference] = self.count(self._unvisited.pop(reference, None))
        return self._counts[reference]


def _would_be_narrowed(schema: Schema) -> bool:
    """Whether `schema` takes any value, or has what a strict one lacks."""
    if not schema.keys() & _TYPING or any(schema.get(name) for name in _UNSUPPORTED):
        return True
    if any(isinstance(each, dict | list) for each in schema.get("enum", [schema.get("const")])):
        return True
    return "object" in schema.get("type", ()) and "properties" not in schema


def _has_several_types(schema: Schema) -> bool:
    return isinstance(schema.get("type"), list)
