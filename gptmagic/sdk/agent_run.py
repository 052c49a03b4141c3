"""A run whose answer is a Python value: a call of an agent, or a row of a batch."""

import asyncio
from collections.abc import Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from gptmagic.engine.events import CallFinish, CallProgress, CallStart, Question
from gptmagic.engine.run_context import Parent, RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import AbortError, GPTScriptError
from gptmagic.language.program import Tool
from gptmagic.models.messages import Channel
from gptmagic.models.replies import parse_answer
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.threads import engine_loop
from gptmagic.sdk.inputs import Input
from gptmagic.sdk.run import Run, RunSetup
from gptmagic.sdk.task import Task, Turn

if TYPE_CHECKING:
    from gptmagic.sdk.schema import Schema


@dataclass
class TypedTurn(Turn):
    """A turn whose answer is an instance of its schema, parsed JSON, or else text."""

    answer_format: "Schema | None" = None

    def value(self, answer: str) -> object:
        if self.answer_format:
            return self.answer_format.instance(answer)
        return parse_answer(answer) if self.definition.json_response else answer


@dataclass
class AgentTurn(TypedTurn):
    """It starts with the `opening` input, and fails unless its answer has the right type."""

    opening: Input = Input()
    name: str = ""

    async def run(self, run_context: RunContext) -> Outcome:
        if self.name and run_context.spans:
            run_context.spans.name_agent(self.name)
        return await super().run(run_context)

    def check(self, answer: str) -> None:
        self.value(answer)

    async def input(self, run_context: RunContext, entry: Tool) -> str:
        if self.frame or run_context.options.input:
            return await super().input(run_context, entry)
        return self.opening.deliver(run_context, entry)


class AgentRun(Run):
    """Awaiting it gives its `answer`. A table of runs shows it under its `label`."""

    def __init__(self, task: Task, setup: RunSetup, label: object = "") -> None:
        self.label = label
        self._made: tuple[Any, ...] = ()  # the answer, which may be None, once it is made
        super().__init__(task, setup)

    @property
    def answer(self) -> Any:
        """Wait for the answer, in the type that was asked for. A failure is raised."""
        self.text()
        return self._value()

    @property
    def notices(self) -> list[str]:
        """What the run has warned of so far, such as a reply that was cut short."""
        progress = (event for event in self.events() if isinstance(event, CallProgress))
        return list(dict.fromkeys(e.text for e in progress if e.channel is Channel.NOTICE))

    @property
    def tool_errors(self) -> list[str]:
        """The failures of its tools so far, which a model may have answered in spite of."""
        events = self.events()
        names = {e.call_id: e.name for e in events if isinstance(e, CallStart) and e.parent_id}
        failed = (e for e in events if isinstance(e, CallFinish) and e.error and e.call_id in names)
        return list(dict.fromkeys(f"{names[e.call_id]}: {e.error}" for e in failed))

    def handles(self, question: Question) -> bool:
        """Whether the user has given it a handler for such questions."""
        return question.type in self._asking.handled

    def __await__(self) -> Generator[Any, None, Any]:
        yield from super().__await__()
        return self._value()

    def _value(self) -> Any:
        if not self._made:
            self._made = (self._task.value(self._outcome.text),)
        return self._made[0]

    def _related(self, task: Task, setup: RunSetup) -> "AgentRun":
        return AgentRun(task, setup, self.label)


class InnerRun(AgentRun):
    """A run that its parent drives, on the engine's thread: a row, or an agent that is a tool."""

    _working: asyncio.Task[Any] | None = None

    async def run_to_end(self, refusal: GPTScriptError | None = None) -> None:
        """With a `refusal`, it fails with that at once."""
        run_context = self._unstarted
        del self._unstarted
        if refusal:
            self._stop_reason = refusal
            await self._execute(run_context)
            return
        # With a task of its own it can be stopped alone, and a cached one lets others run.
        try:
            await asyncio.create_task(self._execute(run_context))
        finally:
            if not self._log.has_ended():  # its task was cancelled before it began
                self._stop_reason = self._stop_reason or AbortError("The run was stopped.")
                await self._execute(run_context)
        if (caller := asyncio.current_task()) and caller.cancelling():
            raise asyncio.CancelledError  # the run has ended on it, and did not pass it on

    def _new_inbox(self) -> Inbox:
        """Its functions run on the thread that waits for its parent."""
        return cast(Parent, self._setup.parent).context.user_thread

    def _cancel(self) -> None:
        """Stopping the inbox would stop its parent too."""
        engine_loop().call_soon_threadsafe(lambda: self._working and self._working.cancel())

    async def _perform(self, run_context: RunContext) -> Outcome:
        self._working = asyncio.current_task()
        try:
            return await self._task.run(run_context)
        finally:
            self._working = None

    def _launch(self, run_context: RunContext) -> None:
        self._unstarted = run_context
