"""Map and Set, and the iterators that they and arrays return."""

from gptmagic.agentscript.coercion import to_list
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    Constructor,
    Cursor,
    Keyed,
    Map,
    Set,
    Table,
    Value,
    as_function,
    identity,
    is_nullish,
    type_error,
)

SHARED_METHODS = Table(Keyed)
MAP_METHODS = Table(Map)
SET_METHODS = Table(Set)
CURSOR_METHODS = Table(Cursor)

SHARED_METHODS.add("has", lambda keyed, key: identity(key) in keyed.entries)
SHARED_METHODS.add("delete", lambda keyed, key: bool(keyed.entries.pop(identity(key), None)))
SHARED_METHODS.add("keys", lambda keyed: Cursor(key for key, _ in keyed.pairs()))
SHARED_METHODS.add("values", lambda keyed: Cursor(value for _, value in keyed.pairs()))
SHARED_METHODS.add("entries", lambda keyed: Cursor(list(pair) for pair in keyed.pairs()))
MAP_METHODS.add("get", lambda keyed, key: keyed.entries.get(identity(key), (key, UNDEFINED))[1])


@SHARED_METHODS.define
def clear(keyed: Keyed) -> Value:
    keyed.entries.clear()
    return UNDEFINED


@SHARED_METHODS.define
async def for_each(keyed: Keyed, callback: Value) -> Value:
    visit = as_function(callback)
    for key, value in keyed.pairs():
        await visit(value, key, keyed)
    return UNDEFINED


@MAP_METHODS.define
def set_(keyed: Map, key: Value, value: Value) -> Map:
    keyed.put(key, value)
    return keyed


@SET_METHODS.define
def add(keyed: Set, value: Value) -> Set:
    keyed.put(value, value)
    return keyed


@CURSOR_METHODS.define
def next_(cursor: Cursor) -> dict[str, Value]:
    for value in cursor.items:
        return {"value": value, "done": False}
    return {"value": UNDEFINED, "done": True}


def to_pairs(entries: Value) -> list[tuple[Value, Value]]:
    pairs = []
    for entry in _items(entries):
        if not isinstance(entry, list):
            raise type_error("Each entry must be an array of a key and a value")
        key, value, *_ = [*entry[:2], UNDEFINED, UNDEFINED]
        pairs.append((key, value))
    return pairs


def _items(source: Value) -> list[Value]:
    items = [] if is_nullish(source) else to_list(source)
    meter().work(len(items))
    return items


def _new_map(entries: Value) -> Map:
    return Map({identity(key): (key, value) for key, value in to_pairs(entries)})


def _new_set(items: Value) -> Set:
    return Set({identity(item): (item, item) for item in _items(items)})


MAP = Constructor("Map", lambda value: isinstance(value, Map), _new_map)
SET = Constructor("Set", lambda value: isinstance(value, Set), _new_set)
