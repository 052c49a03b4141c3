"""The questions of a run, as cards."""

import threading
from collections.abc import Callable, Iterable
from functools import partial

import ipywidgets
import traitlets

from gptmagic.engine import questions
from gptmagic.engine.events import CallConfirm, Prompt, Question
from gptmagic.engine.questions import FormValues, Verdict
from gptmagic.notebook.widgets.kit import SETTLE_SECONDS, Kit, Widget
from gptmagic.runtime.masking import MASK
from gptmagic.sdk.answering import Answers, preset
from gptmagic.tools.base import PromptField, Review
from gptmagic.views.blocks import labelled, note
from gptmagic.views.markup import code_block, element, escape
from gptmagic.views.plans import listing
from gptmagic.wording import count, one_line, visible

_MOST_CARDS = 20
_MOST_EDITOR_ROWS = 30
# A widget's label is typeset as TeX, which can make a link.
_NO_TEX = str.maketrans("$\\", "\N{FULLWIDTH DOLLAR SIGN}\N{FULLWIDTH REVERSE SOLIDUS}")


class Cards:
    """A card for each open question. `answers` fill in the fields of forms."""

    def __init__(self, kit: Kit, answers: Answers) -> None:
        self._kit = kit
        self._answers = answers
        self._cards: dict[str, Widget] = {}
        self._list = kit.stack()
        self._overflow = kit.html()
        self.widget = kit.stack(self._list, self._overflow)

    def show(self, asked: Iterable[Question]) -> None:
        waiting = [question for question in asked if questions.is_open(question.id)]
        earlier = self._cards
        self._cards = {
            question.id: earlier.get(question.id) or _card_for(self._kit, question, self._answers)
            for question in waiting[:_MOST_CARDS]
        }
        self._list.children = tuple(self._cards.values())
        for settled in earlier.keys() - self._cards.keys():
            self._kit.release(earlier[settled])
        excess = len(waiting) - len(self._cards)
        self._overflow.value = note(f"{count(excess, 'more question')} to come." if excess else "")


def _card(kit: Kit, heading: str, content: str, *controls: Widget) -> Widget:
    """The HTML of a `heading` and of `content`, above some `controls`."""
    text = kit.html(element("p", heading, "gm-ask") + content)
    return kit.stack(text, *controls, css="gm-card")


def _card_for(kit: Kit, question: Question, answers: Answers) -> Widget:
    if isinstance(question, Prompt):
        return _form(kit, question, answers)
    if isinstance(question.approval, Review):
        return _review(kit, question.id, question.approval)
    return _confirmation(kit, question)


def _confirmation(kit: Kit, question: CallConfirm) -> Widget:
    def allow(always: bool) -> None:
        questions.answer(question.id, Verdict(accept=True, always=always))

    def deny() -> None:
        questions.answer(question.id, Verdict(accept=False, message=reason.value.strip()))

    approval, name = question.approval, one_line(question.name)
    reason = kit.text(_once_settled(deny), placeholder="Reason for denying (optional)")
    scope = f"Allow every call of {name} in this run"
    buttons = kit.strip(
        kit.button("Allow", partial(allow, always=False), "gm-primary"),
        kit.button("Always allow", partial(allow, always=True), tooltip=scope),
        kit.button("Deny", deny),
        reason,
    )
    heading = f"<b>{escape(approval.action)}</b> <code>{escape(name)}</code>"
    detail = code_block(approval.detail, approval.language)
    return _card(kit, heading, detail + labelled("Input", code_block(approval.input)), buttons)


def _review(kit: Kit, question_id: str, review: Review) -> Widget:
    def run() -> None:
        code = None if editor.value == review.detail else editor.value
        questions.answer(question_id, Verdict(accept=True, code=code))

    def edit() -> None:
        card.add_class("gm-editing")
        editor.focus()

    editor = kit.make(
        ipywidgets.Textarea,
        "gm-editor",
        description="Program",
        value=review.detail,
        rows=min(review.detail.count("\n") + 3, _MOST_EDITOR_ROWS),
        continuous_update=False,
    )
    buttons = kit.strip(
        kit.button("Run", run, "gm-primary"),
        *([kit.button("Edit", edit)] if review.is_editable else []),
        kit.button("Cancel", partial(questions.answer, question_id, Verdict(accept=False))),
    )
    content = listing(review.plan, review.detail)
    content += element("p", escape(review.problem), "gm-callout gm-error")
    card = _card(kit, element("b", escape(review.action)), content, editor, buttons)
    return card.add_class("gm-editing") if review.problem else card


def _form(kit: Kit, form: Prompt, answers: Answers) -> Widget:
    def submit() -> None:
        values = {name: field.value for name, field in fields.items()}
        questions.answer(form.id, FormValues(values))

    fields = {
        field.name: _Field(kit, field, preset(field, answers), _once_settled(submit))
        for field in form.fields
    }
    buttons = kit.strip(
        kit.button("Submit" if fields else "OK", submit, "gm-primary"),
        kit.button("Cancel", partial(questions.answer, form.id, FormValues(None))),
    )
    controls = [widget for field in fields.values() for widget in field.widgets]
    return _card(kit, element("b", escape(form.message)), "", *controls, buttons)


def _once_settled(action: Callable[[], None]) -> Callable[[], None]:
    return lambda: threading.Timer(SETTLE_SECONDS, action).start()


class _Password(ipywidgets.Password):  # type: ignore[misc]
    """Takes what is typed out of the widget's state, which a front end may save at any moment."""

    value = traitlets.Unicode().tag(sync=True, echo_update=False)
    secret = ""

    def keep(self, secret: str) -> None:
        self.secret, self.placeholder = secret, MASK

    @traitlets.observe("value")
    def _take(self, _change: object) -> None:
        if self.value:
            self.keep(self.value)
            self.value = ""


class _Field:
    def __init__(
        self, kit: Kit, field: PromptField, given: str | None, on_enter: Callable[[], None]
    ) -> None:
        label = one_line(field.name).translate(_NO_TEX)
        if field.options:
            values = dict.fromkeys([*field.options, *filter(None, [given])])
            options = [(visible(value), value) for value in values]
            chosen = given or field.options[0]
            control = kit.make(
                ipywidgets.Dropdown, description=label, options=options, value=chosen
            )
        elif field.sensitive:
            control = kit.text(on_enter, _Password, description=label)
            if given:
                control.keep(given)
        else:
            control = kit.text(on_enter, description=label, value=given or "")
        self._control = control
        self.widgets = [control]
        if field.description:
            self.widgets.append(kit.html(note(field.description), "gm-hint"))

    @property
    def value(self) -> str:
        control = self._control
        return str(control.secret if isinstance(control, _Password) else control.value)
