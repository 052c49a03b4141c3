"""An improvement: its verdict, what the search tried and rewrote, and the report of its test."""

import re
from collections.abc import Iterator
from pathlib import Path

from gptmagic.evals.improving.improvement import Improvement
from gptmagic.runtime.masking import masked
from gptmagic.views.blocks import callout, fold, labelled, note
from gptmagic.views.forks import marked_differences
from gptmagic.views.markup import code_block, element, escape
from gptmagic.wording import count

STYLES = element("style", Path(__file__).with_name("improvement.css").read_text("utf-8"))
_LONGEST_SOURCE = 60_000  # that a notebook saves


def search(improvement: Improvement) -> Iterator[str]:
    """The parts that grow while the search goes on."""
    yield note(improvement.forecast)
    yield callout(masked("\n".join(improvement.notes)))
    lines = (
        element("span", escape(name))
        + f' <i aria-hidden="true" style="--gm-score:{score:.1%}"></i> '
        + element("b", f"{score:.2f}")
        for name, score, _ in improvement.attempts
    )
    rows = count(improvement.attempts[0].rows, "row") if improvement.attempts else ""
    table = element("div", "\n".join(element("p", line) for line in lines), "gm-attempts")
    yield labelled(f"Tried on {rows} of the search, to choose what to test", table)
    for name, before, after in improvement.changes:
        old, new = marked_differences(masked(before) or "(none)", masked(after))
        sides = labelled(f"Before: {name}", old) + labelled("After", new)
        yield element("div", sides, "gm-sides")


def render(improvement: Improvement, report: str, closing: str) -> str:
    """The whole view of an improvement that has ended, with the HTML of its `report`."""
    headline, _, rest = (improvement.verdict or str(improvement.error)).partition(". ")
    first = element("b", _with_code(headline + "." * bool(rest)))
    words = f"{first} {element('span', _with_code(rest))}"
    parts = [
        element("p", words, "gm-outcome" + " gm-gain" * improvement.is_better),
        *search(improvement),
        labelled("Tested on the rows set aside", report),
        _source(improvement) if improvement.is_better else "",
        note(closing),
    ]
    return STYLES + element("div", "\n".join(filter(None, parts)), "gm-improvement")


def _with_code(text: str) -> str:
    return re.sub(r"`(\w+)`", r"<code>\1</code>", escape(text))


def _source(improvement: Improvement) -> str:
    source = improvement.source
    body = note("The new program is too long to save here. Print the improvement's source.")
    if len(source) <= _LONGEST_SOURCE:
        body = code_block(source.rstrip(), "python")
    summary = f"<b>source</b> {element('small', 'a cell that makes this agent again')}"
    return element("div", fold(summary, body), "gm-trace")
