"""What all calls of one run share: its options, budgets, approvals and stream of events."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from gptmagic.engine import questions
from gptmagic.engine.asking import Asking
from gptmagic.engine.budget import Budget
from gptmagic.engine.case import Case
from gptmagic.engine.definitions import Definitions
from gptmagic.engine.events import CallConfirm, CallEvent, CallProgress, CallStart, Event, Prompt
from gptmagic.engine.journal import Entry, Journal, Past
from gptmagic.engine.questions import Verdict
from gptmagic.engine.stand_in import StandIn
from gptmagic.engine.workspace import Workspace
from gptmagic.errors import GPTScriptError
from gptmagic.language.program import Tool
from gptmagic.models.gateway import Connections, Gateway, Listings
from gptmagic.models.messages import Channel, Message
from gptmagic.options import Options
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.masking import Secrets
from gptmagic.tools.base import Approval, Pause, Repeat
from gptmagic.tools.namespace import Namespace
from gptmagic.tools.sandbox.sandbox import Sandbox
from gptmagic.tools.services import Services

if TYPE_CHECKING:
    from gptmagic.engine.spans import Spans

T = TypeVar("T")


class Caller(Protocol):
    """The call of a tool that starts a run."""

    id: str
    depth: int
    follows: Past
    stand_in: StandIn | None

    def depends_on(self, files: Iterable[Path]) -> None: ...


@dataclass(frozen=True)
class Parent:
    """The run that another is part of: as a row, or as a sub-call of its `call`.

    One that `drives` the other awaits it on the engine's thread, and serves its functions.
    """

    context: "RunContext"
    call: Caller | None = None
    takes_questions: bool = True
    drives: bool = True

    @property
    def call_id(self) -> str:
        return self.call.id if self.call else ""


@dataclass
class _Memory:
    """What is worked out once for a run, or for all rows of a batch."""

    locks: defaultdict[Hashable, asyncio.Lock] = field(
        default_factory=lambda: defaultdict(asyncio.Lock)
    )
    results: dict[Hashable, Any] = field(default_factory=dict)
    messages: dict[str, Message] = field(default_factory=dict)
    gateways: dict[int, Gateway] = field(default_factory=dict)  # by the id of their options
    listings: Listings = field(default_factory=dict)


class RunContext:
    """One run, which for a chat is one turn. Its calls take their places below `entry`.

    Its `notices` go to the next call that starts. `parts` stop the runs that are part of it.
    A run that tests a case has a `stand_in` for its tools. A chat's `earlier_turns` are a case.
    The questions of a row, and of its forks and later turns, carry its `row_label`.
    """

    journal: Journal
    entry: Entry
    definitions: Definitions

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
        self.is_row = bool(parent and not parent.call)
        self.row_label = ""
        self.publish: Callable[[Event], None] = lambda _: None
        self.breaks = {name.casefold() for name in options.break_at}
        self.options = options
        self.services = services
        self.secrets = secrets
        self.workspace = workspace
        driver = parent.context if parent and parent.drives else None
        self.user_thread: Inbox = driver.user_thread if driver else Inbox()
        self.function_turn: asyncio.Lock = driver.function_turn if driver else asyncio.Lock()
        self.namespace = Namespace(options.vars)
        self.notices: list[str] = []
        self.parts: list[Callable[[GPTScriptError], None]] = []
        outer = parent.context if parent else None
        batch = outer if self.is_row else None
        self.folder: Path = batch.folder if batch else Path.cwd()
        self.sandbox: Sandbox = Sandbox(options, self.folder, batch.sandbox if batch else None)
        call = parent.call if parent else None
        self.caller: Caller | None = batch.caller if batch else call
        self.depth: int = batch.depth if batch else call.depth + 1 if call else 0
        self.past: Past = batch.past if batch else call.follows if call else Past()
        self.stand_in: StandIn | None = call.stand_in if call else None
        self.earlier_turns: Case | None = None
        self.owns_questions = not (parent and parent.takes_questions)
        self.asking: Asking = (
            Asking(options.step) if self.owns_questions or not outer else outer.asking
        )
        self._memory: _Memory = batch._memory if batch else _Memory()
        self._call_numbers: Iterator[int] = outer._call_numbers if outer else itertools.count(1)
        self.budget: Budget = Budget(options, outer.budget if outer else None, is_row=self.is_row)
        self._own_models: Gateway | None = None
        self.spans: Spans | None = self._spans() if options.otel else None

    def use_journal(self, journal: Journal, entry: Entry | None = None) -> None:
        """Before the run starts: record it as the whole of `journal`, or below an `entry` of it."""
        self.journal, self.entry = journal, entry or journal.root
        batch = self.parent.context if self.parent and self.is_row else None
        self.definitions = batch.definitions if batch else Definitions(journal.state)
        earlier = journal.earlier.get(self.entry.place) or Entry()
        if not earlier.names:
            self.entry.variables_left = earlier.variables_left
        if self.parent and self.parent.call:
            self.namespace.start_within(self.parent.context.namespace, earlier.names)

    def for_row(self, options: Options, kind: str, input: str, label: str = "") -> "RunContext":
        """The context of a run that this batch drives."""
        workspace = self.workspace
        if workspace.is_temporary:
            workspace = Workspace(None, workspace.room)
        row = RunContext(options, self.services, self.secrets, workspace, Parent(self))
        row.row_label = label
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

    @property
    def models(self) -> Gateway:
        """The rows of a batch share a gateway, but for those whose requests may hold own paths."""
        if self.workspace.is_temporary and self.workspace.is_known:
            self._own_models = self._own_models or self._gateway()
            return self._own_models
        gateways = self._memory.gateways
        if id(self.options) not in gateways:
            gateways[id(self.options)] = self._gateway()
        return gateways[id(self.options)]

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
        is_approval = not isinstance(question.approval, Pause | Repeat)
        if is_approval:
            self.asking.confirmations[tool].append(question.id)

        def cover_other_calls(verdict: Verdict) -> None:
            if is_approval and verdict.accept and verdict.always:
                self.asking.always_allowed.add(tool)
                for other in self.asking.confirmations.pop(tool, ()):
                    questions.answer(other, Verdict(accept=True))

        verdict = await questions.wait_for_answer(
            question.id, Verdict, lambda: self.emit(question), cover_other_calls
        )
        cover_other_calls(verdict)  # and one that began to ask while another thread answered
        return verdict

    def _gateway(self) -> Gateway:
        return Gateway(
            self.options,
            self.services.get(Connections),
            self.services.slots("requests", self.options.max_parallel_requests),
            self.secrets,
            {"workspace": self.workspace.path, "folder": self.folder, "home": Path.home()},
            self._memory.listings,
        )

    def _spans(self) -> "Spans":
        from gptmagic.engine.spans import Spans

        parent, outer = self.parent, self.parent and self.parent.context.spans
        above = outer.parent_for(parent.call_id) if parent and outer else None
        spans = Spans(above, self.options)
        self.notices += spans.warnings
        return spans

    def _deliver(self, event: Event) -> None:
        """The parent gets the event too, and shows a nested run's calls below its own."""
        if self.row_label and isinstance(event, CallConfirm | Prompt):
            labels = filter(None, [self.secrets.hide(self.row_label), event.row])
            event = replace(event, row=" · ".join(labels))
        parent, theirs = self.parent, event
        if parent and isinstance(event, CallEvent):
            if parent.call_id and isinstance(event, CallStart):
                theirs = replace(event, parent_id=event.parent_id or parent.call_id, speaks=False)
            if parent.takes_questions or not isinstance(event, CallConfirm | Prompt):
                parent.context._deliver(theirs)
        self.publish(event)
