"""A view of a document that follows `$ref`s, and finds nothing where the shape is wrong."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from gptmagic.errors import LimitError, LoadError
from gptmagic.language.sources import Source, UrlSource, decode, is_url
from gptmagic.options import Options
from gptmagic.tools.openapi.syntax import parse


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
    """YAML reads a key such as 200 as a number."""
    number = int(key) if key.isdecimal() else None
    if isinstance(value, dict):
        return value.get(key, None if number is None else value.get(number))
    if isinstance(value, list) and number is not None and number < len(value):
        return value[number]
    return None
