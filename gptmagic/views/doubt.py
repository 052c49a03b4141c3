"""How a report's scores rise as the least sure rows are left out."""

from collections.abc import Sequence

from gptmagic.evals.results import Result
from gptmagic.views.controls import tag
from gptmagic.views.markup import element, escape
from gptmagic.views.probabilities import percent

_SHARES = (0, 0.1, 0.2, 0.3, 0.4, 0.5)
_FEWEST_ROWS = 10
_MOST_TABLES = 6


def tables(results: Sequence[Result]) -> str:
    drawn = [_table(result) for result in results if _has_doubts(result)]
    return element("div", "".join(drawn[:_MOST_TABLES]), "gm-matrices gm-wide")


def _has_doubts(result: Result) -> bool:
    confidences = {trial.confidence for trial in result.trials} - {None}
    return len(result.rows) >= _FEWEST_ROWS and len(confidences) > 1


def _table(result: Result) -> str:
    heads = ("left out", "least sure kept", "score of the rest", "")
    lines = ["".join(tag("th", head, {}) for head in heads)]
    for share in _SHARES:
        score, lowest = result.without_least_sure(share)
        bar = tag(
            "div", tag("i", "", {"style": f"left:0;width:{score:.1%}"}), {"class": "gm-interval"}
        )
        cells = (escape(percent(lowest)), f"{score:.2f}", bar)
        lines.append(element("th", f"{share:.0%}") + "".join(element("td", c) for c in cells))
    name = element("b", escape(result.name + result.on_measure))
    caption = element("caption", f"{name}<br><small>without its least sure rows</small>")
    return element(
        "table", caption + "".join(element("tr", line) for line in lines), "gm-matrix gm-doubt"
    )
