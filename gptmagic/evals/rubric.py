"""Where a judge's answer holds its verdict, and on which scale, as the judge's schema declares."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import pydantic

from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.models.messages import Json
from gptmagic.runtime.values import fields_of, unwrap
from gptmagic.sdk.schema import Schema
from gptmagic.wording import one_line

DECLARE_RANGE = (
    "Declare the range in the judge's schema, as with Literal[1, 2, 3, 4, 5] or "
    "Annotated[float, Field(ge=0, le=1)]."
)
_WORDS = {
    **dict.fromkeys(["true", "yes", "pass", "correct"], 1.0),
    **dict.fromkeys(["false", "no", "fail", "incorrect"], 0.0),
}
_MARKS = '*`"'  # that a model puts around a word
_NUMBER = r"-?(?:\d+(?:\.\d+)?|\.\d+)(?:e-?\d+)?"
_RATING = re.compile(rf"({_NUMBER})(?:\s*(%)|\s*(?:/|out of)\s*({_NUMBER}))?")
_NO_VERDICT = re.compile("confidence|certainty", re.IGNORECASE)
# "1-5", "1 to 10", "between 0 and 100" or "from 1, useless, to 5", but not "1 to 3 sentences".
_WIDE_SCALE = re.compile(
    r"(?<![\w.-])(?:[01]\s*(?:[-\N{EN DASH}]|\.\.)\s*|between [01] and |"
    r"[01](?:[ ,]+\(?[a-z ]{1,30}\)?,?)?? (?:to|through) |(?:out of|scale of) )"
    r"(?:[2-9]|10|20|100)(?![\w-]|\.\d)(?! (?!stars|points|as|is)[a-z]+s\b)"
    r"|\b(?:[3-9]|10|five|ten)[- ]point scale",
    re.IGNORECASE,
)
_UNIT_SCALE = re.compile(
    r"(?<![\d.])(?:0(?:\.0)?\s*(?:-|to|and|or)\s*1(?:\.0)?|1 or 0|(?:else|otherwise),? 0|"
    r"0 (?:otherwise|if not))(?!\.?\d)",
    re.IGNORECASE,
)


class Scale(NamedTuple):
    lowest: float
    highest: float


class Verdict(NamedTuple):
    """A `value` that `is_bare` is a number on no known scale. Any other runs from 0 to 1."""

    value: float
    is_bare: bool = False


@dataclass(frozen=True)
class Rubric:
    """The verdict is the answer's `field`, or the answer itself. Its `scale` may be unknown."""

    field: str | None = None
    scale: Scale | None = None
    description: str = ""

    def read(self, answer: object) -> Verdict | None:
        """The verdict in a judge's `answer`, if there is one."""
        value = self._part(answer.root if isinstance(answer, pydantic.RootModel) else answer)
        verdict = _verdict(value.root if isinstance(value, pydantic.RootModel) else value)
        if not (verdict and verdict.is_bare and self.scale):
            return verdict
        lowest, highest = self.scale
        return Verdict((verdict.value - lowest) / (highest - lowest))

    def _part(self, answer: Any) -> object:
        if self.field is not None:
            is_dict = isinstance(answer, Mapping)
            return answer.get(self.field) if is_dict else getattr(answer, self.field, None)
        if (fields := fields_of(answer)) is None:
            return answer
        names = [name for name in fields if _is_score(name)] or [
            name for name, value in fields.items() if _verdict(value)
        ]
        if len(names) > 1:
            raise GPTScriptError(f"The judge's answer {_ambiguity(names)}")
        return fields[names[0]] if names and not _NO_VERDICT.search(str(names[0])) else None


@lru_cache(maxsize=16)
def rubric_of(schema: Schema | None) -> Rubric:
    """Raises `OptionError` if `schema` has no verdict, or could be read in two ways."""
    if schema is None:
        return Rubric()
    root = pydantic.TypeAdapter(schema.kind).json_schema(by_alias=False)
    choices = list(_choices(root, root))
    if not any("properties" in choice for choice in choices):
        return Rubric(None, _scale(choices, "The judge's schema"), _description(choices))
    if len(choices) > 1:
        raise OptionError("The judge's schema is a choice of several types. Use one record.")
    fields = {name: list(_choices(each, root)) for name, each in choices[0]["properties"].items()}
    aliases = next(_choices(schema.schema, schema.schema))["properties"]
    name = _verdict_field(fields, dict(zip(fields, aliases, strict=False)))
    scale = _scale(fields[name], f"The field {name!r} of the judge's schema")
    return Rubric(name, scale, _description(fields[name]))


def scale_in_words(instructions: str) -> str | None:
    """The words that ask for a rating above 1, unless others ask for one from 0 to 1."""
    wide = _WIDE_SCALE.search(instructions)
    return wide[0] if wide and not _UNIT_SCALE.search(instructions) else None


