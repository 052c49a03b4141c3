"""Short accounts of values that are too large for a model to read. Each says that it is one."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import Any

from gptmagic.models.messages import Json
from gptmagic.wording import count, one_line

MOST_CELLS = 500
MOST_ITEMS = 1_000
_MOST_TEXT = 20_000
_SAMPLE = 5
_COLUMNS = 20

Plain = Callable[[Any], Any]


def is_large_table(table: Any) -> bool:
    if table.size > MOST_CELLS:
        return True
    return sum(len(cell) for cell in table.to_numpy().flat if isinstance(cell, str)) > _MOST_TEXT


def of_items(whole: Collection[Any], plain: Plain) -> Json:
    kind, items = ("dict", whole.items()) if isinstance(whole, Mapping) else ("list", whole)
    return {
        "summary": _notice(f"a {kind} of {count(len(items), 'item')}"),
        "first": [_clipped(plain(item), 300) for item in islice(items, _SAMPLE)],
    }


def of_unfinished(items: Sequence[Any], plain: Plain) -> Json:
    notice = _notice(f"more than {count(MOST_ITEMS, 'item')}, of which the rest were not read")
    return of_items(items, plain) | {"summary": notice}


def of_array(array: Any, plain: Plain) -> Json:
    values = array.ravel() if array.ndim > 1 else array
    return {
        "summary": _notice(f"an array of {count(array.size, 'value')}"),
        "shape": list(array.shape),
        **_statistics(array, plain),
        "first": [_clipped(plain(value)) for value in values[:_SAMPLE]],
        "last": [_clipped(plain(value)) for value in values[-_SAMPLE:]],
    }


def of_table(table: Any, plain: Plain, rows_of: Callable[[Any], list[Json]]) -> Json:
    frame = table.to_frame() if table.ndim == 1 else table
    rows, columns = frame.shape
    shown = frame.iloc[:, :_COLUMNS]
    size = f"a {type(table).__name__} of {count(rows, 'row')} and {count(columns, 'column')}"
    if columns > _COLUMNS:
        size += f", of which the first {_COLUMNS} are described"

    def sample(part: Any) -> list[Json]:
        return [{_clipped(k): _clipped(v) for k, v in row.items()} for row in rows_of(part)]

    return {
        "summary": _notice(size),
        "shape": list(table.shape),
        "columns": [
            {"name": _clipped(plain(name)), **_statistics(column, plain)}
            for name, column in shown.items()
        ],
        "first": sample(shown.head(_SAMPLE)),
        "last": sample(shown.iloc[_SAMPLE:].tail(_SAMPLE)),
    }


def _notice(what: str) -> str:
    return f"This is only a summary of {what}. Ask for a smaller part to see all of it."


def _statistics(values: Any, plain: Plain) -> Json:
    about = {"dtype": one_line(str(values.dtype))}
    if values.dtype.kind not in "iuf" or not hasattr(values, "mean"):
        return about
    return about | {name: plain(getattr(values, name)()) for name in ("min", "mean", "max")}


def _clipped(data: Any, width: int = 60) -> Any:
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return data if len(text) <= width else one_line(text, width)
