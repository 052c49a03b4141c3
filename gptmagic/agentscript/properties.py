"""Reading and writing properties. These tables are all that a program can reach."""

from gptmagic.agentscript.coercion import to_index, to_string
from gptmagic.agentscript.library import METHODS
from gptmagic.agentscript.library.array import resize
from gptmagic.agentscript.library.objects import OBJECT_METHODS, has_own
from gptmagic.agentscript.library.regexp import RegExp
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    Error,
    Instance,
    Match,
    Value,
    is_nullish,
    is_primitive,
    type_error,
)


def get_property(target: Value, key: Value) -> Value:
    if isinstance(target, list | str):
        if key == "length":
            return float(len(target))
        if (index := to_index(key)) is not None:
            return target[index] if index < len(target) else UNDEFINED
    name = to_string(key)
    if isinstance(target, dict) and name in target:
        return target[name]
    if isinstance(target, Error | Match) and name in target.details:
        return target.details[name]
    if isinstance(target, Instance) and name in (own := target.properties()):
        return own[name]
    if is_nullish(target):
        raise type_error(f"Cannot read properties of {to_string(target)} (reading '{name}')")
    for kind in type(target).__mro__:
        if name in METHODS.get(kind, ()):
            return METHODS[kind][name]
    return OBJECT_METHODS.get(name, UNDEFINED)


def set_property(target: Value, key: Value, value: Value) -> None:
    if isinstance(target, list) and (index := to_index(key)) is not None:
        if index >= len(target):
            resize(target, float(index + 1))
        target[index] = value
        return
    name = to_string(key)
    if isinstance(target, Error) and name == "message":
        target.details[name] = value
    elif isinstance(target, dict):
        target[name] = value
        meter().check_items(len(target))
    elif isinstance(target, list) and name == "length":
        resize(target, value)
    elif isinstance(target, RegExp) and name == "lastIndex":
        target.last_index = to_index(value) or 0
    elif is_nullish(target):
        raise type_error(f"Cannot set properties of {to_string(target)} (setting '{name}')")
    elif not is_primitive(target):
        raise type_error(f"Cannot set '{name}': only plain objects take new properties")


def delete_property(target: Value, key: Value) -> None:
    if isinstance(target, dict):
        target.pop(to_string(key), None)
    elif is_nullish(target) or (isinstance(target, list) and has_own(target, key)):
        set_property(target, key, UNDEFINED)


def has_property(key: Value, target: Value) -> bool:
    """The `in` operator."""
    if is_primitive(target):
        raise type_error(f"Cannot use 'in' operator to search for '{to_string(key)}'")
    return has_own(target, key) or get_property(target, key) is not UNDEFINED
