"""String, and the global functions that escape text for a URL."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote, unquote

from gptmagic.agentscript.coercion import to_int32, to_integer, to_slice, to_string, truthy
from gptmagic.agentscript.library import array, regexp
from gptmagic.agentscript.library.regexp import Found, RegExp
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    WHITESPACE,
    Constructor,
    Cursor,
    Error,
    FunctionValue,
    Table,
    Thrown,
    Value,
    from_units,
    range_error,
    to_units,
    type_error,
)

METHODS = Table(str)
_STATICS = Table()
STRING = Constructor(
    "String", lambda _: False, None, lambda *args: to_string(args[0]) if args else "", _STATICS
)

_PLACEHOLDER = re.compile(r"(\$(?:[$&`']|[0-9]{1,2}|<\w+>))")
_UNRESERVED = "!'()*"


def _on_characters(change: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: to_units(change(from_units(text)))


METHODS.add("at", array.at)
METHODS.add("concat", lambda *parts: meter().join(map(to_string, parts)))
METHODS.add("slice", lambda text, start, end: text[to_slice(start, end, len(text))])
METHODS.add("trim", lambda text: text.strip(WHITESPACE))
METHODS.add("trimStart", lambda text: text.lstrip(WHITESPACE))
METHODS.add("trimEnd", lambda text: text.rstrip(WHITESPACE))
METHODS.add("toLowerCase", _on_characters(str.lower))
METHODS.add("toUpperCase", _on_characters(str.upper))
METHODS.add("toLocaleLowerCase", _on_characters(str.lower))
METHODS.add("toLocaleUpperCase", _on_characters(str.upper))
_STATICS.add("fromCharCode", lambda *codes: "".join(chr(to_int32(c) & 0xFFFF) for c in codes))


@_STATICS.define
def from_code_point(*codes: Value) -> str:
    try:
        return to_units("".join(chr(to_int32(code)) for code in codes))
    except ValueError:
        raise range_error("Invalid code point") from None


def _clamp(position: Value, text: str, default: int = 0) -> int:
    return max(0, min(to_integer(position, default), len(text)))


@METHODS.define
def char_at(text: str, position: Value) -> str:
    index = to_integer(position)
    return text[index] if 0 <= index < len(text) else ""


@METHODS.define
def char_code_at(text: str, position: Value) -> float:
    return ord(unit) if (unit := char_at(text, position)) else math.nan


@METHODS.define
def code_point_at(text: str, position: Value) -> Value:
    index = to_integer(position)
    return ord(from_units(text[index : index + 2])[0]) if 0 <= index < len(text) else UNDEFINED


@METHODS.define
def substring(text: str, start: Value, end: Value) -> str:
    low, high = sorted([_clamp(start, text), _clamp(end, text, len(text))])
    return text[low:high]


@METHODS.define
def substr(text: str, start: Value, length: Value) -> str:
    return text[to_integer(start) :][: _clamp(length, text, len(text))]


@METHODS.define
def index_of(text: str, part: Value, start: Value) -> int:
    return text.find(to_string(part), _clamp(start, text))


@METHODS.define
def last_index_of(text: str, part: Value, start: Value) -> int:
    wanted = to_string(part)
    return text.rfind(wanted, 0, _clamp(start, text, len(text)) + len(wanted))


@METHODS.define
def includes(text: str, part: Value, start: Value) -> bool:
    return index_of(text, part, start) >= 0


@METHODS.define
def starts_with(text: str, part: Value, start: Value) -> bool:
    return text.startswith(to_string(part), _clamp(start, text))


@METHODS.define
def ends_with(text: str, part: Value, end: Value) -> bool:
    return text.endswith(to_string(part), 0, _clamp(end, text, len(text)))


@METHODS.define
def repeat(text: str, count: Value) -> str:
    if (times := to_integer(count)) < 0 or count == math.inf:
        raise range_error(f"Invalid count value: {to_string(count)}")
    meter().reserve_text(len(text) * times)
    return text * times


def _padding(text: str, length: Value, filler: Value) -> str:
    unit = " " if filler is UNDEFINED else to_string(filler)
    missing = max(to_integer(length) - len(text), 0)
    return repeat(unit, float(missing // len(unit) + 1))[:missing] if unit else ""


METHODS.add("padStart", lambda text, length, filler: _padding(text, length, filler) + text)
METHODS.add("padEnd", lambda text, length, filler: text + _padding(text, length, filler))


@METHODS.define
def normalize(text: str, form: Value) -> str:
    meter().work(len(text) // 16)
    try:
        name: Value = "NFC" if form is UNDEFINED else to_string(form)
        return to_units(unicodedata.normalize(name, from_units(text)))
    except ValueError:
        raise range_error("The normalization form should be one of NFC, NFD, NFKC, NFKD.") from None


@METHODS.define
def locale_compare(text: str, other: Value, _locale: Value, options: Value) -> int:
    settings = options if isinstance(options, dict) else {}
    levels = {"base": 1, "accent": 2}.get(to_string(settings.get("sensitivity")), 3)
    numeric = truthy(settings.get("numeric"))
    left, right = (_collation(side, numeric)[:levels] for side in (text, to_string(other)))
    return (left > right) - (left < right)


def _collation(text: str, numeric: bool) -> tuple[object, ...]:
    """English order: by letters, then by accents, then with lower case first."""
    meter().reserve_items(len(text))
    decomposed = unicodedata.normalize("NFD", text)
    bare = re.sub("[\u0300-\u036f]", "", decomposed).casefold()
    pieces = re.findall("[0-9]+|." if numeric else ".", bare, re.DOTALL)
    letters = [(p.isalpha(), p.isdigit(), len(p.lstrip("0")), p.lstrip("0")) for p in pieces]
    return letters, decomposed.casefold(), decomposed.swapcase()


@METHODS.define
def split(text: str, separator: Value, limit: Value) -> list[Value]:
    if separator is UNDEFINED:
        pieces: list[Value] = [text]
    elif isinstance(separator, RegExp):
        pieces = meter().collect(separator.split(text))
    elif divider := to_string(separator):
        meter().reserve_items(text.count(divider) + 1)
        pieces = [*text.split(divider)]
    else:
        pieces = meter().collect(text)
    return pieces if limit is UNDEFINED else pieces[: to_int32(limit) & 0xFFFF_FFFF]


@METHODS.define
def match(text: str, pattern: Value) -> Value:
    expression = regexp.construct(pattern, UNDEFINED)
    if "g" not in expression.flags:
        return regexp.exec_(expression, text)
    return meter().collect(found.groups[0] for found in expression.find_all(text)) or None


@METHODS.define
def match_all(text: str, pattern: Value) -> Cursor:
    expression = pattern if isinstance(pattern, RegExp) else regexp.construct(pattern, "g")
    _require_global(expression, "matchAll")
    return Cursor(found.to_array(text) for found in expression.find_all(text))


@METHODS.define
def search(text: str, pattern: Value) -> int:
    found = next(regexp.construct(pattern, UNDEFINED).find_all(text), None)
    return found.start if found else -1


def _require_global(expression: RegExp, method: str) -> None:
    if "g" not in expression.flags:
        raise type_error(f"{method} must be called with a global RegExp")


async def _replace(text: str, pattern: Value, replacement: Value, *, every: bool) -> str:
    if isinstance(pattern, RegExp):
        if every:
            _require_global(pattern, "replaceAll")
        matches, every = pattern.find_all(text), "g" in pattern.flags
    else:
        matches = _occurrences(text, to_string(pattern))
    pieces, position, length = [], 0, 0
    for found in matches:
        inserted = await _replacement(replacement, found, text)
        pieces += [text[position : found.start], inserted]
        position = found.end
        meter().check_text(length := length + len(inserted))
        if not every:
            break
    return meter().join([*pieces, text[position:]])


METHODS.add("replace", partial(_replace, every=False))
METHODS.add("replaceAll", partial(_replace, every=True))


def _occurrences(text: str, part: str) -> Iterator[Found]:
    start = text.find(part)
    while start >= 0:
        meter().work(2)
        yield Found(start, start + len(part), [part], {})
        start = text.find(part, start + max(len(part), 1))


async def _replacement(replacement: Value, found: Found, text: str) -> str:
    if isinstance(replacement, FunctionValue):
        named = [found.named] if found.named else []
        return to_string(await replacement(*found.groups, float(found.start), text, *named))
    if "$" not in (template := to_string(replacement)):
        return template
    meter().reserve_items(template.count("$"))
    parts = enumerate(_PLACEHOLDER.split(template))
    return meter().join(_expand(part, found, text) if i % 2 else part for i, part in parts)


def _expand(placeholder: str, found: Found, text: str) -> str:
    match name := placeholder[1:]:
        case "$":
            return "$"
        case "&":
            return text[found.start : found.end]
        case "`":
            return text[: found.start]
        case "'":
            return text[found.end :]
    if name.startswith("<"):
        return _group_text(found.named.get(name[1:-1])) if found.named else placeholder
    for number, rest in ((name, ""), (name[0], name[1:])):
        if 0 < int(number) < len(found.groups):
            return _group_text(found.groups[int(number)]) + rest
    return placeholder


def _group_text(group: Value) -> str:
    return group if isinstance(group, str) else ""


def _malformed_uri() -> Thrown:
    return Thrown(Error("URIError", "URI malformed"))


def _encode_uri(value: Value, *, safe: str) -> str:
    text = to_string(value)
    meter().work(len(text))
    try:
        return quote(from_units(text), safe)
    except UnicodeError:
        raise _malformed_uri() from None


def _decode_uri(value: Value) -> str:
    text = to_string(value)
    meter().work(len(text))
    if re.search("%(?![0-9a-fA-F]{2})", text):
        raise _malformed_uri()
    try:
        return to_units(unquote(text, errors="strict"))
    except UnicodeError:
        raise _malformed_uri() from None


GLOBALS = Table()
GLOBALS.add("encodeURIComponent", partial(_encode_uri, safe=_UNRESERVED))
GLOBALS.add("encodeURI", partial(_encode_uri, safe=_UNRESERVED + "#$&+,/:;=?@"))
GLOBALS.add("decodeURIComponent", _decode_uri)
