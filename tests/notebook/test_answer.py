"""A streamed answer is sent in pieces, which together read as the whole."""

import re

import pytest

from gptmagic.notebook.widgets.answer import StreamedAnswer
from gptmagic.notebook.widgets.kit import Kit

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
    kit, text = Kit(), start + gap.join(_WORDS)
    answer = StreamedAnswer(kit)
    answer.show("An earlier reply, w0.", is_markdown=True)
    for end in range(0, len(text) + 997, 997):
        answer.show(text[:end], is_markdown=True)
    pieces = [widget.value for widget in answer.widget.children]
    kit.close()
    assert re.findall(r"w\d+", "".join(pieces)) == _WORDS
    assert all(piece.startswith(tag) and piece.count("w") < 1_700 for piece in pieces)
