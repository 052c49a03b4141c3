"""The built-in objects and methods, in a module for each family of types."""

import math
from collections.abc import Callable

from gptmagic.agentscript.library import (
    array,
    collections,
    console,
    date,
    json,
    number,
    objects,
    promise,
    regexp,
    string,
)
from gptmagic.agentscript.scheduler import Promise
from gptmagic.agentscript.values import (
    UNDEFINED,
    Cursor,
    Date,
    FunctionValue,
    Keyed,
    Map,
    Set,
    Table,
    Value,
)

METHODS: dict[type, Table] = {
    list: array.METHODS,
    str: string.METHODS,
    float: number.METHODS,
    Cursor: collections.CURSOR_METHODS,
    Date: date.METHODS,
    FunctionValue: objects.FUNCTION_METHODS,
    Keyed: collections.SHARED_METHODS,
    Map: collections.MAP_METHODS,
    Set: collections.SET_METHODS,
    Promise: promise.METHODS,
    regexp.RegExp: regexp.METHODS,
}


def make_globals(log: Callable[[str], None], draw: date.Draw) -> dict[str, Value]:
    """The globals of one run. What a program can change is made anew."""
    return {
        "undefined": UNDEFINED,
        "NaN": math.nan,
        "Infinity": math.inf,
        "console": console.make_console(log),
        "Date": date.make_date(draw),
        "JSON": dict(json.FUNCTIONS),
        "Math": number.make_math(draw),
        "Array": array.ARRAY,
        "Boolean": number.BOOLEAN,
        "Map": collections.MAP,
        "Number": number.NUMBER,
        "Object": objects.OBJECT,
        "Promise": promise.PROMISE,
        "RegExp": regexp.REGEXP,
        "Set": collections.SET,
        "String": string.STRING,
        **objects.ERRORS,
        **number.GLOBALS,
        **objects.GLOBALS,
        **string.GLOBALS,
    }
