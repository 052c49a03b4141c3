"""Rewrites a request's schemas, so that llama.cpp enforces as much of them as it can.

Its own converter makes the grammar of tools and of most answers. That converter ignores some
keywords, and refuses the whole request for others. An answer with a keyword that no rewriting can
replace goes to llguidance, the server's other engine, which cannot be used beside tools.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gptmagic.models.choices import resolved
from gptmagic.models.local.patterns import MOST_REPEATS, simplified
from gptmagic.models.messages import Json, Request

_HEX = "[0-9a-fA-F]"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_CLOCK = r"T(\d+H(\d+M)?(\d+S)?|\d+M(\d+S)?|\d+(\.\d+)?S)"
_FORMATS = {
    "email": r"^[\w%+-]+(\.[\w%+-]+)*@([^\W_]+(-+[^\W_]+)*\.)+[^\W\d_]{2,}$",
    "uri": r'^[a-zA-Z][a-zA-Z0-9+.-]*:[^\s"<>\\]+$',
    "duration": rf"^-?P((\d+[YMWD]){{1,3}}({_CLOCK})?|{_CLOCK})$",
    "ipv4": rf"^{_BYTE}(\.{_BYTE}){{3}}$",
    **{
        f"uuid{n}": f"^{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}$"
        for n in range(1, 9)
    },
}
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_LARGEST_BOUND = 2**53
_WITH_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_WITH_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
# By default llguidance allows endless white space, and gives up at a keyword that it lacks.
_GUIDANCE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}


def with_enforceable_schemas(request: Request) -> Request:
    tools = tuple(replace(t, parameters=_rewritten(t.parameters)) for t in request.tools)
    if request.schema is None:
        return replace(request, tools=tools)
    extra = request.extra
    if not (tools or extra.keys() & {"grammar", "response_format"}):
        guided = _rewritten(request.schema, is_guided=True)
        if any(map(_needs_guidance, _nodes(guided))):
            text = json.dumps({**guided, "x-guidance": _GUIDANCE}, ensure_ascii=False)
            grammar = f"%llguidance {{}}\nstart: %json {text}"
            extra = {**extra, "response_format": None, "grammar": grammar}
    return replace(request, tools=tools, schema=_rewritten(request.schema), extra=extra)


def _needs_guidance(node: Json) -> bool:
    has_bounds = "number" in _types(node) and node.keys() & _BOUNDS
    has_both = "pattern" in node and node.keys() & {"minLength", "maxLength"}
    others = node.keys() & {"multipleOf", "patternProperties", "minProperties", "maxProperties"}
    return bool(has_bounds or has_both or others)


def _nodes(node: Any) -> Iterator[Json]:
    if isinstance(node, list):
        for each in node:
            yield from _nodes(each)
    elif isinstance(node, dict):
        yield node
        yield from _nodes([node.get(name) for name in _WITH_SCHEMAS])
        yield from _nodes([list(node.get(name, {}).values()) for name in _WITH_NAMED_SCHEMAS])


def _rewritten(root: Mapping[str, Any], *, is_guided: bool = False) -> Json:
    def rewrite(given: Any) -> Any:
        if isinstance(given, list):
            return list(map(rewrite, given))
        if not isinstance(given, Mapping):
            return {}  # `true`, which the converter refuses
        node = _with_listed_keys(_without_refused(_unwrapped(given), root), root)
        for name in node.keys() & _WITH_SCHEMAS:
            if not (name == "additionalProperties" and isinstance(node[name], bool)):
                node[name] = rewrite(node[name])
        for name in node.keys() & _WITH_NAMED_SCHEMAS:
            node[name] = {key: rewrite(each) for key, each in node[name].items()}
        node = _with_simple_pattern(node, as_json=not is_guided)
        return _closed(node) if is_guided else _with_any_keys(node)

    rewritten: Json = rewrite(root)
    return rewritten


def _unwrapped(node: Mapping[str, Any]) -> Json:
    """The converter takes every `allOf` for an object."""
    match node:
        case {"allOf": [Mapping() as only], **rest}:
            return {**_unwrapped(only), **rest}
    return dict(node)


def _types(node: Json) -> list[Any]:
    declared = node.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def _without_refused(node: Json, root: Mapping[str, Any]) -> Json:
    """`node` without what would make the server refuse all of the schema, or misread it."""

    def is_refused(name: str, value: Any) -> bool:
        if name in _BOUNDS:
            return type(value) not in (int, float) or not abs(value) <= _LARGEST_BOUND
        if name in _COUNTS:
            return type(value) is not int or value > MOST_REPEATS
        if name in _WITH_NAMED_SCHEMAS:
            return not isinstance(value, Mapping)
        if name == "$ref":
            return not _is_within(str(value), root)
        if name == "type":
            return not all(each in _TYPES for each in _types(node))
        if name == "items":
            return value is False or "prefixItems" in node
        return name == "enum" and not value

    return {name: value for name, value in node.items() if not is_refused(name, value)}


def _is_within(reference: str, root: Mapping[str, Any]) -> bool:
    """Whether `reference` names a part of `root`. The converter refuses one to `root` itself."""
    document, *path = reference.split("/")
    part: Any = root
    for name in path:
        named = {str(n): each for n, each in enumerate(part)} if isinstance(part, list) else part
        part = named.get(name) if isinstance(named, Mapping) else None
    return document == "#" and bool(path) and isinstance(part, Mapping)


def _with_simple_pattern(node: Json, *, as_json: bool) -> Json:
    pattern = node.get("pattern", _FORMATS.get(str(node.get("format"))))
    if isinstance(pattern, str) and (simple := simplified(pattern, as_json=as_json)):
        return node | {"pattern": simple}
    return {name: value for name, value in node.items() if name != "pattern"}


def _with_listed_keys(node: Json, root: Mapping[str, Any]) -> Json:
    """A dict whose keys are a fixed set is a record whose fields are all optional."""
    names = node.get("propertyNames")
    if not isinstance(names, Mapping) or "properties" in node:
        return node
    keys = resolved(names, root)
    listed = [keys["const"]] if "const" in keys else keys.get("enum")
    if not listed:
        return node
    fields = dict.fromkeys(map(str, listed), node.get("additionalProperties", True))
    rest = {name: value for name, value in node.items() if name != "propertyNames"}
    return rest | {"properties": fields, "additionalProperties": False}


def _with_any_keys(node: Json) -> Json:
    """The converter has no patterns for keys, but can still enforce the values."""
    if values := list(node.get("patternProperties", {}).values()):
        return {"additionalProperties": {"anyOf": values}} | node
    return node


def _closed(node: Json) -> Json:
    """Unlike the converter, llguidance lets a model add keys unless the schema forbids that."""
    if patterns := node.get("patternProperties"):
        simple = {simplified(key, as_json=False) or "": each for key, each in patterns.items()}
        node = node | {"patternProperties": simple}
    return {"additionalProperties": False} | node if patterns or "properties" in node else node
