"""Separates the rows of a comparison from their labels, and leaves out the rows that have none."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from gptmagic.engine.journal import digest
from gptmagic.errors import OptionError
from gptmagic.evals.cases import Case
from gptmagic.evals.equality import is_equal, is_missing
from gptmagic.evals.findings import ScoredRow
from gptmagic.runtime.masking import map_texts, masked
from gptmagic.runtime.snapshots import Snapshot
from gptmagic.runtime.values import Converter, Purpose, fields_of_row, unwrap, without_addresses
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.summary import named_rows
from gptmagic.tools.functions.pictures import data_url
from gptmagic.wording import count, one_line, suggestion

T = TypeVar("T")
CASE_ANSWER = "answer"  # the column that a test case's answer counts as
_NUMBER_OF_A_TWIN = re.compile(r"\.\d+$")
_TUPLE_INDEX = "Index"  # what `itertuples` calls an index of any name
_MOST_NAMED_ROWS = 5


@dataclass(frozen=True)
class Labelled:
    """The rows as they are `shown` to an agent and `whole` for a scorer, with their labels.

    No agent sees the `hidden` columns. `notes` say what became of the rows with no label.
    """

    shown: Rows
    whole: Sequence[object]
    expected: Sequence[Mapping[str, object]]
    hidden: Sequence[str] = ()
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[str], optional: Collection[str]) -> "Labelled":
        """In the `optional` columns an answer may be `None`, so there a blank is a label."""
        if not columns:
            return cls(rows, rows.items, [{}] * len(rows.items))
        records = [dict(fields_of_row(row)) for row in rows.beside or rows.items]
        names = list(dict.fromkeys(name for record in records for name in record))
        sources = {column: _source(column, names, rows) for column in columns}
        hidden = {name for name in names if _stem(name) in {c.casefold() for c in columns}}
        if any(_index_repeats(records, name) for name in sources.values()):
            hidden.add(_TUPLE_INDEX)
        if hidden == set(names) or (rows.beside and names[-1] in hidden):
            raise OptionError(
                f"The rows need another column than {_listed(columns)}, as the agent's input."
            )
        expected = [_labels(record, sources, optional) for record in records]
        kept = [at for at, labels in enumerate(expected) if labels]
        if not kept:
            raise OptionError(f"No row has a label in {_listed(columns)}. Fill in at least one.")
        rest = [{n: v for n, v in records[at].items() if n not in hidden} for at in kept]
        whole = [rows.items[at] for at in kept]
        shown = Rows(rest, [rows.labels[at] for at in kept])
        if rows.beside:
            shown = replace(shown, items=whole, beside=rest)
        notes = _notes(rows.labels, expected, columns)
        return cls(shown, whole, [expected[at] for at in kept], columns, notes)

    @classmethod
    def of_cases(cls, rows: Rows) -> "Labelled":
        cases = [case for case in rows.items if isinstance(case, Case)]
        return cls(rows, [c.as_row() for c in cases], [{CASE_ANSWER: c.answer} for c in cases])

    def at(self, positions: Sequence[int]) -> "Labelled":
        """Only the rows at these `positions`."""

        def taken(values: Sequence[T]) -> list[T]:
            return [values[at] for at in positions] if values else []

        shown = Rows(
            taken(self.shown.items), taken(self.shown.labels), None, taken(self.shown.beside)
        )
        return Labelled(shown, taken(self.whole), taken(self.expected), self.hidden)

    def scored_rows(self) -> list[ScoredRow]:
        shown = self.shown
        rows = zip(shown.labels, self.expected, shown.beside or shown.items, strict=True)
        return [
            _GivenRow(label, _copied(expected), _copied(_fields(item)), isinstance(item, Case))
            for label, expected, item in rows
        ]


@dataclass(frozen=True)
class _GivenRow:
    """A row that makes its texts only when they are needed, since a field may be large."""

    label: object
    expected: Mapping[str, object]
    fields: Mapping[Any, Any]
    is_case: bool

    @property
    def input(self) -> str:
        values = self.fields["turns"] if self.is_case else self.fields.values()
        return one_line(" · ".join(map(brief, values)), 160)

    @cached_property
    def content(self) -> dict[str, str]:
        """A frame has NaN where a dict has no such key, so a gap is no field."""
        fields = {**self.fields, **self.expected}.items()
        return {str(name): _digest(value) for name, value in fields if not is_missing(value)}


def as_data(value: object) -> Any:
    """`value` as JSON can hold it, with its secrets masked and a digest in place of an image."""
    converter = Converter(Purpose.WHOLE, lambda part: (url := data_url(part)) and digest(url))
    return map_texts(converter.convert(value), masked)


def brief(value: object, width: int = 160) -> str:
    """An object's own text may hold its address, which would differ on each run."""
    return one_line(masked(without_addresses(str(unwrap(value)))), width)


