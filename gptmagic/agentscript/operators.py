"""JavaScript's operators, apart from those that decide whether to evaluate an operand."""

import math
import operator
from collections.abc import Callable

from gptmagic.agentscript.coercion import (
    to_int32,
    to_number,
    to_primitive,
    to_string,
    truthy,
    type_of,
    wrap_int32,
)
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    Constructor,
    Date,
    FunctionValue,
    Value,
    is_nullish,
    is_primitive,
    type_error,
)

Operator = Callable[[Value, Value], Value]


def strictly_equal(left: Value, right: Value) -> bool:
    if isinstance(left, str | float):
        return type(left) is type(right) and bool(left == right)
    return left is right


def _loosely_equal(left: Value, right: Value) -> bool:
    if is_nullish(left) or is_nullish(right):
        return is_nullish(left) and is_nullish(right)
    if not is_primitive(left) and not is_primitive(right):
        return left is right
    left, right = to_primitive(left), to_primitive(right)
    if isinstance(left, str) and isinstance(right, str):
        return left == right
    return to_number(left) == to_number(right)


def _add(left: Value, right: Value) -> Value:
    if type(left) is float and type(right) is float:
        return left + right
    left, right = to_primitive(left), to_primitive(right)
    if not isinstance(left, str) and not isinstance(right, str):
        return to_number(left) + to_number(right)
    return meter().concatenate(to_string(left), to_string(right))


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _remainder(left: float, right: float) -> float:
    return math.fmod(left, right) if right and math.isfinite(left) else math.nan


def power(base: float, exponent: float) -> float:
    if abs(base) == 1 and not math.isfinite(exponent):
        return math.nan
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


def _instance_of(value: Value, kind: Value) -> bool:
    if not isinstance(kind, FunctionValue):
        raise type_error("Right-hand side of 'instanceof' is not callable")
    return isinstance(kind, Constructor) and kind.recognizes(value)


def _arithmetic(apply: Callable[[float, float], float]) -> Operator:
    return lambda left, right: apply(to_number(left), to_number(right))


def _bitwise(apply: Callable[[int, int], int]) -> Operator:
    return lambda left, right: float(apply(to_int32(left), to_int32(right)))


def _comparison(holds: Operator) -> Operator:
    def compare(left: Value, right: Value) -> Value:
        if type(left) is float and type(right) is float:
            return holds(left, right)
        left, right = (x.time if isinstance(x, Date) else to_primitive(x) for x in (left, right))
        if isinstance(left, str) and isinstance(right, str):
            return holds(left, right)
        return holds(to_number(left), to_number(right))

    return compare


BINARY: dict[str, Operator] = {
    "+": _add,
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(_divide),
    "%": _arithmetic(_remainder),
    "**": _arithmetic(power),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda bits, count: wrap_int32(bits << count % 32)),
    ">>": _bitwise(lambda bits, count: bits >> count % 32),
    ">>>": _bitwise(lambda bits, count: (bits & 0xFFFF_FFFF) >> count % 32),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "===": strictly_equal,
    "!==": lambda left, right: not strictly_equal(left, right),
    "==": _loosely_equal,
    "!=": lambda left, right: not _loosely_equal(left, right),
    "instanceof": _instance_of,
}

UNARY: dict[str, Callable[[Value], Value]] = {
    "!": lambda value: not truthy(value),
    "-": lambda value: -to_number(value),
    "+": to_number,
    "~": lambda value: float(~to_int32(value)),
    "typeof": type_of,
    "void": lambda _: UNDEFINED,
}

# Whether the left operand is already the answer.
SHORT_CIRCUITS: dict[str, Callable[[Value], bool]] = {
    "&&": lambda left: not truthy(left),
    "||": truthy,
    "??": lambda left: not is_nullish(left),
}
