"""Turns what a function returned into data that JSON can hold, the same on every run."""

import dataclasses
import json
import math
import re
from collections import deque
from collections.abc import Iterator, Mapping, MappingView, Set
from enum import Enum
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from gptmagic.errors import ToolError
from gptmagic.tools.base import JsonText
from gptmagic.tools.functions import summaries
from gptmagic.tools.functions.pictures import PLACEHOLDER, Pictures, is_instance

_ADDRESS = re.compile(r" at 0x[0-9A-Fa-f]+")
_MOST_YIELDED = 1_000_000
_ARRAYS = [
    ("numpy", "ndarray", "generic"),
    ("pandas", "Index"),
    ("pandas.api.extensions", "ExtensionArray"),
]


class Results:
    """With `summarise`, whatever is large becomes a summary, as does JSON longer than `room`.

    Images go to `pictures`.
    """

    def __init__(self, pictures: Pictures, room: int, *, summarise: bool) -> None:
        self._pictures = pictures
        self._room = room
        self._summarise = summarise
        self._within: set[int] = set()

    @property
    def most_yielded(self) -> int:
        """How many items to take from a generator, which may be endless."""
        return (summaries.MOST_ITEMS if self._summarise else _MOST_YIELDED) + 1

    def text(self, value: object) -> str:
        data = self._plain(value)
        if isinstance(data, str):
            return data
        text = json.dumps(data, ensure_ascii=False)
        if self._summarise and len(text) > self._room and isinstance(data, list | dict):
            text = json.dumps(summaries.of_items(data, self._plain), ensure_ascii=False)
        return JsonText(text)

    def _plain(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else _not_finite(value)
        if id(value) in self._within:
            return "[circular reference]"
        self._within.add(id(value))
        try:
            return PLACEHOLDER if self._pictures.take(value) else self._composite(value)
        finally:
            self._within.discard(id(value))

    def _composite(self, value: Any) -> Any:
        if is_instance(value, "pandas", "DataFrame", "Series"):
            return self._table(value)
        if any(is_instance(value, *kind) for kind in _ARRAYS):
            return self._array(value)
        if isinstance(value, Enum):
            return self._plain(value.value)
        if (fields := _fields(value)) is not None:
            return self._mapping(fields)
        if isinstance(value, list | tuple | range | deque | MappingView):
            return self._items(value)
        if isinstance(value, Set):
            return self._items(_in_order(value))
        if isinstance(value, Iterator):
            return self._yielded(value)
        return _single(value)

    def _mapping(self, fields: Mapping[Any, Any]) -> Any:
        if self._summarise and len(fields) > summaries.MOST_ITEMS:
            return summaries.of_items(fields, self._plain)
        return {self._key(key): self._plain(value) for key, value in fields.items()}

    def _key(self, key: object) -> str:
        return str(self.text(key))

    def _items(self, items: Any) -> Any:
        if self._summarise and len(items) > summaries.MOST_ITEMS:
            return summaries.of_items(items, self._plain)
        return [self._plain(item) for item in items]

    def _yielded(self, iterator: Iterator[object]) -> Any:
        items = list(islice(iterator, self.most_yielded))
        if len(items) < self.most_yielded:
            return self._items(items)
        if self._summarise:
            return summaries.of_unfinished(items, self._plain)
        raise ToolError(f"The function yields more than {_MOST_YIELDED:,} items. Yield fewer.")

    def _array(self, array: Any) -> Any:
        if self._summarise and array.size > summaries.MOST_CELLS:
            return summaries.of_array(array, self._plain)
        if is_instance(array, "numpy", "ndarray", "generic") and array.dtype.kind in "mM":
            array = array.astype(str)  # `tolist` would give nanoseconds
        items = array.tolist()
        return str(items) if type(items) is type(array) else self._plain(items)

    def _table(self, table: Any) -> Any:
        if self._summarise and summaries.is_large_table(table):
            return summaries.of_table(table, self._plain, self._rows)
        if table.ndim == 2:
            return self._rows(table)
        if _is_numbered(table) and table.index.tolist() == list(range(len(table))):
            return self._items(table.tolist())
        if table.index.is_unique:
            return self._mapping(table.to_dict())
        return self._items(list(table.items()))

    def _rows(self, frame: Any) -> list[dict[str, Any]]:
        columns = frame if _is_numbered(frame) else frame.reset_index(allow_duplicates=True)
        names = _distinct([self._key(name) for name in columns.columns])
        rows = columns.itertuples(index=False, name=None)
        return [dict(zip(names, map(self._plain, row), strict=True)) for row in rows]


def without_addresses(text: str) -> str:
    """Memory addresses differ on each run, and would keep a rerun from using the cache."""
    return _ADDRESS.sub("", text)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        dumped = value.model_dump()
        return dumped if isinstance(dumped, dict) else {"root": dumped}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return dict(value) if is_instance(value, "sqlite3", "Row") else None


def _single(value: object) -> Any:
    if type(value).__name__ in {"NAType", "NaTType"}:  # the missing values of pandas
        return None
    try:
        return to_jsonable_python(value, fallback=lambda other: without_addresses(str(other)))
    except UnicodeDecodeError:
        return "[binary data]"


def _is_numbered(table: Any) -> bool:
    """Whether its index only counts the rows, and so says nothing about them."""
    return bool(table.index.names == [None] and table.index.dtype.kind == "i")


def _not_finite(number: float) -> str | None:
    return None if math.isnan(number) else str(number)


def _in_order(members: Set[Any]) -> list[Any]:
    kinds = {type(member) for member in members}
    return sorted(members, key=None if kinds <= {int, float} or kinds == {str} else repr)


def _distinct(names: list[str]) -> list[str]:
    """Columns may share a name, but the keys of an object may not."""
    if len(set(names)) == len(names):
        return names
    return [f"{name}.{n}" if name in names[:n] else name for n, name in enumerate(names)]
