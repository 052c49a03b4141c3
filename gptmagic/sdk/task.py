"""What a run does."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gptmagic.engine.call import Call
from gptmagic.engine.examples import Example
from gptmagic.engine.program import (
    KnownTools,
    ask_user,
    first_call,
    input_text,
    load_program,
    note_files,
    starting_point,
)
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.stand_in import StandIn
from gptmagic.engine.state import Frame, Outcome, transcribed
from gptmagic.engine.steps import forget_replies
from gptmagic.errors import GPTScriptError, ModelError, OptionError
from gptmagic.language.document import ToolDef
from gptmagic.language.loader import Script
from gptmagic.language.program import Tool
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.models.answers import parse_answer, without_thought
from gptmagic.options import Options
from gptmagic.runtime.masking import MASK, Secrets
from gptmagic.sdk.attaching import attach
from gptmagic.sdk.examples import Examples
from gptmagic.sdk.inputs import Input, ParameterValues, is_read_by_a_model
from gptmagic.tools.base import PromptField
from gptmagic.tools.builtins.python import Python
from gptmagic.wording import one_line

if TYPE_CHECKING:
    from gptmagic.agentscript.planning.body import PlanBody  # the interpreter is slow to import
    from gptmagic.sdk.schema import Schema


class Plan:
    """A run's plan, as far as it has been written and run."""

    def __init__(self, body: "PlanBody", secrets: Secrets) -> None:
        self._body = body
        self._secrets = secrets

    @property
    def text(self) -> str:
        """The plan in the model's words."""
        return self._body.state.plan

    @property
    def code(self) -> str:
        return self._body.state.code

    @property
    def result(self) -> Any:
        """The program's `result` as plain Python. It is `None` until the run has finished."""
        return self._body.execution and self._body.execution.result

    @property
    def state(self) -> str:
        """JSON that resumes the run in any process, without repeating a finished call."""
        state, secrets = self._body.state, self._secrets
        if not secrets.found_in(text := state.to_json()):
            return text
        masked = secrets.hide(state.to_dict()) | {"is_masked": True}
        return secrets.hide(json.dumps(masked))  # this also reaches the keys of objects


class Task(ABC):
    """`frame` is where the chat stands as the task begins, if it continues one."""

    frame: Frame | None = None
    plan: Plan | None = None
    schema: "Schema | None" = None
    later_messages: tuple[str, ...] = ()  # which it has sent to a chat, after the run's input

    @property
    def is_chat(self) -> bool:
        return self.frame is not None

    @property
    def is_typed(self) -> bool:
        """Whether the task fails unless its answer has a `value`. Awaiting the run gives that."""
        return False

    @abstractmethod
    async def run(self, run_context: RunContext) -> Outcome: ...

    def value(self, answer: str) -> object:
        """The answer as a Python value."""
        return answer

    def answer_as_data(self, answer: str) -> object:
        """The answer as a test case holds it. A task that cannot be a case raises an error."""
        raise OptionError(
            "Only a program's own run can be a test case. For a batch, save one of its runs. "
            "For a run from a file, run its program with resume=FILE, and save that run."
        )

    def resumed(self, frame: Frame | None) -> "Task":
        """The task that takes the next turn, or that tries this one again."""
        return self

    def again(self) -> "Task":
        """The task of a fork, which starts where this one did."""
        return self


