"""A run, as its user holds it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gptmagic.engine.events import (
    CallConfirm,
    Event,
    Prompt,
    RunEventType,
    RunFinish,
    RunStart,
    RunState,
)
from gptmagic.engine.journal import Entry, Journal
from gptmagic.engine.program import input_text
from gptmagic.engine.run_context import Parent, RunContext
from gptmagic.engine.state import Outcome, dump_state, state_text
from gptmagic.engine.trace import CallRecord, Trace
from gptmagic.engine.workspace import FILES_LOST, Snapshot, Workspace
from gptmagic.errors import AbortError, GPTScriptError, OptionError
from gptmagic.models.messages import Usage
from gptmagic.models.replies import parse_answer
from gptmagic.options import Options
from gptmagic.runtime.inbox import CLEAN_UP_SECONDS, Inbox
from gptmagic.runtime.masking import Secrets
from gptmagic.runtime.threads import engine_loop, is_awaited
from gptmagic.sdk.event_log import EventLog, Handler
from gptmagic.sdk.run_file import file_to_keep, journal_to_resume
from gptmagic.sdk.steps import Fork, Step, steps_below
from gptmagic.sdk.task import Plan, Task
from gptmagic.tools.namespace import Names
from gptmagic.tools.services import Services
from gptmagic.wording import one_line


@dataclass(frozen=True)
class RunSetup:
    """What a run starts with. It is in the set `running` until it ends.

    `derive` makes the setup of a related run: with some options changed, and in the given
    workspace or a new one. Without a `journal` the run has its own, as its options say. With an
    `entry` and a `parent` it is part of the larger run that the journal belongs to.
    """

    options: Options
    workspace: Workspace
    services: Services
    secrets: Secrets
    running: set["Run"]
    derive: Callable[[Mapping[str, Any], Workspace | None], "RunSetup"]
    journal: Journal | None = None
    entry: Entry | None = None
    parent: Parent | None = None
    names: Names | None = None  # what a model's code defined in the earlier turns of a chat
    forked_from: "Run | None" = None
    on_fork: Callable[["Run"], None] | None = None


class Run:
    """One run of a program, or one turn of a chat. It starts at once, on the engine's thread."""

    def __init__(self, task: Task, setup: RunSetup) -> None:
        self._task = task
        self._setup = setup
        self._state = RunState.CREATING
        self._outcome = Outcome("", task.frame)
        self._error: GPTScriptError | None = None
        self._inbox = self._new_inbox()
        self._log = EventLog(self._inbox, self.abort, self._handler_failed)
        self._stop_reason: GPTScriptError | None = None
        self._journal = setup.journal or journal_to_resume(setup.options)
        self._entry = setup.entry or self._journal.root
        self._files_left: Snapshot | None = None
        self._file = None
        if not setup.entry:
            self._file = file_to_keep(setup.options, self._journal, setup.secrets)
        run_context = RunContext(
            setup.options,
            setup.services,
            setup.secrets,
            setup.workspace,
            self._inbox,
            self._publish,
            self._journal,
            self._entry,
            setup.parent,
            setup.names,
        )
        self._namespace = run_context.namespace
        self._asking, self._parts = run_context.asking, run_context.parts
        run_context.emit(RunStart(input_text(setup.options.input)))
        if setup.parent:
            setup.parent.context.parts.append(self._stop)
        self._launch(run_context)

    def __repr__(self) -> str:
        said = self._setup.secrets.hide(str(self._error or self._outcome.text))
        return f"<Run {self._state}: {one_line(said, 60)!r}>"

    @property
    def state(self) -> RunState:
        return self._state

    @property
    def error(self) -> GPTScriptError | None:
        """Why the run failed, once it has."""
        return self._error

    @property
    def usage(self) -> Usage:
        """The tokens of all calls so far."""
        return Trace(self.events()).usage

    @property
    def cost(self) -> float | None:
        """The US dollars that all calls have cost so far, or `None` if a price is unknown."""
        return self.usage.cost

    @property
    def calls(self) -> list[CallRecord]:
        """All calls so far, in the order in which they started."""
        return list(Trace(self.events()).calls.values())

    @property
    def steps(self) -> list[Step]:
        """The requests and tool calls so far, in the order of the tree."""
        return steps_below(self._entry, self._setup.secrets)

    @property
    def parent(self) -> "Run | None":
        """The run that this one is a fork of."""
        return self._setup.forked_from

    @property
    def is_chat(self) -> bool:
        """Whether it is a turn of a chat, even the last or a failed one."""
        return self._outcome.frame is not None or self._task.is_chat

    @property
    def chat_state(self) -> str | None:
        """JSON that resumes the chat in any process. After a failure, it is the last good turn."""
        frame = self._outcome.frame
        return state_text(self._setup.secrets.hide(dump_state(frame))) if frame else None

    @property
    def plan(self) -> Plan:
        """In plan mode, the plan's `text`, `code`, `result` and `state`."""
        if self._task.plan is None:
            raise AttributeError("This run has no plan: it was not started in plan mode.")
        return self._task.plan

    def text(self) -> str:
        """Wait for the answer. A failure is raised, and an interrupt stops the run."""
        if is_awaited():  # as GPTScript's own SDKs have it
            return self  # type: ignore[return-value]
        self.wait()
        return self._result()

    def json(self) -> Any:
        """Wait for the answer, and parse it."""

        async def parsed() -> Any:
            return parse_answer(await self)

        return parsed() if is_awaited() else parse_answer(self.text())

    def wait(self, timeout: float | None = None) -> bool:
        """Wait, running the program's Python functions, and tell whether the run has ended."""
        return self._log.wait(self._log.is_settled, timeout)

    def events(self, start: int = 0) -> list[Event]:
        """The events so far, leaving out the first `start`."""
        return self._log.events[start:]

    def on(self, type: RunEventType | str, handler: Handler) -> None:
        """Call `handler`, sync or async, for each event of this type, past ones first."""
        if type not in set(RunEventType):
            raise OptionError(f"There is no event {type!r}. Use one of {', '.join(RunEventType)}.")
        self._asking.handled.add(type)
        self._log.subscribe(RunEventType(type), handler)
        if self._log.has_ended():
            self.wait()

    def ask_through(self, ask: Callable[[], object]) -> None:
        """Have the waiting thread call `ask` at each question, even one of a nested run."""
        if not self._log.has_ended():
            self._asking.askers.append(ask)
            self._inbox.post(self._ask)

    def next_chat(self, input: str | Mapping[str, object] = "", **options: Any) -> "Run":
        """Send the next message, or try a failed turn again. This run stays as it is."""
        self._log.wait(self._log.has_ended)
        if self._state is RunState.FINISHED:
            raise GPTScriptError("This chat has finished, or never was one. Start a new run.")
        task = self._task.resumed(self._outcome.frame)
        workspace = None if options.get("workspace") else self._setup.workspace
        saved_as = self._file.name if self._file else ""
        unsent = self._setup.options.attach if self._error else ()
        changes = {
            "resume": "",
            "save_state": saved_as,
            "attach": unsent,
            **options,
            "input": input,
        }
        setup = replace(self._setup.derive(changes, workspace), names=self._namespace.names)
        if not (setup.options.resume or setup.entry):
            setup = replace(setup, journal=self._journal.next_turn())
        return self._related(task, setup)

    def fork(
        self,
        step: Step | int,
        output: object = None,
        input: object = None,
        instructions: str | None = None,
        **options: Any,
    ) -> "Run":
        """Run again, with the steps before `step` reused and that one changed.

        `output` replaces its result or reply, `input` its arguments or messages, and `instructions`
        those of its prompt. `options`, such as `model`, hold from there on. In a notebook the fork
        of a cell's or an agent's run is shown, and waited for.
        """
        fork = self._fork(Fork(step, output, input, instructions, options))
        if fork._setup.on_fork:
            fork._setup.on_fork(fork)
        return fork

    def abort(self, reason: GPTScriptError | None = None) -> None:
        """Stop the run, its functions and processes. It fails with `reason` or an `AbortError`."""
        self._stop(reason or AbortError("The run was stopped."))
        with self._inbox.changed:
            self._inbox.changed.wait_for(self._log.has_ended, CLEAN_UP_SECONDS)

    def __iter__(self) -> Iterator[Event]:
        return iter(self._log)

    def __aiter__(self) -> AsyncIterator[Event]:
        return aiter(self._log)

    def __await__(self) -> Generator[Any, None, str]:
        yield from self._log.wait_async(self._log.is_settled).__await__()
        return self._result()

    def _fork(self, fork: Fork) -> "Run":
        self._log.wait(self._log.has_ended)
        task, old = self._task.again(), self._setup
        changes = {"resume": "", "save_state": "", "step": False, "break_at": (), **fork.options}
        setup = old.derive(changes, None if changes.get("workspace") else old.workspace)
        journal = fork.journal(self._journal, self._entry, old.secrets, old.options, setup.options)
        setup = replace(setup, journal=journal, entry=None, names=old.names, forked_from=self)
        old.workspace.rewind(self._files_left)
        return self._related(task, setup)

    def _resumed(self, secrets: Secrets) -> Journal:
        """The journal of a run that resumes this one, and that masks these `secrets`."""
        self.wait()
        secrets.include(self._setup.secrets)
        self._setup.workspace.rewind(self._files_left)
        return self._journal.resumed(self._entry)

    def _new_inbox(self) -> Inbox:
        return Inbox()

    def _launch(self, run_context: RunContext) -> None:
        self._setup.running.add(self)
        asyncio.run_coroutine_threadsafe(self._execute(run_context), engine_loop())

    def _related(self, task: Task, setup: RunSetup) -> "Run":
        """Start the next turn, or a fork."""
        return Run(task, setup)

    def _stop(self, reason: GPTScriptError) -> None:
        if self._stop_reason is None and not self._log.has_ended():
            self._stop_reason = reason
            self._cancel()
            for stop in tuple(self._parts):
                stop(reason)

    def _ask(self) -> None:
        for ask in tuple(self._asking.askers):
            ask()

    def _result(self) -> str:
        if self._error:
            raise self._error.with_traceback(None)
        return self._outcome.text

    def _publish(self, event: Event) -> None:
        self._log.append(event)
        if isinstance(event, CallConfirm | Prompt) and self._asking.askers:
            self._inbox.post(self._ask)

    def _handler_failed(self, error: GPTScriptError) -> None:
        self.abort(error)
        if self._error is None:  # the run had already ended
            self._error, self._state = error, RunState.ERROR

    def _cancel(self) -> None:
        self._inbox.stop()

    async def _perform(self, run_context: RunContext) -> Outcome:
        return await self._inbox.until_stopped(self._task.run(run_context))

    async def _execute(self, run_context: RunContext) -> None:
        self._state, parent = RunState.RUNNING, self._setup.parent
        try:
            if not self._setup.workspace.enter():
                run_context.notices.append(FILES_LOST)
            if self._stop_reason:
                raise self._stop_reason
            self._outcome = await self._perform(run_context)
        except (Exception, asyncio.CancelledError) as error:
            self._error = run_context.secrets.hide_in_error(self._stop_reason or _explained(error))
            self._outcome = Outcome("", self._task.frame)
        if parent:
            parent.context.parts.remove(self._stop)
        if not (parent and parent.takes_questions):
            self._asking.askers.clear()
        notice = self._close_journal()
        frame = self._outcome.frame
        self._files_left = self._setup.workspace.leave()
        state = RunState.ERROR if self._error else RunState.CONTINUE if frame else RunState.FINISHED
        error_text = str(self._error) if self._error else None
        speaker = frame.speaker if frame else ""
        self._setup.running.discard(self)
        with self._inbox.changed:
            self._state = state
            run_context.emit(
                RunFinish(state, self._outcome.text, error_text, run_context.usage, speaker, notice)
            )

    def _close_journal(self) -> str | None:
        """Record how the run ended, and give any notice about its file."""
        ending = {"error": str(self._error)} if self._error else {"output": self._outcome.text}
        try:
            self._journal.record(self._entry, **ending)
            return self._file.close() if self._file else None
        except OptionError as error:
            return str(error)


def _explained(error: BaseException) -> GPTScriptError:
    if isinstance(error, GPTScriptError):
        return error
    if isinstance(error, asyncio.CancelledError):
        return AbortError("The run was stopped.")
    unexpected = GPTScriptError(f"The run failed unexpectedly: {error!r}")
    unexpected.__cause__ = error
    return unexpected
