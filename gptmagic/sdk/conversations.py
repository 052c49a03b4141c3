"""Reads the rows that hold more than one input: whole conversations, and test cases."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from gptmagic.engine.case import Case
from gptmagic.engine.program import starting_point
from gptmagic.errors import OptionError
from gptmagic.language.program import Tool
from gptmagic.language.reference import json_fields
from gptmagic.runtime.values import fields_of_row, unwrap
from gptmagic.sdk.inputs import NO_FIELDS, Input, ParameterValues, Rows, parameters_of, select
from gptmagic.wording import one_line

_TURNS = "turns"
_CASE_FIELDS = {"version", _TURNS, "calls"}
_EXAMPLE = 'a list of the user\'s messages, such as ["Hello", "Where is my order?"]'


def inputs_of_rows(values: ParameterValues, entry: Tool, text: str, rows: Rows) -> list[Input]:
    """The input of each row, for the program `entry` whose common input is `text`."""
    cases = [item for item in rows.items if isinstance(item, Case)]
    if cases and len(cases) == len(rows.items):
        return [_of_case(values, entry, case) for case in cases]
    if any(fields_of_row(item).keys() >= _CASE_FIELDS for item in rows.items[:1]):
        raise OptionError(
            "These rows are test cases, and as plain rows they would run their tools. "
            "Test them with gptmagic.compare(agent, FILE), or with --each FILE in a cell."
        )
    declared, is_chat = parameters_of(entry), starting_point(entry)[0].tool.definition.chat
    takes_turns = not select({_TURNS: None}, declared)
    if is_chat and not (takes_turns and rows.items):
        raise OptionError(
            f"A chat cannot run for each row, unless each row has `turns`: {_EXAMPLE}. "
            "Add `turns` to the rows and declare no 'Param: turns', or remove 'Chat: true'."
        )
    if not (is_chat or (takes_turns and _hands_over(entry, rows))):
        return values.inputs(entry, text, rows)
    conversations = [_messages(rows, position) for position in range(len(rows.items))]
    items = [select(fields_of_row(item), declared) or NO_FIELDS for item in rows.items]
    beside = [select(fields, declared) for fields in rows.beside]
    for position, fields in enumerate(beside):
        items[position] = {**fields, **items[position]} or NO_FIELDS
    openings = values.inputs(entry, text, Rows(items, rows.labels))
    return list(map(_opened, openings, conversations))


def _of_case(values: ParameterValues, entry: Tool, case: Case) -> Input:
    later = tuple(map(Input, case.turns))
    return replace(values.completed(entry, case.input), later=later, case=case)


def _hands_over(entry: Tool, rows: Rows) -> bool:
    """Whether the rows are conversations, for a chat among the program's agents."""
    has_chat = any(tool.definition.chat for tool in entry.reachable())
    return has_chat and any(_turns_of(rows, position) for position in range(len(rows.items)))


def _turns_of(rows: Rows, position: int) -> dict[str, object]:
    fields = rows.beside[position] if rows.beside else {}
    return select({**fields, **fields_of_row(rows.items[position])}, [_TURNS])


def _messages(rows: Rows, position: int) -> list[Input]:
    """A row that has no fields may itself be the list."""
    row, item = f"row {one_line(str(rows.labels[position]))}", rows.items[position]
    field = _turns_of(rows, position)
    turns = _as_list(field[_TURNS]) if field else None if fields_of_row(item) else unwrap(item)
    if not (field or isinstance(turns, list | tuple)):
        raise OptionError(
            f"A chat cannot run for each row without `turns`, which {row} lacks. "
            f"Give each row {_EXAMPLE}, or remove 'Chat: true'."
        )
    if not (isinstance(turns, list | tuple) and turns and all(map(_is_message, turns))):
        raise OptionError(f"The turns of {row} must be {_EXAMPLE}, not {one_line(repr(turns))}.")
    return [Input.of(message) for message in turns]


def _as_list(turns: object) -> object:
    """A CSV file holds a list as JSON or, if pandas wrote the file, as Python."""
    if isinstance(turns, str):
        with suppress(ValueError, RecursionError):
            return json.loads(turns)
        # NumPy prints no commas, and Python would join its messages into one.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if repr(listed := ast.literal_eval(turns.strip())) == turns.strip():
                return listed
    return unwrap(turns)


def _is_message(message: object) -> bool:
    """A transcript with roles is refused, since the agent's own words would be sent to it."""
    is_missing = (value := unwrap(message)) is None or (isinstance(value, float) and value != value)
    return not (is_missing or (isinstance(message, Mapping) and "role" in message))


def _opened(opening: Input, messages: list[Input]) -> Input:
    """The first message joins the parameters as `input`, unless the opening has its own words."""
    first, *later = messages
    fields = json_fields(opening.text)
    if opening.text.strip() in {"", "{}"}:
        text = first.text
    elif fields and not select(fields, ["input"]):
        text = opening.adding({"input": first.text}).text if first.text else opening.text
    else:
        return replace(opening, later=tuple(messages))
    warnings, files = opening.warnings + first.warnings, opening.files + first.files
    return Input(text, warnings, files, tuple(later))
