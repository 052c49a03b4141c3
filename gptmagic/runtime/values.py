"""Turns the user's Python values into data, for function results, parameters and plans."""

import dataclasses
import json
import math
import re
from collections import deque
from collections.abc import (
    Callable,
    Collection,
    ItemsView,
    Iterator,
    KeysView,
    Mapping,
    Set,
    ValuesView,
)
from decimal import Decimal
from enum import Enum, auto
from itertools import islice
from numbers import Real
from types import SimpleNamespace
from typing import Any

from gptmagic.errors import ToolError
from gptmagic.runtime.floats import as_printed, narrow_format
from gptmagic.runtime.masking import masked
from gptmagic.runtime.tables import Table, is_instance, is_table
from gptmagic.wording import count, one_line

IMAGE = "[image]"
EQUAL_KEYS = "Of keys that read the same as text, only the last is kept."
_ADDRESS = re.compile(r" at 0x[0-9A-Fa-f]+")
_ARRAYS = [
    ("numpy", "ndarray", "generic"),
    ("pandas", "Index"),
    ("pandas.api.extensions", "ExtensionArray"),
    ("pyarrow", "Array"),
]
_COLLECTIONS = (Mapping, list, tuple, range, deque, KeysView, ValuesView, ItemsView)
_MOST_CELLS = 500
_MOST_ITEMS = 1_000
_MOST_TEXT = 20_000
_MOST_YIELDED = 1_000_000
_SAMPLE_ROWS = 5
_SAMPLE_COLUMNS = 20


def unwrap(value: Any) -> Any:
    """The built-in counterpart of a frame, array, record, enum or set, one level deep."""
    if type(value) in (str, int, float, list, dict):
        return value
    if type(value).__name__ in {"NAType", "NaTType"}:  # the missing values of pandas
        return None
    if is_table(value):
        return Table(value).unwrapped()
    if _is_array(value):
        if is_instance(value, "numpy", "ndarray", "generic") and value.dtype.kind in "mM":
            value = value.astype(f"{value.dtype.kind}8[us]")  # finer ones come out as integers
        dtype = value.dtype if hasattr(value, "dtype") else value.type  # as Arrow calls it
        return as_printed(value.tolist(), narrow_format(dtype))
    if is_instance(value, "pydantic", "BaseModel"):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Set) and not isinstance(value, KeysView | ItemsView):
        # The order of a set differs between processes.
        return sorted(value, key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)))
    return unwrap(value.value) if isinstance(value, Enum) else value


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a dict, dataclass, pydantic model, named tuple or SQLite row."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if is_instance(value, "sqlite3", "Row"):
        return dict(value)
    if dataclasses.is_dataclass(value) or is_instance(value, "pydantic", "BaseModel"):
        value = unwrap(value)
    return value if isinstance(value, Mapping) else None


def fields_of_row(row: Any) -> Mapping[Any, Any]:
    """All that can be picked by name from a row, which may be of more kinds than `fields_of`."""
    if type(row) is tuple and len(row) == 2 and is_instance(row[1], "pandas", "Series"):
        row = row[1]  # as `iterrows` gives it
    if is_instance(row, "pandas", "Series"):
        format = narrow_format(row.dtype)
        return {name: as_printed(value, format) for name, value in row.items()}
    if is_instance(row, "numpy", "void"):
        return {name: row[name] for name in row.dtype.names or ()}
    if isinstance(row, SimpleNamespace):
        return vars(row)
    if attributes := getattr(type(row), "__attrs_attrs__", None):
        return {each.name: getattr(row, each.name) for each in attributes}
    fields = fields_of(row) or {}
    if is_instance(row, "pydantic", "BaseModel"):
        declared = type(row).model_fields.items()
        return {f.alias: fields[n] for n, f in declared if f.alias and n in fields} | dict(fields)
    return fields


def without_addresses(text: str) -> str:
    """Memory addresses differ on each run, and would keep a rerun from using the cache."""
    return _ADDRESS.sub("", text)


class Purpose(Enum):
    """What converted data is for, which decides what may be summarised."""

    MODEL = auto()  # a tool's result: anything large
    PARAMETER = auto()  # large frames and arrays; a list is meant item by item
    WHOLE = auto()  # nothing
    PLAN = auto()  # nothing, and bytes that JSON cannot hold are an error


