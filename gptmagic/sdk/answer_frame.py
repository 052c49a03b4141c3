"""Frames, and the typed columns of a batch's answers."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gptmagic.errors import OptionError
from gptmagic.sdk.cell_values import JsonType
from gptmagic.sdk.review import Decision
from gptmagic.sdk.run import Run

if TYPE_CHECKING:
    from gptmagic.sdk.schema import Schema

_BY_JSON_TYPE = {"boolean": "boolean", "integer": "Int64", "number": "float64", "string": "string"}
_BY_PYTHON_TYPE = {bool: "boolean", int: "integer", float: "number", str: "string"}


def answer_frame(
    runs: Sequence[Run], decisions: Sequence[Decision], schema: "Schema | None", index: Any
) -> Any:
    """A line for each run. A field that is named like another column gets `answer_` before it."""
    answers, series = [decision.answer for decision in decisions], _pandas().Series
    plain = {
        "state": [str(run.state) for run in runs],
        "answer": answers,
        "error": [run.error and str(run.error) for run in runs],
        "notices": [run.notices for run in runs],
        "tool_errors": [run.tool_errors for run in runs],
    }
    columns = {name: series(values, dtype=object) for name, values in plain.items()}
    last = {
        "confidence": series([decision.confidence for decision in decisions], dtype="float64"),
        "source": series([decision.source for decision in decisions], dtype=object),
    }
    for key, kind in JsonType.of(schema.schema).fields.items() if schema else ():
        assert schema
        field = schema.field_of(key)
        values = [_field_of(answer, field.name) for answer in answers]
        name = f"answer_{field.name}" if field.name in {*plain, *last} else field.name
        columns[name] = _typed(values, kind, [field.value(choice) for choice in kind.choices])
    return _pandas().DataFrame(columns | last).set_axis(index)


def data_frame(columns: Mapping[str, Sequence[object]], as_they_are: Collection[str] = ()) -> Any:
    """A pandas frame. Pandas converts the values of no column that is named in `as_they_are`."""
    pandas = _pandas()
    kept = {name: pandas.Series(columns[name], dtype=object) for name in as_they_are}
    return pandas.DataFrame({**columns, **kept})


def _field_of(answer: object, name: str) -> object:
    return answer.get(name) if isinstance(answer, Mapping) else getattr(answer, name, None)


def _typed(values: Sequence[object], kind: JsonType, choices: Sequence[object]) -> Any:
    """A type that allows gaps and changes no value. A `Decimal` or a list stays an object."""
    pandas, given = _pandas(), [value for value in values if value is not None]
    labels = [choice for choice in choices if choice is not None]
    if labels and kind.names - {"null"} == {"string"} and all(v in labels for v in given):
        return pandas.Series(pandas.Categorical(values, labels))
    if given and all(isinstance(value, datetime | timedelta) for value in given):
        return pandas.Series(values)
    names = {_BY_PYTHON_TYPE.get(type(value)) for value in given} or kind.names - {"null"}
    is_exact = all(abs(value) < 2**63 for value in given if isinstance(value, int))
    dtype = _BY_JSON_TYPE.get(str(names.pop())) if len(names) == 1 and is_exact else None
    return pandas.Series(values, dtype=dtype or object)


def _pandas() -> Any:
    try:
        return import_module("pandas")
    except ImportError:
        raise OptionError("A frame needs pandas. Install it, or read `runs`.") from None
