"""The body of a plan: get a program, have it approved, and run it."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import nullcontext
from typing import TypeVar, cast

from gptmagic.agentscript.host import Arguments
from gptmagic.agentscript.limits import Limits
from gptmagic.agentscript.names import check_names
from gptmagic.agentscript.parser import parse_script
from gptmagic.agentscript.planning.planner import ATTEMPTS, Planner
from gptmagic.agentscript.planning.toolbox import PlanTool, as_json, toolbox
from gptmagic.agentscript.run import Execution, run_script
from gptmagic.agentscript.state import PlanState
from gptmagic.engine.call_base import CallBase
from gptmagic.engine.journal import Entry, Past
from gptmagic.errors import DeniedError, GPTScriptError, OptionError, ScriptError, ToolError
from gptmagic.models.messages import Channel
from gptmagic.runtime.masking import MASK
from gptmagic.tools.base import Body, CallKind, Invocation, Review
from gptmagic.wording import count

T = TypeVar("T")
_LONGEST_ONE_LINE_RESULT = 100
_EDITED = "**Edited.** This is not the program as it was first written."


class PlanBody(Body):
    """Runs the program of its `state` or, if that has none, one that a model writes for the input.

    A program that `is_own` was typed by the user, and asks as little as their other code does.
    `edits` has what the user made of programs that a model wrote. It is read, and added to.

    Results are in the journal, as those of any step. The plan's own entry has notes of the rest:
    the state that it started from, its draws, and the order in which its calls ended.
    """

    kind = CallKind.PLAN
    has_effects = False

    def __init__(
        self, state: PlanState, limits: Limits, edits: dict[str, str], *, is_own: bool
    ) -> None:
        self.state = state
        self.source = state.code if is_own else ""
        self.execution: Execution | None = None
        self.saved_start: PlanState | None = None  # where the forks of a plan from a file start
        self._limits = limits
        self._edits = edits
        self._is_own = is_own
        self._written_plan = self._written_code = ""  # by the model, in this run

    async def run(self, call: Invocation) -> str:
        call = cast(CallBase, call)  # a plan makes calls as a model does
        is_resumed = self._take_saved(call) or (bool(self.state.code) and not self._is_own)
        # Reading an OpenAPI response's schema may fetch another document.
        tools = await asyncio.to_thread(toolbox, call.tool, self.state.variables)
        try:
            await self._settle_program(call, tools, is_resumed=is_resumed)
        finally:
            call.report(self.state.plan, Channel.PLAN)
            call.report(self.state.code, Channel.CODE)
        if is_resumed or self.state.calls:
            finished = count(len(self.state.calls) + _finished_below(call), "finished call")
            notice = f"Resumed with the saved program and variables, after {finished}."
            call.report(notice, Channel.NOTICE)
        self.execution = await self._execute(call, tools)
        if not (self._is_own or "result" in self.execution.variables):
            call.report("The program set no result.", Channel.NOTICE)
        return _as_text(self.execution)

    def _take_saved(self, call: CallBase) -> bool:
        """A plan from a file keeps its program, its variables and all that it finished."""
        journal = call.journal
        saved = journal.earlier.get(call.entry.place)
        if not (journal.is_from_file and saved and saved.notes):
            return False
        state = saved_state(saved)
        if self._is_own and self.state.code != state.code:
            raise OptionError("The saved run is of another program. Resume it without any code.")
        self.state, call.entry.notes = state, list(saved.notes)
        self.saved_start = state.copy()
        if not self._is_own and (attempts := list(filter(_is_attempt, saved.children))):
            # The planner's steps stay in the run, so that a fork can reuse or change them.
            call.entry.children += (attempt.as_reused() for attempt in attempts)
            self.saved_start.code = self.saved_start.plan = ""
        return True

    async def _settle_program(
        self, call: CallBase, tools: Mapping[str, PlanTool], *, is_resumed: bool
    ) -> None:
        """Have the program written if there is none, and approved with the user's edits."""
        state = self.state
        if state.code:
            self._check(tools)
        else:
            await Planner(call, state, tools).write()
            self._written_plan, self._written_code = state.plan, state.code
        written, first_note = state.code, next(iter(call.entry.notes), {})
        noted_code = first_note.get("start", {}).get("code")
        if noted_code and first_note.get("written") == written:
            self._set_code(noted_code)  # as the user edited it then
        elif not (self._is_own or is_resumed):
            self._set_code(self._edits.get(written, written))
        if (proposed := state.code) != noted_code:
            self._note_start(call, written)
        await self._review(call, tools)
        if state.code != proposed:
            self._edits[written] = state.code
            self._note_start(call, written)

    async def _execute(self, call: CallBase, tools: Mapping[str, PlanTool]) -> Execution:
        """Run the program, with the draws and the order of calls that an earlier run noted."""
        take_course(self.state, call.entry)
        host = _Host(call, tools, self.state)
        try:
            return await run_script(self.state, host, tools, self._limits)
        except GPTScriptError:
            host.forget_last_failures()
            raise
        finally:
            host.note_progress()

    def _note_start(self, call: CallBase, written: str) -> None:
        start = {"start": self.state.copy().to_dict(), "written": written}
        call.journal.record(call.entry, notes=[start])

    def _check(self, tools: Mapping[str, PlanTool]) -> None:
        check_names(parse_script(self.state.code), [*tools, *self.state.variables])

    async def _review(self, call: CallBase, tools: Mapping[str, PlanTool]) -> None:
        """A new edit that cannot start goes back to the user, to mend."""
        problem = ""
        while (edited := await self._ask(call, problem)) not in {None, self.state.code}:
            if self._has_made_calls(call):
                raise OptionError("A plan that has made calls cannot be edited. Start it anew.")
            is_restored = edited == call.run_context.secrets.hide(self._written_code)
            self._set_code(self._written_code if is_restored else edited or "")
            try:
                self._check(tools)
                return
            except ScriptError as error:
                problem = str(error)
        if problem:
            self._check(tools)

    def _set_code(self, code: str) -> None:
        """Use the user's `code`, and mark the description if that no longer describes it."""
        state = self.state
        if code and code == self._written_code:
            state.plan = self._written_plan
        elif code != state.code and not state.plan.startswith(_EDITED):
            state.plan = _EDITED + (state.plan and f" That one was described as:\n\n{state.plan}")
        state.code = code

    def _has_made_calls(self, call: CallBase) -> bool:
        return bool(self.state.calls or (call.journal.is_from_file and _finished_below(call)))

    async def _ask(self, call: CallBase, problem: str) -> str | None:
        is_editable = not self._has_made_calls(call)
        review = Review(
            "Run this plan",
            self.state.code,
            "typescript",
            risky=not self._is_own,
            plan=self.state.plan,
            problem=problem,
            is_editable=is_editable,
            written_plan=self._written_plan if is_editable else "",
            written_code=self._written_code if is_editable else "",
        )
        try:
            return await call.approve(review)
        except DeniedError:
            raise DeniedError("The plan was cancelled.") from None