def _verdict(value: object) -> Verdict | None:
    """A bool, a number, or text that is a word such as "yes", a number, "4/5" or "80%"."""
    value = unwrap(value)
    if isinstance(value, Real | Decimal):
        return Verdict(float(value), is_bare=not isinstance(value, bool))
    if not isinstance(value, str):
        return None
    text = value.strip().lstrip(_MARKS).rstrip(f"{_MARKS}.!").casefold()
    if text in _WORDS:
        return Verdict(_WORDS[text])
    if not (rating := _RATING.fullmatch(text)):
        return None
    number, percent, whole = rating.groups()
    if not (percent or whole):
        return Verdict(float(number), is_bare=True)
    return Verdict(float(number) / most) if (most := float(whole or 100)) > 0 else None


def _choices(node: Json, root: Json) -> Iterator[Json]:
    """The types that `node` allows, apart from null, with references and unions resolved."""
    rest = {key: value for key, value in node.items() if key not in {"$ref", "anyOf", "oneOf"}}
    if reference := node.get("$ref"):
        yield from _choices(root["$defs"][reference.rpartition("/")[2]] | rest, root)
    elif options := node.get("anyOf") or node.get("oneOf"):
        for option in options:
            yield from _choices(option | rest, root)
    elif node.get("type") != "null":
        yield node


def _listed(choices: list[Json]) -> list[object]:
    """The values of `choices` that are an enum or a `Literal`."""
    values = (v for choice in choices for v in choice.get("enum", [choice.get("const")]))
    return [value for value in values if value is not None]


def _types(choices: list[Json]) -> set[object]:
    return {choice.get("type") for choice in choices}


def _description(choices: list[Json]) -> str:
    return "\n".join(choice.get("description", "") for choice in choices)


def _is_score(name: object) -> bool:
    return str(name).casefold() == "score"


def _ambiguity(names: list[Any]) -> str:
    listed = one_line(" or ".join(map(repr, names)), 200)
    return f"could have its verdict in {listed}. Name exactly one field `score`."


def _verdict_field(fields: Mapping[str, list[Json]], aliases: Mapping[str, str]) -> str:
    names = [name for name in fields if _is_score(name) or _is_score(aliases.get(name))]
    if not names:
        names = [
            name
            for name, choices in fields.items()
            if _types(choices) & {"boolean", "integer", "number"}
            or any(map(_verdict, _listed(choices)))
            or (name.casefold() == "verdict" and _listed(choices))
        ]
    if len(names) > 1:
        raise OptionError(f"The judge's schema {_ambiguity(names)}")
    if not names or _NO_VERDICT.search(names[0]):
        raise OptionError(
            "The judge's schema has no field for a verdict. Add one named `score`: a bool, or a "
            "number with its range."
        )
    return names[0]


def _scale(choices: list[Json], subject: str) -> Scale | None:
    """The range of the numbers that `choices` allow. Text and plain floats have none."""
    verdicts = list(filter(None, map(_verdict, _listed(choices))))
    unlisted = [choice for choice in choices if not _listed([choice])]
    ranges = [_range(c, subject) for c in unlisted if c.get("type") in {"integer", "number"}]
    ends = [v.value for v in verdicts if v.is_bare] + [end for r in ranges if r for end in r]
    if not (verdicts or _types(unlisted) - {"array"}) or any("properties" in c for c in choices):
        raise OptionError(
            f"{subject} is no verdict. Use a bool, yes or no, or a number with its range."
        )
    if not ends:
        return None
    if None in ranges or min(ends) >= max(ends):
        raise OptionError(f"{subject} has no lowest and highest rating. {DECLARE_RANGE}")
    return Scale(min(ends), max(ends))


def _range(number: Json, subject: str) -> Scale | None:
    """pydantic leaves a bound under its own name, such as "ge", if a validator comes before it."""

    def bound(*names: str) -> list[float]:
        return [float(number[name]) for name in names if name in number]

    lows, highs = bound("minimum", "ge"), bound("maximum", "le")
    above, below = bound("exclusiveMinimum", "gt"), bound("exclusiveMaximum", "lt")
    if is_integer := number["type"] == "integer":
        lows = [*map(math.ceil, lows), *(math.floor(end) + 1 for end in above)]
        highs = [*map(math.floor, highs), *(math.ceil(end) - 1 for end in below)]
    else:
        lows, highs = lows + above, highs + below
    if lows and highs:
        return Scale(max(lows), min(highs))
    if is_integer or set(lows) - {0} or set(highs) - {1}:
        raise OptionError(
            f"{subject} is a rating without both bounds, so 1 could be the lowest rating or full "
            f"marks. {DECLARE_RANGE}"
        )
    return None
