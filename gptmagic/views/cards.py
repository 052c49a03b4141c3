"""The cards that ask a run's questions, and what their buttons mean."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gptmagic.engine.events import CallConfirm, Prompt, Question
from gptmagic.engine.questions import FormValues, Verdict
from gptmagic.errors import OptionError
from gptmagic.language.reference import json_fields
from gptmagic.models.protocols.outline import outline
from gptmagic.runtime.masking import MASK
from gptmagic.sdk.answering import (
    WHY_REPEAT,
    Answers,
    preset,
    read_arguments,
    read_calls,
    read_edit,
    read_json,
)
from gptmagic.tools.base import CodeApproval, Pause, PromptField, Repeat, Review
from gptmagic.views import exchanges
from gptmagic.views.asides import Asides
from gptmagic.views.blocks import labelled, note, text_block
from gptmagic.views.controls import button, editor, excerpt, form, heading, problem, strip, tag
from gptmagic.views.markup import code_block, element, escape
from gptmagic.views.plans import listing
from gptmagic.wording import one_line

CALLS_LABEL = 'Calls, each as NAME({"key": "value"})'
_MOST_TOOL_BUTTONS = 20


@dataclass(frozen=True)
class Draft:
    """A card that is open to `edit`, `answer` or `restore`, with what was typed and its problem."""

    mode: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    problem: str = ""


def card(target: str, question: Question, answers: Answers, draft: Draft) -> str:
    """`answers` fill in the fields of a form."""
    if isinstance(question, Prompt):
        content, label = _form(question, answers), one_line(question.message) or "Form"
    else:
        content, label = _approval(question, draft), one_line(question.approval.action)
    row = question.row and f"Row {one_line(question.row)}"
    return form(target, note(row) + content, "gm-card", ": ".join(filter(None, [row, label])))


def press(
    question: Question, action: str, values: Mapping[str, str], answers: Answers, draft: Draft
) -> Verdict | FormValues | Draft:
    """What a button of the question's card means: its answer, or what the card shows next."""
    if isinstance(question, Prompt):
        if action != "submit":
            return FormValues(None)
        return FormValues(field_values(question.fields, values, answers))
    if action in {"edit", "answer", "back"}:
        return Draft(action)
    if action in {"restore", "unrestore"}:
        return Draft(action, values or draft.values)
    if action == "allow" and draft.mode == "restore" and isinstance(question.approval, Review):
        return Verdict(accept=True, code=question.approval.written_code)
    if action.startswith("add "):
        calls = f"{values['calls'].strip()}\n{action.removeprefix('add ')}".strip()
        return Draft(draft.mode, {**values, "calls": calls})
    if action not in {"allow", "always"}:
        return Verdict(accept=False, message=values.get("reason", "").strip())
    try:
        return Verdict(accept=True, always=action == "always", **_edits(question, values))
    except OptionError as error:
        return Draft(draft.mode, values, str(error))


def parameters(
    target: str, fields: Sequence[PromptField], answers: Answers, trouble: str, state: str
) -> str:
    """The form with which a page's visitor runs a program. Any `state` disables Run."""
    inputs = "".join(_field(f"field{n}", field, answers) for n, field in enumerate(fields))
    run = tag("button", "Run", {"class": "gm-primary", "value": "submit", "disabled": bool(state)})
    buttons = strip(run, element("small", escape(state)))
    return form(target, inputs + buttons + problem(trouble), "gm-form", "Parameters")


def field_values(
    fields: Sequence[PromptField], typed: Mapping[str, str], answers: Answers
) -> dict[str, str]:
    return {f.name: _value(f, typed[f"field{n}"], answers) for n, f in enumerate(fields)}


def _arguments(arguments: str) -> str:
    written = (asides := Asides()).written(arguments)
    return excerpt(text_block(written or "(no input)", "json") + asides.blocks())


def _json_editor(name: str, original: object, typed: Mapping[str, str]) -> str:
    written = (asides := Asides()).written(original)
    return editor(name, name.capitalize(), typed.get(name, written)) + asides.editors(typed)


