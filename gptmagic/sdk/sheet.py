"""A CSV file that goes to a spreadsheet and back, with its text staying text.

A spreadsheet runs a cell such as `=A1` as a formula, and rewrites `007` or `1/2`. Such text is
guarded by an apostrophe before it, which reading takes off again.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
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
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")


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
        is_empty = not text.partition("\n")[2].replace(delimiter, "").strip()
        rows = [] if is_empty else read_rows(str(path), None)
        header = rows[0] if rows else next(csv.reader(io.StringIO(text), delimiter=delimiter))
        return cls(path, list(header), rows, delimiter)

    def spell(self, names: Mapping[str, str]) -> None:
        """Give each of `names` to the column that has it, or else its alias, in any case."""
        present = {name.lower() for name in self.header}
        spelled = {(n if n.lower() in present else alias).lower(): n for n, alias in names.items()}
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


def row_key(cells: Mapping[str, object], names: Iterable[str]) -> tuple[str, ...]:
    """What equal rows share, though a spreadsheet or pandas may change spaces, TRUE and 3.0."""

    def plain(cell: object) -> str:
        text = " ".join(unicodedata.normalize("NFC", as_text(cell)).split())
        if _WHOLE_FLOAT.fullmatch(text):
            return text.removesuffix(".0")
        return text.lower() if text.lower() in {"true", "false"} else text

    return tuple(plain(cells.get(name)) for name in names)


def as_cell(value: object) -> str:
    text = as_text(value)
    return f"'{text}" if isinstance(value, str) and _NO_TEXT.fullmatch(text) else text


def as_text(value: object) -> str:
    """Text as a file can hold it, nothing for `None`, and anything else as JSON."""
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", re.sub("[\0\ud800-\udfff]", "\ufffd", value)).strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)
