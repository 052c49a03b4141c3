"""Runs the calls that a model asks for, and passes messages on to the chats among them."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.events import CallFinish, CallStart, CallState, CallSubCalls
from gptmagic.engine.journal import Past
from gptmagic.engine.request import (
    tool_input,
)
from gptmagic.engine.state import Outcome, SubCall
from gptmagic.errors import (
    ToolError,
)
from gptmagic.language.naming import find_offered
from gptmagic.language.program import Link
from gptmagic.models.messages import (
    ToolCall,
    Usage,
)
from gptmagic.tools.base import CallKind, ChatFinished
from gptmagic.tools.capture import shorten


class Dispatcher:
    """The tools that are `offered` to the model of `call`, by the names that the model knows."""

    def __init__(self, call: CallBase, offered: dict[str, Link]) -> None:
        self._call = call
        self._offered = offered

    async def run_all(self, requests: Sequence[ToolCall]) -> list[SubCall]:
        call = self._call
        call.run_context.emit(CallSubCalls(call.id, tuple(requests)))
        if call.options.force_sequential or len(requests) == 1:
            results = [await self._run(request) for request in requests]
        else:
            tasks, past = [], call.follows
            try:
                async with asyncio.TaskGroup() as group:
                    for request in requests:
                        tasks.append(group.create_task(self._run(request, past)))
                        await asyncio.sleep(0)  # or a runaway would branch far past its limit
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
            results = [task.result() for task in tasks]
        # The chat ends only now, so that a last write beside the goodbye is not cut off.
        for result in results:
            if isinstance(result, ChatFinished):
                raise result
        return [result for result in results if isinstance(result, SubCall)]

    async def _run(self, request: ToolCall, past: Past | None = None) -> SubCall | ChatFinished:
        try:
            child = self._call.child(*self._check(request), by_model=True, past=past)
            try:
                outcome = await child.run()
            finally:
                if child.entry.edit and child.entry.edit.input is not None:
                    self._rewrite_call(request.id, str(child.entry.edited_input))
        except ToolError as error:
            outcome = self._failure(error)
        except ChatFinished as finish:
            return finish
        return SubCall(request.id, request.name, outcome)

    def _rewrite_call(self, call_id: str, arguments: str) -> None:
        """The model must read a result beside the arguments that really gave it."""
        said = self._call.history[-1]
        parts = (
            replace(part, arguments=arguments)
            if isinstance(part, ToolCall) and part.id == call_id
            else part
            for part in said.parts
        )
        self._call.history[-1] = replace(said, parts=tuple(parts))

    async def pass_on(self, message: str, sub_calls: Sequence[SubCall]) -> list[SubCall]:
        """Give the user's message to the first sub-chat that is still going."""
        chat = next(sub_call for sub_call in sub_calls if sub_call.outcome.frame)
        assert chat.outcome.frame
        # A saved chat may have been offered under a name that is now spelled otherwise.
        link = find_offered(chat.name, self._offered) or find_offered(
            chat.outcome.frame.tool, self._offered
        )
        if link is None:
            raise self._call.mismatch()
        try:
            child = self._call.child(link, message, frame=chat.outcome.frame, by_model=True)
            outcome = await child.run()
        except ToolError as error:
            outcome = self._failure(error)
        return [replace(c, outcome=outcome) if c is chat else c for c in sub_calls]

    def _check(self, request: ToolCall) -> tuple[Link, str]:
        """The tool that `request` asks for, and its input."""
        link = find_offered(request.name, self._offered)
        if link is None:
            known = ", ".join(self._offered) or "none"
            problem = f"There is no tool {request.name!r}. The tools are: {known}."
        elif (input := tool_input(request.arguments, link.tool)) is None:
            problem = f"The arguments for {request.name} are not a valid JSON object. Try again."
        else:
            return link, input
        # The trace shows even a call that could not start.
        run_context = self._call.run_context
        call_id = run_context.new_call_id()
        start = CallStart(call_id, self._call.id, request.name, CallKind.INVALID, request.arguments)
        run_context.emit(start)
        run_context.emit(CallFinish(call_id, CallState.FAILED, "", problem, Usage()))
        raise ToolError(problem)

    def _failure(self, error: ToolError) -> Outcome:
        return Outcome(shorten(f"ERROR: {error}", self._call.options))