@dataclass
class Turn(Task):
    """One turn of a program. A chat keeps the program as its first turn loaded it.

    An agent's call or a row starts with its `opening`. If that holds a whole conversation, the task
    takes all of its turns. A cell takes its parameters from `values`, and asks for the rest in a
    form. With `only_reopens`, it opens a saved chat and sends nothing.
    `find_tools` gives the `known_tools` as they are later, when the turn is forked or tried again.
    """

    script: Script
    known_tools: KnownTools = field(default_factory=KnownTools)
    frame: Frame | None = None
    schema: "Schema | None" = None
    name: str = ""
    opening: Input | None = None
    values: ParameterValues | None = None
    only_reopens: bool = False
    find_tools: Callable[[], KnownTools] | None = None
    entry: Tool | None = None
    folder: Path | None = None  # where it was first loaded

    @property
    def definition(self) -> ToolDef:
        """The tool that the program starts with. It is blank until the program is loaded."""
        return starting_point(self.entry)[0].tool.definition if self.entry else ToolDef()

    @property
    def is_chat(self) -> bool:
        return self.frame is not None or self.definition.chat

    @property
    def is_typed(self) -> bool:
        return self.opening is not None

    async def run(self, run_context: RunContext) -> Outcome:
        if self.name and run_context.spans:
            run_context.spans.name_agent(self.name)
        entry = await self.load(run_context.options)
        note_files(run_context, entry)
        if examples := await self.load_examples(run_context.options):
            run_context.notices += examples.take_warnings()
        if self.frame and self.only_reopens:
            return Outcome(_last_answer(self.frame, entry), self.frame)
        if run_context.options.vars and not any(map(_runs_python, entry.reachable())):
            run_context.notices.append("Nothing reads --vars. Add 'Tools: sys.python'.")
        input = await self._start(run_context, entry)
        if (workspace := run_context.workspace).is_known:
            input, self.frame = workspace.relocate((input, self.frame))
        run_context.journal.record(run_context.entry, input=input, frame=self.frame)
        call, outcome = await self._converse(run_context, entry, input)
        try:
            if self.is_typed or (self.definition.json_response and not self.schema):
                self.value(outcome.text)
        except ModelError:
            forget_replies(call, 1)  # whoever reads the answer will fail, and then ask again
            if self.is_typed:
                raise
        return outcome

    async def load(self, options: Options) -> Tool:
        if self.entry is None:
            self.folder = self.folder or Path.cwd()
            self.entry = await load_program(self.script, self.known_tools, options, self.folder)
            # The run must not keep all of a notebook's variables alive.
            self.known_tools = self.known_tools.used_by(self.entry)
        return self.entry

    def open_parameters(self, options: Options) -> list[PromptField]:
        """The loaded program's parameters that have no value, as the fields of a form."""
        assert self.entry
        text, declared = input_text(options.input), self.definition.parameters
        is_plain_text = bool(text.strip()) and not text.lstrip().startswith("{")
        if self.frame or self.values is None or is_plain_text:
            return []
        missing = self.values.missing(self.entry, text)
        return [PromptField(name, declared[name].get("description", "")) for name in missing]

    def examples(self, options: Options) -> Examples | None:
        """The examples in `options`, as the loaded program reads them."""
        assert self.entry
        if not options.examples:
            return None
        if not is_read_by_a_model(starting_point(self.entry)[0].tool):
            raise OptionError("Examples are for a prompt, but the program starts with code.")
        return Examples.of(options.examples, self.definition, self.schema)

    async def load_examples(self, options: Options) -> Examples | None:
        """Like `examples`, but other runs go on while many are checked and indexed."""
        if options.examples and not Examples.if_read(
            options.examples, self.definition, self.schema
        ):
            return await asyncio.to_thread(self.examples, options)
        return self.examples(options)

    def shots(self, message: str, options: Options) -> list[Example]:
        """The examples for `message`, which is as it was given, without its files."""
        assert self.entry
        examples = self.examples(options) if options.shots else None
        return examples.shots(message, self.entry, options) if examples else []

    def first_message(self, input: Input, options: Options) -> tuple[str, list[Example]]:
        """The text and the examples that a run would start with, for those who run nothing."""
        assert self.entry
        text = input.with_files(self.entry, options).text
        return attach(text, options.attach), self.shots(input.text, options)

    def value(self, answer: str) -> object:
        if self.schema:
            return self.schema.instance(answer)
        return parse_answer(answer) if self.definition.json_response else answer

    def answer_as_data(self, answer: str) -> object:
        if self.schema:
            return self.schema.as_data(self.value(answer))
        return self.value(answer) if self.definition.json_response else without_thought(answer)

    def resumed(self, frame: Frame | None) -> "Turn":
        turn = replace(self if self.entry else self.again(), frame=frame, only_reopens=False)
        if frame and self.opening:  # its own messages have been sent
            case = self.opening.case
            turn.opening = Input(case=case and case.after_its_end())
        return turn

    def again(self) -> "Turn":
        """The program is loaded anew if a file, a function or a definition of it has changed."""
        old = self.known_tools
        now = self.find_tools() if self.find_tools else old
        if self.entry is None:
            return replace(self, known_tools=now)
        now = now.used_by(self.entry).over(old)  # what has been deleted since stays as it was
        is_same = all(now.namespace[name] is found for name, found in old.namespace.items())
        is_same = is_same and list(now.defined) == list(old.defined) and not self.entry.was_edited()
        return replace(self, known_tools=now, entry=self.entry if is_same else None)

    async def _converse(
        self, run_context: RunContext, entry: Tool, input: str
    ) -> tuple[Call, Outcome]:
        """Send `input` and the opening's later messages. Give the last turn's call and outcome."""
        opening, self.later_messages = self.opening or Input(), ()
        if opening.case:
            run_context.stand_in = StandIn(opening.case)
        options = run_context.options
        is_opening = opening.text and not (self.frame or options.input)
        shots = self.shots(opening.text if is_opening else input, options)
        call = first_call(run_context, entry, input, self.frame, self.schema, examples=shots)
        # An opening `input` also has the values of parameters, which the user did not type.
        typed = input if self.frame else input_text(options.input) or opening.text
        is_filtered = _has_filter(entry, Role.INPUT_FILTER)
        outcome = transcribed(await call.run(), typed, self.frame, is_filtered)
        for taken, message in enumerate(opening.later, 1):
            if not outcome.frame:
                ending = (
                    "The chat finished" if self.is_chat else "The program is no chat, and ended"
                )
                raise GPTScriptError(
                    f"{ending} after turn {taken} of {len(opening.later) + 1}, so nobody answered "
                    f"{one_line(run_context.secrets.hide(message.text), 60)!r}."
                )
            if opening.case and run_context.stand_in:
                run_context.stand_in.turn += 1
            self.later_messages += (text := message.deliver(run_context, entry),)
            shots = self.shots(message.text, options)
            call = first_call(run_context, entry, text, outcome.frame, self.schema, call, shots)
            outcome = transcribed(await call.run(), message.text, outcome.frame, is_filtered)
        return call, outcome

    async def _start(self, run_context: RunContext, entry: Tool) -> str:
        """The input. A fork, or the resumed turn of a chat, starts as the earlier run did."""
        journal, place = run_context.journal, run_context.entry.place
        earlier = journal.earlier.get(place)
        if not (earlier and (place in journal.trusted or (earlier.frame and not self.frame))):
            input, urls = await self._input(run_context, entry), run_context.options.attach
            if self.opening and self.opening.case:  # whose input was saved with its attachments
                urls = tuple(url for url in urls if url not in input)
            input = attach(input, urls)
            if input or not (earlier and journal.is_from_file):
                return input
        if earlier.held_secret and MASK in str(earlier.input):
            raise OptionError("The saved run's input held a secret. Give that input again.")
        if not (self.frame or place in journal.trusted) and earlier.frame:
            notice = "Resumed at the chat's latest turn, with its message in place of the input."
            run_context.notices.append(notice)
        self.frame = self.frame or earlier.frame
        return str(earlier.input)

    async def _input(self, run_context: RunContext, entry: Tool) -> str:
        text = input_text(run_context.options.input)
        if self.frame:
            return text
        if self.opening and not text:
            return self.opening.deliver(run_context, entry)
        if self.values is None:
            return text
        input = self.values.input(entry, text)
        if fields := self.open_parameters(run_context.options):
            input = input.adding(await self._ask_for(fields, run_context))
        return input.deliver(run_context, entry)

    async def _ask_for(
        self, fields: list[PromptField], run_context: RunContext
    ) -> dict[str, object]:
        values = await ask_user(
            run_context, "The program needs these values.", fields, {"optional": "true"}
        )
        return {name: value for name, value in values.items() if value}


def _last_answer(chat: Frame, entry: Tool) -> str:
    """Without a transcript, only a program with no output filter is known to have shown it."""
    if chat.transcript:
        return chat.transcript[-1].answer
    if _has_filter(entry, Role.OUTPUT_FILTER):
        return ""
    return next((message.text for message in reversed(chat.innermost.messages)), "")


def _has_filter(entry: Tool, role: Role) -> bool:
    return any(links_in_role(tool, role) for tool in entry.reachable())


def _runs_python(tool: Tool) -> bool:
    return isinstance(tool.native, Python) or tool.definition.instructions.startswith(
        "#!sys.python"
    )
