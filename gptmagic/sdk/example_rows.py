"""The rows of `examples=`, as they were when they were given. No program has read them yet."""

import json
import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gptmagic.engine.journal import digest
from gptmagic.errors import OptionError
from gptmagic.options import Options
from gptmagic.runtime.tables import is_instance, is_table
from gptmagic.runtime.values import fields_of_row
from gptmagic.sdk.inputs import Rows, as_data
from gptmagic.sdk.sheet import read_sheet_rows
from gptmagic.wording import one_line

INPUT, ANSWER = "input", "answer"


class ExampleRow(NamedTuple):
    """`cells` are data that JSON can hold. A pair has the two cells `INPUT` and `ANSWER`.

    `files` has the paths that each cell names, and `warnings` what each cell lost as data.
    `aliased` has the cells that hold pydantic models, with the names that an answer has for fields.
    """

    label: str
    cells: Mapping[str, Any]
    files: Mapping[str, tuple[Path, ...]]
    warnings: Mapping[str, tuple[str, ...]]
    aliased: Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class ExampleRows:
    """`origin` is the name of their file, and `index` has the columns that were a frame's index.

    `readings` keeps what each kind of program has made of the rows, so that the work is done once.
    """

    rows: tuple[ExampleRow, ...]
    are_pairs: bool = False
    origin: str = ""
    index: tuple[str, ...] = ()
    readings: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, source: object, options: Options | None = None) -> "ExampleRows":
        """Read a frame, a list or a file."""
        if isinstance(source, ExampleRows):
            return source
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
            records = read_sheet_rows(os.path.expanduser(name), options)  # noqa: PTH111
            return cls(tuple(_row(n, record) for n, record in enumerate(records, 1)), origin=name)
        if isinstance(source, Mapping | bytes) or not (
            isinstance(source, Rows | Iterable) or is_table(source)
        ):
            raise OptionError(
                "examples takes a frame, a list of dicts or of (input, answer) pairs, or the name "
                f"of a CSV or JSON Lines file. It got a {type(source).__name__}."
            )
        rows = Rows.of(source, "examples")
        items = rows.beside or rows.items
        are_pairs = bool(items) and _is_pair(items[0])
        cells = (_cells(*each, are_pairs) for each in zip(rows.labels, items, strict=True))
        index = () if rows.index is None else tuple(map(str, rows.index.names))
        return cls(tuple(map(_row, rows.labels, cells)), are_pairs, index=index)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<examples: {len(self):,}>"

    def __reduce__(self) -> tuple[object, ...]:
        return ExampleRows, (self.rows, self.are_pairs, self.origin, self.index)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.cells))

    @cached_property
    def digest(self) -> str:
        return digest(json.dumps([row.cells for row in self.rows]))

    def place(self, row: ExampleRow) -> str:
        """The words for a row in a message."""
        return f"row {one_line(row.label)} of {self.origin or 'the examples'}"


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and not fields_of_row(item)


def _cells(label: object, item: Any, are_pairs: bool) -> Mapping[Any, object]:
    if are_pairs and _is_pair(item):
        return {INPUT: item[0], ANSWER: item[1]}
    if not are_pairs and (fields := fields_of_row(item)):
        return fields
    raise OptionError(
        f"Row {one_line(str(label))} of the examples is a {type(item).__name__}. Give all examples "
        "as dicts or records, or all as (input, answer) pairs."
    )


def _row(label: object, fields: Mapping[Any, object]) -> ExampleRow:
    cells, files, warnings, aliased = {}, {}, {}, {}
    for name, value in zip(map(str, fields), fields.values(), strict=True):
        cells[name], lost, named = as_data(value, f"The examples' column {name}")
        if named:
            files[name] = named
        if lost:
            warnings[name] = lost
        if (dumped := _by_alias(value)) is not None:
            aliased[name] = as_data(dumped, name)[0]
    return ExampleRow(str(label), cells, files, warnings, aliased)


def _by_alias(value: Any) -> object:
    """A pydantic model, or a list of them, as data. It is `None` for anything else."""
    if isinstance(value, list) and None not in (items := list(map(_by_alias, value))):
        return items
    is_model = not isinstance(value, str) and is_instance(value, "pydantic", "BaseModel")
    return value.model_dump(by_alias=True) if is_model else None
