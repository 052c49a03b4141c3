"""A run, as its user holds it."""

from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from typing import Any, Protocol, Self

from gptmagic.engine.events import (
    CallFinish,
    CallProgress,
    CallStart,
    Event,
    RunEventType,
    RunFinish,
    RunState,
)
from gptmagic.engine.program import input_text
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import dump_state, state_text
from gptmagic.engine.trace import CallRecord, Trace
from gptmagic.engine.workspace import Workspace
from gptmagic.errors import GPTScriptError, OptionError, warn
from gptmagic.models.answers import parse_answer
from gptmagic.models.messages import Channel, Usage
from gptmagic.options import Location, Options
from gptmagic.runtime.aborting import starts_runs, waits_for_run
from gptmagic.runtime.threads import is_awaited
from gptmagic.sdk.case_file import SavedCase, append_case
from gptmagic.sdk.case_taking import conversation_so_far, whole_case
from gptmagic.sdk.event_log import Handler
from gptmagic.sdk.lifecycle import Lifecycle
from gptmagic.sdk.probabilities import confidence_of, probabilities_of
from gptmagic.sdk.steps import Fork, Step, steps_below
from gptmagic.sdk.task import Plan, Task
from gptmagic.wording import one_line


class Owner(Protocol):
    """What a run needs of its `Session`, which documents these."""

    running: set[Lifecycle]
    warns: bool

    def resolve(self, given: Mapping[str, Any], base: Options) -> Options: ...

    def prepare(
        self, given: Mapping[str, Any], *, after: RunContext, workspace: Workspace | None = None
    ) -> RunContext: ...

    def watch(self, run: "Run", answers: Mapping[str, str]) -> None: ...

    def show_fork(self, fork: "Run") -> None: ...

    def show_review(self, review: Any) -> None:
        """Show a `Review`. That type is made of runs, so this module cannot import it."""