class _Host:
    """Each tool call of the program is a call below the plan's."""

    def __init__(self, call: CallBase, tools: Mapping[str, PlanTool], state: PlanState) -> None:
        self._call = call
        self._tools = tools
        self._state = state
        self._turn = asyncio.Lock() if call.options.force_sequential else nullcontext()
        self._noted_draws, self._noted_calls = len(state.draws), 0
        self._last_failures: list[Entry] = []
        self._past, self._followed = call.follows, 0
        self._added: dict[int, Past] = {}  # by each call that has ended, to what later ones follow

    async def call_tool(self, name: str, args: Arguments) -> object:
        self.note_progress()
        self._last_failures.clear()
        past = None if self._call.options.force_sequential else self._past_after(args.after)
        await asyncio.sleep(0)  # so that calls which start together do so before any fails
        tool = self._tools[name]
        async with self._turn:
            child = self._call.child(tool.link, tool.input(args), past=past)
            try:
                return tool.value(await child.result())
            except ToolError:
                self._last_failures += child.entry.walk()
                raise
            finally:
                self._added[args.number] = child.follows.since(child.past)

    def _past_after(self, delivered: int) -> Past:
        """A call follows those whose results the program had, however fast the others were."""
        for finished in self._state.calls[self._followed : delivered]:
            self._past = self._past.plus(self._added.pop(finished.number, Past()))
        self._followed = delivered
        return self._past

    def note_progress(self) -> None:
        """Note what has happened since the last call began, since the next may depend on it."""
        state, entry = self._state, self._call.entry
        draws = state.draws[self._noted_draws :]
        order = [finished.number for finished in state.calls[self._noted_calls :]]
        if draws or order:
            note = {"draws": [self._noted_draws, draws], "order": [self._noted_calls, order]}
            self._noted_draws, self._noted_calls = len(state.draws), len(state.calls)
            entry.notes.append(note)
            self._call.journal.record(entry)

    def forget_last_failures(self) -> None:
        """Have a resumed run try those failed calls again on which no later call depends."""
        for entry in self._last_failures:
            if isinstance(entry.output, ToolError):
                self._call.journal.record(entry, must_retry=True)

    def log(self, text: str) -> None:
        self._call.report(f"{text}\n")

    def on_line(self, line: int) -> None:
        self._call.report(str(line), Channel.LINE)


def saved_state(plan: Entry) -> PlanState:
    """The state that the plan of this entry started from."""
    state = PlanState.from_json(start := json.dumps(plan.notes[0].get("start")))
    state.is_masked |= plan.held_secret and json.dumps(MASK)[1:-1] in start
    return state


def take_course(state: PlanState, plan: Entry) -> None:
    """Give `state` the draws and the order of calls that the entry has noted."""
    for note in plan.notes[1:]:
        _overlay(state.draws, *note["draws"])
        _overlay(state.order, *note["order"])


def program_calls(plan: Entry) -> list[Entry]:
    return [call for call in plan.children if not _is_attempt(call)]


def is_finished(call: Entry) -> bool:
    return call.output is not None and not call.must_retry


def _finished_below(call: CallBase) -> int:
    """How many calls of its program an earlier run of this plan has finished."""
    saved = call.journal.earlier.get(call.entry.place)
    return sum(map(is_finished, program_calls(saved))) if saved else 0


def _is_attempt(entry: Entry) -> bool:
    return entry.kind is CallKind.PROMPT and entry.name in ATTEMPTS


def _overlay(kept: list[T], start: int, values: list[T]) -> None:
    kept[start : start + len(values)] = values


def _as_text(execution: Execution) -> str:
    result = execution.result
    if isinstance(result, str) or "result" not in execution.variables:
        return result or ""
    text = as_json(result)
    return text if len(text) <= _LONGEST_ONE_LINE_RESULT else as_json(result, indent=2)
