"""One program's examples: checked against its schema, and searched for those nearest an input."""

import json
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any, NamedTuple

from gptmagic.engine.examples import Example
from gptmagic.engine.program import input_text
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Tool
from gptmagic.language.reference import json_fields
from gptmagic.models.answers import is_json
from gptmagic.options import Options
from gptmagic.runtime.attachments import URL, check_sizes
from gptmagic.runtime.masking import masked
from gptmagic.runtime.similarity import TextIndex
from gptmagic.sdk.cell_values import JsonType, is_blank
from gptmagic.sdk.example_columns import Columns, input_names
from gptmagic.sdk.example_rows import ANSWER, INPUT, ExampleRow, ExampleRows
from gptmagic.sdk.inputs import Input, select
from gptmagic.sdk.sheet import row_key
from gptmagic.wording import count, one_line

if TYPE_CHECKING:
    from gptmagic.sdk.schema import Schema

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class _Known(NamedTuple):
    """An example's input by name, the `files` that the input names, and the answer's text."""

    values: Mapping[str, Any]
    files: tuple[Path, ...]
    answer: str


class Examples:
    """The `rows` as the input and the answers of `prompt`. A row that does not fit is refused."""

    def __init__(self, rows: ExampleRows, prompt: ToolDef, schema: "Schema | None") -> None:
        self._rows, self._prompt, self._schema = rows, prompt, schema
        self._type = JsonType.of(schema.schema) if schema else None
        self._columns = Columns.of(rows, prompt, schema)
        self._checked: set[str] = set()
        self._known: list[_Known] = []
        blank = []
        for row in rows.rows:
            if known := self._read(row):
                self._known.append(known)
            else:
                blank.append(row)
        if not self._known:
            raise OptionError("Every example has a blank input or answer. Fill some in.")
        self._names = list(dict.fromkeys(name for known in self._known for name in known.values))
        self._untold = list(dict.fromkeys(map(masked, self._warnings(blank))))
        self._index = TextIndex(" ".join(_texts(known.values)) for known in self._known)
        # Any start of this order covers the rows evenly, which are often sorted by their answers.
        self._spread = sorted(range(len(self._known)), key=lambda at: at * _GOLDEN_RATIO % 1)
        self._by_input: dict[tuple[str, ...], dict[tuple[str, ...], list[int]]] = {}

    @classmethod
    def of(cls, rows: ExampleRows, prompt: ToolDef, schema: "Schema | None") -> "Examples":
        """Like the constructor, but the work is done once for all programs of one kind."""
        if (examples := cls.if_read(rows, prompt, schema)) is None:
            examples = rows.readings[_kind(prompt, schema)] = cls(rows, prompt, schema)
        return examples

    @staticmethod
    def if_read(rows: ExampleRows, prompt: ToolDef, schema: "Schema | None") -> "Examples | None":
        return rows.readings.get(_kind(prompt, schema))

    def take_warnings(self) -> list[str]:
        """What was left out or lost. Only the first to ask is told."""
        warnings, self._untold = self._untold, []
        return warnings

    def shots(self, input: str, entry: Tool, options: Options) -> list[Example]:
        """The examples for a call of `entry` on `input`, the nearest last."""
        shots = []
        for known in self._nearest(input, options.shots, options.leave_one_out):
            text = (
                Input(self._like(input, known), files=known.files).with_files(entry, options).text
            )
            check_sizes(text, options)
            shots.append(Example(text, self._as_written(known.answer)))
        return shots[::-1]

    def commonest_answer(self) -> str:
        return mode(known.answer for known in self._known)

    def nearest_answer(self, input: str, *, leave_one_out: bool = False) -> str | None:
        """The text of the nearest example's answer."""
        return next((known.answer for known in self._nearest(input, 1, leave_one_out)), None)

    def _nearest(self, input: str, number: int, leave_one_out: bool) -> list[_Known]:
        """The nearest first. If too few share anything with `input`, others make up the number."""
        values = self._values_in(input)
        same = self._with_input(values)
        if leave_one_out and len(values) == 1:
            # An example may be just the text of a row that has further columns, such as an id.
            [(name, whole)] = values.items()
            parts = whole.values() if isinstance(whole, Mapping) else ()
            same = [*same, *(at for part in parts for at in self._with_input({name: part}))]
        similar = self._index.nearest(" ".join(_texts(values)), number + len(same))
        equal, taken = set(same), {*same, *similar}
        ranked = chain(
            () if leave_one_out else reversed(same),  # a later row may correct an earlier one
            (position for position in similar if position not in equal),
            (position for position in self._spread if position not in taken),
        )
        return [self._known[position] for position in islice(ranked, number)]

    def _values_in(self, input: str) -> Mapping[str, Any]:
        """The parts of a real input that the examples have too."""
        fields = json_fields(input)
        if values := select(fields, self._names):
            return values
        whole = next(iter(fields.values())) if len(fields) == 1 else fields or input
        return {self._names[0] if len(self._names) == 1 else INPUT: whole}

    def _with_input(self, values: Mapping[str, Any]) -> list[int]:
        """The examples that have these `values`, whatever else they have."""
        if (names := tuple(values)) not in self._by_input:
            positions: dict[tuple[str, ...], list[int]] = {}
            for position, known in enumerate(self._known):
                positions.setdefault(row_key(known.values, names), []).append(position)
            self._by_input[names] = positions
        return self._by_input[names].get(row_key(values, names), [])

    def _like(self, input: str, known: _Known) -> str:
        """The example's input in the form of the real one: as plain text, or as fields in order."""
        fields, values = json_fields(input), known.values
        if not fields and (len(values) == 1 or INPUT in values):
            return input_text(values.get(INPUT, next(iter(values.values()))))
        shared = select(values, fields)
        if shared or self._prompt.parameters or len(values) > 1:
            return input_text(shared or values)
        [value] = values.values()
        return input_text(dict.fromkeys(fields, value) if len(fields) == 1 else value)

    def _as_written(self, answer: str) -> str:
        """With the defaults and the order of the schema, unless its validators change values."""
        if self._schema is None:
            return answer
        instance = self._schema.instance(answer)
        whole = json.dumps(self._schema.as_data(instance), ensure_ascii=False)
        is_same = not self._schema.problems(whole) and self._schema.instance(whole) == instance
        return whole if is_same else answer

    def _read(self, row: ExampleRow) -> _Known | None:
        """The example in `row`, or `None` if its input or answer is blank."""
        inputs, answer = self._columns.inputs, self._columns.answer_in(row)
        values = {name: row.cells[column] for name, column in inputs.items() if column in row.cells}
        if self._rows.are_pairs or ([*values] == [INPUT] and not self._prompt.parameters):
            values = self._named(values[INPUT], row)
        is_null = self._rows.are_pairs and self._type and "null" in self._type.names
        if all(map(is_blank, values.values())) or (answer is None and not is_null):
            return None
        files = tuple(path for column in inputs.values() for path in row.files.get(column, ()))
        return _Known(values, files, self._answer_text(answer, row))

    def _named(self, input: Any, row: ExampleRow) -> dict[str, Any]:
        """An `input` that was given as one value, by the names that the program has for it."""
        names = input_names(self._prompt)
        fields = input if isinstance(input, dict) else {}
        if values := select(fields, names) if self._prompt.parameters else fields:
            return values
        if len(names) == 1 or self._prompt.chat:
            return {names[-1]: input}
        if isinstance(input, list) and len(input) == len(names):
            return dict(zip(names, input, strict=True))
        raise OptionError(
            f"The input in {self._rows.place(row)} does not name the program's parameters. "
            f"Give it as a dict of {', '.join(names)}."
        )

    def _answer_text(self, answer: Any, row: ExampleRow) -> str:
        if not (self._schema and self._type):
            is_text = isinstance(answer, str) and (
                not self._prompt.json_response or is_json(answer)
            )
            is_whole = isinstance(answer, float) and answer.is_integer()
            answer = int(answer) if is_whole else answer
            return str(answer) if is_text else json.dumps(answer, ensure_ascii=False)
        if (text := self._type.json_of(answer)) not in self._checked:
            try:
                problems = self._schema.problems(text)
            except GPTScriptError as error:
                problems = str(error)
            if problems:
                place, shown = self._rows.place(row), one_line(masked(text))
                raise OptionError(
                    f"The {ANSWER} in {place}, {shown}, does not fit the schema:\n{problems}\n"
                    "Correct that row, or leave it out."
                )
            self._checked.add(text)
        return text

    def _warnings(self, blank: Sequence[ExampleRow]) -> Iterator[str]:
        if blank:
            yield (
                f"Left out {count(len(blank), 'example')} with a blank answer or input. "
                f"The first is {self._rows.place(blank[0])}."
            )
        for row in self._rows.rows:
            for column in row.warnings.keys() & self._columns.inputs.values():
                yield from row.warnings[column]


def _kind(prompt: ToolDef, schema: "Schema | None") -> Hashable:
    """All of a program that decides how it reads examples."""
    return tuple(prompt.parameters), prompt.chat, prompt.json_response, schema


def _texts(value: object) -> Iterator[str]:
    """The words of some data, without its field names and images."""
    if isinstance(value, str):
        yield URL.sub("", value) if ";base64," in value else value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)
