"""An answer while it streams. Its start is settled piece by piece, and only its end is resent."""

from gptmagic.views.blocks import text_block
from gptmagic.views.markup import markdown, markdown_blocks

_SETTLE_AFTER = 1_500
_LONGEST_BLOCK = 6_000
# The lines that a block must begin with again, if it is cut in two.
_HEADING_LINES = {"fence": 1, "table_open": 2}


class StreamedAnswer:
    def __init__(self) -> None:
        self._text = ""
        self._settled: list[str] = []
        self._tail = ""

    def pieces(self, text: str, is_printout: bool) -> list[str]:
        """The HTML of `text`, of which all but the last piece stay as they are while it grows."""
        if not text.startswith(self._text):  # the model has begun another reply
            self._text, self._settled, self._tail = "", [], ""
        self._tail += text[len(self._text) :]
        self._text = text
        render, split = (text_block, _split_text) if is_printout else (markdown, _split_markdown)
        if len(self._tail) > _SETTLE_AFTER:
            settled, self._tail = split(self._tail)
            self._settled += [render(settled)] if settled else []
        return [*self._settled, render(self._tail)]


def _split_markdown(text: str) -> tuple[str, str]:
    """The blocks that can no longer change, and the rest. An endless block is cut."""
    blocks = markdown_blocks(text)
    lines = text.split("\n")
    if len(blocks) > 1 and blocks[-1].map:
        start = blocks[-1].map[0]
        return "\n".join(lines[:start]), "\n".join(lines[start:])
    settled, rest = _split_text(text)
    if not (settled and blocks):
        return settled, rest
    heading = lines[: _HEADING_LINES.get(blocks[0].type, 0)]
    return settled, "\n".join([*(line[:500] for line in heading), rest])


def _split_text(text: str) -> tuple[str, str]:
    if len(text) <= _LONGEST_BLOCK:
        return "", text
    breaks = (text.rfind(gap, -_SETTLE_AFTER, -1) for gap in ("\n", " "))
    cut = next((at + 1 for at in breaks if at > 0), len(text) - 1)
    return text[:cut], text[cut:]
