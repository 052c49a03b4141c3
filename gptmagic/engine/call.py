"""One call from start to finish: filters, credentials, context, approval and the body."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.conversation import Conversation
from gptmagic.engine.credentials import CredentialAttempt, with_credentials
from gptmagic.engine.edits import make_edit
from gptmagic.engine.events import CallFinish, CallStart, CallState
from gptmagic.engine.filters import filter_input, filter_output
from gptmagic.engine.state import Outcome, SubCall
from gptmagic.engine.steps import tool_step
from gptmagic.errors import DeniedError, GPTScriptError, LimitError, Retry, ToolError
from gptmagic.language.program import Link
from gptmagic.language.reference import json_fields
from gptmagic.language.sharing import Role, links_in_role, sources
from gptmagic.models.messages import Channel
from gptmagic.runtime.masking import MASK
from gptmagic.tools.base import Body, CallKind, ChatFinished, PromptField
from gptmagic.tools.capture import shorten
from gptmagic.tools.credentials import Credential
from gptmagic.tools.credentials.builtins import BuiltinCredential
from gptmagic.tools.credentials.store import take_remember_choice, with_remember_choice
from gptmagic.tools.simple import Forward

# A new task has a new stack, so that `max_depth` limits nesting and Python's recursion does not.
_CALLS_PER_STACK = 16


class Call(CallBase):
    _conversation: Conversation | None = None

    def child(self, link: Link, input: str, **how: Any) -> CallBase:
        return Call(self.run_context, link, input, self, **how)

    async def run(self) -> Outcome:
        if self.depth > self.options.max_depth:
            raise LimitError(f"Calls are nested too deeply, at {self.name}. {self._depth_advice()}")
        self._started()
        work = self._run_filtered()
        try:
            needs_stack = self.depth and not self.depth % _CALLS_PER_STACK
            outcome = await (asyncio.create_task(work) if needs_stack else work)
        except ChatFinished as finish:
            self._finished(CallState.FINISHED, finish.value)
            raise
        except DeniedError as error:
            self._finished(CallState.DENIED, error=str(error))
            raise
        except Exception as error:
            self._finished(CallState.FAILED, error=str(error))
            raise
        except asyncio.CancelledError:
            self._finished(CallState.STOPPED)
            raise
        finally:
            self._hand_on_past()
        if self.by_model and not outcome.frame:
            cut = "\n[The reply was cut short.]" * self.was_cut_short
            outcome = Outcome(shorten(outcome.text, self.options) + cut)
        self._finished(CallState.PAUSED if outcome.frame else CallState.FINISHED, outcome.text)
        return outcome

    def _hand_on_past(self) -> None:
        """Whatever the caller does next follows this call."""
        outer = self.run_context.parent
        if self.is_step and (caller := self.parent or (outer and outer.call)):
            caller.follows = caller.follows.plus(self.follows.since(self.past))

    def _depth_advice(self) -> str:
        """A higher limit only makes a loop longer, so a loop gets other advice."""
        names, caller = [self.name], self.parent
        while caller:
            names.insert(0, caller.name)
            if caller.tool is self.tool:
                return (
                    f"The tools go round in a loop: {' → '.join(names)}. Take one tool out of its "
                    "caller's Tools or Agents line, or say in its prompt when to answer instead. "
                    f"max_depth (--max-depth) is {self.options.max_depth:,}."
                )
            caller = caller.parent
        return self.options.limit("max_depth")

    async def _run_filtered(self) -> Outcome:
        """A `Retry` goes to the model that gave the answer, or else to the one that called."""
        outcome = await self._until_chat_ends(self._take_step())
        # A sub-chat's words have been through its own filters.
        while not (outcome.frame and outcome.frame.sub_calls):
            try:
                return await filter_output(self, outcome)
            except Retry as retry:
                if not (self._conversation and self._conversation.can_retry):
                    raise ToolError(f"The output of {self.name} was refused: {retry}") from None
                outcome = await self._until_chat_ends(self._conversation.retry(retry))
                self.journal.record(self.entry, output=outcome.text)
        return outcome

    async def _until_chat_ends(self, work: Awaitable[Outcome]) -> Outcome:
        try:
            return await work
        except ChatFinished as finish:
            if not self.ends_chats:
                raise
            return Outcome(finish.value)

    async def _take_step(self) -> Outcome:
        message = self.input
        if not (self.frame and self.frame.sub_calls):
            message = await filter_input(self, message)
            # A filter that rewrites or redacts the input must do so for the examples too.
            self.examples = [
                example._replace(input=await filter_input(self, example.input))
                for example in self.examples
            ]
        self.input = self._standing_input(message)
        return await tool_step(self, message, self._perform)

    async def _perform(self, message: str) -> Outcome:
        if self.entry.edit:
            self.input = self._standing_input(message)
        if (credentials := links_in_role(self.tool, Role.CREDENTIAL)) and self._needs_credentials:
            self.env = await with_credentials(self, credentials, self._obtain_credential)
        await self._discover_tools()
        definition = self.tool.definition
        if definition.context and not (self.tool.has_body or definition.chat):
            await self.refresh_context()
            return Outcome("\n".join(self.context))
        if self.body is None:
            self._conversation = Conversation(self)
            return await self._conversation.take_turn(message)
        if isinstance(self.body, Forward):
            return await self._forward(self.body, message)
        if self.frame:
            raise self.mismatch()
        return await self._run_body(self.body)

    @property
    def _needs_credentials(self) -> bool:
        """In a test a prompt's tools do not run, but its MCP servers must list their tools."""
        if self.has_effects or not self.stand_in:
            return True
        return any(tool.discovers_tools for tool in self.tool.reachable())

    async def _run_body(self, body: Body) -> Outcome:
        await self.refresh_context()
        is_harmless = self.is_confined or (self.stand_in and not self.has_effects)
        if not is_harmless and (approval := body.approval(self)):
            verdict = await self.allow(approval, is_editable=bool(self.arguments))
            edited = verdict.input if verdict.code is None else {"code": verdict.code}
            if edited is not None:
                self.entry.edit = make_edit(self.entry, edited, None)
                self.input = str(self.entry.edited_input)
        if self.has_effects and not body.waits_its_turn:
            self.begin()
        return Outcome(await body.run(self))

    def _standing_input(self, message: str) -> str:
        """The input that `with` reads. A chat keeps its parameters until new ones come."""
        if self.frame is None:
            return message
        keeps = self.frame.sub_calls or (json_fields(self.frame.input) and not json_fields(message))
        return self.frame.input if keeps else message

    async def _forward(self, body: Forward, message: str) -> Outcome:
        """Unlike other bodies, `sys.call` stays paused for as long as its target chats."""
        link, input = body.plan(self)
        if not self.frame:
            await self.refresh_context()
            target = self.child(link, input)
        elif self.frame.sub_calls:
            target = self.child(link, message, frame=self.frame.sub_calls[0].outcome.frame)
        else:
            raise self.mismatch()
        target.answer_format = self.answer_format
        target.examples, target.is_first = self.examples, self.is_first
        outcome = await target.run()
        if outcome.frame:
            return self.paused(outcome.text, [SubCall("", link.label, outcome)])
        return outcome

    async def _discover_tools(self) -> None:
        """Ask MCP servers for their tools, and import the files that functions come from."""
        if self.tool.discovers_tools:
            return
        used = sources(self.tool)
        needed = {tool: CallKind.SERVICE for tool in used if tool.discovers_tools}
        needed |= {tool.module: CallKind.IMPORT for tool in (self.tool, *used) if tool.module}
        for tool, part in needed.items():
            await self.run_context.once(tool, partial(self.run_part, Link.to(tool), "", part))

    async def _obtain_credential(
        self, attempt: CredentialAttempt, link: Link, input: str, env: Mapping[str, str]
    ) -> Credential:
        call = CredentialCall(attempt, link, input, self, part=CallKind.CREDENTIAL)
        call.env = env
        return await call.obtain()

    def _started(self) -> None:
        is_silent = self.output_filters or self.part or self.kind is CallKind.PLAN or self.votes > 1
        self.run_context.emit(
            CallStart(
                self.id,
                self.parent.id if self.parent else None,
                self.name,
                self.kind,
                self.input,
                self.tool.source.label if self.tool.source else "",
                speaks=self.ends_chats and not is_silent,
                place=self.entry.place if self.journal is self.run_context.journal else "",
                confined=self.is_confined,
            )
        )

    def _finished(self, state: CallState, output: str = "", error: str | None = None) -> None:
        if state is not CallState.STOPPED:  # a stream cut short may end within a secret
            self.flush()
        entry = self.entry
        is_edited = entry.edit or entry.identity in self.journal.instructions
        edited_input = str(entry.edited_input) if is_edited else None
        facts = entry.reused, edited_input, entry.share, entry.waited
        self.run_context.emit(CallFinish(self.id, state, output, error, self.usage, *facts))


