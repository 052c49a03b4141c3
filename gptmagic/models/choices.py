"""The parts of an answer that are one of a fixed set of values, as its schema declares them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gptmagic.models.messages import Probability, Scalar

_BY_TYPE: dict[object, list[Scalar]] = {"boolean": [True, False], "null": [None]}


@dataclass(frozen=True)
class Choice:
    """A record's `field` or, if that is empty, the whole answer, which is one of `values`."""

    field: str
    values: tuple[Scalar, ...]
    description: str = ""


def choices_in(schema: Mapping[str, Any] | None) -> list[Choice]:
    """The answer itself or those fields of its record that have two or more possible values."""
    if schema is None:
        return []
    whole = resolved(schema, schema)
    parts = whole.get("properties") or {"": whole}
    found = ((name, resolved(part, schema)) for name, part in parts.items())
    return [
        Choice(name, tuple(values), part.get("description", ""))
        for name, part in found
        if (values := _values(part, schema)) and len(values) > 1
    ]


def by_field(probabilities: Iterable[Probability]) -> dict[str, list[Probability]]:
    """The `probabilities` of each field, with the most likely first."""
    fields: dict[str, list[Probability]] = {}
    for each in probabilities:
        fields.setdefault(each.field, []).append(each)
    return {name: sorted(own, key=lambda each: -each.probability) for name, own in fields.items()}


def resolved(node: Mapping[str, Any], root: Mapping[str, Any]) -> Mapping[str, Any]:
    """`node` with the definition in `root` that it refers to."""
    name = str(node.get("$ref", "")).rpartition("/")[2]
    return {**root.get("$defs", {}).get(name, {}), **node}


def _values(node: Mapping[str, Any], root: Mapping[str, Any]) -> list[Scalar] | None:
    """All that `node` allows, unless those are more than it lists."""
    if options := node.get("anyOf") or node.get("oneOf"):
        listed = [_values(resolved(option, root), root) for option in options]
        values = [value for each in listed for value in each or ()]
        # In Python 1 equals True, and in JSON it does not.
        return list({repr(value): value for value in values}.values()) if all(listed) else None
    own = (
        [node["const"]]
        if "const" in node
        else node.get("enum") or _BY_TYPE.get(str(node.get("type")))
    )
    return own if own and all(isinstance(value, Scalar) for value in own) else None
