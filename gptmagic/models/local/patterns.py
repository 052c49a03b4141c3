"""Rewrites a regular expression in the few forms that llama.cpp's grammars have.

llama.cpp takes any text for a pattern that is unanchored or has an escape of a class. It also
matches the JSON between the quotes, and not the string which that JSON spells.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from re import _parser  # type: ignore[attr-defined]
from typing import Any

# llama.cpp refuses a whole grammar that repeats one part 2,000 times.
MOST_REPEATS = 1000

_Ranges = list[tuple[int, int]]  # of code points, with both ends included
_Item = tuple[Any, Any]  # an operation of Python's parser, and its argument

_EVERYTHING = [(0, sys.maxunicode)]
_NEEDS_ESCAPE = [(0, 0x1F), (0x22, 0x22), (0x5C, 0x5C)]
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "\n": "n", "\r": "r", "\t": "t"}
_ASCII_CLASSES = {
    "DIGIT": [(0x30, 0x39)],
    "SPACE": [(0x09, 0x0D), (0x20, 0x20)],
    "WORD": [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)],
}
# Whole blocks of scripts, since the exact letters are hundreds of ranges in a tool's prompt.
_OTHER_LETTERS = [(0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0x1FFC), (0x3041, 0xD7A3)]
_LARGEST_FOLDED = 2000
# pydantic's pattern for a `Decimal` starts so, and lacks the `$` of one alternative.
_DECIMAL = "^(?!^[-+.]*$)"
# What JSON Schema and pydantic's engine spell otherwise than Python does.
_FOREIGN = re.compile(r"\\p\{\w+\}|\\p\w|\\.|\(\?<(?=\w)|\[:\w+:\]|--|\[\[(?!:)")
_IN_PYTHON = {
    r"\z": r"\Z",
    "(?<": "(?P<",
    "--": r"-\-",
    "[[": r"[\[",
    "[:alpha:]": "A-Za-z",
    "[:alnum:]": "0-9A-Za-z",
    "[:digit:]": "0-9",
    "[:xdigit:]": "0-9A-Fa-f",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:space:]": r"\s",
}
_UNREADABLE = re.compile(r"\[:\w+:\]|&&|~~")
_LETTERS = re.compile(r"\\p\{?L")


def simplified(pattern: str, *, as_json: bool) -> str | None:
    """An anchored form of `pattern`, for a string's JSON or its value. `None` if it is unreadable.

    What no grammar can check, such as a lookahead, is left out, and the rest still holds.
    """
    source = _FOREIGN.sub(lambda found: _in_python(found[0]), pattern)
    if _UNREADABLE.search(source):
        return None
    try:
        tree = _parser.parse(source)
        is_open = not pattern.startswith(_DECIMAL)
        return f"^{_Writer(tree.state.flags, as_json).sequence(tree, is_open, is_open)}$"
    except (re.error, OverflowError, RecursionError, _Unmatchable):
        return None


def _in_python(piece: str) -> str:
    return r"\w" if _LETTERS.match(piece) else _IN_PYTHON.get(piece, piece)


class _Unmatchable(Exception):
    pass


@dataclass(frozen=True)
class _Writer:
    flags: int
    as_json: bool

    def sequence(self, tree: Iterable[_Item], opens: bool = False, closes: bool = False) -> str:
        """If it `opens` or `closes` the match, any text may stand there, but for an anchor."""
        items = [item for item in tree if not _only_looks(item)]
        if not items:
            return self._any_text if opens or closes else ""
        last = len(items) - 1
        return "".join(
            self._item(item, opens and at == 0, closes and at == last)
            for at, item in enumerate(items)
        )

    @property
    def _any_text(self) -> str:
        return f"{self._one_of(_EVERYTHING)}*"

    def _item(self, item: _Item, opens: bool, closes: bool) -> str:
        operation, argument = item
        written = ""
        match operation.name:
            case "BRANCH":
                return f"({'|'.join(self.sequence(each, opens, closes) for each in argument[1])})"
            case "SUBPATTERN":
                _, added, removed, inner = argument
                writer = replace(self, flags=(self.flags | added) & ~removed)
                return writer.sequence(inner, opens, closes)
            case "ATOMIC_GROUP":
                return self.sequence(argument, opens, closes)
            case "AT":
                is_start = "BEGINNING" in argument.name
                opens, closes = opens and not is_start, closes and is_start
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                written = self._repeat(*argument)
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                written = self._one_of(self._characters(item))
            case _:  # such as a backreference
                written = self._any_text
        return self._any_text * opens + written + self._any_text * closes

    def _repeat(self, least: int, most: int, inner: Iterable[_Item]) -> str:
        if not (most and (written := self.sequence(inner))):
            return ""
        is_one = re.fullmatch(r"\w|\[[^\]]*\]", written)
        bounds = f"{{{min(least, MOST_REPEATS)},{most if most <= MOST_REPEATS else ''}}}"
        short = {"{0,}": "*", "{1,}": "+", "{0,1}": "?", f"{{{least},{least}}}": f"{{{least}}}"}
        return (written if is_one else f"({written})") + short.get(bounds, bounds)

    def _characters(self, item: _Item) -> _Ranges:
        operation, argument = item
        match operation.name:
            case "ANY":
                return _EVERYTHING if self.flags & re.DOTALL else _all_but([(0x0A, 0x0A)])
            case "LITERAL":
                return self._in_any_case(argument, argument)
            case "NOT_LITERAL":
                return _all_but(self._in_any_case(argument, argument))
            case "RANGE":
                return self._in_any_case(*argument)
            case "CATEGORY":
                name = argument.name.rpartition("_")[2]
                has_scripts = name == "WORD" and not self.flags & re.ASCII
                ranges = _ASCII_CLASSES[name] + _OTHER_LETTERS * has_scripts
                return _all_but(ranges) if "_NOT_" in argument.name else ranges
        members = [member for member in argument if member[0].name != "NEGATE"]
        ranges = [each for member in members for each in self._characters(member)]
        return ranges if len(members) == len(argument) else _all_but(ranges)

    def _in_any_case(self, first: int, last: int) -> _Ranges:
        if not self.flags & re.IGNORECASE or last - first > _LARGEST_FOLDED:
            return [(first, last)]
        others = (chr(code).swapcase() for code in range(first, last + 1))
        return [(first, last), *((ord(other), ord(other)) for other in others if len(other) == 1)]

    def _one_of(self, ranges: _Ranges) -> str:
        plain = _all_but(_all_but(ranges) + _NEEDS_ESCAPE * self.as_json)
        options = [_class(plain)] if plain else []
        if self.as_json:
            options += _escapes(ranges, is_needed=not plain)
        if not options:
            raise _Unmatchable
        return options[0] if options == [_class(plain)] else f"({'|'.join(options)})"


def _only_looks(item: _Item) -> bool:
    operation, argument = item
    return operation.name.startswith("ASSERT") or (
        operation.name == "AT" and "BOUNDARY" in argument.name
    )


def _escapes(ranges: _Ranges, *, is_needed: bool) -> Iterator[str]:
    """JSON's escapes for those of `ranges` that have a short one, or else for the first."""
    letters = [
        (ord(letter), ord(letter))
        for character, letter in _SHORT_ESCAPES.items()
        if any(first <= ord(character) <= last for first, last in ranges)
    ]
    if letters:
        yield rf"[\x5C]{_class(_all_but(_all_but(letters)))}"
    elif is_needed and ranges:
        yield rf"[\x5C]{json.dumps(chr(ranges[0][0]))[2:-1]}"


def _all_but(ranges: _Ranges) -> _Ranges:
    """The other code points, as sorted ranges that do not touch."""
    others, start = [], 0
    for first, last in sorted(ranges):
        if first > start:
            others.append((start, first - 1))
        start = max(start, last + 1)
    return [*others, (start, sys.maxunicode)] if start <= sys.maxunicode else others


def _class(ranges: _Ranges) -> str:
    excluded = _all_but(ranges)
    is_negated = bool(excluded) and excluded[-1][1] < sys.maxunicode
    listed = "".join(
        _character(first) if first == last else f"{_character(first)}-{_character(last)}"
        for first, last in (excluded if is_negated else ranges)
    )
    # Outside a class, llama.cpp would repeat only the last byte of a character.
    is_bare = not is_negated and re.fullmatch("[0-9A-Za-z]", listed)
    return listed if is_bare else f"[{'^' * is_negated}{listed}]"


def _character(code: int) -> str:
    character = chr(code)
    if character.isprintable() and character not in '"[\\]^-':
        return character
    return rf"\x{code:02X}" if code < 0x80 else rf"\U{code:08X}"
