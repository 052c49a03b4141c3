"""Floats of fewer than 64 bits, as the numbers that their libraries print."""

import math
import struct
from contextlib import suppress
from typing import Any

_FORMATS = {"float16": "e", "halffloat": "e", "float32": "f", "float": "f"}
_INNER_TYPES = ("pyarrow_dtype", "value_type", "subtype")
_DIGITS = {"e": range(3, 6), "f": range(6, 10)}  # from what always survives to what always suffices


def narrow_format(dtype: object) -> str | None:
    """The `struct` format of a narrow float type of NumPy, pandas, polars or Arrow.

    A type of categories, of sparse values or of lists has the format of what it holds.
    """
    if (categories := getattr(dtype, "categories", None)) is not None:
        return narrow_format(getattr(categories, "dtype", None))
    for name in _INNER_TYPES:
        if (inner := getattr(dtype, name, None)) is not None:
            return narrow_format(inner)
    return _FORMATS.get(str(dtype).lower().removesuffix("[pyarrow]"))


def as_printed(value: Any, format: str | None) -> Any:
    """A widened float, or lists of them, with the fewest digits that give the same narrow float."""
    if format and isinstance(value, list):
        return [as_printed(item, format) for item in value]
    if not (format and isinstance(value, float) and math.isfinite(value)):
        return value
    exact = struct.pack(format, value)
    for digits in _DIGITS[format]:
        with suppress(OverflowError):  # rounding may pass the largest float
            if struct.pack(format, short := float(f"{value:.{digits}g}")) == exact:
                return short
    return value
