"""JSON."""

import json
import math
from typing import NoReturn

from gptmagic.agentscript.coercion import own_entries, to_integer, to_string
from gptmagic.agentscript.library.date import to_json
from gptmagic.agentscript.limits import Measured, meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    Date,
    FunctionValue,
    Table,
    Value,
    from_units,
    is_primitive,
    syntax_error,
    to_units,
    type_error,
)

FUNCTIONS = Table()


@FUNCTIONS.define
async def parse(source: Value, reviver: Value) -> Value:
    text = to_string(source)
    containers = text.count("[") + text.count("{")
    meter().work(text.count(",") + 3 * containers)
    meter().reserve_bytes(8 * len(text))
    try:
        value = json.loads(text, parse_int=float, parse_constant=_refuse)
    except ValueError as error:
        raise syntax_error(f"Not valid JSON: {error}") from None
    return await _revive("", value, reviver)


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"unexpected {word}")


async def _revive(key: str, value: Value, reviver: Value) -> Value:
    if isinstance(value, str):
        value = to_units(value)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            value[index] = await _revive(str(index), item, reviver)
    elif isinstance(value, dict):
        for name in list(value):
            if (item := await _revive(to_units(name), value.pop(name), reviver)) is not UNDEFINED:
                value[to_units(name)] = item
    return await reviver(key, value) if isinstance(reviver, FunctionValue) else value


@FUNCTIONS.define
async def stringify(value: Value, replacer: Value, space: Value) -> Value:
    indent = " " * min(to_integer(space), 10) if isinstance(space, float) else space
    writer = _Writer(replacer, indent[:10] if isinstance(indent, str) else "")
    return await writer.write("", value, "\n") or UNDEFINED


class _Writer(Measured):
    def __init__(self, replacer: Value, indent: str) -> None:
        self._replacer = replacer
        self._indent = indent
        self._open: set[int] = set()
        self._length = 0

    async def write(self, key: str, value: Value, margin: str) -> str:
        """The JSON for `value`, or nothing if it is one that JSON leaves out."""
        meter().work(2)
        if isinstance(value, Date):
            value = to_json(value)
        elif isinstance(value, dict) and isinstance(value.get("toJSON"), FunctionValue):
            value = await value["toJSON"].invoke(value, [key])
        if isinstance(self._replacer, FunctionValue):
            value = await self._replacer(key, value)
        if value is UNDEFINED or isinstance(value, FunctionValue):
            return ""
        if is_primitive(value):
            return self._counted(_primitive(value))
        if id(value) in self._open:
            raise type_error("Converting circular structure to JSON")
        self._open.add(id(value))
        text = await self._container(value, margin)
        self._open.remove(id(value))
        return text

    async def _container(self, value: Value, margin: str) -> str:
        inner = margin + self._indent
        is_array = isinstance(value, list)
        members = []
        for key, item in self._entries(value):
            text = await self.write(key, item, inner)
            if is_array:
                members.append(text or "null")
            elif text:
                members.append(
                    self._counted(_primitive(key) + (": " if self._indent else ":")) + text
                )
        opening, closing = "[]" if is_array else "{}"
        if not (members and self._indent):
            return opening + meter().join(members, ",") + closing
        return opening + inner + meter().join(members, f",{inner}") + margin + closing

    def _entries(self, value: Value) -> list[tuple[str, Value]]:
        if isinstance(value, dict) and isinstance(self._replacer, list):
            meter().work(len(self._replacer))
            return [(key, value[key]) for key in map(to_string, self._replacer) if key in value]
        return own_entries(value)

    def _counted(self, text: str) -> str:
        self._length += len(text)
        meter().check_text(self._length)
        return text


def _primitive(value: Value) -> str:
    if isinstance(value, str):
        quoted = json.dumps(from_units(value), ensure_ascii=False)
        return to_units(quoted.encode(errors="backslashreplace").decode())
    return "null" if isinstance(value, float) and not math.isfinite(value) else to_string(value)
