"""Which scores a comparison gives, from its `expect` and `score`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gptmagic.engine.journal import digest
from gptmagic.errors import OptionError
from gptmagic.evals.findings import Measure
from gptmagic.evals.labelled import CASE_ANSWER
from gptmagic.evals.scoring import wanted_arguments
from gptmagic.models.messages import Json
from gptmagic.runtime.values import fields_of
from gptmagic.sdk.each_row import Group
from gptmagic.sdk.task import Turn
from gptmagic.tools.functions.uses import Composite, uses_of

Scorer = Callable[..., Any]
_UNNAMED = "score"


@dataclass(frozen=True)
class Criterion:
    """How a `measure` is taken: by equality, or by a `scorer` that takes these `arguments`.

    A scorer that is a `Group` is a judge.
    """

    measure: Measure
    scorer: Scorer | Group | None = None
    arguments: Sequence[str] = ()


def columns_of(expect: str | Iterable[str] | None) -> list[str]:
    if expect is None:
        return []
    listed = expect if isinstance(expect, Iterable) and not isinstance(expect, str) else [expect]
    columns = list(map(str, listed))
    if not columns or len(set(columns)) < len(columns):
        raise OptionError(
            'expect takes a column, or a list of different columns, as in ["team", "urgent"].'
        )
    return columns


def criteria_of(
    columns: Sequence[str], score: Scorer | Mapping[str, Scorer | None] | None
) -> list[Criterion]:
    """A scorer that is named after a column scores that column. Any other gets all columns."""
    if score is None and not columns:
        raise OptionError("Name the column of right answers with expect, or give a score function.")
    if score is None or isinstance(score, Mapping):
        scorers = {str(name): scorer for name, scorer in (score or {}).items()}
    else:
        scorers = {columns[0] if len(columns) == 1 else _UNNAMED: score}
    if scorers.keys() <= set(columns):
        scorers = dict.fromkeys(columns) | scorers
    if not scorers:
        raise OptionError('score has no scorer. Name each scorer, as in {"polite": judge}.')
    return [
        _criterion(Measure(name, (name,) if name in columns else tuple(columns)), scorer)
        for name, scorer in scorers.items()
    ]


def case_criteria(score: Scorer | Mapping[str, Scorer | None] | None) -> list[Criterion]:
    """A test case is scored by its calls, and then by a scorer or by its typed answer."""
    criteria = criteria_of([CASE_ANSWER], score)
    return [replace(c, measure=replace(c.measure, is_for_cases=True)) for c in criteria]


def may_be_none(turn: Turn, column: str) -> bool:
    """Whether the answer of `turn`, or its field for `column`, may be `None`."""
    if turn.schema is None:
        return False
    whole = turn.schema.schema
    fields = {name.casefold(): field for name, field in whole.get("properties", {}).items()}
    return _allows_null(fields.get(column.casefold(), whole))


def check_field(name: str, turn: Turn, column: str, expected: Iterable[object]) -> None:
    """Refuse a schema that lacks the field `column`, since every answer would count as wrong."""
    if (schema := turn.schema) and not any(map(fields_of, expected)):
        fields = getattr(schema.kind, "model_fields", None) or schema.schema.get("properties")
        if fields and column.casefold() not in map(str.casefold, fields):
            raise OptionError(
                f"The answer of {name} has no field {column!r} to compare, only "
                f"{', '.join(fields)}. Rename the column, or give a score function."
            )


def _criterion(measure: Measure, scorer: Scorer | None) -> Criterion:
    if scorer is None:
        if len(measure.columns) != 1:
            raise OptionError(f"The score {measure.name!r} needs a scorer, or one expected column.")
        return Criterion(measure)
    arguments = wanted_arguments(scorer, has_expected=bool(measure.columns))
    return Criterion(replace(measure, scorer=_definition(scorer)), scorer, arguments)


def _definition(scorer: Scorer) -> str:
    """A digest of a judge's parts, or of a function's own source, since its globals may count."""
    parts = uses_of({_UNNAMED: scorer})
    return digest(repr(parts) if isinstance(scorer, Composite) else parts.get(_UNNAMED, ""))[:12]


def _allows_null(schema: Json) -> bool:
    is_null = schema.get("type") == "null" or None in schema.get("enum", ())
    return is_null or any(map(_allows_null, schema.get("anyOf", ())))
