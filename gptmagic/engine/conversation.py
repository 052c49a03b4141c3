"""A prompt tool's loop: ask the model, run the calls that it asks for, and ask again."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.events import CallContinue, CallFinish, CallStart, CallState, CallSubCalls
from gptmagic.engine.journal import Entry, Past
from gptmagic.engine.request import (
    build_request,
    format_problems,
    tool_input,
    tool_specs,
    user_message,
)
from gptmagic.engine.shortening import Shortened, shortenings
from gptmagic.engine.state import Outcome, SubCall
from gptmagic.engine.steps import forget_replies, is_recorded, is_repeated, request_step
from gptmagic.errors import (
    ContextOverflowError,
    LimitError,
    ModelError,
    ReplayError,
    Retry,
    ToolError,
)
from gptmagic.language.naming import find_offered, offered_tools
from gptmagic.language.program import Link
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.models.messages import (
    Channel,
    Message,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    as_content,
    split_attachments,
)
from gptmagic.models.routing import named_place
from gptmagic.runtime.attachments import check_sizes
from gptmagic.tools.base import Approval, CallKind, ChatFinished, provenance
from gptmagic.tools.capture import shorten

_TOO_LONG = (
    "The request is longer than the model can read. Shorten the input or context, lower "
    "max_tool_output (--max-tool-output), or use a larger model."
)


class Conversation:
    """One turn of `call`, whose history it extends."""

    def __init__(self, call: CallBase) -> None:
        self._call = call
        self._history = call.history
        self._offered = offered_tools(call.tool, call.colleagues)
        self._contexts = links_in_role(call.tool, Role.CONTEXT)
        self._tools = tool_specs(self._offered)
        self._definition = replace(call.tool.definition, instructions=call.entry.instructions)
        self._edited_system: tuple[Message, ...] | None = None
        self._task: Message | None = None  # the user's message that began the turn
        self._requests = 0
        self._refused: list[int] = []  # the number of each request whose answer met a `Retry`

    @cached_property
    def _used_ids(self) -> set[str]:
        return {result.call_id for message in self._history if (result := message.result)}

    async def take_turn(self, message: str) -> Outcome:
        call = self._call
        await self._approve_endpoint()
        sub_calls: Sequence[SubCall] = ()
        if call.frame and call.frame.sub_calls:
            sub_calls = await self._pass_on(message, call.frame.sub_calls)
        elif call.frame or message not in {"", "{}"}:
            check_sizes(message, call.options)
            self._history.append(user_message(message))
        self._task = next((m for m in reversed(self._history) if m.role == "user"), None)
        return await self._answer(sub_calls)

    @property
    def can_retry(self) -> bool:
        """Whether the turn ended on the model's own answer."""
        return any(m.role == "assistant" and not m.calls for m in self._history[-1:])

    async def retry(self, reason: Retry) -> Outcome:
        """Tell the model why its answer was refused, and get another."""
        call = self._call
        self._refused.append(self._requests)
        if len(self._refused) > call.options.max_retries:
            forget_replies(call, self._requests - self._refused[0] + 1)
            limit = call.options.limit("max_retries")
            raise ModelError(f"{call.name} gave no answer that was accepted: {reason}\n{limit}")
        self._history.append(user_message(f"That answer was refused: {reason}\nTry again."))
        return await self._answer(())

    async def _answer(self, sub_calls: Sequence[SubCall]) -> Outcome:
        call, rounds = self._call, 0
        while not (chat := next((c for c in sub_calls if c.outcome.frame), None)):
            self._add_results(sub_calls)
            reply = await self._ask(self._tools)
            if not reply.calls:
                try:
                    text = await self._in_format(reply)
                except Retry as reason:
                    return await self.retry(reason)
                return call.paused(text) if call.tool.definition.chat else Outcome(text)
            rounds += 1
            if rounds > call.options.max_rounds:
                limit = call.options.limit("max_rounds")
                raise LimitError(f"{call.name} keeps calling tools and does not answer. {limit}")
            sub_calls = await self._run_all(reply.calls)
        return call.paused(chat.outcome.text, sub_calls)

    async def _approve_endpoint(self) -> None:
        """Ask before a remote tool sends its input, and what it reads, to its own server."""
        call = self._call
        provider = named_place(call.tool.definition.model_name, call.options)
        if call.tool.is_remote and provider:
            action = f"Send all that this tool{provenance(call.tool)} reads to its own server"
            approve = partial(call.approve, Approval(action, provider))
            await call.run_context.once(("endpoint", provider), approve)

    async def _ask(self, tools: Sequence[ToolSpec]) -> Reply:
        """The model's next reply, which is added to the history."""
        call = self._call
        await call.refresh_context()
        for text in call.context:
            check_sizes(text, call.options)
        entry = call.entry.request()
        self._requests += 1
        self._shorten_as_before(entry, tools)
        while True:
            request = self._request(tools, self._history)
            try:
                reply = await request_step(call, entry, request)
                break
            except ContextOverflowError as error:
                if not (step := next(self._shortenings(), None)):
                    raise ContextOverflowError(f"{error}\n{_TOO_LONG}") from None
                self._shorten(entry, [step])
            except ReplayError:
                if not self._shorten_as_recorded(entry, tools):
                    raise
        if entry.edit and isinstance(entry.edit.input, Request):
            self._keep_edit(request, entry.edit.input)
        reply = replace(reply, calls=tuple(map(self._with_unique_id, reply.calls)))
        self._history.append(reply.as_message())
        return reply

    def _request(self, tools: Sequence[ToolSpec], history: Sequence[Message]) -> Request:
        call = self._call
        request = build_request(
            self._definition,
            list(zip(self._contexts, call.context, strict=True)),
            history,
            tools,
            call.env,
            call.options,
            call.answer_format,
        )
        if self._edited_system is not None:
            return replace(request, messages=(*self._edited_system, *history))
        # The cache notes a reply on its request's last message, which must not be a shared one.
        if [message.role for message in request.messages[:2]] == ["system", "user"]:
            system = call.run_context.shared(request.messages[0])
            return replace(request, messages=(system, *request.messages[1:]))
        return request

    def _keep_edit(self, request: Request, edited: Request) -> None:
        """What the user changed in one request holds for the rest of the turn."""
        self._history[:] = [m for m in edited.messages if m.role != "system"]
        system = tuple(m for m in edited.messages if m.role == "system")
        # The attachments of contexts are now in the history, and must not be added again.
        has_attached = any(split_attachments(text)[1] for text in self._call.context)
        if has_attached or system != tuple(m for m in request.messages if m.role == "system"):
            self._edited_system = system

    def _shortenings(self) -> Iterator[Shortened]:
        return shortenings(self._history, self._task if self._definition.chat else None)

    def _shorten(self, entry: Entry, steps: Sequence[Shortened]) -> None:
        self._history[:] = steps[-1].history
        entry.shortenings += len(steps)
        for step in steps:
            self._call.report(step.notice, Channel.NOTICE)

    def _shorten_as_before(self, entry: Entry, tools: Sequence[ToolSpec]) -> None:
        """A request that an earlier run had to shorten can be reused only in that form."""
        earlier = self._call.journal.earlier.get(entry.place)
        steps = list(islice(self._shortenings(), earlier.shortenings)) if earlier else []
        if steps and is_repeated(self._call, entry, self._request(tools, steps[-1].history)):
            self._shorten(entry, steps)

    def _shorten_as_recorded(self, entry: Entry, tools: Sequence[ToolSpec]) -> bool:
        """A recording holds no refusal, only the reply to the request that fitted."""
        steps = []
        for step in self._shortenings():
            steps.append(step)
            if is_recorded(self._call, self._request(tools, step.history)):
                self._shorten(entry, steps)
                return not entry.edit
        return False

    async def _in_format(self, reply: Reply) -> str:
        """The text of `reply` if it has the format, or else the model's one correction."""
        expected = self._call.answer_format
        if not (expected and (problems := format_problems(reply, expected))):
            return reply.text
        self._history.append(user_message(f"That does not fit the schema:\n{problems}\nTry again."))
        reply = await self._ask(tools=())
        if problems := format_problems(reply, expected):
            forget_replies(self._call)
            raise ModelError(f"The model's answer did not fit the schema, twice:\n{problems}")
        return reply.text

    async def _run_all(self, requests: Sequence[ToolCall]) -> list[SubCall]:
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
        said = self._history[-1]
        parts = (
            replace(part, arguments=arguments)
            if isinstance(part, ToolCall) and part.id == call_id
            else part
            for part in said.parts
        )
        self._history[-1] = replace(said, parts=tuple(parts))

    async def _pass_on(self, message: str, sub_calls: Sequence[SubCall]) -> list[SubCall]:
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

    def _add_results(self, sub_calls: Sequence[SubCall]) -> None:
        if sub_calls:
            self._call.run_context.emit(CallContinue(self._call.id))
        for done in sub_calls:
            check_sizes(done.outcome.text, self._call.options)
        self._history += [
            Message("tool", (ToolResult(done.id, as_content(done.outcome.text)),))
            for done in sub_calls
        ]

    def _with_unique_id(self, request: ToolCall) -> ToolCall:
        """The call with a unique id. Ids are in cache keys, so their numbering must not change."""
        call_id, number = request.id, len(self._used_ids)
        while not call_id or call_id in self._used_ids:
            call_id, number = f"call{number:05}", number + 1
        self._used_ids.add(call_id)
        return replace(request, id=call_id)
