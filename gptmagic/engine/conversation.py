"""A prompt tool's loop: ask the model, run the calls that it asks for, and ask again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.dispatcher import Dispatcher
from gptmagic.engine.events import CallContinue
from gptmagic.engine.examples import as_turns, with_examples
from gptmagic.engine.journal import Edit, Entry
from gptmagic.engine.request import (
    build_request,
    format_problems,
    tool_specs,
    user_message,
)
from gptmagic.engine.shortening import Shortened, shortenings
from gptmagic.engine.state import Outcome, SubCall
from gptmagic.engine.steps import forget_replies, is_recorded, is_repeated, request_step
from gptmagic.engine.voting import EQUAL_VOTES, Ballot, as_first_prompt, elect
from gptmagic.errors import (
    ContextOverflowError,
    LimitError,
    ModelError,
    ReplayError,
    Retry,
)
from gptmagic.language.naming import offered_tools
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.models.messages import (
    Channel,
    Message,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    as_content,
    split_attachments,
)
from gptmagic.models.routing import named_place
from gptmagic.runtime.attachments import check_sizes
from gptmagic.tools.base import Approval, provenance

_TOO_LONG = (
    "The request is longer than the model can read. Shorten the input or context, lower "
    "max_tool_output (--max-tool-output), or use a larger model."
)


class Conversation:
    """One turn of `call`, whose history it extends."""

    def __init__(self, call: CallBase) -> None:
        self._call = call
        self._history = call.history
        offered = offered_tools(call.tool, call.colleagues)
        self._dispatcher = Dispatcher(call, offered)
        self._contexts = links_in_role(call.tool, Role.CONTEXT)
        self._tools = tool_specs(offered)
        self._definition = replace(call.tool.definition, instructions=call.entry.instructions)
        if call.is_first:
            self._definition = as_first_prompt(self._definition, call.options)
        self._examples: Sequence[Message] = as_turns(call.examples)
        self._edited_system: tuple[Message, ...] | None = None
        self._task: Message | None = None  # the user's message that began the turn
        self._requests = 0
        self._vote_number = 0
        self._edit: Edit | None = None  # the user's, of the latest request
        self._refused: list[int] = []  # the number of each request whose answer met a `Retry`

    @cached_property
    def _used_ids(self) -> set[str]:
        return {result.call_id for message in self._history if (result := message.result)}

    async def take_turn(self, message: str) -> Outcome:
        call = self._call
        await self._approve_endpoint()
        sub_calls: Sequence[SubCall] = ()
        if call.frame and call.frame.sub_calls:
            sub_calls = await self._dispatcher.pass_on(message, call.frame.sub_calls)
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
                    text = await (self._vote(reply) if call.votes > 1 else self._in_format(reply))
                except Retry as reason:
                    return await self.retry(reason)
                return call.paused(text) if call.tool.definition.chat else Outcome(text)
            rounds += 1
            if rounds > call.options.max_rounds:
                limit = call.options.limit("max_rounds")
                raise LimitError(f"{call.name} keeps calling tools and does not answer. {limit}")
            sub_calls = await self._dispatcher.run_all(reply.calls)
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
        if not self._vote_number:  # a context may have effects, which no vote repeats
            await call.refresh_context()
        for text in call.context:
            check_sizes(text, call.options)
        entry = call.entry.request()
        self._requests += 1
        self._shorten_as_before(entry, tools)
        while True:
            request = self._request(tools)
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
        self._edit = entry.edit
        if entry.edit and isinstance(entry.edit.input, Request):
            self._keep_edit(request, entry.edit.input)
        reply = replace(reply, calls=tuple(map(self._with_unique_id, reply.calls)))
        self._history.append(reply.as_message())
        return reply

    def _request(self, tools: Sequence[ToolSpec], shortened: Shortened | None = None) -> Request:
        history = shortened.history if shortened else self._history
        examples = shortened.examples if shortened else self._examples
        request = with_examples(self._plain_request(tools, history), examples)
        return replace(request, vote=self._vote_number) if self._vote_number else request

    def _plain_request(self, tools: Sequence[ToolSpec], history: Sequence[Message]) -> Request:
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
        self._examples = edited.messages[edited.example_span]
        self._history[:] = [m for m in edited.messages if m.role != "system"][2 * edited.shots :]
        system = tuple(m for m in edited.messages if m.role == "system")
        # The attachments of contexts are now in the history, and must not be added again.
        has_attached = any(split_attachments(text)[1] for text in self._call.context)
        if has_attached or system != tuple(m for m in request.messages if m.role == "system"):
            self._edited_system = system

    def _shortenings(self) -> Iterator[Shortened]:
        task = self._task if self._definition.chat else None
        return shortenings(self._history, task, self._examples if self._history else ())

    def _shorten(self, entry: Entry, steps: Sequence[Shortened]) -> None:
        self._history[:], self._examples = steps[-1].history, steps[-1].examples
        entry.shortenings += len(steps)
        for step in steps:
            self._call.report(step.notice, Channel.NOTICE)

    def _shorten_as_before(self, entry: Entry, tools: Sequence[ToolSpec]) -> None:
        """A request that an earlier run had to shorten can be reused only in that form."""
        earlier = self._call.journal.earlier.get(entry.place)
        steps = list(islice(self._shortenings(), earlier.shortenings)) if earlier else []
        if steps and is_repeated(self._call, entry, self._request(tools, steps[-1])):
            self._shorten(entry, steps)

    def _shorten_as_recorded(self, entry: Entry, tools: Sequence[ToolSpec]) -> bool:
        """A recording holds no refusal, only the reply to the request that fitted."""
        steps = []
        for step in self._shortenings():
            steps.append(step)
            if is_recorded(self._call, self._request(tools, step)):
                self._shorten(entry, steps)
                return not entry.edit
        return False

    async def _in_format(self, reply: Reply) -> str:
        """The text of `reply` if it has the format, or else the model's one correction."""
        text, problems = await self._corrected(reply)
        if problems:
            forget_replies(self._call)
            raise ModelError(f"The model's answer did not fit the schema, twice:\n{problems}")
        return text

    async def _corrected(self, reply: Reply) -> tuple[str, str | None]:
        """The answer after at most one correction, and what is still wrong with it."""
        expected = self._call.answer_format
        if not (expected and (problems := format_problems(reply, expected))):
            return reply.text, None
        self._history.append(user_message(f"That does not fit the schema:\n{problems}\nTry again."))
        reply = await self._ask(tools=())
        return reply.text, format_problems(reply, expected)

    async def _vote(self, reply: Reply) -> str:
        """The most common answer of `reply` and of further replies to the same request.

        A sample that asks for a tool, or does not fit, counts for no answer. A reply that the user
        wrote is the answer, and a request that the user changed starts the vote anew.
        """
        call, before = self._call, self._requests - 1
        call.entry.share = None
        asked, ballots = self._history[:-1], list[Ballot]()
        while True:
            if self._edit and not reply.calls:
                asked, ballots = self._history[:-1], []
            ballots.append(await self._ballot(reply, is_first=not ballots))
            if is_written := bool(self._edit and self._edit.output and ballots[-1].is_valid):
                ballots = ballots[-1:]
            if is_written or len(ballots) == call.votes:
                break
            self._history[:] = asked
            self._vote_number += 1
            reply = await self._ask(self._tools)
        self._vote_number = 0
        winner, votes = elect(ballots, call.answer_format, is_json=self._definition.json_response)
        if not winner.is_valid:
            forget_replies(call, self._requests - before)
            raise ModelError(f"No vote fitted the schema. The first:\n{winner.problems}")
        if (call.options.request or {}).get("temperature", self._definition.temperature) == 0:
            call.report(EQUAL_VOTES, Channel.NOTICE)
        self._history[:] = winner.history
        call.entry.share = None if is_written else votes / len(ballots)
        return winner.text

    async def _ballot(self, reply: Reply, *, is_first: bool) -> Ballot:
        text, problems = reply.text, "It asks for a tool." if reply.calls else None
        try:
            if not problems:
                text, problems = await self._corrected(reply)
        except Retry as reason:
            if is_first:  # the model hears the reason, and the vote is on its next answer
                self._vote_number = 0
                raise
            problems = str(reason)
        return Ballot(text, problems, list(self._history))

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
