"""Reads a document's JSON or YAML, and follows its `$ref`s."""

import asyncio
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import yaml
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import BaseResolver

from gptmagic.errors import LimitError, LoadError
from gptmagic.language.sources import Source, UrlSource, decode, is_url
from gptmagic.options import Options

_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class Files:
    """A document, and those that it refers to."""

    def __init__(self, source: Source, data: Any, options: Options) -> None:
        self.root = Node(data, source, self)
        self._roots = {source: self.root}
        self._options = options

    def target(self, reference: str, origin: Source) -> "Node":
        path, _, pointer = map(unquote, reference.partition("#"))
        if is_url(reference):
            node = self._open(UrlSource(reference.partition("#")[0]))
        else:
            node = self._open(origin.neighbour(path) if path else origin)
        value = node.value
        for step in pointer.split("/")[1:]:
            value = _child(value, step.replace("~1", "/").replace("~0", "~"))
        if value is None:
            raise LoadError(f"{origin.label} has a $ref to {reference}, which does not exist.")
        return replace(node, value=value)

    def _open(self, source: Source) -> "Node":
        if source not in self._roots:
            if len(self._roots) >= self._options.max_sources:
                limit = self._options.limit("max_sources")
                raise LimitError(f"{self.root.source.label} refers to too many files. {limit}")
            self._roots[source] = Node(self._read(source), source, self)
        return self._roots[source]

    def _read(self, source: Source) -> Any:
        found = asyncio.run(source.read(self._options))  # conversion has a thread of its own
        try:
            return found and parse(decode(*found, self._options))
        except ValueError as error:
            raise LoadError(f"{source.label} is not valid JSON or YAML: {error}.") from None


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A `value` in `source`. `referrers` hold the `$ref`s that led to it, outermost first."""

    value: Any
    source: Source
    files: Files
    referrers: tuple["Node", ...] = ()

    def __bool__(self) -> bool:
        return bool(self.value)

    def __getitem__(self, key: object) -> "Node":
        return self._inner(self.raw(key))

    def __iter__(self) -> Iterator["Node"]:
        return map(self._inner, self.value if isinstance(self.value, list) else ())

    def names(self) -> list[str]:
        return [str(key) for key in self.value] if isinstance(self.value, dict) else []

    def raw(self, key: object) -> Any:
        for referrer in self.referrers if key in ("description", "default") else ():
            if key in referrer.value:
                return referrer.value[key]
        return _child(self.value, str(key)) if isinstance(self.value, dict) else None

    def text(self, key: str) -> str:
        value = self.raw(key)
        return str(value) if isinstance(value, str | int | float) else ""

    def _inner(self, value: Any) -> "Node":
        node, referrers = Node(value, self.source, self.files), dict[int, Node]()
        while isinstance(reference := node.raw("$ref"), str) and id(node.value) not in referrers:
            referrers[id(node.value)] = node
            node = self.files.target(reference, node.source)
        return replace(node, referrers=tuple(referrers.values())) if referrers else node


def _child(value: Any, key: str) -> Any:
    """The item under `key`, which YAML may have read as a number, such as 200."""
    number = int(key) if key.isdecimal() else None
    if isinstance(value, dict):
        return value.get(key, None if number is None else value.get(number))
    if isinstance(value, list) and number is not None and number < len(value):
        return value[number]
    return None


class _Loader(Composer, CParser, SafeConstructor, BaseResolver):
    """YAML as OpenAPI means it: JSON's types, so that `no`, `12:30` and dates stay text.

    The composer is Python's, because the one in C crashes the process on deep nesting.
    """

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        SafeConstructor.__init__(self)
        BaseResolver.__init__(self)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Apply YAML's merges, and drop repeated keys, which nested merges would multiply."""
        super().flatten_mapping(node)
        node.value = list({id(key): (key, value) for key, value in node.value}.values())


for _tag, _pattern in _PLAIN_SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


@lru_cache(maxsize=4)  # each run loads its program anew, and large YAML takes seconds
def parse(text: str) -> Any:
    """The data in `text`, which must not be changed. Raises `ValueError`."""
    try:
        try:
            return json.loads(text)
        except ValueError:
            return _Loader(text).get_single_data()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except yaml.YAMLError as error:
        raise ValueError(
            " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        ) from None
