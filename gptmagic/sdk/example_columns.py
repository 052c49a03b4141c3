"""Decides which columns of the examples are a program's input, and which are its answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gptmagic.errors import OptionError
from gptmagic.language.document import ToolDef
from gptmagic.sdk.cell_values import JsonType, is_blank
from gptmagic.sdk.example_rows import ANSWER, INPUT, ExampleRow, ExampleRows
from gptmagic.sdk.inputs import select
from gptmagic.wording import one_line

if TYPE_CHECKING:
    from gptmagic.sdk.schema import Schema

_BOOKKEEPING = re.compile(r"(.*[_ ])?(id|index)|row|key|unnamed: \d+|confidence|source", re.I)


@dataclass(frozen=True)
class Columns:
    """The columns of the input's parts, and of the answer's `fields` or the `whole` answer."""

    inputs: Mapping[str, str]
    fields: Mapping[str, str]
    whole: str | None = None

    @classmethod
    def of(cls, examples: ExampleRows, prompt: ToolDef, schema: "Schema | None") -> "Columns":
        if examples.are_pairs:
            return cls({INPUT: INPUT}, {}, ANSWER)
        names = examples.columns
        inputs = _named(names, input_names(prompt))
        if prompt.parameters and not inputs:
            raise OptionError(
                f"No parameter ({', '.join(prompt.parameters)}) is among the examples' columns "
                f"({_listed(names)}). Name a column after a parameter."
            )
        others = [name for name in names if name not in inputs.values()]
        fields = _field_columns(names, schema)
        if not set(fields.values()).isdisjoint(others):
            whole = None
        elif inputs and _is_any_object(prompt, schema) and len(own := _own(examples, others)) > 1:
            fields, whole = ({}, ANSWER) if ANSWER in own else ({name: name for name in own}, None)
        else:
            fields, whole = {}, _answer_column(examples, others, schema, has_input=bool(inputs))
        rest = [name for name in others if name != whole and name not in fields.values()]
        if not (inputs or rest):
            raise OptionError(
                f"The examples have no column for the input, only {_listed(names)}. "
                f"Add a column named {INPUT!r}."
            )
        return cls(inputs or {name: name for name in _own(examples, rest) or rest}, fields, whole)

    def answer_in(self, row: ExampleRow) -> Any:
        """The answer's cell or cells, or `None` if it is blank."""
        given = {**row.cells, **row.aliased}
        if self.whole is not None:
            return None if is_blank(cell := given.get(self.whole)) else cell
        cells = {key: given[name] for key, name in self.fields.items() if name in given}
        own = (cell for key, cell in cells.items() if self.fields[key] not in self.inputs.values())
        return None if all(map(is_blank, own)) else cells


def input_names(prompt: ToolDef) -> list[str]:
    """A chat takes the user's words beside its parameters."""
    takes_words = (prompt.chat or not prompt.parameters) and INPUT not in prompt.parameters
    return [*prompt.parameters, *[INPUT] * takes_words]


def _named(columns: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    return {n: str(column) for n, column in select({c: c for c in columns}, wanted).items()}


def _field_columns(columns: Sequence[str], schema: "Schema | None") -> dict[str, str]:
    """A field is found by its name in JSON or in Python."""
    found = {}
    for key in JsonType.of(schema.schema).fields if schema else ():
        if schema and (named := _named(columns, [key, schema.field_of(key).name])):
            found[key] = next(iter(named.values()))
    return found


def _is_any_object(prompt: ToolDef, schema: "Schema | None") -> bool:
    if schema is None:
        return prompt.json_response
    kind = JsonType.of(schema.schema)
    return "object" in kind.names and not kind.fields


def _own(examples: ExampleRows, columns: Sequence[str]) -> list[str]:
    """`columns` without the bookkeeping columns, such as an index or an id."""
    return [c for c in columns if c not in examples.index and not _BOOKKEEPING.fullmatch(c)]


def _answer_column(
    examples: ExampleRows, others: Sequence[str], schema: "Schema | None", *, has_input: bool
) -> str:
    if len(others) == 1:
        return others[0]
    if named := _named(others, [ANSWER]):
        return named[ANSWER]
    own = _own(examples, others)
    if len(own) == 1:
        return own[0]
    if schema and len(fitting := [c for c in own if _mostly_fits(examples, c, schema)]) == 1:
        return fitting[0]
    if len(own) == 2 and not has_input:
        return own[1]
    if not others:
        raise OptionError(
            f"The examples have no column for the answer, only {_listed(examples.columns)}. "
            f"Add a column named {ANSWER!r}."
        )
    fields = _listed(list(JsonType.of(schema.schema).fields)) if schema else ""
    advice = (
        f"Name columns after the schema's fields ({fields})"
        if fields
        else f"Name that column {ANSWER!r}"
    )
    raise OptionError(
        f"It is not clear which column of the examples is the answer: {_listed(others)}. "
        f"{advice}, or leave the other columns out."
    )


def _mostly_fits(examples: ExampleRows, column: str, schema: "Schema") -> bool:
    """A few misfits must not hide the answer's column. They are refused later, by their rows."""
    kind = JsonType.of(schema.schema)
    cells = [cell for row in examples.rows if not is_blank(cell := row.cells.get(column))][:50]
    return 2 * sum(not schema.problems(kind.json_of(cell)) for cell in cells) > len(cells)


def _listed(names: Sequence[str]) -> str:
    return one_line(", ".join(names), 200)
