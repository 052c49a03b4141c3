"""console. Values are shown as Node shows them, but always on one line."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from gptmagic.agentscript.coercion import own_entries, to_string
from gptmagic.agentscript.library.date import to_json
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    Date,
    Error,
    FunctionValue,
    Keyed,
    Map,
    Native,
    Value,
)

_MAX_DEPTH = 2
_MAX_ITEMS = 100


def make_console(log: Callable[[str], None]) -> dict[str, Value]:
    def write(*values: Value) -> Value:
        log(meter().join(map(display, values), " "))
        return UNDEFINED

    return dict.fromkeys(("log", "info", "warn", "error", "debug"), Native("log", write))


def display(value: Value) -> str:
    return value if isinstance(value, str) else _inspect(value, 0)


def _inspect(value: Value, depth: int) -> str:
    match value:
        case str():
            return repr(value)
        case float() if value == 0 and math.copysign(1, value) < 0:
            return "-0"
        case Date():
            return to_json(value) or to_string(value)
        case FunctionValue():
            return f"[Function: {value.name}]" if value.name else "[Function (anonymous)]"
        case Error():
            return to_string(value)
        case list() | dict() | Keyed() if depth > _MAX_DEPTH:
            return "[Array]" if isinstance(value, list) else "[Object]"
        case list():
            return _enclose("[]", (_inspect(item, depth + 1) for item in value), len(value))
        case dict():
            return _enclose("{}", _properties(value, depth + 1), len(value))
        case Keyed():
            size = len(value.entries)
            return f"{value.class_name}({size}) {_enclose('{}', _entries(value, depth + 1), size)}"
    return to_string(value)


def _properties(value: dict[str, Value], depth: int) -> Iterator[str]:
    for key, item in own_entries(value):
        yield f"{key if key.isidentifier() else repr(key)}: {_inspect(item, depth)}"


def _entries(keyed: Keyed, depth: int) -> Iterator[str]:
    for key, item in keyed.entries.values():
        shown = _inspect(key, depth)
        yield f"{shown} => {_inspect(item, depth)}" if isinstance(keyed, Map) else shown


def _enclose(brackets: str, members: Iterable[str], count: int) -> str:
    if not count:
        return brackets
    more = f", ... {count - _MAX_ITEMS} more items" if count > _MAX_ITEMS else ""
    return f"{brackets[0]} {meter().join(islice(members, _MAX_ITEMS), ', ')}{more} {brackets[1]}"
