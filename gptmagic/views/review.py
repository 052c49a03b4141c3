"""The table in which a user accepts or corrects the answers of a batch."""

import html
from collections.abc import Iterator, Mapping
from pathlib import Path

from gptmagic.runtime.masking import masked
from gptmagic.sdk.cell_values import NULL, JsonType
from gptmagic.sdk.review import Review
from gptmagic.sdk.sheet import as_text
from gptmagic.views import controls
from gptmagic.views.controls import tag
from gptmagic.views.markup import element, escape
from gptmagic.views.probabilities import percent
from gptmagic.wording import count, one_line, visible

PAGE = 10
STYLES = element("style", Path(__file__).with_name("review.css").read_text("utf-8"))
ACCEPT = "accept"
_MOST_KEYS = 9
_LONGEST_INPUT = 2_000


def status(review: Review) -> str:
    done = sum(position in review.decided for position in review.order)
    name, others = review.corrections.name, review.elsewhere
    rest = f" The file also holds {count(others, 'decision')} on other rows." if others else ""
    return f"{done:,} of {count(len(review.order), 'row')} decided, and kept in {name}.{rest}"


def as_lines(review: Review) -> str:
    """The first page, where there is no widget."""
    lines = [f"{status(review)} The least sure rows:"]
    for position in review.order[:PAGE]:
        answer = " · ".join(map(_shown, review.cells(position).values())) or "failed"
        sure = _sureness(review, position)
        lines.append(
            f"{sure:>5}  {one_line(_input(review, position), 60)} → {one_line(answer, 60)}"
        )
    return visible("\n".join(lines))


def keys(review: Review) -> str:
    labels = labels_of(review)
    pick = f"1 to {len(labels)} pick a label" if labels else "Tab edits a field"
    return f"Click a row. Enter accepts, {pick}, and ↑ ↓ move."


def labels_of(review: Review) -> list[object]:
    """The answer's choices, if it has one column and so few that each gets a key."""
    kinds = list(review.corrections.columns.types.values())
    choices = _choices(kinds[0]) if len(kinds) == 1 else []
    return choices if len(choices) <= _MOST_KEYS else []


def row(target: str, review: Review, position: int, problem: str = "") -> str:
    run, cells = review.runs[position], review.cells(position)
    is_decided = position in review.decided
    is_changed = is_decided and (run.error or review.decided[position] != run.answer)
    state = "corrected" if is_changed else "✓" if is_decided else _sureness(review, position)
    lead = element("small", escape(one_line(masked(str(run.label)), 12)))
    text = _input(review, position)
    text = text if len(text) <= _LONGEST_INPUT else f"{text[:_LONGEST_INPUT]}…"
    said = lead + element("p", escape(text)) + element("small", escape(state), "gm-sure")
    failure = "" if is_decided or not run.error else one_line(str(run.error), 200)
    accept = (
        _button("Accept", ACCEPT, "Enter", "gm-small") if cells or not labels_of(review) else ""
    )
    content = element("div", said, "gm-said") + controls.strip(*_controls(review, cells), accept)
    attributes = {"class": "gm-item gm-decided" if is_decided else "gm-item", "tabindex": "0"}
    attributes |= {"role": "group", "aria-label": f"Row {position}", "data-target": target}
    return tag("div", content + controls.problem(problem or failure), attributes)


def _controls(review: Review, cells: Mapping[str, object]) -> Iterator[str]:
    if labels := labels_of(review):
        current = [_shown(cell) for cell in cells.values()]
        for number, label in enumerate(map(_shown, labels), 1):
            css = "gm-small gm-primary" if [label] == current else "gm-small"
            yield _button(one_line(label, 40), str(number), str(number), css)
        return
    for name, kind in review.corrections.columns.types.items():
        value = _shown(cells[name]) if name in cells else ""
        # The page keeps what was typed in a field unless an attribute changes, as the last does.
        attributes = {"name": name, "aria-label": name, "data-enter": ACCEPT, "data-was": value}
        if options := list(map(_shown, _choices(kind))):
            listed = (
                tag("option", escape(each), {"value": each, "selected": each == value})
                for each in (options if value in options else [value, *options])
            )
            field = tag("select", "".join(listed), attributes)
        else:
            field = tag("textarea", f"\n{html.escape(value)}", {**attributes, "rows": "1"})
        yield element("label", element("small", escape(name)) + field)


def _button(label: str, action: str, key: str, css: str) -> str:
    """A button that Tab skips, because the button has a key of its own."""
    hint = "" if key == "Enter" else f"{element('kbd', key)} "
    attributes = {"class": css, "value": action, "aria-keyshortcuts": key, "tabindex": "-1"}
    return tag("button", hint + escape(label), attributes)


def _choices(kind: JsonType | None) -> list[object]:
    if kind is None or kind.takes_any_text or not (kind.choices or "boolean" in kind.names):
        return []
    others = [True, False] * ("boolean" in kind.names and not kind.choices)
    return list(dict.fromkeys([*kind.choices, *others, *[NULL] * ("null" in kind.names)]))


def _input(review: Review, position: int) -> str:
    fields = review.inputs[position]
    texts = (f"{name}: " * (len(fields) > 1) + as_text(value) for name, value in fields.items())
    return "\n".join(texts)


def _sureness(review: Review, position: int) -> str:
    confidence = review.confidences[position]
    return "" if confidence is None else percent(confidence)


def _shown(cell: object) -> str:
    return masked(as_text(cell))
