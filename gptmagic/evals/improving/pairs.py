"""Labelled rows, and an agent's own examples, in one form: as pairs of an input and its answer."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from gptmagic.engine.case import Case
from gptmagic.engine.journal import digest
from gptmagic.errors import OptionError
from gptmagic.evals.labelled import Labelled
from gptmagic.language.document import ToolDef
from gptmagic.runtime.values import fields_of, fields_of_row
from gptmagic.sdk.cell_values import JsonType
from gptmagic.sdk.example_columns import Columns
from gptmagic.sdk.example_rows import ANSWER, INPUT, ExampleRow, ExampleRows
from gptmagic.sdk.examples import Examples
from gptmagic.sdk.inputs import Rows, as_data, select
from gptmagic.sdk.task import Turn

_TURNS = "turns"


def inputs_of(rows: Labelled, prompt: ToolDef) -> list[object]:
    """What reaches the program of each row. A column such as an id does not."""
    names = [*prompt.parameters, _TURNS] if prompt.parameters else []

    def input_of(item: object, beside: object) -> object:
        if isinstance(item, Case):
            return {name: value for name, value in item.as_row().items() if name != ANSWER}
        return select(fields_of_row(beside), names) or item

    return list(map(input_of, rows.shown.items, rows.shown.beside or rows.shown.items))


def likeness(value: object) -> str:
    """Values have the same likeness if they differ only in case, spacing or a lone field's name."""
    return digest(json.dumps(sorted(_texts(as_data(value, "A row")[0]))))


def pairs_of(rows: Labelled, turn: Turn) -> ExampleRows:
    """A pair for each row. It raises `OptionError` if the rows cannot be examples."""
    prompt = turn.definition
    if not rows.hidden:
        raise OptionError("Examples need a column of right answers, which expect names.")
    if prompt.chat or any(_TURNS in fields_of_row(item) for item in rows.shown.items):
        raise OptionError("A whole conversation cannot be an example.")
    answers = (_answer(*row, turn) for row in zip(rows.expected, rows.whole, strict=True))
    items = list(zip(inputs_of(rows, prompt), answers, strict=True))
    pairs = replace(ExampleRows.of(Rows(items, rows.shown.labels)), origin="the labelled rows")
    Examples.of(pairs, prompt, turn.schema)
    return pairs


def own_pairs(examples: ExampleRows | None, turn: Turn) -> list[ExampleRow]:
    """The `examples` that the agent of the loaded `turn` was given."""
    if not examples or examples.are_pairs:
        return list(examples.rows) if examples else []
    columns = Columns.of(examples, turn.definition, turn.schema)
    pairs = []
    for row in examples.rows:
        input = {name: row.cells[c] for name, c in columns.inputs.items() if c in row.cells}
        files = tuple(path for c in columns.inputs.values() for path in row.files.get(c, ()))
        if (answer := columns.answer_in(row)) is not None:
            pairs.append(
                ExampleRow(row.label, {INPUT: input, ANSWER: answer}, {INPUT: files}, {}, {})
            )
    return pairs


def as_examples(pairs: Iterable[ExampleRow]) -> ExampleRows:
    return ExampleRows(tuple(pairs), are_pairs=True)


def _answer(expected: Mapping[str, object], row: object, turn: Turn) -> object:
    """A record takes its fields from the expected columns, and any further ones from the row."""
    fields = JsonType.of(turn.schema.schema).fields if turn.schema else {}
    if named := select(expected, fields):
        return select(fields_of_row(row), fields) | named
    first, *others = expected.values()
    is_field = turn.definition.json_response and not (turn.schema or fields_of(first))
    return dict(expected) if others or is_field else first


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, dict):
        fields = {name: texts for name, value in data.items() if (texts := sorted(_texts(value)))}
        for name, texts in fields.items():
            yield from [json.dumps([str(name).casefold(), texts])] if len(fields) > 1 else texts
    elif isinstance(data, list):
        yield json.dumps([sorted(_texts(item)) for item in data])
    elif data is not None:
        whole = int(data) if isinstance(data, float) and data.is_integer() else data
        yield " ".join(str(whole).casefold().split())
