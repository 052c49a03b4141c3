"""Phrases that many messages share."""

import difflib
import math
import re
from collections.abc import Iterable

# Control characters, and those that reorder or hide the text around them.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or nothing if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    """To the cent, or to three digits if it is small."""
    if not 0 < amount < 1:
        return f"${amount:,.2f}"
    whole, _, fraction = f"{amount:.{2 - math.floor(math.log10(amount))}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def visible(text: str) -> str:
    """`text` with escapes in place of the characters that could disguise it."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 80) -> str:
    """The start of `text`, on one line."""
    line = visible(" ".join(text[: width * 10].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"
