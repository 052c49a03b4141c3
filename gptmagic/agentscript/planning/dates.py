"""Dates on their way between a program, which has `Date`, and a tool, which has JSON."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from gptmagic.agentscript.planning.typescript import DATE_FORMATS, choices


def for_program(result: Any, schema: Any) -> Any:
    """`result`, with a date in place of each text that `schema` says is one."""

    def parse(value: object, _format: str) -> object:
        with suppress(ValueError):
            return datetime.fromisoformat(value) if isinstance(value, str) else value
        return value

    return _convert(result, schema, parse)


def for_tool(arguments: Any, schema: Any) -> Any:
    """`arguments`, without the time of day wherever `schema` wants only the day."""

    def fit(value: object, format: str) -> object:
        return value.date() if format == "date" and isinstance(value, datetime) else value

    return _convert(arguments, schema, fit)


def _convert(data: Any, schema: Any, change: Callable[[object, str], object]) -> Any:
    for choice in choices(schema):
        if isinstance(data, str | datetime) and choice.get("format") in DATE_FORMATS:
            return change(data, choice["format"])
        if isinstance(data, list) and "items" in choice:
            return [_convert(item, choice["items"], change) for item in data]
        if isinstance(data, list) and len(parts := choice.get("prefixItems", ())) == len(data):
            return [_convert(item, part, change) for item, part in zip(data, parts, strict=True)]
        if isinstance(data, dict) and choice.get("type") == "object":
            fields, others = choice.get("properties") or {}, choice.get("additionalProperties")
            return {k: _convert(item, fields.get(k, others), change) for k, item in data.items()}
    return data
