"""What all calls of one run share: its options, budgets, approvals and stream of events."""

import asyncio
import itertools
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from gptmagic.engine import questions
from gptmagic.engine.budget import Budget
from gptmagic.engine.events import CallConfirm, CallEvent, CallProgress, CallStart, Event, Prompt
from gptmagic.engine.journal import Entry, Journal, digest
from gptmagic.engine.questions import Verdict
from gptmagic.engine.workspace import Workspace
from gptmagic.errors import GPTScriptError
from gptmagic.language.program import Tool
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.models.gateway import Connections, Gateway, Listings
from gptmagic.models.messages import Channel, Message
from gptmagic.options import Options
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.masking import Secrets
from gptmagic.tools.base import Approval, Body, Pause
from gptmagic.tools.namespace import Namespace
from gptmagic.tools.services import Services

if TYPE_CHECKING:
    from gptmagic.engine.spans import Spans

T = TypeVar("T")


@dataclass(frozen=True)
class Parent:
    """The run that another is part of: as a row, or as a sub-call of the call `call_id`.

    One that `drives` the other awaits it on the engine's thread, and serves its functions.
    """

    context: "RunContext"
    call_id: str = ""
    depth: int = 0
    takes_questions: bool = True
    drives: bool = True


@dataclass
class Asking:
    """The state of a run's questions, which it shares with the runs that are part of it.

    `askers` ask the open questions, and `handled` are the events that have a handler.
    """

    is_stepping: bool = False
    pausing: asyncio.Lock = field(default_factory=asyncio.Lock)
    always_allowed: set[Tool] = field(default_factory=set)
    confirmations: defaultdict[Tool, list[str]] = field(default_factory=lambda: defaultdict(list))
    askers: list[Callable[[], object]] = field(default_factory=list)
    handled: set[str] = field(default_factory=set)


@dataclass
class _Memory:
    """What is worked out once for a run, or for all rows of a batch."""

    locks: defaultdict[Hashable, asyncio.Lock] = field(
        default_factory=lambda: defaultdict(asyncio.Lock)
    )
    results: dict[Hashable, Any] = field(default_factory=dict)
    fingerprints: dict[Tool, str] = field(default_factory=dict)
    messages: dict[str, Message] = field(default_factory=dict)
    gateways: dict[int, Gateway] = field(default_factory=dict)  # by the id of their options
    listings: Listings = field(default_factory=dict)


