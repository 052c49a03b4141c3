"""Decides what a function is called with, as a tool, a context or a filter."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import Field, PydanticUserError, TypeAdapter, create_model

from gptmagic.errors import OptionError
from gptmagic.models.messages import Json
from gptmagic.tools.base import CallKind, Invocation
from gptmagic.tools.functions.declaration import Declaration
from gptmagic.tools.functions.parameters import Parameters, validated
from gptmagic.tools.functions.schema import tidy

_JSON_TYPES = {
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list,
    "object": dict,
}
_TEXTS = {"input", "output"}
_SUPPLIED = _TEXTS | {"chat", "continuation"}


class Arguments:
    """A function's `parameters`, with what its `declaration` overrides."""

    def __init__(self, parameters: Parameters, declaration: Declaration) -> None:
        self._parameters = parameters
        self._parse = declaration.parse
        self._adapter: TypeAdapter[Any] | None = None
        self._is_declared = declaration.parameters is not None
        if declaration.parameters is None:
            self.schema = parameters.schema
        elif isinstance(declaration.parameters, Mapping):
            self.schema = _object_schema(declaration.parameters)
        else:
            try:
                self._adapter = TypeAdapter(declaration.parameters)
                self.schema = tidy(self._adapter.json_schema())
            except PydanticUserError as error:
                raise OptionError(f"The parameters have no JSON schema: {error.message}") from None

    def bind(self, call: Invocation) -> Callable[[], object]:
        """The function with its arguments. This runs the user's validators and `parse`."""
        parameters = self._parameters
        values = self._wanted(call) if call.part else call.arguments
        if self._parse:
            return parameters.bind_object(self._parse(json.dumps(values, ensure_ascii=False)))
        if self._adapter:
            return parameters.bind_object(validated(self._adapter, values))
        if self._is_declared:
            checked = validated(_outline_of(self.schema), values)
            values |= checked.model_dump(by_alias=True, exclude_unset=True)
            if self._takes_one_object():
                values = {parameters.required[0]: values}
        return parameters.bind(parameters.validate(values))

    def _takes_one_object(self) -> bool:
        required = self._parameters.required
        return len(required) == 1 and required[0] not in self.schema["properties"]

    def _wanted(self, call: Invocation) -> dict[str, Any]:
        """The values that a context or filter has parameters for."""
        names = list(self.schema["properties"])
        given = {name: value for name, value in call.arguments.items() if value is not None}
        offered = {}
        if caller := call.parent:
            offered = {"input": caller.input, "chat": caller.tool.definition.chat}
            offered |= {} if "input" in call.given else caller.arguments
        if (text := filtered_text(call)) is not None and not call.given & _TEXTS & set(names):
            offered |= dict.fromkeys(self._unclaimed(names, given)[:1], text)
        offered |= given
        spelling = {name.lower(): name for name in names}
        return {
            spelling.get(name.lower(), name): value
            for name, value in offered.items()
            if name.lower() in spelling or self._parameters.is_open
        }

    def _unclaimed(self, names: list[str], given: Json) -> list[str]:
        """The parameters that could mean a filter's text, such as the one of `shout(words)`."""
        claimed = _SUPPLIED | {name.lower() for name in given}
        needed = names if len(names) == 1 else self.schema.get("required", [])
        return [name for name in needed if name.lower() not in claimed]


def filtered_text(call: Invocation) -> str | None:
    """The text that a filter is to change. Other calls have none."""
    if call.part is not CallKind.FILTER:
        return None
    return str(call.arguments["output" if "output" in call.given else "input"])


def _outline_of(schema: Json) -> TypeAdapter[Any]:
    """Checks the top level of a JSON schema: what is required, and each `type` and `enum`."""
    required = schema.get("required", ())
    fields: dict[str, Any] = {}
    for number, (name, about) in enumerate(schema["properties"].items()):
        hint: Any = _JSON_TYPES.get(str(about.get("type")), Any)
        if about.get("enum"):
            hint = Literal[tuple(about["enum"])]
        field = Field(alias=name) if name in required else Field(None, alias=name)
        fields[f"parameter {number}"] = (hint, field)
    return TypeAdapter(create_model("Arguments", **fields))


def _object_schema(given: Mapping[str, Any]) -> Json:
    """A whole JSON schema, from that or from the schema of each parameter by name."""
    is_whole = given.get("type") == "object" or isinstance(given.get("properties"), Mapping)
    schema = {"type": "object", "properties": {}, **(given if is_whole else {"properties": given})}
    if not all(isinstance(about, Mapping) for about in schema["properties"].values()):
        raise OptionError('Each parameter needs a JSON schema, such as {"type": "string"}.')
    try:
        json.dumps(schema)
    except (TypeError, ValueError) as error:
        raise OptionError(f"A tool's parameters must be a JSON schema: {error}.") from None
    return schema
