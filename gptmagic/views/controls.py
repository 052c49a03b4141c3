"""The HTML that only a live view has: places, forms, and the cards that ask questions."""

import html
from collections.abc import Iterator, Mapping, Sequence

from gptmagic.engine.events import CallConfirm, Prompt, Question
from gptmagic.engine.questions import FormValues, Verdict
from gptmagic.runtime.masking import MASK
from gptmagic.sdk.answering import Answers, preset
from gptmagic.tools.base import PromptField, Review
from gptmagic.views.blocks import labelled, note
from gptmagic.views.markup import code_block, element, escape
from gptmagic.views.plans import listing
from gptmagic.wording import one_line

# The places of every surface, from the top. All but the first stay on the screen.
BODY, STATUS, QUEUE, FOOT = "body", "status", "queue", "foot"
_MOST_EDITOR_ROWS = 30


def tag(name: str, content: str | None, attributes: Mapping[str, object]) -> str:
    """An element around the HTML `content`. Empty attributes are left out."""
    pairs = (f' {key}="{html.escape(str(value))}"' for key, value in attributes.items() if value)
    return f"<{name}{''.join(pairs)}>" + ("" if content is None else f"{content}</{name}>")


def place(name: str, css: str = "") -> str:
    """Where the pieces that are put in the place of this `name` appear."""
    return tag("div", "", {"class": css, "data-place": name})


def form(target: str, content: str, css: str = "", label: str = "") -> str:
    """A group whose buttons send their action, and its fields' values, to `target`.

    With the class `gm-card`, it takes a click only once it has been still long enough to be seen.
    """
    group = {"role": "group", "aria-label": label, "tabindex": -1} if label else {}
    return tag("div", content, {"class": css, "data-target": target, **group})


def button(label: str, action: str, css: str = "", hint: str = "") -> str:
    return tag("button", escape(label), {"class": css, "value": action, "title": hint})


def strip(*controls: str) -> str:
    return element("div", "".join(controls), "gm-strip")


def editor(name: str, label: str, text: str) -> str:
    """A field for several lines."""
    rows = min(text.count("\n") + 3, _MOST_EDITOR_ROWS)
    attributes = {"name": name, "class": "gm-editor", "rows": rows, "spellcheck": "false"}
    # HTML drops a line break that follows the tag.
    area = tag("textarea", f"\n{html.escape(text)}", {**attributes, "aria-label": label})
    return element("label", escape(label) + area, "gm-field")


def status_bar(stop_target: str, state: str, facts: Sequence[str], is_waiting: bool) -> str:
    css = "gm-waiting" if is_waiting else "gm-busy"
    said = tag("span", escape(state), {"class": css, "role": "status"})
    line = element("small", " · ".join([said, *map(escape, filter(None, facts))]))
    stop = stop_target and button("Stop", "stop", "gm-small gm-stop")
    return form(stop_target, line + stop, "gm-strip gm-bar")


def message_box() -> str:
    names = {"name": "message", "placeholder": "Message", "aria-label": "Message"}
    box = tag("textarea", "", {**names, "rows": 1, "data-enter": "send"})
    echo = element("template", _queued("", "queued"))
    return form("box", box + button("Send", "send", "gm-primary") + echo, "gm-strip gm-composer")


def queue(messages: Sequence[str], is_held: bool, offers_retry: bool) -> Iterator[str]:
    """The messages that wait for their turn. Those that are held wait for the user."""
    yield from (_queued(message, "not sent" if is_held else "queued") for message in messages)
    buttons = button("Retry", "retry") if offers_retry else ""
    if is_held and messages:
        buttons += button("Send anyway", "resume") + button("Discard", "discard")
    yield buttons and form("queue", buttons, "gm-strip")


def card(target: str, question: Question, answers: Answers, is_editing: bool) -> str:
    """`answers` fill in the fields of a form, and `is_editing` opens the program of a plan."""
    if isinstance(question, Prompt):
        title, content = question.message, _form(question, answers)
    elif isinstance(question.approval, Review):
        title, content = question.approval.action, _review(question.approval, is_editing)
    else:
        title, content = question.approval.action, _confirmation(question)
    return form(target, content, "gm-card", one_line(title) or "Question")


def answer(
    question: Question, action: str, values: Mapping[str, str], answers: Answers
) -> Verdict | FormValues:
    """What a button of the question's card means."""
    if isinstance(question, Prompt):
        if action != "submit":
            return FormValues(None)
        fields = enumerate(question.fields)
        return FormValues({f.name: _value(f, values[f"field{n}"], answers) for n, f in fields})
    if action not in {"allow", "always"}:
        return Verdict(accept=False, message=values.get("reason", "").strip())
    code = values.get("code")
    edited = None if code == question.approval.detail else code
    return Verdict(accept=True, always=action == "always", code=edited)


def _queued(message: str, state: str) -> str:
    return element("blockquote", escape(message) + element("small", state), "gm-message gm-queued")


def _heading(text: str, after: str = "") -> str:
    return element("p", element("b", escape(text)) + after, "gm-ask")


def _confirmation(question: CallConfirm) -> str:
    approval, name = question.approval, one_line(question.name)
    why = "Reason for denying (optional)"
    reason = {"name": "reason", "placeholder": why, "aria-label": why, "data-enter": "deny"}
    buttons = strip(
        button("Allow", "allow", "gm-primary"),
        button("Always allow", "always", hint=f"Allow every call of {name} in this run"),
        button("Deny", "deny"),
        tag("input", None, reason),
    )
    heading = _heading(approval.action, f" <code>{escape(name)}</code>")
    detail = code_block(approval.detail, approval.language)
    return heading + detail + labelled("Input", code_block(approval.input)) + buttons


def _review(review: Review, is_editing: bool) -> str:
    is_editing = is_editing or bool(review.problem)
    parts = [
        _heading(review.action),
        listing(review.plan, "" if is_editing else review.detail),
        element("p", escape(review.problem), "gm-callout gm-error"),
        editor("code", "Program", review.detail) if is_editing else "",
        strip(
            button("Run", "allow", "gm-primary"),
            button("Edit", "edit") if review.is_editable and not is_editing else "",
            button("Cancel", "deny"),
        ),
    ]
    return "".join(parts)


def _form(prompt: Prompt, answers: Answers) -> str:
    fields = (_field(f"field{n}", field, answers) for n, field in enumerate(prompt.fields))
    submit = button("Submit" if prompt.fields else "OK", "submit", "gm-primary")
    return _heading(prompt.message) + "".join(fields) + strip(submit, button("Cancel", "cancel"))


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
        content = secret if field.sensitive else {"value": given}
        control = tag("input", None, {**attributes, **content, "data-enter": "submit"})
    return element("label", escape(label) + control, "gm-field") + note(field.description)


def _choices(field: PromptField, answers: Answers) -> list[str]:
    given = preset(field, answers)
    return [*dict.fromkeys([*field.options, *filter(None, [given])])] if field.options else []


def _value(field: PromptField, typed: str, answers: Answers) -> str:
    if choices := _choices(field, answers):
        return choices[int(typed)]
    return typed or (field.sensitive and preset(field, answers)) or ""
