"""A run's events, folded into the tree of calls that every view shows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from gptmagic.engine import events as ev
from gptmagic.engine.events import CallState
from gptmagic.engine.request import arguments_of
from gptmagic.language.reference import compact_json, json_fields
from gptmagic.models.messages import Channel, Json, Reply, Usage
from gptmagic.runtime.attachments import without_data
from gptmagic.runtime.interning import interning
from gptmagic.tools.base import CallKind
from gptmagic.wording import one_line


@dataclass(eq=False)
class Exchange:
    """One request to a model. `text` and `reasoning` grow until there is a `reply`."""

    model: str
    request: Json = field(repr=False)
    reply: Reply | None = None
    text: list[str] = field(default_factory=list, repr=False)
    reasoning: list[str] = field(default_factory=list, repr=False)
    place: str = field(default="", repr=False)
    reused: bool = False
    edited: bool = False
    started: float = field(default=0.0, repr=False)
    seconds: float | None = field(default=None, repr=False)
    number: int = field(default=1, repr=False)  # among its call's requests
    shots: int = field(default=0, repr=False)
    vote: int = field(default=0, repr=False)


@interning("input", "output")
@dataclass(eq=False)
class CallRecord:
    """All that is known of one call. `usage` counts its own requests.

    `seconds` leave out the time for which it `waited` for the user.
    """

    id: str
    parent_id: str | None
    name: str
    kind: CallKind
    input: str
    source: str = ""
    speaks: bool = field(default=False, repr=False)
    started: float = field(default=0.0, repr=False)
    depth: int = field(default=0, repr=False)
    state: CallState = CallState.RUNNING
    output: str = ""
    error: str | None = None
    seconds: float | None = None
    waited: float = field(default=0.0, repr=False)
    usage: Usage = field(default_factory=Usage)
    place: str = field(default="", repr=False)
    reused: bool = field(default=False, repr=False)
    edited: bool = field(default=False, repr=False)
    confined: bool = field(default=False, repr=False)
    share: float | None = field(default=None, repr=False)  # of the votes, which its answer won
    status: str = field(default="", repr=False)
    plan: str = field(default="", repr=False)
    code: str = field(default="", repr=False)
    line: int = field(default=0, repr=False)
    exchanges: list[Exchange] = field(default_factory=list, repr=False)
    stdout: list[str] = field(default_factory=list, repr=False)
    stderr: list[str] = field(default_factory=list, repr=False)
    displays: list[Mapping[str, str]] = field(default_factory=list, repr=False)
    children: list["CallRecord"] = field(default_factory=list, repr=False)
    # Its requests and its children, in the order in which they started.
    timeline: list["Exchange | CallRecord"] = field(default_factory=list, repr=False)

    @property
    def arguments(self) -> Json:
        """The call's input by name, in the form that a `Step` and a test case use."""
        return arguments_of(self.input)

    @property
    def cached(self) -> bool:
        """Whether the call used a model, and every reply came from the cache."""
        replies = [exchange.reply for exchange in self.exchanges]
        return bool(replies) and all(reply and reply.cached for reply in replies)

    @property
    def has_ended(self) -> bool:
        return self.state not in {CallState.RUNNING, CallState.WAITING}

    @property
    def has_succeeded(self) -> bool:
        return self.state in {CallState.FINISHED, CallState.PAUSED}

    @property
    def streamed(self) -> list[str]:
        """The pieces of its model's latest reply, or else of what it has printed."""
        return self.exchanges[-1].text if self.exchanges else self.stdout

    @property
    def short_arguments(self) -> str:
        fields = json_fields(self.input)
        if not fields:
            return "" if self.input.strip() == "{}" else one_line(without_data(self.input))
        values = (without_data(compact_json(value)) for value in fields.values())
        shown = (f"{name}={one_line(text, 40)}" for name, text in zip(fields, values, strict=True))
        return one_line(", ".join(shown))

    def walk(self) -> Iterator["CallRecord"]:
        """This call and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()


class Trace:
    """The calls of a run, built from its events. Give it each event once, in order."""

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.run_id = self.input = ""
        self.started = 0.0
        self.calls: dict[str, CallRecord] = {}
        self.roots: list[CallRecord] = []
        self.questions: dict[str, ev.Question] = {}
        self.notices: list[str] = []
        self.models: list[str] = []
        self.usage = Usage()
        self.speaker: CallRecord | None = None
        self.finish: ev.RunFinish | None = None
        self.position = 0
        self.update(events)

    @property
    def answer(self) -> str:
        """The result or, until there is one, what is being said to the user."""
        if self.finish and self.finish.error is None:
            return self.finish.output
        return "".join(self.speaker.streamed) if self.speaker else ""

    @property
    def plan(self) -> CallRecord | None:
        """The call that the run consists of, in plan mode."""
        return next((root for root in self.roots[:1] if root.kind is CallKind.PLAN), None)

    def walk(self) -> Iterator[CallRecord]:
        """All calls, in the order of the tree."""
        for root in self.roots:
            yield from root.walk()

    def update(self, events: Iterable[ev.Event]) -> set[CallRecord]:
        """Apply `events`, and return the calls that they changed."""
        return {call for event in events if (call := self.apply(event))}

    def apply(self, event: ev.Event) -> CallRecord | None:
        self.position += 1
        match event:
            case ev.RunStart():
                self.run_id, self.input, self.started = event.id, event.input, event.time
            case ev.RunFinish():
                self.finish = event
                self.questions.clear()
                self.notices += filter(None, [event.notice])
            case ev.CallStart():
                return self._start(event)
            case ev.CallEvent():
                call = self.calls[event.call_id]
                self._advance(call, event)
                return call
        return None

    def _start(self, event: ev.CallStart) -> CallRecord:
        parent = self.calls.get(event.parent_id or "")
        call = self.calls[event.call_id] = CallRecord(
            event.call_id,
            event.parent_id,
            event.name,
            event.kind,
            event.input,
            event.source,
            event.speaks,
            event.time,
            parent.depth + 1 if parent else 0,
            place=event.place,
            confined=event.confined,
        )
        (parent.children if parent else self.roots).append(call)
        if parent:
            parent.timeline.append(call)
        return call

    def _advance(self, call: CallRecord, event: ev.CallEvent) -> None:
        match event:
            case ev.CallChat():
                self._exchange(call, event)
            case ev.CallProgress():
                self._progress(call, event)
            case ev.CallConfirm() | ev.Prompt():
                self.questions[event.id] = event
                call.state = CallState.WAITING
            case ev.CallContinue(answered=str(question_id)):
                self.questions.pop(question_id, None)
                if call.state is CallState.WAITING:
                    call.state = CallState.RUNNING
            case ev.CallFinish():
                call.state, call.output, call.error = event.state, event.output, event.error
                elapsed = event.time - call.started
                # One of its steps may have worked while another waited.
                longest = max((step.seconds or 0.0 for step in call.timeline), default=0.0)
                call.seconds = min(max(elapsed - event.waited, longest), elapsed)
                call.waited, call.status = elapsed - call.seconds, ""
                call.reused, call.edited = event.reused, event.edited_input is not None
                call.input, call.share = event.edited_input or call.input, event.share
                self.questions = {k: q for k, q in self.questions.items() if q.call_id != call.id}

    def _exchange(self, call: CallRecord, event: ev.CallChat) -> None:
        call.status = ""
        if event.reply:
            exchange = call.exchanges[-1]
            exchange.reply, exchange.seconds = event.reply, event.time - exchange.started
            call.usage += event.reply.usage
            self.usage += event.reply.usage
            return
        if call.exchanges and call.exchanges[-1].reply is None:
            call.timeline.remove(call.exchanges.pop())  # it was refused, and this is it mended
        exchange = Exchange(event.model, event.request, place=event.place, started=event.time)
        exchange.reused, exchange.edited = event.reused, event.edited
        exchange.shots, exchange.vote = event.shots, event.vote
        call.exchanges.append(exchange)
        call.timeline.append(exchange)
        exchange.number = len(call.exchanges)
        if event.model not in self.models:
            self.models.append(event.model)

    def _progress(self, call: CallRecord, event: ev.CallProgress) -> None:
        exchange = call.exchanges[-1] if call.exchanges and not call.exchanges[-1].reply else None
        if event.display:
            call.displays.append(event.display)
        elif event.channel is Channel.STATUS:
            call.status = event.text
        elif event.channel is Channel.PLAN:
            call.plan = event.text
        elif event.channel is Channel.CODE:
            call.code = event.text
        elif event.channel is Channel.LINE:
            call.line = int(event.text) if event.text.isdecimal() else 0  # it may be masked
        elif event.channel is Channel.NOTICE:
            self.notices.append(event.text)
        elif event.channel is Channel.STDERR:
            call.stderr.append(event.text)
        elif event.channel is Channel.REASONING and exchange:
            exchange.reasoning.append(event.text)
        else:
            (exchange.text if exchange else call.stdout).append(event.text)
            if call.speaks:
                self.speaker = call
