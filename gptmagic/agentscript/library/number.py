"""Number, Boolean and Math."""

import math
import random
import sys
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import takewhile

from gptmagic.agentscript.coercion import (
    DECIMAL,
    format_number,
    to_int32,
    to_integer,
    to_number,
    to_string,
    truthy,
)
from gptmagic.agentscript.library.date import Draw
from gptmagic.agentscript.operators import BINARY
from gptmagic.agentscript.values import (
    UNDEFINED,
    WHITESPACE,
    Constructor,
    Native,
    Table,
    Value,
    range_error,
)

METHODS = Table(float)
GLOBALS = Table()

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_CURRENCY_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_EXACT = Context(prec=1100, rounding=ROUND_HALF_UP)


GLOBALS.add("isNaN", lambda value: math.isnan(to_number(value)))
GLOBALS.add("isFinite", lambda value: math.isfinite(to_number(value)))


@GLOBALS.define
def parse_float(value: Value) -> float:
    found = DECIMAL.match(to_string(value).lstrip(WHITESPACE))
    return float(found[0]) if found else math.nan


@GLOBALS.define
def parse_int(value: Value, radix: Value) -> float:
    text, base = to_string(value).lstrip(WHITESPACE)[:1100].lower(), to_int32(radix)
    sign = -1.0 if text.startswith("-") else 1.0
    text = text[1:] if text.startswith(("+", "-")) else text
    if base in (0, 16) and text.startswith("0x"):
        text, base = text[2:], 16
    base = base or 10
    digits = "".join(takewhile(lambda digit: digit in _DIGITS[:base], text))
    return sign * float(Decimal(int(digits, base))) if digits and 2 <= base <= 36 else math.nan


def _is_number_that(test: Callable[[float], bool]) -> Callable[[Value], bool]:
    return lambda value: isinstance(value, float) and test(value)


_TESTS = Table()
_TESTS.add("isNaN", _is_number_that(math.isnan))
_TESTS.add("isFinite", _is_number_that(math.isfinite))
_TESTS.add("isInteger", _is_number_that(float.is_integer))
_TESTS.add("isSafeInteger", _is_number_that(lambda n: n.is_integer() and abs(n) < 2**53))

BOOLEAN = Constructor("Boolean", lambda _: False, convert=truthy)
NUMBER = Constructor(
    "Number",
    lambda _: False,
    convert=lambda *args: to_number(args[0]) if args else 0,
    statics={
        **GLOBALS,
        **_TESTS,
        "EPSILON": sys.float_info.epsilon,
        "MAX_SAFE_INTEGER": 2.0**53 - 1,
        "MIN_SAFE_INTEGER": 1 - 2.0**53,
        "MAX_VALUE": sys.float_info.max,
        "MIN_VALUE": 5e-324,
        "POSITIVE_INFINITY": math.inf,
        "NEGATIVE_INFINITY": -math.inf,
        "NaN": math.nan,
    },
)


def _count(value: Value, low: int, high: int, default: int = 0) -> int:
    if not low <= (count := to_integer(value, default)) <= high:
        raise range_error(f"The argument must be between {low} and {high}")
    return count


def _round(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), context=_EXACT)


def _significant(number: float, digits: int) -> Decimal:
    rounded = Context(prec=digits, rounding=ROUND_HALF_UP).create_decimal(number or 0.0)
    return _round(rounded, digits - 1 - rounded.adjusted())


@METHODS.define
def to_fixed(number: float, digits: Value) -> str:
    places = _count(digits, 0, 100)
    return f"{_round(Decimal(number or 0), places):f}" if abs(number) < 1e21 else to_string(number)


@METHODS.define
def to_precision(number: float, precision: Value) -> str:
    if precision is UNDEFINED or not math.isfinite(number):
        return format_number(number)
    rounded = _significant(number, digits := _count(precision, 1, 100))
    return format(rounded, "f" if not number or -7 < rounded.adjusted() < digits else "e")


@METHODS.define
def to_exponential(number: float, digits: Value) -> str:
    if not math.isfinite(number):
        return format_number(number)
    if digits is UNDEFINED:
        return f"{Decimal(repr(number or 0)).normalize():e}"
    places = _count(digits, 0, 100)
    return f"{_significant(number, places + 1):e}" if number else f"{0:.{places}f}e+0"


def _in_radix(number: float, radix: Value) -> str:
    base = _count(radix, 2, 36, default=10)
    if base == 10 or not math.isfinite(number):
        return format_number(number)
    whole, fraction = int(abs(number)), abs(number) % 1
    text = ""
    while whole or not text:
        whole, digit = divmod(whole, base)
        text = _DIGITS[digit] + text
    text += "." if fraction else ""
    precision = math.ulp(number) / 2
    while fraction > precision:
        place, fraction = divmod(fraction * base, 1)
        text += _DIGITS[int(place)]
        precision *= base
    return f"-{text}" if number < 0 else text


METHODS.add("toString", _in_radix)


@METHODS.define
def to_locale_string(number: float, _locale: Value, options: Value) -> str:
    """Always in the style of en-US."""
    if not math.isfinite(number):
        return format_number(number).replace("Infinity", "∞")
    settings = options if isinstance(options, dict) else {}
    amount, layout, fewest, most = Decimal(repr(abs(number))), "{}", 0, 3
    if settings.get("style") == "percent":
        amount, layout, most = amount * 100, "{}%", 0
    sign = "-" if math.copysign(1, number) < 0 else ""
    if settings.get("style") == "currency":
        code = to_string(settings.get("currency")).upper()
        sign += _CURRENCY_SIGNS.get(code, f"{code}\xa0")
        fewest = most = 0 if code == "JPY" else 2
    fewest = _count(settings.get("minimumFractionDigits", UNDEFINED), 0, 20, fewest)
    most = _count(settings.get("maximumFractionDigits", UNDEFINED), 0, 20, max(most, fewest))
    whole, _, fraction = f"{_round(amount, most):,f}".partition(".")
    fraction = fraction.rstrip("0").ljust(min(fewest, most), "0")
    return sign + layout.format(f"{whole}.{fraction}".removesuffix("."))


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
