"""What a run does."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from gptmagic.engine.program import KnownTools, input_text, load_program, starting_point, take_turn
from gptmagic.engine.request import AnswerFormat
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Frame, Outcome
from gptmagic.errors import OptionError
from gptmagic.language.document import ToolDef
from gptmagic.language.loader import Script
from gptmagic.language.program import Tool
from gptmagic.runtime.masking import MASK, Secrets
from gptmagic.sdk.attaching import attach
from gptmagic.tools.builtins.python import Python

if TYPE_CHECKING:
    from gptmagic.agentscript.planning.body import PlanBody  # the interpreter is slow to import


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

    @property
    def is_chat(self) -> bool:
        return self.frame is not None

    @abstractmethod
    async def run(self, run_context: RunContext) -> Outcome: ...

    def value(self, answer: str) -> object:
        """The answer as a Python value."""
        return answer

    def resumed(self, frame: Frame | None) -> "Task":
        """The task that takes the next turn, or that tries this one again."""
        return self

    def again(self) -> "Task":
        """The task of a fork, which starts where this one did."""
        return self


@dataclass
class Turn(Task):
    """One turn of a program. A chat keeps the program as its first turn loaded it."""

    script: Script
    known_tools: KnownTools = field(default_factory=KnownTools)
    frame: Frame | None = None
    answer_format: AnswerFormat | None = None
    entry: Tool | None = None

    @property
    def definition(self) -> ToolDef:
        """The tool that the program starts with. It is blank until the program is loaded."""
        return starting_point(self.entry)[0].tool.definition if self.entry else ToolDef()

    @property
    def is_chat(self) -> bool:
        return self.frame is not None or self.definition.chat

    async def run(self, run_context: RunContext) -> Outcome:
        entry = await self.load(run_context)
        if run_context.options.vars and not any(map(_runs_python, entry.reachable())):
            run_context.notices.append("Nothing reads --vars. Add 'Tools: sys.python'.")
        input = await self._start(run_context, entry)
        run_context.journal.record(run_context.entry, input=input, frame=self.frame)
        outcome = await take_turn(
            run_context, entry, input, self.frame, self.answer_format, self.check
        )
        run_context.workspace.has_chat |= outcome.frame is not None
        return outcome

    def check(self, answer: str) -> None:
        """Raise a `ModelError` if the run must fail for this answer."""

    async def load(self, run_context: RunContext) -> Tool:
        self.entry = self.entry or await load_program(
            self.script, self.known_tools, run_context.options
        )
        return self.entry

    async def input(self, run_context: RunContext, entry: Tool) -> str:
        return input_text(run_context.options.input)

    def resumed(self, frame: Frame | None) -> "Turn":
        return replace(self, frame=frame)

    async def _start(self, run_context: RunContext, entry: Tool) -> str:
        """The input. A fork, or the resumed turn of a chat, starts as the earlier run did."""
        journal, place = run_context.journal, run_context.entry.place
        earlier = journal.earlier.get(place)
        if not (earlier and (place in journal.trusted or (earlier.frame and not self.frame))):
            input = attach(await self.input(run_context, entry), run_context.options.attach)
            if input or not (earlier and journal.is_from_file):
                return input
        if earlier.held_secret and MASK in str(earlier.input):
            raise OptionError("The saved run's input held a secret. Give that input again.")
        if not (self.frame or place in journal.trusted) and earlier.frame:
            notice = "Resumed at the chat's latest turn, with its message in place of the input."
            run_context.notices.append(notice)
        self.frame = self.frame or earlier.frame
        return str(earlier.input)


def _runs_python(tool: Tool) -> bool:
    return isinstance(tool.native, Python) or tool.definition.instructions.startswith(
        "#!sys.python"
    )
