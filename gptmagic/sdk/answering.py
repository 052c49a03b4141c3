"""Answers a run's questions without widgets: from `input()`, or with nobody there."""

import getpass
import json
import re
import sys
import textwrap
from collections.abc import Mapping
from typing import Protocol, TextIO

from gptmagic.engine import questions
from gptmagic.engine.edits import refuse_mask
from gptmagic.engine.events import CallConfirm, Prompt, Question
from gptmagic.engine.questions import FormValues, Verdict
from gptmagic.errors import GPTScriptError, OptionError, QuestionError
from gptmagic.language.reference import json_fields
from gptmagic.runtime.terminal import is_in_a_kernel, terminal
from gptmagic.tools.base import Pause, PromptField, Repeat, Review
from gptmagic.tools.functions.output import uncaptured
from gptmagic.wording import one_line, visible

Answers = Mapping[str, str]

NOBODY_TO_PAUSE_FOR = "--step and --break wait for a person, and nobody is there. Remove them."
WHY_REPEAT = (
    "Something before this call has changed since, so that result may be out of date. "
    "Running the call again repeats its effect."
)
_CALL = re.compile(r"\s*([^\s(){}]+)\s*\(\s*")


class Abortable(Protocol):
    def abort(self, reason: GPTScriptError | None = None) -> None: ...


def preset(field: PromptField, answers: Answers) -> str | None:
    """The value that `--answer` gives to `field`."""
    matching = (value for name, value in answers.items() if name.lower() == field.name.lower())
    return next(matching, None)


def plan_text(words: str, code: str) -> str:
    return "\n\n".join(filter(None, [words, textwrap.indent(code.strip("\n"), "    ")]))


def read_calls(text: str) -> list[tuple[str, object]]:
    """The calls in a text such as `walk({"minutes": 2}) rest()`."""
    calls: list[tuple[str, object]] = []
    at = 0
    while text[at:].strip():
        try:
            opening = _CALL.match(text, at)
            if opening is None:
                raise ValueError("a call starts with its tool's name and a bracket")
            arguments: object = {}
            at = opening.end()
            if not text.startswith(")", at):
                arguments, at = json.JSONDecoder().raw_decode(text, at)
            if not text[at:].lstrip().startswith(")"):
                raise ValueError("a closing bracket is missing")
        except ValueError as error:
            raise OptionError(f'Write each call as NAME({{"key": "value"}}): {error}.') from None
        at = text.index(")", at) + 1
        calls.append((opening[1], arguments))
    return calls


def read_edit(text: str, original: str) -> str | None:
    """`text` as a user typed it over the `original`, or `None` if it says the same."""
    if text.replace("\r\n", "\n").strip() == original.replace("\r\n", "\n").strip():
        return None
    return refuse_mask(text)


def read_arguments(text: str, original: str) -> str | None:
    """As `read_edit`, for arguments, which stay a JSON object if they were one."""
    if not json_fields(original):
        return read_edit(text, original)
    fields = read_json(text)
    if not isinstance(fields, dict):
        raise OptionError('The arguments are a JSON object, as in {"key": "value"}.')
    written = json.dumps(fields, ensure_ascii=False)
    return None if fields == json_fields(original) else read_edit(written, original)


def read_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"That is not JSON: {error}.") from None


def answer_unattended(run: Abortable, question: Question, answers: Answers) -> None:
    """Fill a form from `answers`, and let a call run again. Any other question fails the run.

    A form that `--answer` cannot reach has its own advice, as `unattended` in its metadata.
    """
    if isinstance(question, CallConfirm) and isinstance(question.approval, Pause):
        run.abort(QuestionError(NOBODY_TO_PAUSE_FOR))
        return
    if isinstance(question, CallConfirm) and isinstance(question.approval, Repeat):
        questions.answer(question.id, Verdict(accept=True))
        return
    if isinstance(question, CallConfirm):
        run.abort(QuestionError(refusal(question)))
        return
    values = {f.name: v for f in question.fields if (v := preset(f, answers)) is not None}
    missing = [f.name for f in question.fields if not (f.optional or f.name in values)]
    if missing and not question.metadata.get("optional"):
        flags = " ".join(f"--answer {one_line(name)}=VALUE" for name in missing)
        advice = one_line(question.metadata.get("unattended", ""), 400) or f"Add {flags}."
        reason = f"Nobody is there to answer {one_line(question.message)!r}. {advice}"
        run.abort(QuestionError(reason))
    else:
        questions.answer(question.id, FormValues(values))


def refusal(question: CallConfirm) -> str:
    approval = question.approval
    return (
        f"{question.name} needs approval, and nobody is there to give it "
        f"({approval.action}: {one_line(approval.detail)}). "
        "Add --yes, or set GPTMAGIC_YES=1. In Python, pass confirm=False."
    )


def answer_at_terminal(run: Abortable, question: Question, answers: Answers) -> None:
    """Ask the person at the terminal, if there is one."""
    answer_as_last_resort(run, answers, question, may_block=True)


def answer_as_last_resort(
    run: Abortable, answers: Answers, question: Question, may_block: bool
) -> None:
    """Ask at the terminal, or fail the run. Unless it `may_block`, a later waiter will ask."""
    out = terminal()
    if out and may_block:
        answer_from_input(run, question, answers, out)
    elif may_block or not (out or is_in_a_kernel()):
        answer_unattended(run, question, answers)


