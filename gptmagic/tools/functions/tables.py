"""Parameters that are typed as a frame, a series or an array, for which pydantic has no JSON."""

import operator
import sys
from functools import partial, reduce
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import PlainValidator, WithJsonSchema

_ROWS = {"type": "array", "items": {"type": "object"}}
_VALUES = {"type": "array", "items": {}}
_LIBRARIES = {"pandas", "polars", "pyarrow", "numpy"}
_SCHEMAS = {"DataFrame": _ROWS, "Table": _ROWS, "Series": _VALUES, "ndarray": _VALUES}


def with_tables(hint: Any) -> Any:
    """`hint`, with each such type in it made from a list of rows or values."""
    hint = getattr(hint, "__value__", hint) if get_origin(hint) is None else hint
    origin, arguments = get_origin(hint), get_args(hint)
    kind = origin or hint
    if isinstance(kind, type) and _library(kind) in _LIBRARIES and kind.__name__ in _SCHEMAS:
        schema = WithJsonSchema(_SCHEMAS[kind.__name__])
        return Annotated[Any, PlainValidator(partial(_build, kind)), schema]
    if origin is Annotated:
        return Annotated[with_tables(arguments[0]), *arguments[1:]]
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(with_tables, arguments))
    if origin in (list, tuple, dict):
        return origin[tuple(map(with_tables, arguments))]
    return with_tables(origin) if hasattr(origin, "__value__") else hint  # such as NDArray[int]


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _build(kind: Any, data: object) -> object:
    """A frame may also be given as an object of columns. A `ValueError` goes to the model."""
    if not isinstance(data, list | dict):
        raise ValueError("a list is needed")
    try:
        if _library(kind) == "numpy":
            return sys.modules["numpy"].array(data)
        if _library(kind) == "pyarrow":
            return kind.from_pylist(data) if isinstance(data, list) else kind.from_pydict(data)
        return kind(data)
    except Exception as error:  # each library has errors of its own
        raise ValueError(f"this makes no {kind.__name__}: {error}") from None
