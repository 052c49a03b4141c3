"""The body of a plan: get a program, have it approved, and run it."""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, cast

from gptmagic.agentscript.journal import Journal
from gptmagic.agentscript.limits import Limits
from gptmagic.agentscript.names import check_names
from gptmagic.agentscript.parser import parse_script
from gptmagic.agentscript.planning.planner import Planner
from gptmagic.agentscript.planning.toolbox import PlanTool, as_json, toolbox
from gptmagic.agentscript.run import Execution, run_script
from gptmagic.engine.call import Call
from gptmagic.errors import DeniedError, OptionError, ScriptError
from gptmagic.models.messages import Channel
from gptmagic.tools.base import Body, CallKind, Invocation, Review
from gptmagic.wording import count

_LONGEST_ONE_LINE_RESULT = 100


class PlanBody(Body):
    """Runs the journal's program or, if it has none, one that a model writes for the input.

    A program that `is_own` was typed by the user, and asks as little as their other code does.
    """

    kind = CallKind.PLAN

    def __init__(self, journal: Journal, limits: Limits, *, is_own: bool) -> None:
        self.journal = journal
        self.execution: Execution | None = None
        self._limits = limits
        self._is_own = is_own

    async def run(self, call: Invocation) -> str:
        call, journal = cast(Call, call), self.journal  # a plan makes calls as a model does
        # Reading an OpenAPI response's schema may fetch another document.
        tools = await asyncio.to_thread(toolbox, call.tool, journal.variables)
        is_resumed = bool(journal.code) and not self._is_own
        try:
            if journal.code:
                self._check(tools)
            else:
                await Planner(call, journal, tools).write()
            await self._review(call, tools)
        finally:
            call.report(journal.plan, Channel.PLAN)
            call.report(journal.code, Channel.CODE)
        if is_resumed or journal.calls:
            finished = count(len(journal.calls), "finished call")
            notice = f"Resumed with the saved program and variables, after {finished}."
            call.report(notice, Channel.NOTICE)
        self.execution = await run_script(journal, _Host(call, tools), tools, self._limits)
        if not (self._is_own or "result" in self.execution.variables):
            call.report("The program set no result.", Channel.NOTICE)
        return _as_text(self.execution)

    def _check(self, tools: Mapping[str, PlanTool]) -> None:
        check_names(parse_script(self.journal.code), [*tools, *self.journal.variables])

    async def _review(self, call: Call, tools: Mapping[str, PlanTool]) -> None:
        """A new edit that cannot start goes back to the user, to mend."""
        problem = ""
        while (edited := await self._ask(call, problem)) not in {None, self.journal.code}:
            if self.journal.calls:
                raise OptionError("A plan that has made calls cannot be edited. Start it anew.")
            self.journal.code = edited or ""
            try:
                self._check(tools)
                return
            except ScriptError as error:
                problem = str(error)
        if problem:
            self._check(tools)

    async def _ask(self, call: Call, problem: str) -> str | None:
        review = Review(
            "Run this plan",
            self.journal.code,
            "typescript",
            risky=not self._is_own,
            plan=self.journal.plan,
            problem=problem,
            is_editable=not self.journal.calls,
        )
        try:
            return await call.approve(review)
        except DeniedError:
            raise DeniedError("The plan was cancelled.") from None


class _Host:
    """Each tool call of the program is a call below the plan's."""

    def __init__(self, call: Call, tools: Mapping[str, PlanTool]) -> None:
        self._call = call
        self._tools = tools
        self._turn = asyncio.Lock() if call.options.force_sequential else nullcontext()

    async def call_tool(self, name: str, args: list[Any]) -> object:
        tool = self._tools[name]
        async with self._turn:
            return tool.value(await self._call.delegate(tool.link, tool.input(args)))

    def log(self, text: str) -> None:
        self._call.report(f"{text}\n")

    def on_line(self, line: int) -> None:
        self._call.report(str(line), Channel.LINE)


def _as_text(execution: Execution) -> str:
    result = execution.result
    if isinstance(result, str) or "result" not in execution.variables:
        return result or ""
    text = as_json(result)
    return text if len(text) <= _LONGEST_ONE_LINE_RESULT else as_json(result, indent=2)
