"""A plan's tools as functions: their names, their declarations, and the values that cross."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from gptmagic.agentscript.planning import typescript
from gptmagic.errors import OptionError, ToolError
from gptmagic.language.naming import offered_tools
from gptmagic.language.program import Link, Tool
from gptmagic.models.messages import Json
from gptmagic.tools.base import CallKind
from gptmagic.tools.bodies import body_of
from gptmagic.tools.functions.results import JsonText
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
        self._schema = _ONE_TEXT if self._takes_text else definition.args or {}
        self._parameters: Json = self._schema.get("properties") or {}
        body = body_of(link.tool)
        self._is_function = body is not None and body.kind is CallKind.FUNCTION
        self._returns = body.result_schema if body else {} if definition.json_response else _TEXT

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

    def input(self, args: Sequence[Any]) -> str:
        """A call's input. Arguments go by position, or as a last object of named ones."""
        names, positional, named = list(self._parameters), list(args), {}
        last = args[-1] if args else None
        is_named = isinstance(last, dict) and last and last.keys() <= set(names[len(args) - 1 :])
        if is_named or (self._takes_object and len(args) == 1 and isinstance(last, dict)):
            named = positional.pop()
        if len(positional) > len(names):
            given = count(len(args), "argument")
            raise ToolError(f"{self.name}({', '.join(names)}) cannot take {given}.")
        values = dict(zip(names, positional, strict=False)) | named
        if self._takes_text:
            text = values.get("input", "")
            return text if isinstance(text, str) else as_json(text)
        return as_json({name: self._fitted(name, value) for name, value in values.items()})

    def value(self, output: str) -> object:
        """What the program gets for a call's `output`."""
        if self._is_function:
            data = json.loads(output) if isinstance(output, JsonText) else output
            return _with_dates(data, self._returns)
        if not self._returns:
            with suppress(ValueError, RecursionError):
                return json.loads(output)
        return str(output)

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
        yield self._definition.description
        for name, schema in self._parameters.items():
            if isinstance(schema, dict) and schema.get("description"):
                yield f"@param {name} {schema['description']}"
        if about := self._returns.get("description"):
            yield f"@returns {about}"

    def _fitted(self, name: str, value: object) -> object:
        """JavaScript has no date without a time."""
        wants_day = "date" in _formats(self._parameters.get(name))
        return value.date() if wants_day and isinstance(value, datetime) else value


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=lambda day: day.isoformat())


def _keeps_its_name(link: Link, taken: Collection[str]) -> bool:
    """A file's name does not count, nor a method's whose object is itself in the program."""
    owner, dot, _ = link.label.partition(".")
    has_name = bool(link.reference.alias or link.tool.definition.name)
    return has_name and _is_path(link.label) and not (dot and owner in taken)


def _is_path(name: str) -> bool:
    return all(map(typescript.is_identifier, name.split(".")))


def _choices(schema: Any) -> list[Json]:
    return [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []


def _formats(schema: Any) -> list[object]:
    return [choice.get("format") for choice in _choices(schema)]


def _with_dates(data: Any, schema: Any) -> Any:
    """JSON `data`, with a date wherever `schema` has one."""
    if isinstance(data, str) and any(f in typescript.DATE_FORMATS for f in _formats(schema)):
        with suppress(ValueError):
            return datetime.fromisoformat(data)
    for choice in _choices(schema):
        if isinstance(data, list) and "items" in choice:
            return [_with_dates(item, choice["items"]) for item in data]
        if isinstance(data, list) and len(choice.get("prefixItems", ())) == len(data) > 0:
            return list(map(_with_dates, data, choice["prefixItems"]))
        if isinstance(data, dict) and choice.get("type") == "object":
            fields, others = choice.get("properties", {}), choice.get("additionalProperties")
            return {key: _with_dates(item, fields.get(key, others)) for key, item in data.items()}
    return data
