"""A CSV file that goes to a spreadsheet and back, with its text staying text.

A spreadsheet runs a cell such as `=A1` as a formula, and rewrites `007` or `1/2`. Such text is
guarded by an apostrophe before it, which reading takes off again.
"""

import csv
import io
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gptmagic.errors import OptionError
from gptmagic.models.messages import Json
from gptmagic.options import Options
from gptmagic.sdk.flags import read_text, write_text
from gptmagic.sdk.row_file import delimiter_in, read_rows

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NO_TEXT = re.compile(
    rf"'*\s*(?:[-=+@#].*|true|false|(?=.*\d)(?:[\d\s.,:/%$€£()e+-]|{_MONTH}|[ap]m)+)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass
class Sheet:
    """The `rows` have their cells as the file does. A file that is missing has no `header`."""

    path: Path
    header: list[str]
    rows: list[Json]
    delimiter: str = ","

    @classmethod
    def read(cls, path: Path) -> Self:
        if path.suffix.lower() not in {".csv", ".tsv", ".txt", ""}:
            raise OptionError(f"{path.name} is not a CSV file. Name one such as fixes.csv.")
        text = read_text(str(path)).strip() if path.exists() else ""
        if not text:
            return cls(path, [], [], "\t" if path.suffix.lower() == ".tsv" else ",")
        delimiter = delimiter_in(text)
        rows = read_rows(str(path), None) if "\n" in text else []
        header = rows[0] if rows else next(csv.reader([text], delimiter=delimiter))
        return cls(path, list(header), rows, delimiter)

    def spell(self, names: Iterable[str]) -> None:
        """Give the columns that differ from `names` only in case that spelling."""
        spelled = {name.lower(): name for name in names}
        self.header = [spelled.get(name.lower(), name) for name in self.header]
        self.rows = [dict(zip(self.header, row.values(), strict=True)) for row in self.rows]

    def write(self) -> None:
        text = io.StringIO("\ufeff")  # without this mark, Excel does not read UTF-8
        text.seek(1)
        writer = csv.DictWriter(text, self.header, delimiter=self.delimiter, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        write_text(str(self.path), text.getvalue())


def read_sheet_rows(name: str, options: Options | None = None) -> list[Json]:
    """The rows of a file of CSV or JSON Lines, without the guards that a `Sheet` has."""
    rows = read_rows(name, None, options)
    return rows if name.lower().endswith(("json", "jsonl")) else list(map(unguarded, rows))


def unguarded(row: Json) -> Json:
    def text(cell: object) -> object:
        return (
            cell.removeprefix("'") if isinstance(cell, str) and _NO_TEXT.fullmatch(cell) else cell
        )

    return {name: text(cell) for name, cell in row.items()}


def as_cell(value: object) -> str:
    text = as_text(value)
    return f"'{text}" if isinstance(value, str) and _NO_TEXT.fullmatch(text) else text


def as_text(value: object) -> str:
    """Text as a file can hold it, nothing for `None`, and anything else as JSON."""
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", re.sub("[\0\ud800-\udfff]", "\ufffd", value)).strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)
