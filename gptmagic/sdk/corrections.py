"""A CSV file of the answers that a user has decided on, each beside its row's input."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gptmagic.engine.edits import refuse_mask
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.models.messages import Json
from gptmagic.runtime.masking import masked
from gptmagic.sdk.cell_values import EMPTY_TEXT, NULL, JsonType, is_blank
from gptmagic.sdk.example_rows import ANSWER
from gptmagic.sdk.flags import check_writable
from gptmagic.sdk.sheet import Sheet, as_cell, as_text, row_key, unguarded
from gptmagic.sdk.task import Turn
from gptmagic.wording import one_line

Key = tuple[str, ...]
Cells = Mapping[str, object]


class AnswerColumns:
    """How the answers of `turn` lie in columns: one for each field of a record, or else one.

    A field's column has its name in Python, as in a frame. `keys` has its name in JSON.
    """

    def __init__(self, turn: Turn, inputs: Iterable[str]) -> None:
        self._turn, schema = turn, turn.schema
        self._type = JsonType.of(schema.schema) if schema else None
        taken = {name.lower() for name in inputs}
        fields = self._type.fields if self._type and self._type.names == {"object"} else {}
        keys = {schema.field_of(key).name: key for key in fields} if schema else {}
        self._is_record = bool(keys) and taken.isdisjoint(map(str.lower, [*keys, *fields]))
        whole = "label" if ANSWER in taken else ANSWER
        self.keys = keys if self._is_record else {whole: whole}
        self.types = {n: fields[k] if self._is_record else self._type for n, k in self.keys.items()}

    def cells(self, answer: object) -> dict[str, object]:
        """The answer's data by column. A cell is blank only where a blank is read as its value."""
        data = self._turn.schema.as_data(answer) if self._turn.schema else answer
        if not (self._type and self._is_record and isinstance(data, dict)):
            return dict.fromkeys(self.keys, _spelled(data))
        is_blank_row = all(map(is_blank, data.values()))
        blanks = {} if is_blank_row else self._type.read(dict.fromkeys(data, ""))
        cells = {}
        for name, key in self.keys.items():
            is_text = (kind := self.types[name]) is not None and kind.takes_any_text
            is_implied = key not in data or (is_text and key in blanks and blanks[key] == data[key])
            cells[name] = None if is_implied else _spelled(data[key])
        return cells

    def answer(self, cells: Cells) -> object:
        """The typed answer that `cells` spell. Raises `OptionError` if they do not fit."""
        own = {key: cells.get(name) for name, key in self.keys.items()}
        whole = own if self._is_record else next(iter(own.values()))
        if self._type:
            is_null = "null" in self._type.names and is_blank(whole)
            text = self._type.json_of(None if is_null else whole)
        else:
            text = "" if whole == EMPTY_TEXT else as_text(whole)
        try:
            return self._turn.value(text)
        except GPTScriptError as error:
            raise OptionError(str(error)) from None

    def is_undecided(self, cells: Cells) -> bool:
        return all(is_blank(cells.get(name)) for name in self.keys)


class Corrections:
    """The decisions in the file `name` for rows with these `inputs`. The file is read at each use.

    It keeps the rows of other batches, and the columns that a user has added.
    """

    def __init__(self, name: str, turn: Turn, inputs: Sequence[Json]) -> None:
        path = Path(name).expanduser()
        check_writable(str(path))
        self.name = name
        self._path = path.absolute()
        self._inputs = inputs
        self._names = list(dict.fromkeys(column for input in inputs for column in input))
        self.columns = AnswerColumns(turn, self._names)
        self._keys: dict[Key, list[Key]] = {}  # of each row, by the columns that they are made of

    def read(self) -> tuple[dict[int, object], int]:
        """The decided answers by their row's position, and how many are for no row of these."""
        sheet, shared = self._sheet()
        keys = self._keys_by(shared)
        wanted, decided, numbers = set(keys), dict[Key, object](), dict[Key, int]()
        for number, row in enumerate(map(unguarded, sheet.rows), 1):
            if self.columns.is_undecided(row):
                continue
            key = row_key(row, shared.values())
            place = f"{self.name}, row {number} below the header"
            try:
                answer = self.columns.answer(row)
            except OptionError as error:
                raise OptionError(f"{place}: {error}") from None
            if key in wanted and decided.get(key, answer) != answer:
                raise OptionError(
                    f"{place}: Row {numbers[key]} has another answer for the same input. "
                    "Remove one of the two."
                )
            decided[key], numbers[key] = answer, number
        answers = {at: decided[key] for at, key in enumerate(keys) if key in decided}
        return answers, len(decided.keys() - wanted)

    def write(self, position: int, answer: object) -> None:
        sheet, shared = self._sheet()
        key, cells = self._keys_by(shared)[position], self.columns.cells(answer)
        refuse_mask(masked(json.dumps(cells, ensure_ascii=False)))
        own = [row for row in sheet.rows if row_key(unguarded(row), shared.values()) == key]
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
        sheet.spell(self.columns.keys)
        if missing := [name for name in answers if name not in sheet.header]:
            raise OptionError(
                f"{self.name} has no column {missing[0]!r} for the answers, only "
                f"{one_line(', '.join(sheet.header), 200)}. Add that column, or name another file."
            )
        others = {name.lower(): name for name in sheet.header if name not in answers}
        shared = {name: others[name.lower()] for name in self._names if name.lower() in others}
        if len(others) == len(self._names) == 1:  # a new prompt may have renamed its parameter
            shared = dict(zip(self._names, others.values(), strict=True))
        return sheet, shared

    def _keys_by(self, shared: Mapping[str, str]) -> list[Key]:
        if (names := tuple(shared)) not in self._keys:
            keys = [row_key(input, names) for input in self._inputs]
            if not names or len(set(keys)) < len({row_key(i, self._names) for i in self._inputs}):
                lacking = ", ".join(name for name in self._names if name not in shared)
                raise OptionError(
                    f"{self.name} has no column for {lacking}, so it cannot tell these rows apart. "
                    "Add that column, or name another file."
                )
            self._keys[names] = keys
        return self._keys[names]


def _spelled(value: object) -> object:
    return NULL if value is None else EMPTY_TEXT if is_blank(value) else value
