"""One call of a trace: its line, and the sections that the line opens to."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from gptmagic.engine.events import CallState
from gptmagic.engine.trace import CallRecord, Exchange, Trace
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import Usage
from gptmagic.runtime.attachments import attachments_in, without_data
from gptmagic.tools.base import CallKind
from gptmagic.views.blocks import labelled, text_block
from gptmagic.views.markup import console_text, element, escape, picture, rich_output
from gptmagic.views.thumbnails import thumbnail
from gptmagic.wording import count, dollars, one_line

SIGNS = {
    CallState.RUNNING: "◌",
    CallState.WAITING: "?",
    CallState.FINISHED: "✓",
    CallState.PAUSED: "✓",
    CallState.FAILED: "✗",
    CallState.DENIED: "⊘",
    CallState.STOPPED: "■",
}
_TAIL_LINES = 6
_TAIL_CHARACTERS = 4_000


class Span(NamedTuple):
    """The time that a run took, against which each step's bar is drawn."""

    start: float
    seconds: float


def span_of(trace: Trace) -> Span | None:
    """The run's time span. A run that is still going, or has a single step, has no span."""
    roots = trace.roots
    ends = [root.started + root.waited + root.seconds for root in roots if root.seconds]
    if not ends or len(trace.calls) + len(roots[0].exchanges) <= 2:
        return None
    return Span(roots[0].started, max(ends) - roots[0].started)


def marks(step: CallRecord | Exchange) -> list[str]:
    is_confined = isinstance(step, CallRecord) and step.confined
    return ["sandbox"] * is_confined + ["edited"] * step.edited + ["reused"] * step.reused


def step_line(
    title: str,
    gist: str,
    facts: Sequence[str],
    state: CallState,
    step: CallRecord | Exchange,
    span: Span | None,
) -> str:
    """The line of a call or a request. `title` is HTML."""
    word = "" if state in {CallState.FINISHED, CallState.PAUSED} else f" {state}"
    parts = (
        title,
        element("code", escape(gist), "gm-arguments"),
        *(element("mark", mark, f"gm-{mark}") for mark in marks(step)),
        element("small", escape(" · ".join(facts)), "gm-facts"),
        _bar(step, span) if span else "",
        element("span", f"{SIGNS[state]}{word}", f"gm-state gm-{state}"),
    )
    return " ".join(filter(None, parts))


def title(call: CallRecord) -> str:
    return one_line(call.name, 60) or "main"


def facts(call: CallRecord) -> list[str]:
    """The call's kind, time and tokens, and whether it was cached."""
    known = [str(call.kind)]
    if call.seconds is not None and not call.reused:
        known.append(duration(call.seconds))
    if call.usage.total_tokens:
        known += spent(call.usage)
    return [*known, "cached"] if call.cached else known


def spent(usage: Usage) -> list[str]:
    return [count(usage.total_tokens, "token"), *([dollars(usage.cost)] if usage.cost else [])]


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"


def summary(call: CallRecord, span: Span | None = None) -> str:
    """The call's line: its name, arguments, facts and state."""
    name = element("b", escape(title(call)))
    return step_line(name, call.short_arguments, facts(call), call.state, call, span)


def preview(call: CallRecord) -> str:
    """What shows without opening the row: pictures and, while it runs, its latest output."""
    figures = "".join(map(picture, call.displays)) if _shows_figures(call) else ""
    # The answer of a run shows its own images.
    texts = (call.input, call.output if call.depth else "")
    attached = dict.fromkeys(each for text in texts for each in attachments_in(text))
    thumbnails = "".join(thumbnail(each) for each in attached if each.data not in figures)
    if call.has_ended:
        return element("div", thumbnails + figures, "gm-preview")
    is_shown_elsewhere = call.speaks or call.kind is CallKind.PLAN
    printed = call.stderr if is_shown_elsewhere else call.streamed + call.stderr
    lines = console_text(_tail(printed)).strip("\n").split("\n")[-_TAIL_LINES:]
    latest = text_block("\n".join(line[-300:] for line in lines))
    return element("div", thumbnails + latest, "gm-preview")


def sections(call: CallRecord) -> list[str]:
    """All that is known of the call. As it goes on, only the last sections change."""
    found = [
        labelled("Source", text_block(call.source)),
        *_input(call),
        _printed("Printed", call, call.stdout),
        _printed("Standard error", call, call.stderr),
        *(
            labelled("Displayed", element("div", rich_output(bundle), "gm-prose"))
            for bundle in call.displays
            if not (call.has_ended and picture(bundle))
        ),
        labelled("After" if call.kind is CallKind.FILTER else "Output", _output(call)),
        labelled("Error", text_block(call.error or "")),
    ]
    return list(filter(None, found))


def _shows_figures(call: CallRecord) -> bool:
    """A context runs before each request, so its images are thumbnails, which are saved once."""
    return call.has_ended and not (call.kind is CallKind.CONTEXT and call.has_succeeded)


def _bar(step: CallRecord | Exchange, span: Span) -> str:
    began, seconds = step.started, step.seconds or 0
    if isinstance(step, CallRecord) and step.timeline:  # its bar spans those of its steps
        seconds += step.waited
    elif isinstance(step, CallRecord):
        began += step.waited
    start, length = (began - span.start) / span.seconds, seconds / span.seconds
    if step.reused or not 0 <= start <= 1:
        return '<span class="gm-when"></span>'
    return f'<span class="gm-when"><i style="left:{start:.0%};width:{length:.0%}"></i></span>'


def _input(call: CallRecord) -> list[str]:
    fields = json_fields(call.input)
    before = ""
    if call.kind is CallKind.FILTER:
        before = _value(fields.pop("output" if "continuation" in fields else "input", ""))
    elif not fields:
        return [labelled("Input", text_block(without_data(call.input)))]
    named = (labelled(f"Input · {name}", _value(value)) for name, value in fields.items())
    return [*named, labelled("Before", before)]


def _value(value: object) -> str:
    if isinstance(value, str) and value:
        return text_block(without_data(value))
    return text_block(json.dumps(value, ensure_ascii=False), "json")


def _printed(label: str, call: CallRecord, pieces: list[str]) -> str:
    text = "".join(pieces) if call.has_ended else _tail(pieces)
    is_repeat = text.strip() == call.output.strip()
    return "" if is_repeat else labelled(label, text_block(console_text(text)))


def _output(call: CallRecord) -> str:
    if not call.has_succeeded:
        return ""
    return text_block(without_data(call.output)) or element("p", "Nothing.", "gm-note")


def _tail(pieces: list[str]) -> str:
    return "".join(pieces[-_TAIL_CHARACTERS:])[-_TAIL_CHARACTERS:]