def _typed_json(name: str, original: object, typed: Mapping[str, str]) -> str:
    """What the fields of a `_json_editor` come to."""
    (asides := Asides()).written(original)
    return asides.restored(typed[name], typed)


def _edits(question: CallConfirm, values: Mapping[str, str]) -> dict[str, Any]:
    detail = question.approval.detail
    match values:
        case {"code": code} if isinstance(question.approval, CodeApproval):
            return {"code": read_edit(code, detail)}
        case {"code": code}:
            return {"code": None if code == detail else code}
        case {"arguments": _}:
            original = detail if isinstance(question.approval, Pause) else question.input
            return {"input": read_arguments(_typed_json("arguments", original, values), original)}
        case {"messages": _}:
            messages = read_json(_typed_json("messages", _messages(detail), values))
            return {} if messages == _messages(detail) else {"input": messages}
        case {"reply": text, **more}:
            return {"output": {"text": text, "calls": read_calls(str(more.get("calls", "")))}}
        case {"result": text}:
            return {"output": text}
    return {}


def _approval(question: CallConfirm, draft: Draft) -> str:
    match question.approval:
        case Review() as review:
            return _written_plan(review) if draft.mode == "restore" else _review(review, draft)
        case Pause() as pause:
            return _pause(question, pause, draft)
        case Repeat() as repeat:
            return _repeat(question, repeat)
    return _confirmation(question, draft)


def _confirmation(question: CallConfirm, draft: Draft) -> str:
    approval, name = question.approval, one_line(question.name)
    why = "Reason for denying (optional)"
    reason = {"name": "reason", "placeholder": why, "aria-label": why, "data-enter": "deny"}
    is_editing = draft.mode == "edit"
    buttons = strip(
        button("Allow", "allow", "gm-primary"),
        button("Always allow", "always", hint=f"Allow every call of {name} in this run"),
        button("Edit", "edit") if question.is_editable and not is_editing else "",
        button("Deny", "deny"),
        tag("input", None, reason),
    )
    detail = code_block(approval.detail, approval.language)
    if not is_editing:
        given = "" if isinstance(approval, CodeApproval) else approval.input
        detail = excerpt(detail + labelled("Input", code_block(given)))
    elif isinstance(approval, CodeApproval):
        detail = editor("code", "Code", draft.values.get("code", approval.detail))
    else:
        detail = labelled("The original call", excerpt(detail))
        detail += _json_editor("arguments", question.input, draft.values)
    if approval.caution:
        detail += element("p", escape(approval.caution), "gm-callout")
    return heading(approval.action, name) + detail + problem(draft.problem) + buttons


def _repeat(question: CallConfirm, repeat: Repeat) -> str:
    parts = [
        heading(f"{repeat.action}?", one_line(question.name)),
        _arguments(repeat.detail),
        labelled("Its earlier result", text_block(one_line(repeat.result, 400) or "(no output)")),
        note(WHY_REPEAT),
        strip(
            button("Run again", "allow", "gm-primary"),
            button("Reuse", "deny", hint="Keep the earlier result, and do not run the call again"),
            button(
                "Run all again",
                "always",
                hint="Run every such call again, without asking in this run",
            ),
        ),
    ]
    return "".join(parts)


def _pause(question: CallConfirm, pause: Pause, draft: Draft) -> str:
    mode, typed = draft.mode, draft.values
    if pause.is_request:
        shown = excerpt(exchanges.whole(json_fields(pause.detail)))
    else:
        shown = _arguments(pause.detail)
    if mode == "edit" and pause.is_request:
        shown = _json_editor("messages", _messages(pause.detail), typed)
    elif mode == "edit":
        shown = _json_editor("arguments", pause.detail, typed)
    elif mode == "answer" and pause.is_request:
        shown += _reply_fields(pause, typed)
    elif mode == "answer":
        shown += editor("result", "Result", typed.get("result", ""))
    buttons = [
        button("Step", "allow", "gm-primary", "Take this step, and pause before the next"),
        button("Continue", "always", hint="Go on to the end, or to the next breakpoint"),
    ]
    if mode in {"edit", "answer"}:
        buttons.append(button("Back", "back"))
    else:
        buttons += [button("Edit", "edit"), button("Answer myself", "answer")]
    title = heading(pause.action, one_line(question.name))
    return title + shown + problem(draft.problem or pause.problem) + strip(*buttons)