class CredentialCall(Call):
    """Runs a credential tool, or a tool that its output passes through. No reader sees that."""

    def __init__(
        self, attempt: CredentialAttempt, link: Link, input: str, parent: Call, **how: Any
    ) -> None:
        super().__init__(parent.run_context, link, input, parent, **how)
        self.attempt = attempt
        self.credential_key = attempt.key
        self._unshown = {Channel.OUTPUT: "", Channel.STDERR: ""}
        self._built_in: Credential | None = None

    async def obtain(self) -> Credential:
        try:
            if self.tool.is_prompt:
                raise ToolError("It is a prompt, and no model may see a credential. Use a command.")
            output = (await self.run()).text
            if self.attempt.cancellation:
                raise self.attempt.cancellation
        except ToolError as error:
            reason = self.secrets.hide(str(error))
            raise GPTScriptError(f"The credential {self.name} stopped the run. {reason}") from None
        try:
            credential = self._built_in or Credential.parse(output)
        except ValueError as error:
            raise GPTScriptError(
                f"The credential {self.name} stopped the run: {error}. "
                'It must print {"env": {"NAME": "value"}}, and nothing else.'
            ) from None
        credential.register(self.secrets)
        return replace(credential, remembered=self.attempt.remember)

    def child(self, link: Link, input: str, **how: Any) -> CallBase:
        is_output_filter = how.get("part") is CallKind.FILTER and "output" in how["given"]
        if "part" in how and not is_output_filter:
            return super().child(link, input, **how)
        return CredentialCall(self.attempt, link, input, self, **how)

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        if channel in self._unshown:
            self._unshown[channel] += text
        else:
            super().report(text, channel)

    def display(self, bundle: Mapping[str, str]) -> None:
        """Show nothing: a picture of a secret cannot be masked."""

    async def ask(
        self, message: str, fields: Sequence[PromptField], metadata: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        if self.attempt.may_remember and not self.attempt.remember:
            fields = await with_remember_choice(fields)
        try:
            values = await super().ask(message, fields, metadata)
        except ToolError as error:
            self.attempt.cancellation = error  # a script may go on, and print an empty value
            raise
        self.attempt.remember |= take_remember_choice(fields, values)
        return values

    async def _perform(self, message: str) -> Outcome:
        if isinstance(self.body, BuiltinCredential) and self.part is CallKind.CREDENTIAL:
            self._built_in = await self.body.obtain(self)
            return Outcome(MASK)
        try:
            outcome = await super()._perform(message)
        except GPTScriptError:
            self._register(self._unshown[Channel.OUTPUT])  # a failure quotes it
            raise
        self._register(outcome.text)
        return outcome

    def _finished(self, state: CallState, output: str = "", error: str | None = None) -> None:
        if state is not CallState.STOPPED:
            super().report(self._unshown[Channel.STDERR], Channel.STDERR)
        super()._finished(state, output and MASK, error)

    def _register(self, output: str) -> None:
        try:
            Credential.parse(output).register(self.secrets)
        except ValueError:
            self.secrets.add(output)
