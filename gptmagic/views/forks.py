"""A fork beside its parent: their steps from where they part, and their two answers."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

from gptmagic.engine.trace import CallRecord, Trace
from gptmagic.views import calls
from gptmagic.views.blocks import labelled, note
from gptmagic.views.exchanges import reply_text
from gptmagic.views.markup import element, escape
from gptmagic.views.terminal import ending
from gptmagic.wording import count, one_line

_MOST_STEPS = 12
_MOST_WORDS_COMPARED = 4_000


class _Line(NamedTuple):
    name: str
    result: str
    marks: list[str]


def comparison(parent: Trace, fork: Trace) -> str:
    old, new = list(_lines(parent.roots)), list(_lines(fork.roots))
    pairs = zip(old, new, strict=False)
    shared = sum(1 for _ in takewhile(lambda pair: pair[0][:2] == pair[1][:2], pairs))
    before, after = marked_differences(answer(parent), answer(fork))
    heading = note(f"Both runs share {count(shared, 'step')}, and then:" if shared else "")
    if shared == len(old) == len(new):
        heading = note("Every step is the same.")
    cells = [
        labelled("Before", _steps(old[shared:])),
        labelled("Fork", _steps(new[shared:])),
        labelled("Answer before", before),
        labelled("Answer of the fork" + ", the same" * (before == after), after),
    ]
    cells = cells[:2] * (shared < max(len(old), len(new))) + cells[2:]
    return heading + element("div", "".join(cell or "<div></div>" for cell in cells), "gm-sides")


def _lines(records: Sequence[CallRecord]) -> Iterator[_Line]:
    """Each step, in the order of the tree. A prompt's own line comes after the steps within it."""
    for call in records:
        for step in call.timeline:
            if isinstance(step, CallRecord):
                yield from _lines([step])
            else:
                said = reply_text(step.reply) if step.reply else "(no reply)"
                yield _Line(f"{calls.title(call)}: request {step.number}", said, calls.marks(step))
        if call.place and (call.depth or not call.timeline):
            result = call.output if call.has_succeeded else ending(call)
            yield _Line(f"{calls.title(call)}({call.short_arguments})", result, calls.marks(call))


def _steps(lines: Sequence[_Line]) -> str:
    items = (
        element("b", escape(one_line(line.name)))
        + "".join(f" {element('mark', mark, f'gm-{mark}')}" for mark in line.marks)
        + f" {element('code', escape(one_line(line.result, 160)))}"
        for line in lines[:_MOST_STEPS]
    )
    rest = len(lines) - _MOST_STEPS
    listed = element("ol", "".join(element("li", item) for item in items))
    return listed + note(f"{count(rest, 'more step')}." if rest > 0 else "")


def answer(trace: Trace) -> str:
    error = trace.finish and trace.finish.error
    return f"✗ {error}" if error else trace.answer or "(empty)"


def marked_differences(before: str, after: str) -> tuple[str, str]:
    """Both texts, with the words marked that the other lacks."""
    old, new = (re.findall(r"\w+|\s+|.", text) for text in (before, after))
    if max(len(old), len(new)) > _MOST_WORDS_COMPARED:
        return element("pre", escape(before)), element("pre", escape(after))
    left, right = [], []
    for change, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        gone, added = escape("".join(old[i:j])), escape("".join(new[k:m]))
        left.append(gone if change == "equal" else element("del", gone, "gm-del"))
        right.append(added if change == "equal" else element("ins", added, "gm-ins"))
    return element("pre", "".join(left)), element("pre", "".join(right))
