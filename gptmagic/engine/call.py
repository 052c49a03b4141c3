"""One call from start to finish: filters, credentials, context, approval and the body."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gptmagic.engine.conversation import Conversation
from gptmagic.engine.events import CallStart, CallState
from gptmagic.engine.filters import filter_input, filter_output
from gptmagic.engine.reporter import Reporter
from gptmagic.engine.request import AnswerFormat
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Frame, Outcome, SubCall
from gptmagic.errors import DeniedError, GPTScriptError, LimitError, OptionError, ToolError
from gptmagic.language.naming import agents_of
from gptmagic.language.program import Link
from gptmagic.language.reference import json_fields
from gptmagic.language.sharing import Role, links_in_role, sources
from gptmagic.models.messages import Message
from gptmagic.tools.base import Body, CallKind, ChatFinished
from gptmagic.tools.bodies import body_of
from gptmagic.tools.capture import shorten
from gptmagic.tools.simple import Forward

# A new task has a new stack, so that `max_depth` limits nesting and Python's recursion does not.
_CALLS_PER_STACK = 32


class Call(Reporter):
    """A call of `link`'s tool. With a `frame`, `input` is the next message of a paused call.

    `part` is the kind that the trace shows for a context, filter or credential.
    """

    def __init__(
        self,
        run_context: RunContext,
        link: Link,
        input: str,
        parent: "Call | None" = None,
        *,
        frame: Frame | None = None,
        part: CallKind | None = None,
        by_model: bool = False,
        given: frozenset[str] = frozenset(),
    ) -> None:
        super().__init__(run_context, link.tool, link.label, input)
        self.parent = parent
        self.root_id = parent.root_id if parent else self.id
        self.frame = frame
        self.given = given
        self.options = run_context.options
        self.services = run_context.services
        self.secrets = run_context.secrets
        self.user_thread = run_context.user_thread
        self.folder = run_context.folder
        self.env: Mapping[str, str] = parent.env if parent else run_context.options.env
        self.context: Sequence[str] = ()
        self.history: list[Message] = list(frame.messages) if frame else []
        self.answer_format: AnswerFormat | None = None
        self.depth: int = parent.depth + 1 if parent else 0
        self.colleagues: list[Link] = self._find_colleagues()
        self.part = part
        self.output_filters = links_in_role(self.tool, Role.OUTPUT_FILTER)
        self._by_model = by_model

    @property
    def arguments(self) -> dict[str, Any]:
        return json_fields(self.input)

    @property
    def goes_to_model(self) -> bool:
        return self._by_model and not self.output_filters

    @property
    def goes_to_plan(self) -> bool:
        caller = self.parent and self.parent.tool.native
        return isinstance(caller, Body) and caller.kind is CallKind.PLAN and not self.part

    @property
    def ends_chats(self) -> bool:
        return self.tool.definition.chat or self.parent is None

    def workspace(self, *, create: bool = True) -> Path:
        return self.run_context.workspace.create() if create else self.run_context.workspace.path

    async def run(self) -> Outcome:
        if self.depth > self.options.max_depth:
            limit = self.options.limit("max_depth")
            raise LimitError(f"Calls are nested too deeply, at {self.name}. {limit}")
        body = body_of(self.tool)
        self._announce_start(body)
        try:
            outcome = await self._run_filtered(body)
        except ChatFinished as finish:
            self.finished(CallState.FINISHED, finish.value)
            raise
        except DeniedError as error:
            self.finished(CallState.DENIED, error=str(error))
            raise
        except Exception as error:
            self.finished(CallState.FAILED, error=str(error))
            raise
        except asyncio.CancelledError:
            self.finished(CallState.STOPPED)
            raise
        if self._by_model and not outcome.frame:
            outcome = Outcome(shorten(outcome.text, self.options))
        self.finished(CallState.PAUSED if outcome.frame else CallState.FINISHED, outcome.text)
        return outcome

    async def run_child(self, link: Link, input: str, **how: Any) -> Outcome:
        """Run a call below this one. `how` is passed to its constructor."""
        child = Call(self.run_context, link, input, self, **how)
        if child.depth % _CALLS_PER_STACK:
            return await child.run()
        return await asyncio.create_task(child.run())

    async def delegate(self, link: Link, input: str, **how: Any) -> str:
        outcome = await self.run_child(link, input, **how)
        if outcome.frame:
            raise GPTScriptError(
                f"{link.label} is a chat, which cannot be a {how.get('part', 'step')}. "
                "List it under the Tools or Agents of a prompt."
            )
        return outcome.text

    async def run_part(self, link: Link, input: str, part: CallKind, **how: Any) -> str:
        """Run a context, filter or credential. No model may paper over its failure."""
        try:
            return await self.delegate(link, input, part=part, **how)
        except ToolError as error:
            raise GPTScriptError(f"The {part} {link.label} stopped the run. {error}") from None

    async def refresh_context(self) -> None:
        self.context = [
            await self.run_part(link, link.arguments(self.input), CallKind.CONTEXT)
            if link.tool.has_body
            else ""
            for link in links_in_role(self.tool, Role.CONTEXT)
        ]

    def paused(self, text: str, sub_calls: Sequence[SubCall] = ()) -> Outcome:
        return Outcome(text, Frame(self.name, self.input, tuple(self.history), tuple(sub_calls)))

    def mismatch(self) -> OptionError:
        return OptionError(
            f"The chat state does not fit {self.name}. "
            "Resume it with the program that it came from, or start a new chat."
        )

    async def _run_filtered(self, body: Body | None) -> Outcome:
        try:
            outcome = await self._run_body(body)
        except ChatFinished as finish:
            if not self.ends_chats:
                raise
            outcome = Outcome(finish.value)
        if outcome.frame and outcome.frame.sub_calls:
            return outcome  # these are a sub-chat's words, and have been through its filters
        return await filter_output(self, outcome)

    async def _run_body(self, body: Body | None) -> Outcome:
        message = self.input
        if not (self.frame and self.frame.sub_calls):
            message = await filter_input(self, message)
        self.input = self._standing_input(message)
        if credentials := links_in_role(self.tool, Role.CREDENTIAL):
            from gptmagic.engine.credentials import with_credentials  # it builds on this class

            self.env = await with_credentials(self, credentials)
        await self._discover_tools()
        definition = self.tool.definition
        if definition.context and not (self.tool.has_body or definition.chat):
            await self.refresh_context()
            return Outcome("\n".join(self.context))
        if body is None:
            return await Conversation(self).take_turn(message)
        if isinstance(body, Forward):
            return await self._forward(body, message)
        if self.frame:
            raise self.mismatch()
        await self.refresh_context()
        if approval := body.approval(self):
            await self.approve(approval)
        return Outcome(await body.run(self))

    def _standing_input(self, message: str) -> str:
        """What `with` reads. A chat keeps its parameters until a message brings new ones."""
        if self.frame is None:
            return message
        keeps = self.frame.sub_calls or (json_fields(self.frame.input) and not json_fields(message))
        return self.frame.input if keeps else message

    async def _forward(self, body: Forward, message: str) -> Outcome:
        """Unlike other bodies, `sys.call` stays paused for as long as its target chats."""
        link, input = body.plan(self)
        if not self.frame:
            await self.refresh_context()
            outcome = await self.run_child(link, input)
        elif self.frame.sub_calls:
            outcome = await self.run_child(
                link, message, frame=self.frame.sub_calls[0].outcome.frame
            )
        else:
            raise self.mismatch()
        if outcome.frame:
            return self.paused(outcome.text, [SubCall("", link.label, outcome)])
        return outcome

    async def _discover_tools(self) -> None:
        for tool in sources(self.tool):
            if tool.discovers_tools and not self.tool.discovers_tools:
                discover = partial(self.run_part, Link.to(tool), "", CallKind.SERVICE)
                await self.run_context.once(tool, discover)

    def _find_colleagues(self) -> list[Link]:
        """The agents that this tool is one of, or else those of its caller."""
        if self.parent is None:
            return []
        group = agents_of(self.parent.tool)
        return group if any(link.tool is self.tool for link in group) else self.parent.colleagues

    def _announce_start(self, body: Body | None) -> None:
        source = self.tool.source
        kind = self.part or (body.kind if body else CallKind.PROMPT)
        speaks = self.ends_chats and not (self.output_filters or self.part or kind is CallKind.PLAN)
        self.run_context.emit(
            CallStart(
                self.id,
                self.parent.id if self.parent else None,
                self.name,
                kind,
                self.input,
                source.label if source else "",
                speaks,
            )
        )
