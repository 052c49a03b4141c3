"""Math."""

import math
import random
from collections.abc import Callable

from gptmagic.agentscript.coercion import to_number
from gptmagic.agentscript.library.date import Draw
from gptmagic.agentscript.operators import BINARY
from gptmagic.agentscript.values import Native, Table, Value

_CONSTANTS = {
    "E": math.e,
    "LN2": math.log(2),
    "LN10": math.log(10),
    "LOG2E": math.log2(math.e),
    "LOG10E": math.log10(math.e),
    "PI": math.pi,
    "SQRT1_2": math.sqrt(0.5),
    "SQRT2": math.sqrt(2),
}


def _real(apply: Callable[[float], float]) -> Callable[[Value], float]:
    """Where Python raises, JavaScript answers NaN or an infinity."""

    def total(value: Value) -> float:
        number = to_number(value)
        try:
            return apply(number)
        except OverflowError:
            return math.copysign(math.inf, apply(math.copysign(1, number)))
        except ValueError:
            return -math.inf if number == 0 else math.nan

    return total


def _whole(rounding: Callable[[float], int]) -> Callable[[Value], float]:
    return _real(lambda n: math.copysign(rounding(n), n) if math.isfinite(n) else n)


def _extreme(choose: Callable[..., float], of_nothing: float) -> Callable[..., float]:
    def extreme(*values: Value) -> float:
        numbers = [to_number(value) for value in values]
        if any(map(math.isnan, numbers)):
            return math.nan
        return choose(numbers, default=of_nothing, key=lambda n: (n, math.copysign(1, n)))

    return extreme


_FUNCTIONS = Table()
for _function in (
    *(math.sqrt, math.cbrt, math.exp, math.log, math.log2, math.log10),
    *(math.sin, math.cos, math.tan, math.asin, math.acos, math.atan),
    *(math.sinh, math.cosh, math.tanh),
):
    _FUNCTIONS.add(_function.__name__, _real(_function))
_FUNCTIONS.add("abs", _real(abs))
_FUNCTIONS.add("sign", _real(lambda n: math.copysign(1, n) if abs(n) > 0 else n))
_FUNCTIONS.add("floor", _whole(math.floor))
_FUNCTIONS.add("ceil", _whole(math.ceil))
_FUNCTIONS.add("trunc", _whole(math.trunc))
_FUNCTIONS.add("round", _whole(lambda n: math.floor(n) + (n - math.floor(n) >= 0.5)))
_FUNCTIONS.add("min", _extreme(min, math.inf))
_FUNCTIONS.add("max", _extreme(max, -math.inf))
_FUNCTIONS.add("pow", BINARY["**"])
_FUNCTIONS.add("atan2", lambda y, x: math.atan2(to_number(y), to_number(x)))
_FUNCTIONS.add("hypot", lambda *values: math.hypot(*map(to_number, values)))


def make_math(draw: Draw) -> dict[str, Value]:
    return {**_CONSTANTS, **_FUNCTIONS, "random": Native("random", lambda: draw(random.random))}
