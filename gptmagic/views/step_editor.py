"""The card of Edit and rerun, and the arguments of `Run.fork` that its fields come to."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gptmagic.runtime.attachments import without_data
from gptmagic.sdk.answering import read_arguments, read_calls, read_edit
from gptmagic.sdk.steps import Step
from gptmagic.views.asides import Asides
from gptmagic.views.blocks import callout, fold, note
from gptmagic.views.cards import CALLS_LABEL, Draft
from gptmagic.views.controls import button, editor, form, heading, problem, strip, tag
from gptmagic.views.markup import element
from gptmagic.wording import count, one_line

_LABELS = {"result": "Result", "arguments": "Arguments", "reply": "Reply", "calls": CALLS_LABEL}
_PLAIN_FIELDS = ("result", "reply", "instructions", "model")
_JSON_FIELDS = ("arguments", "calls")
_RUN = re.compile(r'<div (?:class="gm-trace" data-run|data-unsaved)="(\w+)">')
_MOST_EFFECTS = 5
_HINTS = {
    "tool": "Change the result to see what follows, or change the arguments to run the tool again.",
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
        note(f"{_HINTS[step.kind]} Earlier steps are reused, not run again."),
        _lasting_effects(later),
        *own,
        asides.editors(draft.values),
        more,
        problem(draft.problem),
        strip(button("Rerun", "rerun", "gm-primary"), button("Cancel", "cancel")),
    ]
    return form(target, "".join(parts), "gm-card", "Edit a step")


def changes(step: Step, values: Mapping[str, str]) -> dict[str, Any]:
    """What the user changed, as keyword arguments of `Run.fork`."""
    shown, asides = _shown(step)
    shown, values = _restored(shown, asides), _restored(values, asides)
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
        fields |= {"result": step.output or "", "arguments": asides.written(step.input)}
    else:
        reply = step.output if isinstance(step.output, dict) else {"text": step.output, "calls": ()}
        calls = (f"{c['name']}({asides.written(c['arguments'], None)})" for c in reply["calls"])
        fields |= {"reply": reply["text"] or "", "calls": "\n".join(calls)}
    return {name: asides.without_attachments(text) for name, text in fields.items()}, asides


def _restored(fields: Mapping[str, str], asides: Asides) -> dict[str, str]:
    """The step's own `fields`, with what each label stands for in its place."""
    plain = {n: asides.with_attachments(fields[n]) for n in _PLAIN_FIELDS if n in fields}
    return plain | {n: asides.restored(fields[n], fields) for n in _JSON_FIELDS if n in fields}
