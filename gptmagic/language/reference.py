"""One entry of a list such as `Tools`: `[SUBTOOL from] SOURCE [as ALIAS] [with ARGUMENTS]`."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gptmagic.runtime.shell import split_words
from gptmagic.wording import suggestion

_VARIABLE = re.compile(r"\$\{(.+)\}|\$(\w+)")


@dataclass(frozen=True)
class Argument:
    """A literal or a `${name}`, and the parameter that it fills ("" for the only one)."""

    value: str
    parameter: str = ""

    @property
    def variable(self) -> str | None:
        match = _VARIABLE.fullmatch(self.value)
        return (match[1] or match[2]) if match else None


@dataclass(frozen=True)
class Reference:
    source: str
    sub_tool: str = ""
    alias: str = ""
    check: str = ""
    arguments: tuple[Argument, ...] = ()
    passes_input: bool = False

    def bind(self, parameters: Iterable[str], caller_input: str) -> dict[str, Any]:
        """The `with` arguments by parameter. Raises `ValueError` if one fits no parameter."""
        declared = {name.lower(): name for name in parameters}
        given = {name.lower(): value for name, value in json_fields(caller_input).items()}
        bound = {}
        for argument in self.arguments if declared else ():
            if not argument.parameter and len(declared) > 1:
                raise ValueError(f"Say which parameter {argument.value!r} fills, with 'as NAME'.")
            name = argument.parameter.lower() or next(iter(declared))
            if name not in declared:
                hint = suggestion(name, declared.values())
                raise ValueError(f"{self.source} has no parameter {argument.parameter!r}.{hint}")
            variable = argument.variable
            bound[declared[name]] = given.get(variable.lower()) if variable else argument.value
        return bound


def parse_reference(text: str) -> Reference:
    """Raises `ValueError` for text that is no reference."""
    head, tail = _split_at(text, r"(?<!\schecked)\swith(?:\s|$)")
    head, check = _split_at(head, r"\schecked with\s")
    head, alias = _split_at(head, r"\sas\s")
    first, second = _split_at(head, r"\sfrom\s")
    sub_tool, source = (first, second) if second else ("", first)
    source = " ".join(source.split())
    if not source:
        raise ValueError("A reference must name a tool, a file or a URL.")
    arguments = () if tail == "*" else tuple(_arguments(tail))
    return Reference(source, " ".join(sub_tool.split()), alias, check, arguments, tail == "*")


def json_fields(text: str) -> dict[str, Any]:
    """The fields of an input that is a JSON object. Any other input has none."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def _split_at(text: str, keyword: str) -> tuple[str, str]:
    before, *after = re.split(keyword, text, maxsplit=1)
    return before.strip(), "".join(after).strip()


def _arguments(text: str) -> Iterator[Argument]:
    try:
        words = split_words(text)[::-1]
    except ValueError as error:
        raise ValueError(f"The arguments after 'with' are not quoted properly: {error}.") from None
    while words:
        value, parameter = words.pop(), ""
        if words[-1:] == ["as"]:
            words.pop()
            if not words:
                raise ValueError("A parameter's name must follow 'as'.")
            parameter = words.pop()
        if words[-1:] == ["and"]:
            words.pop()
        yield Argument(value, parameter)
