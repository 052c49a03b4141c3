"""One call of a trace: its line, and the sections that the line opens to."""

import json

from gptmagic.engine.events import CallState
from gptmagic.engine.trace import CallRecord
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import split_images
from gptmagic.tools.base import CallKind
from gptmagic.views.blocks import labelled, text_block
from gptmagic.views.exchanges import exchange_sections
from gptmagic.views.markup import console_text, element, escape, picture, rich_output
from gptmagic.wording import count, one_line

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


def title(call: CallRecord) -> str:
    return one_line(call.name, 60) or "main"


def facts(call: CallRecord) -> list[str]:
    """Its kind, time and tokens, and whether it was cached."""
    known = [str(call.kind)]
    if call.seconds is not None:
        known.append(duration(call.seconds))
    if call.usage.total_tokens:
        known.append(count(call.usage.total_tokens, "token"))
    return [*known, "cached"] if call.cached else known


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"


def summary(call: CallRecord) -> str:
    """The call's line: its name, arguments, facts and state."""
    word = "" if call.has_succeeded else f" {call.state}"
    parts = (
        element("b", escape(title(call))),
        element("code", escape(call.short_arguments), "gm-arguments"),
        element("small", " · ".join(facts(call)), "gm-facts"),
        element("span", f"{SIGNS[call.state]}{word}", f"gm-state gm-{call.state}"),
    )
    return " ".join(filter(None, parts))


def preview(call: CallRecord) -> str:
    """What shows without opening the row: figures and, while it runs, its latest output."""
    if call.has_ended:
        return element("div", "".join(map(picture, call.displays)), "gm-preview")
    is_shown_elsewhere = call.speaks or call.kind is CallKind.PLAN
    printed = call.stderr if is_shown_elsewhere else call.streamed + call.stderr
    lines = console_text(_tail(printed)).strip("\n").split("\n")[-_TAIL_LINES:]
    latest = text_block("\n".join(line[-300:] for line in lines))
    return element("div", latest, "gm-preview")


def sections(call: CallRecord) -> list[str]:
    """All that is known of the call. As it goes on, only the last sections change."""
    found = [
        labelled("Source", text_block(call.source)),
        *_input(call),
        *exchange_sections(call),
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


def _input(call: CallRecord) -> list[str]:
    fields = json_fields(call.input)
    before = ""
    if call.kind is CallKind.FILTER:
        before = _value(fields.pop("output" if "continuation" in fields else "input", ""))
    elif not fields:
        return [labelled("Input", text_block(call.input))]
    named = (labelled(f"Input · {name}", _value(value)) for name, value in fields.items())
    return [*named, labelled("Before", before)]


def _value(value: object) -> str:
    if isinstance(value, str) and value:
        return text_block(value)
    return text_block(json.dumps(value, ensure_ascii=False), "json")


def _printed(label: str, call: CallRecord, pieces: list[str]) -> str:
    text = "".join(pieces) if call.has_ended else _tail(pieces)
    is_repeat = text.strip() == call.output.strip()
    return "" if is_repeat else labelled(label, text_block(console_text(text)))


def _output(call: CallRecord) -> str:
    if not call.has_succeeded:
        return ""
    # The images of a function's result are among its displays already.
    text = split_images(call.output)[0] if call.displays else call.output
    return text_block(text) or element("p", "Nothing.", "gm-note")


def _tail(pieces: list[str]) -> str:
    return "".join(pieces[-_TAIL_CHARACTERS:])[-_TAIL_CHARACTERS:]
