"""RegExp, and the translation of its patterns to those of the `regex` package."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import regex

from gptmagic.agentscript.coercion import to_string
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.values import (
    UNDEFINED,
    WHITESPACE,
    Constructor,
    Instance,
    Match,
    Table,
    Value,
    from_units,
    syntax_error,
    to_units,
)
from gptmagic.errors import LimitError

_FLAGS = {
    "g": "global",
    "i": "ignoreCase",
    "m": "multiline",
    "s": "dotAll",
    "u": "unicode",
    "y": "sticky",
}
_MAX_SIZE = 20_000

_ESCAPE = r"\\(?:[pP]\{[\w=]+\}|u\{\w+\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|c[a-zA-Z]|k<\w+>|.)"
_TOKEN = regex.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\((?:\?(?:[:=!]|<[=!]|<\w+>))?|\{{\d+(?:,\d*)?\}}|.",
    regex.DOTALL,
)
_CLASS_TOKEN = regex.compile(rf"{_ESCAPE}|.", regex.DOTALL)
_LINE_END = r"\n\r\u2028\u2029"
_WORD = "[A-Za-z0-9_]"
_CLASSES = {"d": "0-9", "w": _WORD[1:-1], "s": WHITESPACE}
_BOUNDARIES = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}


class Found(NamedTuple):
    """One match. `groups` starts with the whole of it."""

    start: int
    end: int
    groups: list[Value]
    named: dict[str, Value]

    def to_array(self, text: str) -> Match:
        array = Match(self.groups)
        array.details = {
            "index": float(self.start),
            "input": text,
            "groups": self.named or UNDEFINED,
        }
        return array


class RegExp(Instance):
    class_name = "RegExp"

    def __init__(self, source: str, flags: str) -> None:
        if not _FLAGS.keys() >= set(flags) or len(set(flags)) < len(flags):
            raise syntax_error(f"Invalid regular expression flags '{flags}'")
        self.source = source or "(?:)"
        self.flags = "".join(sorted(flags))
        self.last_index = 0
        try:
            compile_pattern(self.source, self.flags)
        except (regex.error, ValueError) as error:
            raise syntax_error(f"Invalid regular expression: {self}: {error}") from None

    def __str__(self) -> str:
        return f"/{self.source}/{self.flags}"

    def properties(self) -> Mapping[str, Value]:
        own = {"source": self.source, "flags": self.flags, "lastIndex": float(self.last_index)}
        return own | {name: flag in self.flags for flag, name in _FLAGS.items()}

    def find_all(self, text: str, start: int = 0) -> Iterator[Found]:
        # With the `u` flag the search is in whole characters, and its positions are turned back.
        subject = from_units(text) if "u" in self.flags else text
        has_pairs = len(subject) < len(text)
        position = len(from_units(text[:start])) if has_pairs else start
        while position <= len(subject) and (match := self._search(subject, position)):
            begin = len(to_units(subject[: match.start()])) if has_pairs else match.start()
            groups = [_captured(match[index]) for index in range(len(match))]
            named = {name: groups[index] for name, index in match.re.groupindex.items()}
            yield Found(begin, begin + len(groups[0]), groups, named)
            position = max(match.end(), match.start() + 1)

    def _search(self, subject: str, position: int) -> regex.Match[str] | None:
        limits, pattern = meter().limits, compile_pattern(self.source, self.flags)
        meter().work(4)
        meter().check_time()
        find = pattern.match if "y" in self.flags else pattern.search
        try:
            return find(subject, position, timeout=limits.regex_seconds)
        except (TimeoutError, MemoryError):
            raise limits.exceeded("regex_seconds", "A regular expression's time") from None

    def split(self, text: str) -> Iterator[Value]:
        position = 0
        for found in self.find_all(text):
            if not text:
                return
            if position < found.end and found.start < len(text):
                yield text[position : found.start]
                yield from found.groups[1:]
                position = found.end
        yield text[position:]


def _captured(text: str | None) -> Value:
    if text is None:
        return UNDEFINED
    meter().reserve_text(len(text))
    return to_units(text)


def construct(pattern: Value, flags: Value) -> RegExp:
    if isinstance(pattern, RegExp):
        return RegExp(pattern.source, pattern.flags if flags is UNDEFINED else to_string(flags))
    return RegExp(*("" if part is UNDEFINED else to_string(part) for part in (pattern, flags)))


REGEXP = Constructor("RegExp", lambda value: isinstance(value, RegExp), construct, construct)
METHODS = Table(RegExp)


@METHODS.define
def exec_(expression: RegExp, value: Value) -> Match | None:
    text = to_string(value)
    remembers = "g" in expression.flags or "y" in expression.flags
    found = next(expression.find_all(text, expression.last_index if remembers else 0), None)
    if remembers:
        expression.last_index = found.end if found else 0
    return found.to_array(text) if found else None


METHODS.add("test", lambda expression, value: exec_(expression, value) is not None)


@lru_cache(maxsize=32)
def compile_pattern(source: str, flags: str) -> regex.Pattern[str]:
    """Raises `regex.error` for a pattern that is not valid."""
    _check_size(len(source))
    tokens = _TOKEN.findall(from_units(source) if "u" in flags else source)
    _check_repeats(tokens)
    special = {
        ".": "(?s:.)" if "s" in flags else f"[^{_LINE_END}]",
        "^": f"(?<![^{_LINE_END}])" if "m" in flags else r"\A",
        "$": f"(?![^{_LINE_END}])" if "m" in flags else r"\Z",
        "[]": "(?!)",
        "[^]": "(?s:.)",
        "{": r"\{",
        **_BOUNDARIES,
    }
    translated = "".join(special.get(token) or _translate(token) for token in tokens)
    options = regex.VERSION1 | (regex.IGNORECASE if "i" in flags else 0)
    return regex.compile(f"(?-f){translated}", options, cache_pattern=False)


def _translate(token: str) -> str:
    if token.startswith("[") and len(token) > 1:
        negation = "^" if token[1] == "^" else ""
        members = _CLASS_TOKEN.findall(token[1 + len(negation) : -1])
        return f"[{negation}{''.join(_class_members(members))}]"
    return _escape(token) if token.startswith("\\") and len(token) > 1 else token


def _class_members(members: list[str]) -> list[str]:
    translated = [_escape(m) if len(m) > 1 else regex.escape(m) for m in members]
    for index in range(1, len(members) - 1):
        ends = translated[index - 1], translated[index + 1]
        if members[index] == "-" and not any(end.startswith(("[", "-")) for end in ends):
            translated[index] = "-"
    return translated


def _escape(token: str) -> str:
    letter, rest = token[1], token[2:]
    if members := _CLASSES.get(letter.lower()):
        return f"[{'^' if letter.isupper() else ''}{members}]"
    if rest and letter == "k":
        return f"(?P={rest[1:-1]})"
    if rest and letter == "c":
        return f"\\x{ord(rest) % 32:02x}"
    if rest and letter == "u":
        return f"\\U{rest.strip('{}').zfill(8)}"
    return token if rest or letter in "0123456789bfnrtv" else regex.escape(letter)


def _check_repeats(tokens: list[str]) -> None:
    """Compiling writes out each counted repeat, so `(a{999}){999}` would be a million long."""
    groups, last = [0], 1
    for token in tokens:
        if token.startswith("("):
            groups.append(0)
        elif token == ")" and len(groups) > 1:
            last = groups.pop() + 1
            groups[-1] += last
        elif token == "+" or (token.startswith("{") and len(token) > 1):
            groups[-1] += last * (1 if token == "+" else int(token[1:-1].partition(",")[0][:20]))
        else:
            last = 1
            groups[-1] += 1
        _check_size(groups[-1])


def _check_size(size: int) -> None:
    if size > _MAX_SIZE:
        raise LimitError(
            f"A regular expression went past the limit of {_MAX_SIZE:,} parts, counting repeats."
        )