@uncaptured()  # a run that a function starts must not ask from within that function's row
def answer_from_input(
    run: Abortable, question: Question, answers: Answers, out: TextIO | None = None
) -> None:
    """Ask with `input()`, which every front end with a person behind it has."""
    out = out or sys.stdout
    try:
        if question.row:
            print(visible(f"Row {one_line(question.row)}"), file=out, flush=True)
        if isinstance(question, CallConfirm):
            questions.answer(question.id, _read_verdict(question, out))
        else:
            print(visible(question.message), file=out, flush=True)
            questions.answer(question.id, _read_form(question, answers, out))
    except (EOFError, OSError, NotImplementedError):  # there is no input to read
        answer_unattended(run, question, answers)


def _read_verdict(question: CallConfirm, out: TextIO) -> Verdict:
    approval = question.approval
    if isinstance(approval, Pause):
        return _read_pause(question, approval, out)
    if isinstance(approval, Repeat):
        return _read_repeat(question, approval, out)
    if isinstance(approval, Review):
        print(visible(plan_text(approval.plan, approval.detail)), file=out, flush=True)
        reply = read_line(f"{approval.action}? [y]es or [n]o: ", out)
        return Verdict(accept=reply.strip().lower() in {"y", "yes"})
    detail = "".join(f"\n    {line}" for line in approval.detail.split("\n"))
    print(visible(f"{question.name}: {approval.action}{detail}"), file=out, flush=True)
    if approval.caution:
        print(approval.caution, file=out, flush=True)
    if approval.input:
        print(visible(f"  with the input {approval.input}"), file=out, flush=True)
    reply = read_line("Allow? [y]es, [a]lways, or [n]o with a reason if you like: ", out).strip()
    if reply.lower() in {"y", "yes", "a", "always"}:
        return Verdict(accept=True, always=reply.lower().startswith("a"))
    first, _, rest = reply.partition(" ")
    is_no = first.lower().rstrip(",:") in {"n", "no"}
    return Verdict(accept=False, message=rest if is_no else reply)


def _read_repeat(question: CallConfirm, repeat: Repeat, out: TextIO) -> Verdict:
    if not terminal():
        raise EOFError
    said = f"{question.name}({one_line(repeat.detail)}) gave {one_line(repeat.result)!r}."
    print(visible(f"{said} {WHY_REPEAT}"), file=out, flush=True)
    while True:
        reply = read_line("[r]un again, run [a]ll such calls again, or re[u]se: ", out)
        choice = "u" if reply.strip().lower() == "reuse" else reply.strip().lower()[:1]
        if choice in {"r", "a", "u"}:
            return Verdict(accept=choice != "u", always=choice == "a")


def _read_pause(question: CallConfirm, pause: Pause, out: TextIO) -> Verdict:
    shown = (
        pause.problem or f"{question.name}: {pause.action}\n{textwrap.indent(pause.detail, '    ')}"
    )
    print(visible(shown), file=out, flush=True)
    while True:
        choice = read_line("[s]tep, [c]ontinue, [e]dit, [a]nswer myself, or [q]uit: ", out)
        try:
            match choice.strip().lower()[:1]:
                case "s" | "c" | "q" | "" as letter:
                    return Verdict(accept=letter != "q", always=letter == "c")
                case "e" if pause.is_request:
                    text = read_line("The user's message, or all messages as a JSON list: ", out)
                    return Verdict(True, input=read_json(text) if text[:2] == "[{" else text)
                case "e":
                    text = read_line("Arguments: ", out)
                    return Verdict(True, input=read_arguments(text, pause.detail))
                case "a" if pause.is_request:
                    text = read_line('The reply, or calls such as NAME({"key": "value"}): ', out)
                    has_calls = _CALL.match(text) and text.rstrip().endswith(("})", "()"))
                    return Verdict(True, output={"calls": read_calls(text)} if has_calls else text)
                case "a":
                    return Verdict(True, output=read_line("Result: ", out))
        except OptionError as error:
            print(visible(str(error)), file=out, flush=True)


def _read_form(form: Prompt, answers: Answers, out: TextIO) -> FormValues:
    is_answered = all(f.optional or preset(f, answers) is not None for f in form.fields)
    fields = [f for f in form.fields if not is_answered or preset(f, answers) is not None]
    return FormValues({field.name: _read_field(field, answers, out) for field in fields})


def _read_field(field: PromptField, answers: Answers, out: TextIO) -> str:
    if (given := preset(field, answers)) is not None:
        return given
    about = f" ({field.description})" if field.description else ""
    choices = f" [{', '.join(field.options)}]" if field.options else ""
    label = visible(f"{field.name}{about}{choices}: ")
    while True:
        value = getpass.getpass(label) if field.sensitive else read_line(label, out)
        if not field.options or value in field.options:
            return value
        if not value:
            return field.options[0]


def read_line(label: str, out: TextIO) -> str:
    """`input(label)`, with the label on `out`, so that it stays out of a piped answer."""
    if out is sys.stdout:
        return input(label)
    print(label, end="", file=out, flush=True)
    return input()
