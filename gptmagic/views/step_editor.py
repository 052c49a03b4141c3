"""The card of Edit and rerun, and the arguments of `Run.fork` that its fields come to."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from gptmagic.language.reference import json_fields
from gptmagic.runtime.attachments import without_data
from gptmagic.sdk.answering import read_arguments, read_calls, read_edit
from gptmagic.sdk.steps import Step
from gptmagic.views.asides import Asides, field_name
from gptmagic.views.blocks import callout, fold, labelled, note
from gptmagic.views.cards import CALLS_LABEL, Draft
from gptmagic.views.controls import button, editor, form, heading, problem, strip, tag
from gptmagic.views.markup import element
from gptmagic.views.thumbnails import thumbnail
from gptmagic.wording import count, one_line

_LABELS = {"result": "Result", "arguments": "Arguments", "reply": "Reply", "calls": CALLS_LABEL}
_JSON_FIELDS = ("arguments", "calls")
_RUN = re.compile(r'<div (?:class="gm-trace" data-run|data-unsaved)="(\w+)">')
_MOST_EFFECTS = 5
_HINTS = {
    "tool": "Change the result to ask what if, or the arguments to run the tool again.",
    "request": "Write the reply yourself, or change the instructions or the model to ask again.",
}


def offer(target: str, html: str) -> str:
    """The button that the page adds to each step of the traces in this saved `html`."""
    label, runs = "Edit and rerun", _RUN.findall(html)
    attributes = {"class": "gm-offer", "data-target": target, "data-runs": " ".join(runs)}
    return tag("template", button(label, "edit", "gm-rerun", hint=label), attributes)


def unsaved_runs(html: str) -> list[str]:
    """The ids of the runs whose rows this saved `html` has without their traces."""
    return re.findall(r'<div data-unsaved="(\w+)">', html)


def retry_button(target: str, failed: int) -> str:
    label, hint = f"Retry {count(failed, 'failed row')}", "No finished step is repeated"
    return form(target, button(label, "retry", hint=hint), "gm-strip gm-retry")


def card(target: str, step: Step, later: Sequence[Step], draft: Draft, row: str = "") -> str:
    """`later` are the steps of its run from `step` on. `row` names that run among others."""
    fields, asides = _shown(step)
    texts = {**fields, **draft.values}
    own = [editor(name, label, texts[name]) for name, label in _LABELS.items() if name in texts]
    own += (editor(field_name(name), name, texts[field_name(name)]) for name in asides.texts)
    own += (labelled(k, element("div", thumbnail(v))) for k, v in asides.attachments.items())
    more = ""
    if step.instructions is not None:
        model = {"name": "model", "aria-label": "Model", "placeholder": "The same model"}
        field = tag("input", None, {**model, "value": texts["model"], "data-enter": "rerun"})
        more = editor("instructions", "Instructions", texts["instructions"])
        more += element("label", f"Model{field}", "gm-field")
        if step.kind == "tool":
            more = fold("Instructions and model", more)
    parts = [
        heading(
            f"Edit and rerun from this {step.kind.replace('tool', 'call')}", one_line(step.name)
        ),
        note(row),
        note(f"{_HINTS[step.kind]} Earlier steps are reused, and have no effect again."),
        _lasting_effects(later),
        *own,
        more,
        problem(draft.problem),
        strip(button("Rerun", "rerun", "gm-primary"), button("Cancel", "cancel")),
    ]
    return form(target, "".join(parts), "gm-card", "Edit a step")


def changes(step: Step, values: Mapping[str, str]) -> dict[str, Any]:
    """What the user changed, as keyword arguments of `Run.fork`."""
    shown, asides = _shown(step)
    written = {n: asides.with_texts(values[n], values) for n in _JSON_FIELDS if n in values}
    before = {n: asides.with_texts(shown[n], shown) for n in written}
    shown, values = (
        {name: asides.with_attachments(text) for name, text in fields.items()}
        for fields in (shown | before, {**values, **written})
    )
    typed = {name: read_edit(text, shown[name]) for name, text in values.items()}
    found: dict[str, Any] = {"output": typed.get("result")}
    if step.kind == "tool":
        found["input"] = read_arguments(values["arguments"], step.input)
        if step.error is not None and found == {"output": None, "input": None}:
            found["input"] = step.input  # to try it again
    elif (typed["reply"], typed["calls"]) != (None, None):
        reply, calls = values["reply"], read_calls(values["calls"])
        found["output"] = {"text": reply, "calls": calls} if calls else reply
    found |= {"instructions": typed.get("instructions"), "model": (typed.get("model") or None)}
    return {name: value for name, value in found.items() if value is not None}


def _lasting_effects(steps: Sequence[Step]) -> str:
    lasting = (step for step in steps if step.has_outer_effect)
    calls = [f"{step.name}({one_line(without_data(step.input), 60)})" for step in lasting]
    rest = f", and {len(calls) - _MOST_EFFECTS:,} more" * (len(calls) > _MOST_EFFECTS)
    named = ", ".join(calls[:_MOST_EFFECTS])
    said = f"A fork does not undo what these calls did outside the workspace: {named}{rest}."
    return callout(named and said)


def _shown(step: Step) -> tuple[dict[str, str], Asides]:
    """The text of each field, and what the labels in those texts stand for."""
    asides = Asides()
    fields = {"instructions": step.instructions or "", "model": ""}
    if step.kind == "tool":
        fields |= {"result": step.output or "", "arguments": _written(step.input, asides, 2)}
    else:
        reply = step.output if isinstance(step.output, dict) else {"text": step.output, "calls": ()}
        calls = (f"{c['name']}({_written(c['arguments'], asides)})" for c in reply["calls"])
        fields |= {"reply": reply["text"] or "", "calls": "\n".join(calls)}
    fields = {name: asides.without_attachments(text) for name, text in fields.items()}
    return fields | {field_name(name): text for name, text in asides.texts.items()}, asides


def _written(arguments: object, asides: Asides, indent: int | None = None) -> str:
    if isinstance(arguments, str):
        if not (fields := json_fields(arguments)):
            return arguments
        arguments = fields
    if isinstance(arguments, dict):
        arguments = asides.without_texts(arguments)
    return json.dumps(arguments, indent=indent, ensure_ascii=False)
