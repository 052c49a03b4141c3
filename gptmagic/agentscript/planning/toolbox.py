"""A plan's tools as functions: their names, their declarations, and the values that cross."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from gptmagic.agentscript.host import Arguments
from gptmagic.agentscript.planning import typescript
from gptmagic.agentscript.planning.typescript import DATE_FORMATS, choices
from gptmagic.errors import OptionError, ToolError
from gptmagic.language.naming import description_of, offered_tools
from gptmagic.language.program import Link, Tool
from gptmagic.models.messages import Json
from gptmagic.tools.base import CallKind, JsonText
from gptmagic.tools.bodies import body_of
from gptmagic.tools.functions.schema import tidy
from gptmagic.wording import count

_MOST_POSITIONAL = 4
_TEXT: Json = {"type": "string"}
_ONE_TEXT: Json = {"properties": {"input": _TEXT}, "required": ["input"]}


def toolbox(entry: Tool, variables: Collection[str]) -> dict[str, "PlanTool"]:
    """The tools that `entry` names, each under its own name if JavaScript can spell that."""
    offered = offered_tools(entry)
    taken = {*variables, *(link.label for link in offered.values())}
    tools: dict[str, PlanTool] = {}
    for plain_name, link in offered.items():
        if link.label in variables:
            raise OptionError(f"{link.label} is both a tool and a variable. Rename one.")
        name = link.label if _keeps_its_name(link, taken) else plain_name
        while name in tools or name in variables or not _is_path(name):
            name = f"_{name}"
        tools[name] = PlanTool(name, link)
    return tools


class PlanTool:
    def __init__(self, name: str, link: Link) -> None:
        self.name = name
        self.link = link
        self._definition = definition = link.tool.definition
        self._takes_text = link.tool.is_prompt and not definition.parameters
        self._schema = _ONE_TEXT if self._takes_text else without_refs(definition.args or {})
        self._parameters: Json = self._schema.get("properties") or {}
        body = body_of(link.tool)
        kind = body.kind if body else CallKind.PROMPT
        self._is_typed = kind in {CallKind.FUNCTION, CallKind.SERVICE}
        self._may_be_json = definition.json_response or kind is CallKind.SERVICE
        returns = {} if definition.json_response else body.result_schema if body else _TEXT
        self._returns = without_refs(returns)

    @property
    def declaration(self) -> str:
        namespace, _, name = self.name.rpartition(".")
        if self._takes_object:
            parameters = f"args: {typescript.type_of(self._schema)}"
        else:
            parameters = typescript.parameter_list({**self._schema, "properties": self._parameters})
        function = f"function {name}({parameters}): {typescript.type_of(self._returns)};"
        declared = f"namespace {namespace} {{ {function} }}" if namespace else function
        return f"{typescript.comment(self._notes())}declare {declared}"

    def input(self, args: Arguments) -> str:
        """A call's input. Arguments go by position, or as a last object of named ones."""
        names, positional = list(self._parameters), list(args)
        named = positional.pop() if self._ends_with_named(args) else {}
        if len(positional) > len(names):
            given = count(len(args), "argument")
            raise ToolError(f"{self.name}({', '.join(names)}) cannot take {given}.")
        values = {names[n]: value for n, value in enumerate(positional) if n not in args.undefined}
        values |= named
        if self._takes_text:
            text = values.get("input", "")
            return text if isinstance(text, str) else as_json(text)
        for position, name in enumerate(names):
            if position in args.undefined and name in self._schema.get("required", ()):
                values.setdefault(name, None)
        return as_json(_dates_for_tool(values, self._schema))

    def value(self, output: str) -> object:
        """What the program gets for a call's `output`."""
        data: object = str(output)
        is_json = self._is_typed and isinstance(output, JsonText)
        if is_json or (self._may_be_json and output.lstrip().startswith(("{", "["))):
            with suppress(ValueError, RecursionError):
                data = json.loads(output)
        return dates_for_program(data, self._returns)

    def _ends_with_named(self, args: Sequence[Any]) -> bool:
        if not (args and isinstance(last := args[-1], dict)):
            return False
        if self._takes_object and len(args) == 1:
            return True
        rest = list(self._parameters)[len(args) - 1 :]
        if not (last and last.keys() <= set(rest)):
            return False
        # As the declaration has it, an object is first of all the value of its own parameter.
        return not any(
            choice.get("type") == "object"
            and last.keys() <= (choice.get("properties") or last).keys()
            for choice in typescript.choices(self._parameters[rest[0]])
        )

    @property
    def _takes_object(self) -> bool:
        names, required = list(self._parameters), self._schema.get("required", ())
        return (
            len(names) > _MOST_POSITIONAL
            or bool(self._schema.get("additionalProperties"))
            or not all(map(typescript.is_identifier, names))
            or set(required) != set(names[: len(required)])
        )

    def _notes(self) -> Iterator[str]:
        is_renamed = self.name != self.link.label
        yield description_of(self.link) if is_renamed else self._definition.description
        for name, schema in self._parameters.items():
            if isinstance(schema, dict) and schema.get("description"):
                yield f"@param {name} {schema['description']}"
        if about := self._returns.get("description"):
            yield f"@returns {about}"


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=lambda day: day.isoformat())


def _keeps_its_name(link: Link, taken: Collection[str]) -> bool:
    """A file's name does not count, nor a method's whose object is itself in the program."""
    owner, dot, _ = link.label.partition(".")
    has_name = bool(link.reference.alias or link.tool.definition.name)
    return has_name and _is_path(link.label) and not (dot and owner in taken)


def _is_path(name: str) -> bool:
    return all(map(typescript.is_identifier, name.split(".")))


def without_refs(schema: Json) -> Json:
    return tidy(schema) if "$defs" in schema else schema


def dates_for_program(result: Any, schema: Any) -> Any:
    """`result`, with a date in place of each text that `schema` says is one."""

    def parse(value: object, _format: str) -> object:
        with suppress(ValueError):
            return datetime.fromisoformat(value) if isinstance(value, str) else value
        return value

    return _convert_dates(result, schema, parse)


def _dates_for_tool(arguments: Any, schema: Any) -> Any:
    """`arguments`, without the time of day wherever `schema` wants only the day."""

    def fit(value: object, format: str) -> object:
        return value.date() if format == "date" and isinstance(value, datetime) else value

    return _convert_dates(arguments, schema, fit)


def _convert_dates(data: Any, schema: Any, change: Callable[[object, str], object]) -> Any:
    for choice in choices(schema):
        if isinstance(data, str | datetime) and choice.get("format") in DATE_FORMATS:
            return change(data, choice["format"])
        if isinstance(data, list) and "items" in choice:
            return [_convert_dates(item, choice["items"], change) for item in data]
        if isinstance(data, list) and len(parts := choice.get("prefixItems", ())) == len(data):
            return [
                _convert_dates(item, part, change) for item, part in zip(data, parts, strict=True)
            ]
        if isinstance(data, dict) and choice.get("type") == "object":
            fields, others = choice.get("properties") or {}, choice.get("additionalProperties")
            return {
                k: _convert_dates(item, fields.get(k, others), change) for k, item in data.items()
            }
    return data
