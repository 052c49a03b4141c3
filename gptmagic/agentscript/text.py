"""JavaScript counts a string in UTF-16 units, so inside a run an emoji is two characters."""

import re

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


def to_units(text: str) -> str:
    """Split each character beyond U+FFFF into its surrogate pair."""
    if text.isascii() or not _ASTRAL.search(text):
        return text
    return text.translate({code: _pair(code) for code in map(ord, set(text)) if code > 0xFFFF})


def from_units(units: str, errors: str = "surrogatepass") -> str:
    """Join surrogate pairs. `errors` says what becomes of half a pair."""
    if units.isascii():
        return units
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)


def _pair(code: int) -> str:
    high, low = divmod(code - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
