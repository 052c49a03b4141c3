"""Keeps the digits of a `Decimal` in JSON, where pydantic would read the number as a float."""

import json
from decimal import Decimal
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from gptmagic.models.messages import Json

_MARK = "gptmagic-decimal"


class _MarkingDecimals(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Json:
        return {_MARK: True}


class Decimals:
    """The places where the type of `adapter` has a `Decimal`."""

    def __init__(self, adapter: pydantic.TypeAdapter[Any]) -> None:
        self._schema = adapter.json_schema(schema_generator=_MarkingDecimals)
        self._has_any = _MARK in str(self._schema)

    def quote(self, text: str) -> str:
        """The JSON `text`, with quotes around each decimal that a float cannot hold."""
        if not self._has_any:
            return text
        try:
            return json.dumps(self._quoted(json.loads(text, parse_float=Decimal), [self._schema]))
        except (ValueError, ArithmeticError, RecursionError):  # pydantic says what is wrong
            return text

    def _quoted(self, value: Any, schemas: list[Any]) -> Any:
        choices = [choice for schema in schemas for choice in self._choices(schema)]
        if isinstance(value, dict):
            return {k: self._quoted(v, [_field(c, k) for c in choices]) for k, v in value.items()}
        if isinstance(value, list):
            return [self._quoted(v, [_item(c, n) for c in choices]) for n, v in enumerate(value)]
        if not isinstance(value, Decimal):
            return value
        is_too_long = Decimal(repr(float(value))) != value
        return str(value) if is_too_long and any(_MARK in c for c in choices) else float(value)

    def _choices(self, schema: Any) -> list[Json]:
        if not isinstance(schema, dict):
            return []
        if "$ref" in schema:
            return self._choices(self._schema.get("$defs", {}).get(schema["$ref"].split("/")[-1]))
        members = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
        return [schema, *(choice for member in members for choice in self._choices(member))]


def _field(schema: Json, name: str) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties"))


def _item(schema: Json, position: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[position] if position < len(first) else schema.get("items")
