"""RegExp."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import regex

from gptmagic.agentscript.coercion import to_string
from gptmagic.agentscript.library.regex_syntax import compile_pattern
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.text import from_units, to_units
from gptmagic.agentscript.values import (
    UNDEFINED,
    Constructor,
    Instance,
    Match,
    Table,
    Value,
    syntax_error,
)

_FLAGS = {
    "g": "global",
    "i": "ignoreCase",
    "m": "multiline",
    "s": "dotAll",
    "u": "unicode",
    "y": "sticky",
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
