"""The card of Edit and rerun, and the arguments of `Run.fork` that its fields come to."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from gptmagic.sdk.answering import read_arguments, read_calls, read_edit
from gptmagic.sdk.steps import Step
from gptmagic.views.blocks import fold, note
from gptmagic.views.cards import CALLS_LABEL, Draft, indented
from gptmagic.views.controls import button, editor, form, heading, problem, strip, tag
from gptmagic.views.markup import element, escape
from gptmagic.wording import count, one_line

_LABELS = {"result": "Result", "arguments": "Arguments", "reply": "Reply", "calls": CALLS_LABEL}
_MOST_EFFECTS = 5
_HINTS = {
    "tool": "Change the result to ask what if, or the arguments to run the tool again.",
    "request": "Write the reply yourself, or change the instructions or the model to ask again.",
}


def offer(target: str, html: str) -> str:
    """The button that the page adds to each step of the traces in this saved `html`."""
    label, runs = "Edit and rerun", re.findall(r'<div class="gm-trace" data-run="(\w+)">', html)
    attributes = {"class": "gm-offer", "data-target": target, "data-runs": " ".join(runs)}
    return tag("template", button(label, "edit", "gm-rerun", hint=label), attributes)


def retry_button(target: str, failed: int) -> str:
    label, hint = f"Retry {count(failed, 'failed row')}", "No finished step is repeated"
    return form(target, button(label, "retry", hint=hint), "gm-strip gm-retry")


def card(target: str, step: Step, later: Sequence[Step], draft: Draft) -> str:
    """`later` are the steps of its run from `step` on."""
    texts = {**_fields(step), **draft.values}
    own = (editor(name, label, texts[name]) for name, label in _LABELS.items() if name in texts)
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
    shown = _fields(step)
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
    calls = [f"{s.name}({one_line(s.input, 60)})" for s in steps if s.has_outer_effect]
    rest = f", and {len(calls) - _MOST_EFFECTS:,} more" * (len(calls) > _MOST_EFFECTS)
    named = ", ".join(calls[:_MOST_EFFECTS])
    said = f"A fork does not undo what these calls did outside the workspace: {named}{rest}."
    return element("p", named and escape(said), "gm-callout")


def _fields(step: Step) -> dict[str, str]:
    common = {"instructions": step.instructions or "", "model": ""}
    if step.kind == "tool":
        return {"result": step.output or "", "arguments": indented(step.input), **common}
    reply = step.output if isinstance(step.output, dict) else {"text": step.output, "calls": ()}
    calls = (f"{call['name']}({_written(call['arguments'])})" for call in reply["calls"])
    return {"reply": reply["text"] or "", "calls": "\n".join(calls), **common}


def _written(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
