"""Who is asked a run's questions: a view, the user's handler or loop, or else a last resort."""

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from gptmagic.engine import questions
from gptmagic.engine.events import CallConfirm, Event, Prompt, Question
from gptmagic.language.program import Tool
from gptmagic.runtime.inbox import Inbox

_SECONDS_TO_ADD_A_HANDLER = 1.0


@dataclass
class Asking:
    """The state of a run's questions, which it shares with the runs that are part of it.

    `askers` ask all open questions, as a view does, and `handled` are the events with a handler.
    Any other question goes to the `last_resort`, once each reader of all events has let it pass.
    That is told whether it may block. The user has `promised` to answer some kinds of event, so
    those go to it only if the run is waited for and nobody reads it.
    """

    is_stepping: bool = False
    repeats_all: bool = False
    pausing: asyncio.Lock = field(default_factory=asyncio.Lock)
    always_allowed: set[Tool] = field(default_factory=set)
    confirmations: defaultdict[Tool, list[str]] = field(default_factory=lambda: defaultdict(list))
    askers: list[Callable[[], object]] = field(default_factory=list)
    handled: set[str] = field(default_factory=set)
    promised: set[str] = field(default_factory=set)
    last_resort: Callable[[Question, bool], None] = lambda *_: None
    _present: Counter[str] = field(default_factory=Counter)  # of "handler", "loop" and "waiter"
    _open: dict[str, tuple[Question, list[Inbox]]] = field(default_factory=dict)
    _passed: Counter[str] = field(default_factory=Counter)

    @property
    def is_read_by_a_loop(self) -> bool:
        return self._present["loop"] > 0

    def opened(self, question: Question, inbox: Inbox) -> None:
        """The thread that serves `inbox` may ask it. A function may be blocking any other."""
        self._open = {id: held for id, held in self._open.items() if questions.is_open(id)}
        self._open.setdefault(question.id, (question, []))[1].append(inbox)
        inbox.post(self.ask)
        if not (self.askers or question.type in self.handled):  # and nobody may ever wait
            timer = threading.Timer(_SECONDS_TO_ADD_A_HANDLER, partial(self._give_up, question))
            timer.daemon = True
            timer.start()

    def ask(self) -> None:
        for ask in tuple(self.askers):
            ask()
        for question, _ in tuple(self._open.values()):
            if self._is_unanswerable(question):
                self.last_resort(question, True)

    def add_reader(self) -> None:
        """A handler gets all events, and calls `passed` for each."""
        self._present["handler"] += 1

    def passed(self, event: Event) -> None:
        if isinstance(event, CallConfirm | Prompt):
            self._passed[event.id] += 1
            self._ask_soon()

    @contextmanager
    def present(self, who: str) -> Iterator[None]:
        """During the block, a "loop" reads the events, or a "waiter" waits with no time limit."""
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

    def _give_up(self, question: Question) -> None:
        if self._is_unanswerable(question):
            self.last_resort(question, False)

    def _is_unanswerable(self, question: Question) -> bool:
        if self.askers or question.type in self.handled or not questions.is_open(question.id):
            return False
        readers = self._present["handler"] + self._present["loop"]
        if question.type in self.promised:
            return not readers and self._present["waiter"] > 0
        return self._passed[question.id] >= readers
