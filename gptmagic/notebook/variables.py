"""Carries the notebook's variables into a program, and its answer back out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING

from gptmagic.engine.program import ask_user, input_text, starting_point
from gptmagic.engine.run_context import RunContext
from gptmagic.errors import OptionError
from gptmagic.language.program import Tool
from gptmagic.language.reference import json_fields
from gptmagic.runtime.values import Converter, Purpose
from gptmagic.sdk.run import parse_answer
from gptmagic.sdk.task import Turn
from gptmagic.tools.base import PromptField
from gptmagic.tools.functions.pictures import Pictures
from gptmagic.wording import suggestion

if TYPE_CHECKING:
    from gptmagic.notebook.schema import Schema


@dataclass
class CellTurn(Turn):
    """A turn whose parameters come from `given`, else the input, the notebook or a form."""

    answer_format: "Schema | None" = None
    given: Mapping[str, object] = field(default_factory=dict)

    async def input(self, run_context: RunContext, entry: Tool) -> str:
        text = input_text(run_context.options.input)
        if self.frame:
            return text
        values = self.values(entry, text)
        is_plain_text = bool(text.strip()) and not text.lstrip().startswith("{")
        known = self.known(entry, text) | values
        missing = [name for name in _declared(entry) if name not in known]
        if missing and not is_plain_text:
            values |= await _ask_for(missing, entry, run_context)
        return merge(text, values)

    def known(self, entry: Tool, text: str) -> dict[str, object]:
        """The declared parameters that the input `text` itself supplies."""
        declared = _declared(entry)
        fields = json_fields(text)
        if text.strip() and not fields and text.strip() != "{}" and len(declared) == 1:
            return dict.fromkeys(declared, text)
        return select(fields, entry)

    def values(self, entry: Tool, text: str) -> dict[str, object]:
        """The parameters to add to the input `text`: those given, and the notebook's."""
        declared = _declared(entry)
        for name in self.given:
            if name.lower() not in map(str.lower, declared):
                advice = suggestion(name, declared) or f" Add 'Param: {name}: what it is'."
                raise OptionError(f"The program has no parameter {name!r}.{advice}")
        given = select(self.given, entry)
        namespace = {} if starting_point(entry)[0].tool.is_remote else self.scope.namespace
        known = self.known(entry, text) | given
        wanted = [name for name in declared if name not in known and name in namespace]
        return {n: as_data(namespace[n]) for n in wanted if _is_data(namespace[n])} | given

    def value(self, answer: str) -> object:
        """What `--out` binds."""
        if self.answer_format:
            return self.answer_format.instance(answer)
        return parse_answer(answer) if self.definition.json_response else answer


def look_up(name: str, namespace: Mapping[str, object]) -> object:
    """The variable `name`, which may be dotted. Nothing is evaluated."""
    first, *attributes = name.split(".")
    if first not in namespace:
        raise OptionError(f"The notebook has no variable {first!r}.{suggestion(first, namespace)}")
    value = namespace[first]
    for attribute in attributes:
        if not hasattr(value, attribute):
            hint = suggestion(attribute, dir(value))
            raise OptionError(f"{name}: there is no attribute {attribute!r}.{hint}")
        value = getattr(value, attribute)
    return value


def select(values: Mapping[str, object], entry: Tool) -> dict[str, object]:
    """Those of `values` that `entry` declares, in its spelling."""
    by_folded = {str(name).lower(): value for name, value in values.items()}
    return {n: by_folded[n.lower()] for n in _declared(entry) if n.lower() in by_folded}


def merge(text: str, values: Mapping[str, object]) -> str:
    """The input `text` with `values` added. Plain text becomes the field `input`."""
    if not values:
        return text
    fields = json_fields(text) or ({"input": text} if text.strip() not in {"", "{}"} else {})
    replaced = {name.lower() for name in values}
    return input_text({k: v for k, v in fields.items() if k.lower() not in replaced} | dict(values))


def as_data(value: object) -> object:
    """`value` as something that JSON can hold."""
    return Converter(Purpose.PARAMETER, Pictures().take).convert(value)


def _declared(entry: Tool) -> dict[str, dict[str, str]]:
    return starting_point(entry)[0].tool.definition.parameters


def _is_data(value: object) -> bool:
    return not (callable(value) or isinstance(value, ModuleType))


async def _ask_for(names: list[str], entry: Tool, run_context: RunContext) -> dict[str, object]:
    declared = _declared(entry)
    fields = [PromptField(name, declared[name].get("description", "")) for name in names]
    values = await ask_user(
        run_context, "The program needs these values.", fields, {"optional": "true"}
    )
    return {name: value for name, value in values.items() if value}
