"""Frames and series of pandas, polars, Arrow and Dask, read alike."""

import math
import sys
from collections.abc import Iterator
from typing import Any

from gptmagic.runtime.floats import as_printed, narrow_format

DASK_TABLES = ("dask.dataframe", "DataFrame", "Series")
_LIBRARIES = [
    ("pandas", "DataFrame", "Series"),
    ("polars", "DataFrame", "Series", "LazyFrame"),
    ("pyarrow", "Table", "ChunkedArray"),
    DASK_TABLES,
]


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in names)


def is_table(value: object) -> bool:
    return any(is_instance(value, *library) for library in _LIBRARIES)


class Table:
    """`frame` is a narwhals frame, whose columns have the `names`.

    A pandas `index` that does more than count the rows makes the first `label_count` columns.
    """

    def __init__(self, native: Any) -> None:
        import narwhals  # it is slow to import

        native = native.collect() if is_instance(native, "polars", "LazyFrame") else native
        native = native.compute() if is_instance(native, *DASK_TABLES) else native
        self.kind: str = type(native).__name__
        self.is_series = len(getattr(native, "shape", ())) < 2
        self.index: Any = None
        self.label_count = 0
        if is_instance(native, "pandas", "DataFrame", "Series"):
            self.index = native.index
            native = native.to_frame() if self.is_series else native
            if _has_labels(self.index):
                self.label_count = self.index.nlevels
                native = native.reset_index(allow_duplicates=True)
            self.names = _distinct(list(native.columns))
            # pandas takes any value as a column's name, and narwhals only distinct strings.
            native = native.set_axis(list(map(str, range(len(self.names)))), axis="columns")
            self.frame: Any = narwhals.from_native(native)
        else:
            wrapped = narwhals.from_native(native, allow_series=True)
            self.frame = wrapped.to_frame() if self.is_series else wrapped
            self.names = self.frame.columns

    def rows(self, part: slice = slice(None)) -> list[dict[Any, Any]]:
        """The rows in `part`, with their labels. NaN is `None`."""
        formats = [_float_formats(self.frame[key]) for key in self.frame.columns]
        return [
            dict(zip(self.names, map(_cell, row, formats), strict=True))
            for row in self.frame[part].iter_rows()
        ]

    def columns(self) -> Iterator[tuple[Any, Any]]:
        """The name and narwhals series of each column, apart from the labels."""
        for name, key in list(zip(self.names, self.frame.columns, strict=True))[self.label_count :]:
            yield name, self.frame[key]

    def unwrapped(self) -> list[Any] | dict[Any, Any]:
        """A frame's rows, or a series's values: by label, or in pairs if labels repeat."""
        if not self.is_series:
            return self.rows()
        values = [row[self.names[-1]] for row in self.rows()]
        if not self.label_count:
            return values
        pairs = zip(self.index, values, strict=True)
        return dict(pairs) if self.index.is_unique else list(pairs)


def _has_labels(index: Any) -> bool:
    is_integer = index.names == [None] and index.dtype.kind == "i"
    return not (is_integer and index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def _float_formats(column: Any) -> Any:
    """Where a column has narrow floats: their format, or for a struct a dict of its fields'."""

    def within(dtype: Any) -> Any:
        if fields := getattr(dtype, "fields", None):
            return {field.name: within(field.dtype) for field in fields}
        return within(dtype.inner) if hasattr(dtype, "inner") else narrow_format(dtype)

    # narwhals knows no float of 16 bits, and does not tell what categories hold.
    native = column.to_native()
    dtype = native.dtype if hasattr(native, "dtype") else getattr(native, "type", None)
    return within(column.dtype) or narrow_format(dtype)


def _cell(value: Any, formats: Any) -> object:
    if not isinstance(formats, dict):
        is_nan = isinstance(value, float) and math.isnan(value)
        return None if is_nan else as_printed(value, formats)
    if isinstance(value, list):
        return [_cell(item, formats) for item in value]
    if isinstance(value, dict):
        return {name: _cell(item, formats.get(name)) for name, item in value.items()}
    return value


def _distinct(names: list[Any]) -> list[Any]:
    """Columns may share a name, but the keys of a row may not."""
    if len(set(names)) == len(names):
        return names
    return [f"{name}.{n}" if name in names[:n] else name for n, name in enumerate(names)]
