"""A report's confusion matrices, with each label's recall, precision and F1."""

import math
from collections.abc import Sequence

from gptmagic.evals.confusion import FAILED, Confusion
from gptmagic.evals.labelled import brief
from gptmagic.evals.results import Result
from gptmagic.views.blocks import note
from gptmagic.views.controls import tag
from gptmagic.views.markup import element, escape
from gptmagic.wording import count

_MOST_TABLES = 12
_MOST_IN_A_MATRIX = 12
_MOST_LABELS = 20
_OTHER = "(other)"


def matrices(results: Sequence[Result]) -> str:
    """A table for each result whose rows share labels."""
    found = [(r, c) for r in results if (c := r.confusion) and _has_labels(c)]
    tables = "".join(_table(result, confusion) for result, confusion in found[:_MOST_TABLES])
    rest = "For the other variants, use by_label() and confusion()." * (len(found) > _MOST_TABLES)
    return element("div", tables, "gm-matrices gm-wide") + note(rest)


def _has_labels(confusion: Confusion) -> bool:
    """Whether some rows share a label, and some answer is one, unlike free text."""
    expected = confusion.rows
    is_answered = confusion.tags or any(given in expected for _, given in confusion.counts)
    return bool(is_answered) and 1 < len(expected) < expected.total()


def _table(result: Result, confusion: Confusion) -> str:
    """With many labels, or several in a row, it has no matrix, and lists the weakest labels."""
    scores = {key: score for key, score in confusion.by_label().items() if score.n}
    has_matrix = len(scores) <= _MOST_IN_A_MATRIX and not confusion.tags
    keys = list(scores) if has_matrix else sorted(scores, key=lambda key: scores[key].f1)
    columns = _columns(confusion) if has_matrix else {}
    names = (brief(confusion.values.get(key, key), 20) for key in columns)
    heads = ["", *names, "rows", "recall", "precision", "F1"]
    lines = ["".join(tag("th", escape(head), {}) for head in heads)]
    for key in keys[:_MOST_LABELS]:
        counts = {
            c: sum(confusion.counts[key, given] for given in own) for c, own in columns.items()
        }
        cells = [_count(n, sum(counts.values()), column == key) for column, n in counts.items()]
        n, precision, recall, f1 = scores[key]
        figures = (f"{n:,}", f"{recall:.2f}", f"{precision:.2f}", f"{f1:.2f}")
        cells += (element("td", element("small", figure)) for figure in figures)
        lines.append(tag("th", escape(brief(confusion.values[key], 30)), {}) + "".join(cells))
    facts = ["expected ↓ answered →" if has_matrix else "the weakest labels first"]
    facts += [] if math.isnan(confusion.kappa) else [f"kappa {confusion.kappa:.2f}"]
    if (rest := len(keys) - _MOST_LABELS) > 0:
        facts.append(f"by_label() has {count(rest, 'more label')}")
    name = element("b", escape(result.name + result.on_measure))
    caption = element("caption", f"{name}<br>{element('small', ' · '.join(facts))}")
    return element("table", caption + "".join(element("tr", line) for line in lines), "gm-matrix")


def _columns(confusion: Confusion) -> dict[str, list[str]]:
    """The answers that each column counts. Those that no row expects share one column."""
    columns: dict[str, list[str]] = {}
    for key in confusion.answered:
        columns.setdefault(key if key in confusion.rows or key == FAILED else _OTHER, []).append(
            key
        )
    return columns


def _count(number: int, total: int, is_right: bool) -> str:
    if not number:
        return "<td>·</td>"
    css, colour = ("gm-right", "26,156,75") if is_right else ("gm-wrong", "240,62,62")
    shade = f"background-color:rgba({colour},{0.08 + 0.32 * number / total:.2f})"
    return tag("td", f"{number:,}", {"class": css, "style": shade})
