"""How likely a model found each choice of its reply, as small bars."""

import json
from collections.abc import Iterator

from gptmagic.models.choices import by_field
from gptmagic.models.messages import Probability, Reply
from gptmagic.views.markup import element, escape
from gptmagic.wording import count, one_line

_MOST_SHOWN = 5
_BLOCKS = 10


def bars(reply: Reply | None) -> str:
    """Each bar holds its text form, which shows where a sanitizer has removed the styles."""
    rows = []
    for field, shown, rest in _groups(reply):
        rows.append(element("small", escape(field), "gm-label"))
        for each in shown:
            fill = f'<span style="width:{each.probability:.0%}">{_blocks(each)}</span>'
            label = element("span", escape(_label(each)), "gm-choice")
            share = element("small", escape(percent(each.probability)))
            rows.append(f"{label} {element('span', fill, 'gm-chance')} {share}")
        rows.append(element("small", escape(rest)))
    return element("div", "".join(element("div", row) for row in rows), "gm-chances")


def lines(reply: Reply | None) -> Iterator[str]:
    for field, shown, rest in _groups(reply):
        for each in shown:
            name = f"{field}: " if field else ""
            yield f"{_blocks(each)} {percent(each.probability):>4} {name}{_label(each)}"
        if rest:
            yield rest


def _groups(reply: Reply | None) -> Iterator[tuple[str, list[Probability], str]]:
    """Each field's name, its likeliest choices, and a few words on the others."""
    for field, listed in by_field(reply.probabilities if reply else ()).items():
        shown, others = listed[:_MOST_SHOWN], listed[_MOST_SHOWN:]
        share = percent(sum(each.probability for each in others))
        rest = f"{count(len(others), 'other choice')}: {share}" if others else ""
        yield one_line(field, 40), shown, rest


def _label(choice: Probability) -> str:
    words = one_line(choice.value, 60) if isinstance(choice.value, str) else ""
    return words or json.dumps(choice.value)


def _blocks(choice: Probability) -> str:
    return ("█" * round(choice.probability * _BLOCKS)).ljust(_BLOCKS, "░")


def percent(probability: float) -> str:
    """Rounding must not turn a doubt into a certainty."""
    if 0 < probability < 0.01:
        return "<1%"
    return ">99%" if 0.99 < probability < 1 else f"{probability:.0%}"
