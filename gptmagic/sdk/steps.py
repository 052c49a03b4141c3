"""A run's steps as its user reads them, and the journal of a run that forks at one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gptmagic.engine.edits import make_edit, plain_input, plain_output, refuse_mask
from gptmagic.engine.journal import Change, Edit, Entry, Journal, same_input
from gptmagic.engine.request import arguments_of
from gptmagic.errors import OptionError, ToolError
from gptmagic.language.naming import model_name
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import Json, Reply
from gptmagic.options import Options, checked_options
from gptmagic.runtime.masking import Secrets, map_texts
from gptmagic.tools.base import CallKind
from gptmagic.wording import one_line

_PARTS = (CallKind.CONTEXT, CallKind.FILTER)


@dataclass(frozen=True, repr=False)
class Step:
    """One step of a run: a request to a model, or a call of a tool. Secrets are masked.

    To check which tools a model called, read a tool step's `name` and `arguments`, or a request's
    `calls`. These use the program's name for a tool, as `run.calls` and a test case do. A request's
    `input` and `output` spell the calls as the model wrote them.

    Attributes:
        name: The tool's name. For a request, the prompt's name.
        input: The tool's arguments as text. For a request, a dict with its `messages`.
        output: The tool's result as text. For a request, the reply's text, or a dict of `text` and
            `calls` if the model asked for calls.
        error: Why the step failed, if it did.
        instructions: If the step calls a sub-agent, the sub-agent's instructions. Otherwise the
            instructions of the prompt that the step belongs to.
        place: Identifies the step. A step has the same place in a run and in its forks.
        calls: The calls that a request's reply asked for, each a dict of `name` and `arguments`.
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
    has_outer_effect: bool = field(default=False, compare=False)  # which no fork can undo
    calls: list[Json] = field(default_factory=list, compare=False)

    @property
    def arguments(self) -> Json:
        """A tool's arguments as a dict. For a request, the dict is empty."""
        return arguments_of(self.input) if self.kind == "tool" else {}

    def __repr__(self) -> str:
        input = f"({one_line(self.input, 40)})" if self.kind == "tool" else ""
        marks = ", edited" * self.edited + ", reused" * self.reused
        return (
            f"<{self.kind} {self.name}{input}: {one_line(self.error or str(self.output))}{marks}>"
        )


def steps_below(root: Entry, secrets: Secrets) -> list[Step]:
    hide = _Masker(secrets)
    return [_step(entry, prompt, hide) for entry, prompt in _walk(root)]


@dataclass(frozen=True)
class Fork:
    """The arguments of `Run.fork`."""

    step: Step | int
    output: object = None
    input: object = None
    instructions: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def journal(
        self, journal: Journal, root: Entry, secrets: Secrets, old: Options, new: Options
    ) -> Journal:
        """The journal of a run that is as the one of `root` up to the step, which is changed.

        `old` and `new` are all the options of the parent and of the fork.
        """
        entry, prompt = _find(root, self.step)
        hide = _Masker(secrets)
        change = Change(self._edit(entry, hide), _model_settings(old) != _model_settings(new))
        if self.instructions not in (None, hide(prompt and prompt.instructions)):
            if prompt is None or not isinstance(self.instructions, str):
                raise OptionError(
                    "instructions= takes text, and needs a step within a prompt. Use input= here."
                )
            text = refuse_mask(self.instructions.strip())
            change = replace(change, instructions={prompt.identity: text})
        model = checked_options(self.options).get("default_model")
        if model and prompt and _models_of(prompt) - {model}:
            change = replace(change, on_default_model=frozenset({prompt.identity}))
        return journal.forked(root.path_to(entry.place), change)

    def _edit(self, entry: Entry, hide: "_Masker") -> Edit | None:
        """Giving a step the input or output that it had changes nothing, unless it had failed."""
        is_same_input = self.input is None or _is_input_of(entry, self.input, hide)
        input = None if is_same_input else self.input
        is_same_output = isinstance(self.output, str | dict) and self.output == hide(
            plain_output(entry.output)
        )
        output = None if is_same_output and input is None else self.output
        is_another_try = self.input is not None and _error_of(entry) is not None
        if input is None and output is None and not is_another_try:
            return None
        edit = make_edit(entry, input, output)
        return Edit() if edit == Edit(entry.input) else edit


def _is_input_of(entry: Entry, input: object, hide: "_Masker") -> bool:
    shown = hide(plain_input(entry.edited_input))
    if isinstance(shown, dict):
        return isinstance(input, dict | list) and input in (shown, shown["messages"])
    if isinstance(input, dict):
        return bool(input == json_fields(shown) and (input or shown == "{}"))
    return isinstance(input, str) and same_input(input, shown)


def _model_settings(options: Options) -> object:
    model = options.default_model, options.default_model_provider, options.base_url
    return model, options.reasoning, options.request, options.sample


def _models_of(prompt: Entry) -> set[str]:
    return {child.definition for child in prompt.children if child.is_request}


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
    """Masks and copies each message once, however many requests hold it."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._messages: dict[int, Json] = {}  # by identity: each lives as long as its `Message`

    def __call__(self, value: Any) -> Any:
        if not (isinstance(value, dict) and "messages" in value):
            return self._secrets.hide(value)
        for message in value["messages"]:
            if id(message) not in self._messages:
                self._messages[id(message)] = map_texts(message, self._secrets.hide)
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
        entry.has_outer_effect,
        hide(_calls_asked_for(entry, prompt)),
    )


def _calls_asked_for(request: Entry, prompt: Entry | None) -> list[Json]:
    """A call that was never made, as of a tool that does not exist, stays as it was written."""
    if not (prompt and isinstance(request.output, Reply) and request.output.calls):
        return []
    asked = request.output.calls
    next_phase = (entry for entry in prompt.children if entry.phase == request.phase + 1)
    made = [entry for entry in next_phase if entry.kind not in _PARTS]
    if len(made) == len(asked):
        return [{"name": e.name, "arguments": arguments_of(str(e.input))} for e in made]
    names = {model_name(entry.name): entry.name for entry in made}
    return [
        {"name": names.get(call.name, call.name), "arguments": arguments_of(call.arguments)}
        for call in asked
    ]


def _error_of(entry: Entry) -> str | None:
    return str(entry.output) if isinstance(entry.output, ToolError) else entry.error