class Run:
    """One run of a program, one turn of a chat, one call of an agent, or one row of a batch.

    A run starts at once, and works in the background. Read `answer` to wait for its answer, or
    display the run to see its trace. `label` names the run in a table. If the run is a fork,
    `parent` is the run that it was forked from.
    """

    def __init__(
        self,
        session: Owner,
        task: Task,
        context: RunContext,
        label: object = "",
        parent: "Run | None" = None,
    ) -> None:
        self.label = label
        self.parent = parent
        self.lifecycle = Lifecycle(task, context)
        self._session = session
        self._context = context
        self._log = self.lifecycle.log
        self._answers: tuple[Any, ...] = ()  # the answer, which may be None, once it is made
        self._steps: tuple[int, list[Step]] | None = None  # and how many secrets they mask
        self._must_warn = session.warns and context.parent is None
        if not context.is_driven:
            self.lifecycle.start(session.running)

    def __repr__(self) -> str:
        said = self._context.secrets.hide(str(self.error or self.lifecycle.outcome.text))
        return f"<Run {self.state}: {one_line(said, 60)!r}>"

    @property
    def state(self) -> RunState:
        return self.lifecycle.state

    @property
    def done(self) -> bool:
        """Whether the run has ended, with an answer or with an error."""
        return self._log.has_ended()

    @property
    def error(self) -> GPTScriptError | None:
        """The exception that made the run fail, or `None` if the run has not failed."""
        return self.lifecycle.error

    @property
    @waits_for_run
    def answer(self) -> Any:
        """Wait for the answer, in the type that was asked for. A failed run raises its error."""
        text = self.text()
        self._answers = self._answers or (self.lifecycle.task.value(text),)
        return self._answers[0]

    @property
    @waits_for_run
    def probabilities(self) -> dict[Any, Any] | None:
        """Wait for the end, and give how likely the model found each choice, the likeliest first.

        If the answer is a record with several fields of choices, each field has its own dict.
        The value is `None` if the model gave no probabilities.
        """
        self.wait()
        return probabilities_of(self.lifecycle)

    @property
    @waits_for_run
    def confidence(self) -> float | None:
        """Wait for the end, and give how sure the model was of its answer, from 0 to 1.

        After a vote, this is the answer's share of the votes. Otherwise it is the answer's
        probability. It is `None` if there is neither, the run failed, or you edited the answer.
        """
        self.wait()
        return confidence_of(self.lifecycle)

    @property
    def notices(self) -> list[str]:
        """What the run has warned of so far, such as a reply that was cut short."""
        progress = (event for event in self.events() if isinstance(event, CallProgress))
        notices = [event.text for event in progress if event.channel is Channel.NOTICE]
        last = self.finish.notice if self.finish else None
        return list(dict.fromkeys(filter(None, [*notices, last])))

    @property
    def warnings(self) -> list[str]:
        """The warnings that are issued when a script reads the answer."""
        return self.notices

    @property
    def tool_errors(self) -> list[str]:
        """The failures of the run's tools so far. The model may have answered despite them."""
        events = self.events()
        names = {e.call_id: e.name for e in events if isinstance(e, CallStart) and e.parent_id}
        failed = (e for e in events if isinstance(e, CallFinish) and e.error and e.call_id in names)
        return list(dict.fromkeys(f"{names[e.call_id]}: {e.error}" for e in failed))

    @property
    def usage(self) -> Usage:
        """The tokens of all calls so far."""
        return Trace(self.events()).usage

    @property
    def cost(self) -> float | None:
        """The US dollars that all calls have cost so far, or `None` if a price is unknown."""
        return self.usage.cost

    @property
    def calls(self) -> list[CallRecord]:
        """All calls so far, in the order in which they started."""
        return list(Trace(self.events()).calls.values())

    @property
    def steps(self) -> list[Step]:
        """The requests and tool calls so far, in the order in which the trace shows them."""
        secrets, is_done = self._context.secrets, self.done
        known, steps = self._steps or (-1, [])
        if known != secrets.count:
            known, steps = secrets.count, steps_below(self._context.entry, secrets)
            self._steps = (known, steps) if is_done else None
        return list(steps)

    @property
    def is_chat(self) -> bool:
        """Whether the run is a turn of a chat. A chat's last turn and a failed turn count too."""
        return self.lifecycle.outcome.frame is not None or self.lifecycle.task.is_chat

    @property
    def chat_state(self) -> str | None:
        """JSON that resumes the chat in any process. A failed turn gives the state before it."""
        frame = self.lifecycle.outcome.frame
        return state_text(self._context.secrets.hide(dump_state(frame))) if frame else None

    @property
    def plan(self) -> Plan:
        """In plan mode, the plan's `text`, `code`, `result` and `state`."""
        if (plan := self.lifecycle.task.plan) is None:
            raise AttributeError("This run has no plan: it was not started in plan mode.")
        return plan

    @property
    def finish(self) -> RunFinish | None:
        """The last event, once the run is `done`."""
        last = self._log.events[-1]
        return last if isinstance(last, RunFinish) else None

    @waits_for_run
    def text(self) -> str:
        """Wait for the answer's text. A failed run raises its error. An interrupt stops the run."""
        if is_awaited():  # as GPTScript's own SDKs have it
            return self._when_done(self.text)  # type: ignore[return-value]
        self.wait()
        if self.error:
            raise self.error.with_traceback(None)
        if self._must_warn:
            self._must_warn = False
            for warning in self.warnings:
                warn(f"{self.label}: {warning}" if self.label else warning)
        return self.lifecycle.outcome.text

    @waits_for_run
    def json(self) -> Any:
        """Wait for the answer, and parse it."""
        return self._when_done(self.json) if is_awaited() else parse_answer(self.text())

    @waits_for_run
    def wait(self, timeout: float | None = None) -> bool:
        """Wait up to `timeout` seconds, and return whether the run has ended.

        The program's Python functions run while you wait.
        """
        if self.done:
            return self._log.wait(self._log.is_settled, timeout)
        with self._context.asking.present("waiter" if timeout is None else "poller"):
            return self._log.wait(self._log.is_settled, timeout)

    def events(self, start: int = 0) -> list[Event]:
        """The events so far, leaving out the first `start`."""
        return self._log.events[start:]

    def on(self, type: RunEventType | str, handler: Handler) -> None:
        """Call `handler` for each event of this type, past events first. It may be async."""
        if type not in set(RunEventType):
            raise OptionError(f"There is no event {type!r}. Use one of {', '.join(RunEventType)}.")
        (asking := self._context.asking).add_handler(type)
        self._log.subscribe(RunEventType(type), handler)
        if type == RunEventType.EVENT:
            self._log.subscribe(RunEventType.EVENT, asking.passed)
        if not self._context.owns_questions:  # the handler will not hear the parent's later ones
            self._log.subscribe(RunEventType.RUN_FINISH, lambda _: asking.remove_handler(type))
        if self.done:
            self.wait()

    def ask_through(self, ask: Callable[[], object]) -> None:
        """Have the waiting thread call `ask` at each question, even one of a nested run."""
        if not self.done:
            self._context.asking.askers.append(ask)
            self._context.user_thread.post(self._context.asking.ask)

    @starts_runs
    def next_chat(self, input: str | Mapping[str, object] = "", **options: Any) -> Self:
        """Send the next message, or try a failed turn again. Returns a new run for that turn.

        A failed turn that gets the same message again repeats no call that has had its effect.
        """
        self._wait_for_end()
        if self.state is RunState.FINISHED:
            raise GPTScriptError(
                "This chat has finished, or the program is not a chat. Start a new run."
            )
        lifecycle, old = self.lifecycle, self._context
        kept = {
            "resume": "",
            "save_state": lifecycle.file.name if lifecycle.file else "",
            "attach": old.options.attach if self.error else (),  # no model has seen them yet
        }
        is_same = input_text(input) in (input_text(old.options.input), old.entry.input)
        is_retry = self.error and is_same and old.entry.has_acted
        starts_anew = is_retry or options.get(
            "workspace"
        )  # a retry gets its files from the journal
        workspace = None if starts_anew else old.workspace.after(lifecycle.files_left)
        given = {**kept, **options, "input": input}
        new = self._session.prepare(given, after=old, workspace=workspace)
        (new.namespace.resume if is_retry else new.namespace.start_next_turn)(old.namespace)
        has_spoken = not self.error and old.entry.children
        new.earlier_turns = conversation_so_far(self._lineage) if has_spoken else old.earlier_turns
        if not new.options.resume and new.entry is new.journal.root:
            new.use_journal(old.journal.retried(old.entry) if is_retry else old.journal.next_turn())
        task = lifecycle.task.resumed(lifecycle.outcome.frame)
        return type(self)(self._session, task, new, self.label)

    @starts_runs
    def fork(
        self,
        step: Step | int,
        output: object = None,
        input: object = None,
        instructions: str | None = None,
        **options: Any,
    ) -> Self:
        """Start a new run that reuses the steps before `step`, changes that step, and runs on.

        In a notebook, the cell shows the fork of a cell's or an agent's run, and waits for it.

        Args:
            step: One of `run.steps`, or its position in that list.
            output: Replaces the tool's result, or the model's reply.
            input: Replaces the tool's arguments, or the request's messages.
            instructions: Replaces the instructions of the step's prompt. If the step calls a
                sub-agent, it replaces the sub-agent's instructions.
            options: Run options, such as `model`, which apply from that step on.
        """
        fork = self.start_fork(Fork(step, output, input, instructions, options))
        if not fork._context.parent:
            self._session.show_fork(fork)
        return fork

    def start_fork(self, fork: Fork) -> Self:
        """Like `fork`, for a caller that shows the new run itself."""
        self._wait_for_end()
        task, old = self.lifecycle.task.again(), self._context
        fresh = {"resume": "", "save_state": "", "step": False, "break_at": ()}
        new = self._session.prepare({**fresh, **fork.options}, after=old)
        new.use_journal(fork.journal(old.journal, old.entry, old.secrets, old.options, new.options))
        new.namespace.start_fork(old.namespace)
        new.earlier_turns = old.earlier_turns
        return type(self)(self._session, task, new, self.label, self)

    @waits_for_run
    def save_case(self, file: Location, name: str = "") -> SavedCase:
        """Wait for the end, and append this run to `file` as a test case, for `compare`.

        A turn of a chat is saved with all earlier turns. `name` labels the case in a report.
        """
        self._wait_for_end()
        return append_case(file, whole_case(self._lineage, str(name)))

    def abort(self, reason: GPTScriptError | None = None) -> None:
        """Stop the run with its functions and processes. Its error is `reason` or `AbortError`."""
        self.lifecycle.abort(reason)

    def __iter__(self) -> Iterator[Event]:
        with (asking := self._context.asking).present("loop"):
            for event in self._log:
                yield event
                asking.passed(event)

    async def __aiter__(self) -> AsyncIterator[Event]:
        with (asking := self._context.asking).present("loop"):
            async for event in self._log:
                yield event
                asking.passed(event)

    def __await__(self) -> Generator[Any, None, Any]:
        """An agent's call and a batch give their `answer`, and any other run its `text()`."""
        is_typed = self.lifecycle.task.is_typed
        return self._when_done(lambda: self.answer if is_typed else self.text()).__await__()

    @property
    def _lineage(self) -> list[Lifecycle]:
        """This run, and then those that it is a fork of."""
        return [self.lifecycle, *(self.parent._lineage if self.parent else ())]

    def _wait_for_end(self) -> None:
        with self._context.asking.present("waiter"):
            self._log.wait(self._log.has_ended)

    async def _when_done(self, read: Callable[[], Any]) -> Any:
        with self._context.asking.present("waiter"):
            await self._log.wait_async(self._log.is_settled)
        return read()
