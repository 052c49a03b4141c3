"""Reads a table's cell as the type that a JSON Schema asks for.

A CSV file holds only text, and pandas holds whole numbers as floats once one is missing.
"""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from gptmagic.models.messages import Json

_WORDS = {"true": True, "false": False}
NULL, EMPTY_TEXT = "null", '""'  # how a cell says what a blank would leave in doubt


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


class JsonType:
    """What one place of a schema takes. `definitions` are those that its references name."""

    def __init__(self, schema: Any, definitions: Json) -> None:
        self._definitions = definitions
        self._members = list(self._alternatives(schema))
        self.names = {member["type"] for member in self._members if "type" in member}
        self.choices = [choice for member in self._members for choice in _choices(member)]
        self.takes_any_text = not self._members or any(
            member.get("type", "string") == "string" and not _choices(member)
            for member in self._members
        )

    @classmethod
    def of(cls, schema: Json) -> "JsonType":
        return cls(schema, schema.get("$defs", {}))

    @cached_property
    def fields(self) -> dict[str, "JsonType"]:
        """The fields of a record. A union of records has the fields of all its members."""
        schemas: dict[str, list[Json]] = {}
        for member in self._members:
            for name, schema in member.get("properties", {}).items():
                schemas.setdefault(name, []).append(schema)
        return {n: JsonType({"anyOf": each}, self._definitions) for n, each in schemas.items()}

    def json_of(self, cell: object) -> str:
        return json.dumps(self.read(cell), ensure_ascii=False)

    def read(self, cell: Any) -> Any:
        """`cell` in this type where its meaning is plain, and otherwise as it is."""
        if cell == NULL and "null" in self.names and NULL not in self.choices:
            return None
        if cell == EMPTY_TEXT and self.takes_any_text:
            return ""
        if isinstance(cell, str) and not (self.takes_any_text or cell in self.choices):
            cell = self._choice(cell.strip()) or _parsed(cell.strip())
        if isinstance(cell, float) and cell.is_integer() and "number" not in self.names:
            cell = int(cell)
        if isinstance(cell, int | float) and self.names - {"null"} == {"string"}:
            return str(cell)
        if not self.fields or cell is None:
            return cell
        if isinstance(cell, dict):
            return dict(self._read_fields(cell))
        is_lone_field = len(self.fields) == 1 and self.names <= {"object", "null"}
        return dict(self._read_fields(dict.fromkeys(self.fields, cell))) if is_lone_field else cell

    def _choice(self, text: str) -> str | None:
        """The choice that `text` spells. A spreadsheet may have given it a capital letter."""
        alike = [c for c in self.choices if isinstance(c, str) and c.casefold() == text.casefold()]
        return text if text in alike else alike[0] if len(alike) == 1 else None

    def _read_fields(self, cells: Json) -> Iterator[tuple[str, object]]:
        """A blank cell is null if its field may be, and otherwise empty text or the default."""
        required = {name for member in self._members for name in member.get("required", ())}
        for name, cell in cells.items():
            field = self.fields.get(name)
            if field is None:
                yield name, cell
            elif not is_blank(cell):
                yield name, field.read(cell)
            elif "null" in field.names:
                yield name, None
            elif field.takes_any_text and name in required:
                yield name, ""

    def _alternatives(self, schema: Any) -> Iterator[Json]:
        if not isinstance(schema, dict):
            return
        if "$ref" in schema:
            yield from self._alternatives(self._definitions.get(schema["$ref"].split("/")[-1]))
        elif members := [m for key in ("anyOf", "oneOf", "allOf") for m in schema.get(key, ())]:
            for member in members:
                yield from self._alternatives(member)
        else:
            yield schema


def _choices(schema: Json) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _parsed(text: str) -> object:
    """A file holds a value as JSON or, if pandas or a spreadsheet wrote the file, in their way."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # NumPy prints no commas, and Python would join the items of its list into one.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if text.startswith(("[", "{")) and repr(value := ast.literal_eval(text)) == text:
            return json.loads(json.dumps(value))
    return text
