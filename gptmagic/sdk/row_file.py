"""Reads rows from a file of CSV or JSON Lines. What could be misread is refused."""

import csv
import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import NoReturn

from gptmagic.errors import OptionError
from gptmagic.models.messages import Json
from gptmagic.options import Options
from gptmagic.sdk.flags import read_text
from gptmagic.wording import count, one_line

_DELIMITERS = ",;\t|"
_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_EXCEL_HINT = re.compile(r'\A("?)sep=(.)\1[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class _BadLine(Exception):
    def __init__(self, number: int, reason: str) -> None:
        super().__init__(f"line {number}: {reason}")


def read_rows(name: str, delimiter: str | None, options: Options | None = None) -> list[Json]:
    """The rows of the file `name`, or of standard input for `-`."""
    label = "Standard input" if name == "-" else name
    if name == "-" and isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)  # as a file is
    text = read_text(name, options)
    if "\0" in text:
        raise OptionError(f"{label} has a NUL character, as UTF-16 does. Save it as UTF-8 text.")
    is_json = PurePath(name).suffix.lower() in _JSON_SUFFIXES or text.lstrip().startswith("{")
    try:
        rows = list(_objects(text) if is_json and not delimiter else _records(text, delimiter))
    except _BadLine as error:
        raise OptionError(f"{label}, {error}") from None
    if not rows:
        raise OptionError(f"{label} has no rows{'' if is_json else ' below a header'}.")
    return rows


def delimiter_in(text: str) -> str:
    """The delimiter of a CSV file, or a comma if the header leaves it in doubt."""
    try:
        return _delimiter(text)
    except _BadLine:
        return ","


def find_warnings(rows: list[Json]) -> Iterator[str]:
    """Spreadsheets have lines that are not data, but only their user can be sure of which."""
    first, *others = rows
    numeric = [name for name in first if all(_is_number(row.get(name)) for row in others)]
    cells = [first[name] for name in numeric] if len(others) > 1 else []
    if any(cell and isinstance(cell, str) for cell in cells) and not any(map(_is_number, cells)):
        yield "Row 1 has text where all others have numbers. If it holds units, remove it."
    for number, row in enumerate(rows, start=1):
        label = next((cell for cell in row.values() if cell), None)
        if isinstance(label, str) and _TOTAL.fullmatch(label):
            yield f"Row {number} starts with {label!r}. If it holds totals, remove it."


def _is_number(cell: object) -> bool:
    return isinstance(cell, int | float | str) and bool(_NUMBER.fullmatch(str(cell)))


def _objects(text: str) -> Iterator[Json]:
    advice = "JSON Lines has one whole object on each line."
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line, object_pairs_hook=_without_repeats, parse_constant=_refuse)
        except json.JSONDecodeError as error:
            raise _BadLine(number, f"{error.msg} (column {error.colno}). {advice}") from None
        except (ValueError, RecursionError) as error:
            raise _BadLine(number, str(error)) from None
        if not isinstance(row, dict):
            raise _BadLine(number, f"This is not an object. {advice}")
        yield row


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            raise ValueError(f"The field {one_line(name)!r} is there twice. Remove or rename one.")
    return dict(pairs)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON. Write null, or put it in quotes.")


def _records(text: str, delimiter: str | None) -> Iterator[Json]:
    delimiter = delimiter or _delimiter(text)
    # The hint's line stays, so that the others keep their numbers.
    lines = _lines(_EXCEL_HINT.sub("", text, count=1), delimiter)
    first, header = next(lines, (1, []))
    _check_header(first, header)
    for number, cells in lines:
        if len(cells) != len(header):
            raise _BadLine(
                number,
                f"It has {count(len(cells), 'field')}, but the header on line {first} has "
                f"{len(header)}. Give each row all fields, quote any that holds the delimiter, "
                "and remove titles and notes.",
            )
        if cells == header:
            raise _BadLine(number, "It repeats the header. Remove it.")
        row = dict(zip(header, cells, strict=True))
        if any(cell for name, cell in zip(header, cells, strict=True) if not name):
            raise _BadLine(
                first,
                f"A column has no name, but has a value on line {number}. The header must come "
                "first, and name every column. From pandas, save with index=False.",
            )
        row.pop("", None)  # spreadsheets write columns that were once used
        yield row


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row that has any value, with the number of the line where it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        advice = 'Close each quoted field, and write "" for a quote within one.'
        raise _BadLine(number, f"This is not CSV ({error}). {advice}") from None


def _delimiter(text: str) -> str:
    """The delimiter that Excel's hint names, or that the header has outside quotes."""
    if hint := _EXCEL_HINT.match(text):
        return hint[2]
    number, header = next(((n, x) for n, x in enumerate(text.split("\n"), 1) if x.strip()), (1, ""))
    unquoted = "".join(header.split('"')[::2])
    found = [delimiter for delimiter in _DELIMITERS if delimiter in unquoted]
    if len(found) > 1:
        choices = " and ".join(map(repr, found))
        advice = "Choose one with --delimiter, or put the columns' names in quotes."
        raise _BadLine(number, f"The header has {choices}. {advice}")
    return found[0] if found else ","


def _check_header(number: int, header: list[str]) -> None:
    # A parameter finds its column in any case.
    for name, times in Counter(name.lower() for name in header if name).items():
        if times > 1:
            raise _BadLine(number, f"Two columns are named {one_line(name)!r}. Rename one.")