def _fields(item: object) -> dict[Any, object]:
    return item.as_row() if isinstance(item, Case) else dict(fields_of_row(item)) or {"": item}


def _copied(fields: Mapping[Any, object]) -> Mapping[Any, object]:
    """A report keeps what was run, even if the user later adds to a row's list."""
    containers = {n: value for n, value in fields.items() if isinstance(value, list | dict | set)}
    return {**fields, **Snapshot.of(containers).restore()} if containers else fields


def _digest(value: object) -> str:
    """A frame turns whole numbers into floats beside a gap, which does not make another row."""
    data = as_data(value)
    data = int(data) if isinstance(data, float) and data.is_integer() else data
    return digest(json.dumps(data, sort_keys=True))[:12]


def _stem(name: object) -> str:
    """What `Team`, `team` and `team.1`, the second of two columns of that name, have in common."""
    return _NUMBER_OF_A_TWIN.sub("", str(name)).casefold()


def _index_repeats(records: Sequence[Mapping[Any, object]], name: object) -> bool:
    return all(_TUPLE_INDEX in r and is_equal(r[_TUPLE_INDEX], r.get(name)) for r in records)


def _source(column: str, names: Sequence[Any], rows: Rows) -> Any:
    """The field that holds `column`. Of a column and an index of one name, the column counts."""
    found = [name for name in names if str(name) == column]
    if not found:
        known = list(map(str, names))
        has = f"They have {one_line(', '.join(known), 200)}." if known else "Use a frame or dicts."
        raise OptionError(
            f"The rows have no column {column!r} to expect. {has}{suggestion(column, known)}"
        )
    if column in map(str, getattr(rows.index, "names", ())):
        found += (name for name in names if _NUMBER_OF_A_TWIN.sub("", str(name)) == column)
    return found[-1]


def _labels(
    record: Mapping[Any, object], sources: Mapping[str, Any], optional: Collection[str]
) -> dict[str, object]:
    cells = {column: record[name] for column, name in sources.items() if name in record}
    labels = {column: None if is_missing(cell) else cell for column, cell in cells.items()}
    return {c: label for c, label in labels.items() if label is not None or c in optional}


def _notes(
    labels: Sequence[object], expected: Sequence[Mapping[str, object]], columns: Sequence[str]
) -> list[str]:
    def some(positions: Sequence[int]) -> str:
        named = named_rows([labels[at] for at in positions], _MOST_NAMED_ROWS)
        return f"{len(positions):,} of {count(len(labels), 'row')} ({named})"

    notes = []
    if unlabelled := [at for at, row in enumerate(expected) if not row]:
        notes.append(f"Left out {some(unlabelled)}, with no label in {_listed(columns)}.")
    for column in columns:
        if gaps := [at for at, row in enumerate(expected) if row and column not in row]:
            notes.append(f"Not scored on {column!r}, with no label there: {some(gaps)}.")
        if blank := [at for at, row in enumerate(expected) if row.get(column, "") is None]:
            notes.append(
                f"The schema allows None, so a blank {column!r} expects None: {some(blank)}. "
                "Drop those rows if they are only unlabelled."
            )
    return notes


def _listed(columns: Sequence[str]) -> str:
    return " or ".join(map(repr, columns))
