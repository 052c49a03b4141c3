"""A run's steps as its user reads them, and the journal of a run that forks at one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from gptmagic.engine.edits import make_edit, plain_input, plain_output
from gptmagic.engine.journal import Edit, Entry, Journal
from gptmagic.errors import OptionError, ToolError
from gptmagic.models.messages import Json
from gptmagic.runtime.masking import Secrets
from gptmagic.tools.base import CallKind
from gptmagic.wording import one_line


@dataclass(frozen=True, repr=False)
class Step:
    """A request to a model, or a call of a tool. Secrets in it are masked.

    A tool's `input` and `output` are text. A request has the `name` of its prompt, and its `input`
    is a dict with its `messages`. Its `output` is the reply's text or, if the model asked for
    calls, a dict of `text` and `calls`. A step that failed has an `error` instead. `instructions`
    are those of the prompt that it is, or is within. `place` is the same in a run and its forks.
    """

    kind: Literal["request", "tool"]
    name: str
    input: Any
    output: Any
    reused: bool
    edited: bool = False
    error: str | None = None
    instructions: str | None = field(default=None, compare=False)
    place: str = ""

    def __repr__(self) -> str:
        input = f"({one_line(self.input, 40)})" if self.kind == "tool" else ""
        marks = ", edited" * self.edited + ", reused" * self.reused
        return (
            f"<{self.kind} {self.name}{input}: {one_line(self.error or str(self.output))}{marks}>"
        )


def steps_below(root: Entry, secrets: Secrets) -> list[Step]:
    hide = _Masker(secrets)
    return [_step(entry, prompt, hide) for entry, prompt in _walk(root)]


def forked_journal(
    journal: Journal,
    root: Entry,
    step: Step | int,
    secrets: Secrets,
    *,
    input: object,
    output: object,
    instructions: str | None,
    has_new_model: bool,
) -> Journal:
    """The journal of a run that is as the one of `root` up to `step`, which is changed."""
    entry, prompt = _find(root, step)
    hide = _Masker(secrets)
    if output == hide(plain_output(entry.output)):
        output = None
    is_same = input is not None and input == hide(plain_input(entry.edited_input))
    if is_same and _error_of(entry) is None:  # else it asks for another try
        input = None
    edit = None if input is None and output is None else make_edit(entry, input, output)
    if edit and edit.output is None and edit.input == entry.input:
        edit = Edit()
    changed = {}
    if instructions is not None and instructions != hide(prompt and prompt.instructions):
        if prompt is None or not isinstance(instructions, str):
            raise OptionError("instructions= takes text, at a step of a prompt. Use input= here.")
        changed[prompt.identity] = instructions.strip()
    return journal.forked(root.path_to(entry.place), edit, changed, has_new_model=has_new_model)


def _find(root: Entry, step: Step | int) -> tuple[Entry, Entry | None]:
    found = list(_walk(root))
    if isinstance(step, int) and -len(found) <= step < len(found):
        return found[step]
    for entry, prompt in found:
        if isinstance(step, Step) and entry.place == step.place:
            return entry, prompt
    raise OptionError(f"{step!r} is not a step of this run. Pass one of run.steps.")


def _walk(root: Entry) -> Iterator[tuple[Entry, Entry | None]]:
    """Each step with its prompt. The prompt or plan that a run starts with is not a step."""
    stack: list[tuple[Entry, Entry, Entry | None]] = [(c, root, None) for c in root.children[::-1]]
    while stack:
        entry, parent, prompt = stack.pop()
        prompt = entry if entry.instructions or entry.kind is CallKind.PROMPT else prompt
        is_start = not parent.is_call_or_request and entry.kind in {CallKind.PROMPT, CallKind.PLAN}
        if entry.is_call_or_request and not is_start:
            yield entry, prompt
        stack += [(child, entry, prompt) for child in entry.children[::-1]]


class _Masker:
    """Masks each message once, however many requests hold it."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._messages: dict[int, Json] = {}  # by identity: each lives as long as its `Message`

    def __call__(self, value: Any) -> Any:
        if not (isinstance(value, dict) and "messages" in value):
            return self._secrets.hide(value)
        for message in value["messages"]:
            if id(message) not in self._messages:
                self._messages[id(message)] = dict(self._secrets.hide(message))
        messages = [self._messages[id(message)] for message in value["messages"]]
        return {**self._secrets.hide({**value, "messages": []}), "messages": messages}


def _step(entry: Entry, prompt: Entry | None, hide: _Masker) -> Step:
    return Step(
        "request" if entry.is_request else "tool",
        entry.name,
        hide(plain_input(entry.edited_input)),
        hide(plain_output(entry.output)),
        entry.reused,
        entry.edit is not None,
        hide(_error_of(entry)),
        hide(prompt.instructions) if prompt else None,
        entry.place,
    )


def _error_of(entry: Entry) -> str | None:
    return str(entry.output) if isinstance(entry.output, ToolError) else entry.error
