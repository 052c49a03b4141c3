"""A streamed answer is sent in pieces, which together read as the whole."""

import re

import pytest

from gptmagic.views.streaming import StreamedAnswer

_WORDS = [f"w{n}" for n in range(5_000)]


@pytest.mark.parametrize(
    ("start", "gap", "tag"),
    [
        ("", "\n\n", "<p>"),
        ("", " ", "<p>"),
        ("```python\n", "\n", "<pre>"),
        ("|a|\n|-|\n|", "|\n|", "<table>"),
        ("- ", "\n- ", "<ul>"),
    ],
    ids=["paragraphs", "one paragraph", "code", "table", "list"],
)
def test_no_piece_is_long_and_each_keeps_its_form(start, gap, tag):
    answer, text = StreamedAnswer(), start + gap.join(_WORDS)
    answer.pieces("An earlier reply, w0.", is_printout=False)
    for end in range(0, len(text) + 997, 997):
        pieces = answer.pieces(text[:end], is_printout=False)
    assert re.findall(r"w\d+", "".join(pieces)) == _WORDS
    assert all(piece.startswith(tag) and piece.count("w") < 1_700 for piece in pieces)
