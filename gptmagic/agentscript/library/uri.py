"""The global functions that escape text for a URL."""

import re
from functools import partial
from urllib.parse import quote, unquote

from gptmagic.agentscript.coercion import to_string
from gptmagic.agentscript.limits import meter
from gptmagic.agentscript.text import from_units, to_units
from gptmagic.agentscript.values import Error, Table, Thrown, Value

_UNRESERVED = "!'()*"


def _malformed() -> Thrown:
    return Thrown(Error("URIError", "URI malformed"))


def _encode(value: Value, *, safe: str) -> str:
    text = to_string(value)
    meter().work(len(text))
    try:
        return quote(from_units(text), safe)
    except UnicodeError:
        raise _malformed() from None


def _decode(value: Value) -> str:
    text = to_string(value)
    meter().work(len(text))
    if re.search("%(?![0-9a-fA-F]{2})", text):
        raise _malformed()
    try:
        return to_units(unquote(text, errors="strict"))
    except UnicodeError:
        raise _malformed() from None


GLOBALS = Table()
GLOBALS.add("encodeURIComponent", partial(_encode, safe=_UNRESERVED))
GLOBALS.add("encodeURI", partial(_encode, safe=_UNRESERVED + "#$&+,/:;=?@"))
GLOBALS.add("decodeURIComponent", _decode)
