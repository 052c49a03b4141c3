"""A task under way on the engine's thread, from its start to the record of how it ended."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import partial
from os import PathLike, fspath
from typing import Any

from gptmagic.engine.events import CallConfirm, Event, Prompt, RunFinish, RunStart, RunState
from gptmagic.engine.journal_file import JournalFile
from gptmagic.engine.program import input_text
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.engine.workspace import Changes
from gptmagic.errors import AbortError, GPTScriptError, OptionError
from gptmagic.runtime.aborting import starting
from gptmagic.runtime.inbox import CLEAN_UP_SECONDS
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.runtime.threads import engine_loop
from gptmagic.sdk.answering import answer_as_last_resort
from gptmagic.sdk.event_log import EventLog
from gptmagic.sdk.flags import check_writable
from gptmagic.sdk.task import Task

_UNUSED_EDIT = "An earlier step has changed, and the fork never came to the step that was edited."


class Lifecycle:
    """The engine's side of a `Run`. It goes by itself after `start`, or its parent drives it."""

    def __init__(self, task: Task, context: RunContext) -> None:
        self.task = task
        self.context = context
        self.state = RunState.CREATING
        self.outcome = Outcome("", task.frame)
        self.error: GPTScriptError | None = None
        self.log = EventLog(context.user_thread, self.abort, self._handler_failed)
        self.file = _file_to_keep(context, self.stop)
        self.files_left: Changes | None = None
        self.stop_reason: GPTScriptError | None = None
        self._working: asyncio.Task[Any] | None = None
        self._running: set[Lifecycle] = set()
        context.publish = self._publish
        if context.owns_questions:
            context.asking.last_resort = partial(answer_as_last_resort, self, {})
        context.emit(RunStart(input_text(context.options.input)))
        if context.parent:
            context.parent.context.parts.append(self.stop)

    def start(self, running: set["Lifecycle"]) -> None:
        """Start the run, and keep it in the set `running` until it ends."""
        self._running = running
        with starting(self):
            running.add(self)
            asyncio.run_coroutine_threadsafe(self._execute(), engine_loop())

    async def drive(self, refusal: GPTScriptError | None = None) -> None:
        """Run it to its end, as a part of its parent's work. With a `refusal` it fails at once."""
        if refusal:
            self.stop_reason = refusal
            await self._execute()
            return
        # With a task of its own it can be stopped alone, and a cached one lets others run.
        try:
            await asyncio.create_task(self._execute())
        finally:
            if not self.log.has_ended():  # its task was cancelled before it began
                self.stop_reason = self.stop_reason or AbortError("The run was stopped.")
                await self._execute()
        if (caller := asyncio.current_task()) and caller.cancelling():
            raise asyncio.CancelledError  # the run has ended on it, and did not pass it on

    def stop(self, reason: GPTScriptError) -> None:
        if self.stop_reason or self.log.has_ended() or self.context.user_thread.is_inherited:
            return
        self.stop_reason = reason
        if self.context.is_driven:  # stopping the inbox would stop the parent too
            engine_loop().call_soon_threadsafe(lambda: self._working and self._working.cancel())
        else:
            self.context.user_thread.stop()
        for stop in tuple(self.context.parts):
            stop(reason)

    @uninterrupted()
    def abort(self, reason: GPTScriptError | None = None) -> None:
        """Stop it, and wait a few seconds for its end."""
        self.stop(reason or AbortError("The run was stopped."))
        with (changed := self.context.user_thread.changed):
            if not self.context.user_thread.is_inherited:
                changed.wait_for(self.log.has_ended, CLEAN_UP_SECONDS)

    def _publish(self, event: Event) -> None:
        self.log.append(event)
        if isinstance(event, CallConfirm | Prompt):
            self.context.asking.opened(event, self.context.user_thread)

    def _handler_failed(self, error: GPTScriptError) -> None:
        self.abort(error)
        if self.error is None:  # the run had already ended
            self.error, self.state = error, RunState.ERROR

    async def _execute(self) -> None:
        context, self.state = self.context, RunState.RUNNING
        try:
            self._restore_workspace()
            if self.stop_reason:
                raise self.stop_reason
            self._working, work = asyncio.current_task(), self._work()
            self.outcome = await (
                work if context.is_driven else context.user_thread.until_stopped(work)
            )
        except (Exception, asyncio.CancelledError) as error:
            self.error = context.secrets.hide_in_error(self.stop_reason or _explained(error))
            self.outcome = Outcome("", self.task.frame)
        self._working = None
        self._finish()

    async def _work(self) -> Outcome:
        async with aclosing(self.context.sandbox) as sandbox:
            await sandbox.check()
            return await self.task.run(self.context)

    def _restore_workspace(self) -> None:
        """A chat's turn that is forked or resumed starts with the files of the earlier turns."""
        context = self.context
        if (earlier := context.journal.earlier.get(context.entry.place)) and earlier.changes:
            context.workspace.replay(earlier.changes)
        context.entry.changes = context.workspace.contents

    def _finish(self) -> None:
        context, frame = self.context, self.outcome.frame
        if parent := context.parent:
            parent.context.parts.remove(self.stop)
        if context.owns_questions:
            context.asking.askers.clear()
        if not context.is_row:
            context.definitions.close()
        if not (frame or self.error):
            context.namespace.release()
        notice = self._close_journal()
        self.files_left = context.workspace.leave(is_chat=frame is not None)
        state = RunState.ERROR if self.error else RunState.CONTINUE if frame else RunState.FINISHED
        error, speaker = str(self.error) if self.error else None, frame.speaker if frame else ""
        self._running.discard(self)
        with context.user_thread.changed:
            self.state = state
            context.emit(
                RunFinish(state, self.outcome.text, error, context.budget.usage, speaker, notice)
            )

    def _unused_edit(self) -> str | None:
        journal, root = self.context.journal, self.context.entry
        if root is not journal.root or self.error or not journal.edited:
            return None
        is_used = any(entry.edit for entry in root.path_to(journal.edited)[-1:])
        return None if is_used else _UNUSED_EDIT

    def _close_journal(self) -> str | None:
        """Record how the run ended, and give any notice about its file."""
        ending = {"error": str(self.error)} if self.error else {"output": self.outcome.text}
        try:
            with suppress(OptionError):  # the file has stopped the run, or fails again below
                self.context.journal.record(self.context.entry, **ending)
            return self.file.close() if self.file else self._unused_edit()
        except OptionError as error:
            return str(error)


def _file_to_keep(
    context: RunContext, stop: Callable[[GPTScriptError], None]
) -> JournalFile | None:
    """The file to save to, or else the one that is resumed. A part of a run has neither."""
    options = context.options
    resumed = options.resume if isinstance(options.resume, str | PathLike) else ""
    name = fspath(options.save_state or resumed)
    if not name or context.entry is not context.journal.root:
        return None
    check_writable(name)
    return JournalFile(name, context.journal, context.secrets, stop)


def _explained(error: BaseException) -> GPTScriptError:
    if isinstance(error, GPTScriptError):
        return error
    if isinstance(error, asyncio.CancelledError):
        return AbortError("The run was stopped.")
    unexpected = GPTScriptError(f"The run failed unexpectedly: {error!r}")
    unexpected.__cause__ = error
    return unexpected