class RunContext:
    """One run, which for a chat is one turn. Its calls take their places below `entry`.

    Its `notices` go to the next call that starts. `parts` stop the runs that are part of it.
    """

    journal: Journal
    entry: Entry

    def __init__(
        self,
        options: Options,
        services: Services,
        secrets: Secrets,
        workspace: Workspace,
        parent: Parent | None = None,
    ) -> None:
        self.parent = parent
        self.is_driven = bool(parent and parent.drives)
        self.publish: Callable[[Event], None] = lambda _: None
        self.breaks = {name.casefold() for name in options.break_at}
        self.options = options
        self.services = services
        self.secrets = secrets
        self.workspace = workspace
        self.user_thread: Inbox = (
            parent.context.user_thread if parent and parent.drives else Inbox()
        )
        self.namespace = Namespace(options.vars)
        self.notices: list[str] = []
        self.parts: list[Callable[[GPTScriptError], None]] = []
        outer = parent.context if parent else None
        batch = outer if parent and not parent.call_id else None
        self.folder: Path = batch.folder if batch else Path.cwd()
        self.depth: int = batch.depth if batch else parent.depth if parent else 0
        self.asking: Asking = (
            parent.context.asking if parent and parent.takes_questions else Asking(options.step)
        )
        self._memory: _Memory = batch._memory if batch else _Memory()
        self._call_numbers: Iterator[int] = outer._call_numbers if outer else itertools.count(1)
        self.budget: Budget = Budget(options, outer.budget if outer else None, is_row=bool(batch))
        self.models = self._gateway()
        self.spans: Spans | None = self._spans() if options.otel else None

    def use_journal(self, journal: Journal, entry: Entry | None = None) -> None:
        """Before the run starts: record it as the whole of `journal`, or below an `entry` of it."""
        self.journal, self.entry = journal, entry or journal.root

    def for_row(self, options: Options, kind: str, input: str) -> "RunContext":
        """The context of a run that this batch drives."""
        row = RunContext(options, self.services, self.secrets, self.workspace, Parent(self))
        row.namespace.isolate()
        row.use_journal(self.journal, self.entry.child(kind, input))
        return row

    def emit(self, event: Event) -> None:
        event = self.secrets.hide(event)
        if self.spans:  # here, where the events of the runs that are part of this one do not pass
            self.spans.read(event)
        self._deliver(event)
        while self.notices and isinstance(event, CallStart):
            self.emit(CallProgress(event.call_id, self.notices.pop(0), Channel.NOTICE))

    def new_call_id(self) -> str:
        return str(next(self._call_numbers))

    def fingerprint(self, tool: Tool) -> str:
        """A digest of what defines `tool` and its contexts. The tools it names do not count."""
        if tool not in self._memory.fingerprints:
            parts = [tool, *(link.tool for link in links_in_role(tool, Role.CONTEXT))]
            self._memory.fingerprints[tool] = digest(
                json.dumps(list(map(_defining, parts)), default=str)
            )
        return self._memory.fingerprints[tool]

    def shared(self, system: Message) -> Message:
        """One object for equal system messages, so that rows and rounds encode and hold it once."""
        return self._memory.messages.setdefault(system.text, system)

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """The result of `work`, which is done once in this run however many calls want it."""
        async with self._memory.locks[key]:
            if key not in self._memory.results:
                self._memory.results[key] = await work()
        return cast(T, self._memory.results[key])

    def must_ask(self, tool: Tool, approval: Approval) -> bool:
        confirm = self.options.confirm
        wanted = approval.risky if confirm == "risky" else bool(confirm)
        return wanted and tool not in self.asking.always_allowed

    async def confirm(self, tool: Tool, question: CallConfirm) -> Verdict:
        is_approval = not isinstance(question.approval, Pause)
        if is_approval:
            self.asking.confirmations[tool].append(question.id)
        verdict = await questions.wait_for_answer(question.id, Verdict, lambda: self.emit(question))
        if is_approval and verdict.accept and verdict.always:
            self.asking.always_allowed.add(tool)
            for other in self.asking.confirmations.pop(tool, ()):
                questions.answer(other, Verdict(accept=True))
        return verdict

    def _gateway(self) -> Gateway:
        options, gateways = self.options, self._memory.gateways
        if id(options) not in gateways:
            gateways[id(options)] = Gateway(
                options,
                self.services.get(Connections),
                self.services.slots("requests", options.max_parallel_requests),
                self.secrets,
                {"workspace": self.workspace.path, "folder": self.folder, "home": Path.home()},
                self._memory.listings,
            )
        return gateways[id(options)]

    def _spans(self) -> "Spans":
        from gptmagic.engine.spans import Spans

        parent, outer = self.parent, self.parent and self.parent.context.spans
        above = outer.parent_for(parent.call_id) if parent and outer else None
        spans = Spans(above, self.options)
        self.notices += spans.warnings
        return spans

    def _deliver(self, event: Event) -> None:
        """The parent gets the event too, and shows a nested run's calls below its own."""
        parent, theirs = self.parent, event
        if parent and isinstance(event, CallEvent):
            if parent.call_id and isinstance(event, CallStart):
                theirs = replace(event, parent_id=event.parent_id or parent.call_id, speaks=False)
            if parent.takes_questions or not isinstance(event, CallConfirm | Prompt):
                parent.context._deliver(theirs)
        self.publish(event)


def _defining(tool: Tool) -> list[object]:
    definition, source = (
        tool.definition,
        tool.native.source if isinstance(tool.native, Body) else "",
    )
    if tool.module:  # its definition changes as it is imported
        return [source]
    return [definition.instructions, definition.args, definition.stdin, definition.metadata, source]
