"""What a run does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from gptmagic.engine.execution import Execution
from gptmagic.engine.program import Scope, input_text, load_program, starting_point, take_turn
from gptmagic.engine.request import AnswerFormat
from gptmagic.engine.state import Frame, Outcome
from gptmagic.language.document import ToolDef
from gptmagic.language.loader import Script
from gptmagic.language.program import Tool

if TYPE_CHECKING:
    from gptmagic.sdk.plan import Plan


class Task(ABC):
    """`frame` is where the chat stands as the task begins, if it continues one."""

    frame: Frame | None = None
    plan: "Plan | None" = None

    @property
    def is_chat(self) -> bool:
        return self.frame is not None

    @abstractmethod
    async def run(self, execution: Execution) -> Outcome: ...

    def resumed(self, frame: Frame | None) -> "Task":
        """The task that takes the next turn, or that tries this one again."""
        return self


@dataclass
class Turn(Task):
    """One turn of a program. A chat keeps the program as its first turn loaded it."""

    script: Script
    scope: Scope = field(default_factory=Scope)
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

    async def run(self, execution: Execution) -> Outcome:
        self.entry = self.entry or await load_program(self.script, self.scope, execution.options)
        input = await self.input(execution, self.entry)
        return await take_turn(execution, self.entry, input, self.frame, self.answer_format)

    async def input(self, execution: Execution, entry: Tool) -> str:
        return input_text(execution.options.input)

    def resumed(self, frame: Frame | None) -> "Turn":
        return replace(self, frame=frame)
