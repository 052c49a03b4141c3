"""A CSV file of the answers that a user has decided on, each beside its row's input."""

import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gptmagic.engine.edits import refuse_mask
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.models.messages import Json
from gptmagic.runtime.masking import masked
from gptmagic.sdk.cell_values import JsonType, is_blank
from gptmagic.sdk.example_rows import ANSWER
from gptmagic.sdk.flags import check_writable
from gptmagic.sdk.sheet import Sheet, as_cell, as_text, unguarded
from gptmagic.sdk.task import Turn
from gptmagic.wording import one_line

Key = tuple[str, ...]
Cells = Mapping[str, object]


class AnswerColumns:
    """How the answers of `turn` lie in columns: one for each field of a record, or else one."""

    def __init__(self, turn: Turn, inputs: Iterable[str]) -> None:
        self._turn = turn
        self._type = JsonType.of(turn.schema.schema) if turn.schema else None
        taken = {name.lower() for name in inputs}
        fields = self._type.fields if self._type and self._type.names == {"object"} else {}
        self._is_record = bool(fields) and taken.isdisjoint(map(str.lower, fields))
        whole = {"label" if ANSWER in taken else ANSWER: self._type}
        self.types: Mapping[str, JsonType | None] = fields if self._is_record else whole

    def cells(self, answer: object) -> dict[str, object]:
        """The answer's data by column."""
        data = self._turn.schema.as_data(answer) if self._turn.schema else answer
        values = (
            data if self._is_record and isinstance(data, dict) else dict.fromkeys(self.types, data)
        )
        return {name: _cell(values.get(name), kind) for name, kind in self.types.items()}

    def answer(self, cells: Cells) -> object:
        """The typed answer that `cells` spell. Raises `OptionError` if they do not fit."""
        own = {name: cells.get(name) for name in self.types}
        whole = own if self._is_record else next(iter(own.values()))
        is_null = self._type and "null" in self._type.names and is_blank(whole)
        text = self._type.json_of(None if is_null else whole) if self._type else as_text(whole)
        try:
            return self._turn.value(text)
        except GPTScriptError as error:
            raise OptionError(str(error)) from None

    def is_undecided(self, cells: Cells) -> bool:
        """Whether the cells are blank, and a blank cannot stand for `None`."""
        return all(
            is_blank(cells.get(name)) and not _is_optional_text(kind)
            for name, kind in self.types.items()
        )


class Corrections:
    """The decisions in the file `name` for rows with these `inputs`. The file is read at each use.

    It keeps the rows of other batches, and the columns that a user has added.
    """

    def __init__(self, name: str, turn: Turn, inputs: Sequence[Json]) -> None:
        check_writable(name)
        self.name = name
        self._path = Path(name).absolute()
        self._inputs = inputs
        self._names = list(dict.fromkeys(column for input in inputs for column in input))
        self.columns = AnswerColumns(turn, self._names)
        self._keys: dict[Key, list[Key]] = {}  # of each row, by the columns that they are made of

    def read(self) -> tuple[dict[int, object], int]:
        """The decided answers by their row's position, and how many are for no row of these."""
        sheet, shared = self._sheet()
        decided = {}
        for number, row in enumerate(map(unguarded, sheet.rows), 1):
            if not self.columns.is_undecided(row):
                try:
                    decided[_key(row, shared.values())] = self.columns.answer(row)
                except OptionError as error:
                    raise OptionError(
                        f"{self.name}, row {number} below the header: {error}"
                    ) from None
        keys = self._keys_by(shared)
        answers = {at: decided[key] for at, key in enumerate(keys) if key in decided}
        return answers, len(decided.keys() - set(keys))

    def write(self, position: int, answer: object) -> None:
        sheet, shared = self._sheet()
        key, cells = self._keys_by(shared)[position], self.columns.cells(answer)
        refuse_mask(masked(json.dumps(cells, ensure_ascii=False)))
        own = [row for row in sheet.rows if _key(unguarded(row), shared.values()) == key]
        if not own:
            input = self._inputs[position]
            own = [{column: as_cell(input.get(name)) for name, column in shared.items()}]
            sheet.rows.extend(own)
        for row in own:
            row.update({name: as_cell(value) for name, value in cells.items()})
        sheet.write()

    def _sheet(self) -> tuple[Sheet, dict[str, str]]:
        """The file, and its column for each part of the input that it has."""
        answers = list(self.columns.types)
        sheet = Sheet.read(self._path)
        sheet.header = sheet.header or [*self._names, *answers]
        sheet.spell(answers)
        if missing := [name for name in answers if name not in sheet.header]:
            raise OptionError(
                f"{self.name} has no column {missing[0]!r} for the answers, only "
                f"{one_line(', '.join(sheet.header), 200)}. Add it, or name another file."
            )
        others = {name.lower(): name for name in sheet.header if name not in answers}
        shared = {name: others[name.lower()] for name in self._names if name.lower() in others}
        if len(others) == len(self._names) == 1:  # a new prompt may have renamed its parameter
            shared = dict(zip(self._names, others.values(), strict=True))
        return sheet, shared

    def _keys_by(self, shared: Mapping[str, str]) -> list[Key]:
        if (names := tuple(shared)) not in self._keys:
            keys = [_key(input, names) for input in self._inputs]
            if not names or len(set(keys)) < len({_key(i, self._names) for i in self._inputs}):
                lacking = ", ".join(name for name in self._names if name not in shared)
                raise OptionError(
                    f"{self.name} has no column for {lacking}, so it cannot tell these rows apart. "
                    "Add that column, or name another file."
                )
            self._keys[names] = keys
        return self._keys[names]


def _key(cells: Cells, names: Iterable[str]) -> Key:
    """A spreadsheet may change spaces, the case of TRUE, and the zeros at a number's end."""

    def plain(cell: object) -> str:
        text = " ".join(unicodedata.normalize("NFC", as_text(cell)).split())
        return text.lower() if text.lower() in {"true", "false"} else text.removesuffix(".0")

    return tuple(plain(cells.get(name)) for name in names)


def _cell(value: object, kind: JsonType | None) -> object:
    return "null" if value is None and not _is_optional_text(kind) else value


def _is_optional_text(kind: JsonType | None) -> bool:
    return bool(kind and kind.takes_any_text and "null" in kind.names)
