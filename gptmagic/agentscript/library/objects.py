"""Object, Function and Error, the methods that every value has, and `structuredClone`."""

from collections.abc import Mapping

from gptmagic.agentscript.coercion import own_entries, to_index, to_list, to_string, type_of
from gptmagic.agentscript.library.collections import to_pairs
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    Constructor,
    Date,
    Error,
    FunctionValue,
    Instance,
    Keyed,
    Native,
    Table,
    Value,
    as_function,
    identity,
    is_nullish,
    is_primitive,
    type_error,
)

OBJECT_METHODS = Table(object)
GLOBALS = Table()
_STATICS = Table()
FUNCTION_METHODS = Table(FunctionValue)


def _entries(value: Value) -> list[tuple[str, Value]]:
    if is_nullish(value):
        raise type_error("Cannot convert undefined or null to object")
    return own_entries(value)


@_STATICS.define
def has_own(target: Value, key: Value) -> bool:
    if isinstance(target, list | str):
        index = to_index(key)
        return key == "length" or (index is not None and index < len(target))
    return isinstance(target, dict) and to_string(key) in target


OBJECT_METHODS.add("hasOwnProperty", has_own)
OBJECT_METHODS.add("toString", to_string)
OBJECT_METHODS.add("valueOf", lambda value: value)
_STATICS.add("keys", lambda value: [key for key, _ in _entries(value)])
_STATICS.add("values", lambda value: [item for _, item in _entries(value)])
_STATICS.add("entries", lambda value: [list(entry) for entry in _entries(value)])
_STATICS.add("fromEntries", lambda pairs: {to_string(key): item for key, item in to_pairs(pairs)})
_STATICS.add("freeze", lambda value: value)


@_STATICS.define
def is_(left: Value, right: Value) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        return repr(left) == repr(right)
    return identity(left) == identity(right)


@_STATICS.define
def assign(target: Value, *sources: Value) -> Value:
    if not isinstance(target, dict):
        raise type_error("The target of Object.assign must be a plain object")
    for source in sources:
        target.update(own_entries(source))
        meter().check_items(len(target))
    return target


@_STATICS.define
async def group_by(items: Value, callback: Value) -> dict[str, Value]:
    key_of = as_function(callback)
    groups: dict[str, list[Value]] = {}
    for index, item in enumerate(to_list(items)):
        groups.setdefault(to_string(await key_of(item, float(index))), []).append(item)
    return groups


class _Prototype(Instance):
    """Just enough for `Object.prototype.hasOwnProperty.call(...)` and its `toString`."""

    class_name = "Object"

    def properties(self) -> Mapping[str, Value]:
        return {"toString": Native("toString", _tag, object)}


def _tag(value: Value) -> str:
    if isinstance(value, Instance):
        return f"[object {value.class_name}]"
    kind = "null" if value is None else "array" if isinstance(value, list) else type_of(value)
    return f"[object {kind.title()}]"


OBJECT = Constructor(
    "Object",
    lambda value: not is_primitive(value),
    construct=lambda *_: {},
    statics={**_STATICS, "prototype": _Prototype()},
)
GLOBALS.add("structuredClone", lambda value: _clone(value, {}))


def _clone(value: Value, clones: dict[int, Value]) -> Value:
    if is_primitive(value) or isinstance(value, Error):
        return value
    if id(value) in clones:
        return clones[id(value)]
    meter().work(4)
    match value:
        case list():
            clones[id(value)] = []
            clones[id(value)] += [_clone(item, clones) for item in to_list(value)]
        case dict():
            clones[id(value)] = {}
            clones[id(value)] |= {key: _clone(item, clones) for key, item in own_entries(value)}
        case Keyed():
            clones[id(value)] = type(value)()
            for key, item in value.pairs():
                clones[id(value)].put(_clone(key, clones), _clone(item, clones))
        case Date():
            clones[id(value)] = Date(value.time)
        case _:
            raise type_error(f"A {value.class_name} could not be cloned")
    return clones[id(value)]


def _error_constructor(name: str) -> Constructor:
    def construct(message: Value, options: Value) -> Error:
        error = Error(name, "" if message is UNDEFINED else to_string(message))
        if isinstance(options, dict) and "cause" in options:
            error.details["cause"] = options["cause"]
        return error

    def recognizes(value: Value) -> bool:
        return isinstance(value, Error) and name in ("Error", value.class_name)

    return Constructor(name, recognizes, construct, construct)


ERRORS = {
    name: _error_constructor(name)
    for name in ("Error", "RangeError", "ReferenceError", "SyntaxError", "TypeError", "URIError")
}


@FUNCTION_METHODS.define
async def call(function: FunctionValue, this: Value, *args: Value) -> Value:
    return await function.invoke(this, args)


@FUNCTION_METHODS.define
async def apply(function: FunctionValue, this: Value, args: Value) -> Value:
    return await function.invoke(this, [] if is_nullish(args) else to_list(args))


@FUNCTION_METHODS.define
def bind(function: FunctionValue, this: Value, *first: Value) -> FunctionValue:
    return Native(function.name, lambda *rest: call(function, this, *first, *rest))
