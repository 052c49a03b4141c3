"""Who is asked a run's questions: a view, the user's handler or loop, or else a last resort."""

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from gptmagic.engine import questions
from gptmagic.engine.events import CallConfirm, Event, Prompt, Question, RunEventType
from gptmagic.language.program import Tool
from gptmagic.runtime.inbox import Inbox

_SECONDS_TO_ADD_A_HANDLER = 1.0
_HEARING = (RunEventType.EVENT, RunEventType.CALL_CONFIRM, RunEventType.PROMPT)
# A loop reads the events. A waiter waits for the run's end, and a poller does so with a time limit.
_Attendant = Literal["loop", "waiter", "poller"]


@dataclass
class Asking:
    """The state of a run's questions, which it shares with the runs that are part of it.

    `askers` ask all open questions, as a view does, and a handler answers those of its type. Any
    other question goes to the `last_resort`, once each reader of all events has let it pass. The
    last resort is told whether it may block. A type of question that the user has `promised` to
    answer goes there only if the run is waited for and nobody reads its events.
    """

    is_stepping: bool = False
    repeats_all: bool = False
    pausing: asyncio.Lock = field(default_factory=asyncio.Lock)
    always_allowed: set[Tool] = field(default_factory=set)
    confirmations: defaultdict[Tool, list[str]] = field(default_factory=lambda: defaultdict(list))
    askers: list[Callable[[], object]] = field(default_factory=list)
    promised: set[str] = field(default_factory=set)
    last_resort: Callable[[Question, bool], None] = lambda *_: None
    _handlers: Counter[str] = field(default_factory=Counter)  # by the type of event
    _present: Counter[_Attendant] = field(default_factory=Counter)
    _open: dict[str, tuple[Question, list[Inbox]]] = field(default_factory=dict)
    _passed: Counter[str] = field(default_factory=Counter)

    @property
    def has_listener(self) -> bool:
        """Whether a view or a handler hears questions, which it can while a function waits."""
        return bool(self.askers) or any(self._handlers[type] for type in _HEARING)

    @property
    def is_read_by_a_loop(self) -> bool:
        return self._present["loop"] > 0

    def opened(self, question: Question, inbox: Inbox) -> None:
        """The thread that serves `inbox` may ask it. A function may be blocking any other."""
        self._open = {id: held for id, held in self._open.items() if questions.is_open(id)}
        self._open.setdefault(question.id, (question, []))[1].append(inbox)
        inbox.post(self.ask)
        self._give_up_soon(question)

    def ask(self) -> None:
        for ask in tuple(self.askers):
            ask()
        for question, _ in tuple(self._open.values()):
            if self._is_unanswerable(question):
                # An idle kernel serves the inbox too, but cannot show a prompt.
                self.last_resort(question, self._present.total() > 0)

    def add_handler(self, type: str) -> None:
        """A handler of all events must call `passed` for each."""
        self._handlers[type] += 1

    def remove_handler(self, type: str) -> None:
        self._handlers[type] -= 1
        self._ask_soon()

    def passed(self, event: Event) -> None:
        if isinstance(event, CallConfirm | Prompt) and questions.is_open(event.id):
            self._passed[event.id] += 1
            self._ask_soon()
            self._give_up_soon(event)

    @contextmanager
    def present(self, who: _Attendant) -> Iterator[None]:
        self._present[who] += 1
        try:
            self._ask_soon()
            yield
        finally:
            self._present[who] -= 1
            self._ask_soon()

    def _ask_soon(self) -> None:
        for question, inboxes in tuple(self._open.values()):
            for inbox in inboxes if questions.is_open(question.id) else ():
                inbox.post(self.ask)

    def _give_up_soon(self, question: Question) -> None:
        """Settle `question` even if nobody ever waits for the run, and so serves its inbox."""
        if not self._is_taken(question):
            timer = threading.Timer(_SECONDS_TO_ADD_A_HANDLER, partial(self._give_up, question))
            timer.daemon = True
            timer.start()

    def _give_up(self, question: Question) -> None:
        if self._is_unanswerable(question):
            self.last_resort(question, False)

    def _is_taken(self, question: Question) -> bool:
        return bool(self.askers or self._handlers[question.type])

    def _is_unanswerable(self, question: Question) -> bool:
        if self._is_taken(question) or not questions.is_open(question.id):
            return False
        readers = self._handlers[RunEventType.EVENT] + self._present["loop"]
        if question.type in self.promised:
            return not readers and self._present["waiter"] > 0
        return self._passed[question.id] >= readers