class Converter:
    """Makes data that JSON can hold, the same on every run. `warnings` say what was lost.

    `take_image` gives the text that stands for a value if it is an image, which it keeps.
    """

    def __init__(self, purpose: Purpose, take_image: Callable[[object], str]) -> None:
        self.warnings: dict[str, None] = {}
        self.most_yielded = (_MOST_ITEMS if purpose is Purpose.MODEL else _MOST_YIELDED) + 1
        self.purpose = purpose
        self._is_for_a_model = purpose in {Purpose.MODEL, Purpose.PARAMETER}
        self._take_image = take_image
        self._within: set[int] = set()

    def convert(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, float):
            return None if math.isnan(value) else str(value) if math.isinf(value) else float(value)
        if id(value) in self._within:
            return self._replaced("a value that holds itself", "[circular reference]")
        if text := self._take_image(value):
            return text if self._is_for_a_model else self._replaced("an image", text)
        self._within.add(id(value))
        try:
            return self._composite(value)
        finally:
            self._within.discard(id(value))

    def summary_of_items(self, whole: Collection[Any], what: str = "") -> dict[str, Any]:
        kind, items = ("dict", whole.items()) if isinstance(whole, Mapping) else ("list", whole)
        first = [_clipped(self.convert(item), 300) for item in islice(items, _SAMPLE_ROWS)]
        return self._summary(what or f"a {kind} of {count(len(items), 'item')}", first=first)

    def _composite(self, value: Any) -> Any:
        if is_table(value):
            table = Table(value)
            if self._is_for_a_model and _is_large(table):
                return self._summary_of_table(table)
            return self.convert(table.unwrapped())
        if self._is_for_a_model and _is_array(value) and getattr(value, "size", 0) > _MOST_CELLS:
            return self._summary_of_array(value)
        if is_instance(value, "numpy", "ndarray", "generic") and value.dtype.kind in "mM":
            value = value.astype(str)  # which keeps their unit
        if isinstance(value, Iterator):
            return self._yielded(value)
        plain = unwrap(value) if (fields := fields_of(value)) is None else fields
        if not isinstance(plain, _COLLECTIONS):
            return self._single(plain) if type(plain) is type(value) else self.convert(plain)
        if self.purpose is Purpose.MODEL and len(plain) > _MOST_ITEMS:
            return self.summary_of_items(plain)
        if not isinstance(plain, Mapping):
            return [self.convert(item) for item in plain]
        data = {_text(self.convert(key)): self.convert(item) for key, item in plain.items()}
        if len(data) < len(plain):
            self.warnings[EQUAL_KEYS] = None
        return data

    def _single(self, value: object) -> Any:
        from pydantic_core import to_jsonable_python  # it is slow to import

        if self.purpose is Purpose.PLAN and isinstance(value, Decimal):
            self.warnings["A Decimal comes as text, to stay exact. Number() converts it."] = None
        try:
            return to_jsonable_python(value, fallback=self._described)
        except UnicodeDecodeError:
            if self.purpose is Purpose.PLAN:
                raise ToolError(
                    "The result holds bytes that are not text, which a plan cannot take. "
                    "Return them in base64, or write them to a file and return its path."
                ) from None
            return self._replaced("bytes that are not text", "[binary data]")

    def _described(self, value: object) -> str:
        text = without_addresses(str(value))
        if text == without_addresses(object.__repr__(value)):  # which tells nothing of its content
            return self._replaced("an object that is not data", text)
        return text

    def _yielded(self, iterator: Iterator[object]) -> Any:
        items = list(islice(iterator, self.most_yielded))
        if len(items) < self.most_yielded:
            return self.convert(items)
        if self.purpose is not Purpose.MODEL:
            raise ToolError(f"The generator yields more than {_MOST_YIELDED:,} items. Yield fewer.")
        what = f"more than {count(_MOST_ITEMS, 'item')}, of which the rest were not read"
        return self.summary_of_items(items, what)

    def _summary_of_array(self, array: Any) -> dict[str, Any]:
        values = array.ravel() if array.ndim > 1 else array
        return self._summary(
            f"an array of {count(array.size, 'value')}",
            shape=list(array.shape),
            **self._statistics(array, array.dtype, array.dtype.kind in "iuf"),
            first=[_clipped(self.convert(value)) for value in values[:_SAMPLE_ROWS]],
            last=[_clipped(self.convert(value)) for value in values[-_SAMPLE_ROWS:]],
        )

    def _summary_of_table(self, table: Table) -> dict[str, Any]:
        length, width = len(table.frame), len(table.names) - table.label_count
        what = f"a {table.kind} of {count(length, 'row')} and {count(width, 'column')}"
        if width > _SAMPLE_COLUMNS:
            what += f", of which the first {_SAMPLE_COLUMNS} are described"

        def describe(name: object, column: Any) -> dict[str, Any]:
            dtype = getattr(column.to_native(), "dtype", column.dtype)
            statistics = self._statistics(column, dtype, column.dtype.is_numeric())
            return {"name": _clipped(self.convert(name)), **statistics}

        def sample(part: slice) -> list[dict[str, Any]]:
            shown = table.label_count + _SAMPLE_COLUMNS
            rows = (self.convert(dict(islice(row.items(), shown))) for row in table.rows(part))
            return [{_clipped(key): _clipped(cell) for key, cell in row.items()} for row in rows]

        return self._summary(
            what,
            shape=[length] if table.is_series else [length, width],
            columns=[describe(*column) for column in islice(table.columns(), _SAMPLE_COLUMNS)],
            first=sample(slice(_SAMPLE_ROWS)),
            last=sample(slice(max(_SAMPLE_ROWS, length - _SAMPLE_ROWS), None)),
        )

    def _statistics(self, values: Any, dtype: object, is_numeric: bool) -> dict[str, Any]:
        names = ("min", "mean", "max") if is_numeric and hasattr(values, "mean") else ()
        format = narrow_format(dtype)
        figures = {n: self.convert(as_printed(getattr(values, n)(), format)) for n in names}
        return {"dtype": one_line(str(dtype)), **figures}

    def _summary(self, what: str, **facts: Any) -> dict[str, Any]:
        self.warnings[f"The model gets only a summary of {what}."] = None
        notice = f"This is only a summary of {what}. Ask for a smaller part to see all of it."
        return {"summary": notice, **facts}

    def _replaced(self, what: str, text: str) -> str:
        self.warnings[f"The text {text} stands in for {what}."] = None
        return text


def _is_array(value: object) -> bool:
    return any(is_instance(value, *kind) for kind in _ARRAYS)


def _is_large(table: Table) -> bool:
    if len(table.frame) * (len(table.names) - table.label_count) > _MOST_CELLS:
        return True
    cells = (cell for _, column in table.columns() for cell in column.to_list())
    return sum(len(cell) for cell in cells if isinstance(cell, str)) > _MOST_TEXT


def _text(data: Any) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _clipped(data: Any, width: int = 60) -> Any:
    return data if len(text := _text(data)) <= width else one_line(masked(text), width)
