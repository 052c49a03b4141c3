"""What a call holds, what it tells its readers and what it asks of the user.

`call.py` has how it runs. The model loop, the filters and the credentials build on this alone.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from gptmagic.engine import questions
from gptmagic.engine.definitions import CONFINED
from gptmagic.engine.events import CallConfirm, CallContinue, CallProgress, Prompt
from gptmagic.engine.examples import Example
from gptmagic.engine.journal import Entry, Journal, Past
from gptmagic.engine.questions import FormValues, Verdict
from gptmagic.engine.request import AnswerFormat
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.stand_in import StandIn
from gptmagic.engine.state import Frame, Outcome, SubCall
from gptmagic.engine.workspace import Visit
from gptmagic.errors import (
    DeniedError,
    GPTScriptError,
    OptionError,
    QuestionError,
    Retry,
    ToolError,
)
from gptmagic.language.naming import agents_of
from gptmagic.language.program import Link
from gptmagic.language.reference import json_fields
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.models.messages import Channel, Message, Usage
from gptmagic.tools.base import Approval, CallKind, PromptField
from gptmagic.tools.bodies import body_of
from gptmagic.tools.builtins.python import Python
from gptmagic.tools.simple import Forward

T = TypeVar("T")
_STREAMS = (Channel.OUTPUT, Channel.REASONING, Channel.STDERR)
# Credentials, the discovery of tools and the run's own forms are not steps, and are never saved.
_UNRECORDED_PARTS = {CallKind.CREDENTIAL, CallKind.SERVICE, CallKind.IMPORT, CallKind.BUILTIN}


class CallBase(ABC):
    """A call of `link`'s tool. With a `frame`, `input` is the next message of a paused call.

    `part` is the kind that the trace shows for a context, filter or credential. The call `follows`
    what its parent has seen so far, unless it is one of several parallel calls that share a `past`.
    """

    credential_key: Hashable = None  # of the credential that this call is getting

    def __init__(
        self,
        run_context: RunContext,
        link: Link,
        input: str,
        parent: "CallBase | None" = None,
        *,
        frame: Frame | None = None,
        part: CallKind | None = None,
        by_model: bool = False,
        given: frozenset[str] = frozenset(),
        past: Past | None = None,
    ) -> None:
        self.run_context = run_context
        self.id = run_context.new_call_id()
        self.tool = link.tool
        self.body = body_of(self.tool)
        self.name = link.label
        self.input = input
        self.parent = parent
        self.frame = frame
        self.part = part
        self.by_model = by_model
        self.given = given
        self.options = run_context.options
        self.services = run_context.services
        self.secrets = run_context.secrets
        self.user_thread = run_context.user_thread
        self.folder = run_context.folder
        self.namespace = run_context.namespace
        self.sandbox = run_context.sandbox
        self.is_confined = bool(self.options.sandbox and self.body and self.body.can_be_confined)
        self.env: Mapping[str, str] = parent.env if parent else run_context.options.env
        self.credential_names: frozenset[str] = parent.credential_names if parent else frozenset()
        self.context: Sequence[str] = ()
        self.history: list[Message] = list(frame.messages) if frame else []
        self.answer_format: AnswerFormat | None = None
        self.examples: Sequence[Example] = ()
        self.is_first = False  # it gives the run's answer, so the run's votes and temperature hold
        self.depth: int = parent.depth + 1 if parent else run_context.depth
        self.colleagues: list[Link] = self._find_colleagues()
        self.output_filters = links_in_role(self.tool, Role.OUTPUT_FILTER)
        self.usage = Usage()
        self.was_cut_short = False
        self.journal: Journal = parent.journal if parent else run_context.journal
        self.entry: Entry = self._enter()
        # What is no step, such as the listing of a server's tools, is not in a case.
        is_in_run = self.journal is run_context.journal
        self.stand_in: StandIn | None = run_context.stand_in if is_in_run else None
        self.past: Past = past or (parent.follows if parent else run_context.past)
        self.follows: Past = self.past  # and then the steps within it, as they end
        self.visit: Visit | None = None
        self._held_back: dict[Channel, str] = {}
        self._waits, self._waiting_since = 0, 0.0

    @abstractmethod
    async def run(self) -> Outcome: ...

    @abstractmethod
    def child(self, link: Link, input: str, **how: Any) -> "CallBase":
        """A call below this one. `how` is passed to its constructor."""

    @property
    def kind(self) -> CallKind:
        return self.part or (self.body.kind if self.body else CallKind.PROMPT)

    @property
    def arguments(self) -> dict[str, Any]:
        return json_fields(self.input)

    @property
    def has_effects(self) -> bool:
        return self.body is not None and self.body.has_effects

    @property
    def is_step(self) -> bool:
        return self.part not in _UNRECORDED_PARTS

    @property
    def is_code(self) -> bool:
        """Whether the call runs a model's Python, which shares names with the run's other code."""
        return isinstance(self.body, Python)

    @property
    def is_read_only(self) -> bool:
        return self.body is not None and self.body.is_read_only

    @property
    def goes_to_model(self) -> bool:
        return self.by_model and not self.output_filters

    @property
    def goes_to_plan(self) -> bool:
        return self.parent is not None and self.parent.kind is CallKind.PLAN and not self.part

    @property
    def may_fail(self) -> bool:
        """Whether a model or a plan hears of its failure, so that the run may go on."""
        if self.parent and isinstance(self.parent.body, Forward) and not self.part:
            return self.parent.may_fail
        return self.by_model or self.goes_to_plan

    @property
    def votes(self) -> int:
        return self.options.votes if self.is_first else 1

    @property
    def ends_chats(self) -> bool:
        return self.tool.definition.chat or self.parent is None

    def workspace(self, *, create: bool = True) -> Path:
        workspace = self.run_context.workspace
        if create and self.has_effects and not self.visit:
            self.visit = workspace.visit()
        return workspace.create() if create else workspace.path

    def relocate(self, data: bytes) -> bytes:
        return self.run_context.workspace.relocate_bytes(data)

    def depends_on(self, files: Iterable[Path]) -> None:
        self.run_context.definitions.add_files(self, files)

    def begin(self) -> None:
        workspace = self.run_context.workspace
        if workspace.is_known and (self.is_code or workspace.path.name in self.input):
            self.workspace()  # whose path it did not need to ask for
        if self.is_confined:
            self.sandbox.add_secrets(self.secrets, workspace.path, self.input)
        self.journal.record(self.entry, under_way=True)

    async def on_user_thread(self, function: Callable[[], T], on_stuck: Callable[[], None]) -> T:
        # The next call wakes only once this one has gone on to its next wait, past its record.
        async with self.run_context.function_turn:
            self.begin()
            return await self.user_thread.call(function, on_stuck)

    async def result(self) -> str:
        """Run to the end, for a caller that cannot wait for a chat."""
        outcome = await self.run()
        if outcome.frame:
            raise GPTScriptError(
                f"{self.name} is a chat, which cannot be a {self.part or 'step'}. "
                "List it under the Tools or Agents of a prompt."
            )
        return outcome.text

    async def delegate(self, link: Link, input: str, **how: Any) -> str:
        return await self.child(link, input, **how).result()

    async def run_part(self, link: Link, input: str, part: CallKind, **how: Any) -> str:
        """Run a context, filter or credential. No model may paper over its failure."""
        try:
            return await self.delegate(link, input, part=part, **how)
        except ToolError as error:
            if isinstance(error, Retry) and "output" in how.get("given", ()):
                raise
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

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        if channel in _STREAMS:
            text = self._held_back.get(channel, "") + text
            text, self._held_back[channel] = self.secrets.split_safe(text)
        if text:
            self.run_context.emit(CallProgress(self.id, text, channel))

    def flush(self) -> None:
        """Report the ends of streams that were held back because a secret might begin there."""
        while self._held_back:
            channel, text = self._held_back.popitem()
            if text:
                self.run_context.emit(CallProgress(self.id, text, channel))

    def display(self, bundle: Mapping[str, str]) -> None:
        self.run_context.emit(CallProgress(self.id, "", display=bundle))

    def in_span(self) -> AbstractContextManager[object]:
        spans = self.run_context.spans
        return spans.making_current(self.id) if spans else nullcontext()

    async def approve(self, approval: Approval) -> str | None:
        return (await self.allow(approval)).code

    async def allow(self, approval: Approval, *, is_editable: bool = False) -> Verdict:
        """Ask the user if the run's options call for it. A denial raises `DeniedError`."""
        if not self.run_context.must_ask(self.tool, approval):
            return Verdict(accept=True)
        verdict = await self.confirm(approval, is_editable=is_editable)
        if not verdict.accept:
            raise DeniedError(f"The user denied the call to {self.name}. {verdict.message}".strip())
        return verdict

    async def confirm(self, approval: Approval, *, is_editable: bool = True) -> Verdict:
        new_id = questions.new_id()
        question = CallConfirm(self.id, new_id, self.name, self.input, approval, is_editable)
        with self.waiting_for_user():
            verdict = await self.run_context.confirm(self.tool, question)
        self.run_context.emit(CallContinue(self.id, question.id))
        return verdict

    async def ask(
        self, message: str, fields: Sequence[PromptField], metadata: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        if not self.options.prompt:
            raise QuestionError(
                f"The program asks {message!r}, but this run takes no questions. "
                "Pass prompt=True, and answer its prompt events."
            )
        form = Prompt(self.id, questions.new_id(), message, tuple(fields), metadata or {})
        with self.waiting_for_user():
            reply = await questions.wait_for_answer(
                form.id, FormValues, lambda: self.run_context.emit(form)
            )
        self.run_context.emit(CallContinue(self.id, form.id))
        if reply.values is None:
            raise ToolError("The user cancelled the form.")
        values = {name: str(value) for name, value in reply.values.items()}
        for field in fields:
            if field.sensitive:
                self.secrets.add(values.get(field.name, ""))
        return values

    @contextmanager
    def waiting_for_user(self) -> Iterator[None]:
        """Leave the time in this block out of the duration of this call and its callers."""
        with ExitStack() as stack:
            call: CallBase | None = self
            while call:
                stack.enter_context(call._clock_stopped())
                outer = call.parent or call.run_context.caller
                call = outer if isinstance(outer, CallBase) else None
            yield

    @contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        if not self._waits:  # the waits of parallel calls overlap, and count once
            self._waiting_since = time.time()
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self.entry.waited += time.time() - self._waiting_since

    def _enter(self) -> Entry:
        """Take a place in the journal."""
        caller = self.parent.entry if self.parent else self.run_context.entry
        if not self.is_step:
            self.journal = Journal()
            caller = self.journal.root
        if self.has_effects or self.goes_to_plan or self.kind is CallKind.FUNCTION:
            entry = caller.child(self.name, self.secrets.hide(self.input))
        else:
            entry = self.journal.enter_prompt(caller, self.name, self.input)
        entry.kind, entry.input, entry.has_effects = self.kind, self.input, self.has_effects
        entry.part = self.part or entry.part
        entry.is_chosen = (self.by_model or self.goes_to_plan) and not (self.frame or entry.part)
        entry.definition = self.run_context.definitions.fingerprint(self.tool)
        entry.definition += CONFINED * self.is_confined
        if self.body is None:
            own = self.tool.definition.instructions
            entry.instructions = self.journal.instructions.get(entry.identity, own)
        return entry

    def _find_colleagues(self) -> list[Link]:
        """The group of agents that this tool belongs to, or else its caller's group."""
        if self.parent is None:
            return []
        group = agents_of(self.parent.tool)
        return group if any(link.tool is self.tool for link in group) else self.parent.colleagues
