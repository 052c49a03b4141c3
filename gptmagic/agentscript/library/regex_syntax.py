"""From JavaScript's regular expressions to those of the `regex` package."""

from functools import lru_cache

import regex

from gptmagic.agentscript.text import WHITESPACE, from_units
from gptmagic.errors import LimitError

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
