"""The values of number and string literals."""

import re

from gptmagic.agentscript.text import from_units

_ESCAPE = re.compile(r"\\(?:u\{(\w+)\}|u(\w{4})|x(\w{2})|([0-3][0-7]{0,2})|(.))", re.DOTALL)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\n": ""}


def read_number(literal: str) -> int | float:
    """Raises ValueError for a BigInt and for the old octal form."""
    if re.match(r"0\d", literal):
        raise ValueError(literal)
    number = float(int(literal, 0) if re.match(r"0[box]", literal.lower()) else literal)
    return int(number) if number.is_integer() and number < 2**53 else number


def read_string(body: str) -> str:
    """The text between quotes, with its escapes applied. Raises ValueError for a bad one."""
    return from_units(_ESCAPE.sub(_unescape, body.replace("\r\n", "\n")))


def _unescape(escape: re.Match[str]) -> str:
    braced, unit, byte, octal, other = escape.groups()
    if other in ("u", "x"):
        raise ValueError(escape[0])
    if other:
        return _CONTROLS.get(other, other)
    return chr(int(octal, 8) if octal else int(braced or unit or byte, 16))