def _reply_fields(pause: Pause, typed: Mapping[str, str]) -> str:
    """The user plays the model. Each tool has a button that writes out a call of it."""
    reply = editor("reply", "Reply", typed.get("reply", ""))
    tools = outline(json_fields(pause.detail)).tools
    if not tools:
        return reply
    buttons = []
    for tool in tools[:_MOST_TOOL_BUTTONS]:
        blanks = dict.fromkeys(tool.get("parameters", {}).get("properties", ()), "")
        call = f"{tool['name']}({json.dumps(blanks, ensure_ascii=False)})"
        buttons.append(button(f"Call {tool['name']}", f"add {call}", "gm-small"))
    return reply + editor("calls", CALLS_LABEL, typed.get("calls", "")) + strip(*buttons)


def _messages(request: str) -> object:
    return json_fields(request).get("messages")


def _review(review: Review, draft: Draft) -> str:
    is_editing = draft.mode == "edit" or "code" in draft.values or bool(review.problem)
    can_restore = review.written_code and (is_editing or review.written_code != review.detail)
    parts = [
        heading(review.action),
        excerpt(listing(review.plan, "" if is_editing else review.detail)),
        problem(review.problem),
        editor("code", "Program", draft.values.get("code", review.detail)) if is_editing else "",
        strip(
            button("Run", "allow", "gm-primary"),
            button("Edit", "edit") if review.is_editable and not is_editing else "",
            button("Show the model's plan", "restore") if can_restore else "",
            button("Cancel", "deny"),
        ),
    ]
    return "".join(parts)


def _written_plan(review: Review) -> str:
    buttons = strip(
        button("Run", "allow", "gm-primary", "Run the model's plan, and forget the edit"),
        button("Back to my edit", "unrestore"),
        button("Cancel", "deny"),
    )
    plan = excerpt(listing(review.written_plan, review.written_code))
    return heading("Run the plan as the model wrote it") + plan + buttons


def _form(prompt: Prompt, answers: Answers) -> str:
    fields = (_field(f"field{n}", field, answers) for n, field in enumerate(prompt.fields))
    submit = button("Submit" if prompt.fields else "OK", "submit", "gm-primary")
    buttons = strip(submit, button("Cancel", "cancel"))
    return excerpt(heading(prompt.message)) + "".join(fields) + buttons


def _field(name: str, field: PromptField, answers: Answers) -> str:
    given, label = preset(field, answers), one_line(field.name)
    attributes = {"name": name, "aria-label": label}
    if choices := _choices(field, answers):
        options = (
            tag("option", escape(choice), {"value": str(n), "selected": choice == given})
            for n, choice in enumerate(choices)
        )
        control = tag("select", "".join(options), attributes)
    else:
        # A password from --answer stays in the kernel.
        secret = {"type": "password", "autocomplete": "off", "placeholder": given and MASK}
        required = {"required": not (given or field.optional)}
        content = {**secret, **required} if field.sensitive else {"value": given}
        control = tag("input", None, {**attributes, **content, "data-enter": "submit"})
    return element("label", escape(label) + control, "gm-field") + note(field.description)


def _choices(field: PromptField, answers: Answers) -> list[str]:
    given = preset(field, answers)
    return [*dict.fromkeys([*field.options, *filter(None, [given])])] if field.options else []


def _value(field: PromptField, typed: str, answers: Answers) -> str:
    if choices := _choices(field, answers):
        return choices[int(typed)]
    return typed or (field.sensitive and preset(field, answers)) or ""
