"""The one way to follow a run: fold its events into a trace, and ask its questions."""

import threading
from collections.abc import Callable

from gptmagic.engine import questions
from gptmagic.engine.events import Event, Question
from gptmagic.engine.trace import CallRecord, Trace
from gptmagic.sdk.run import Run
from gptmagic.tools.functions.output import uncaptured

Ask = Callable[[Run, Question], None]


class Follower:
    """Gives each question to `ask`, once. A view overrides `show`, or reads `trace`."""

    def __init__(self, run: Run, ask: Ask) -> None:
        self.run = run
        self.trace = Trace()
        self._ask = ask
        self._asked: set[str] = set()
        self.lock = threading.RLock()

    def attend(self, can_ask: Callable[[], bool] = lambda: True) -> None:
        """Ask the questions on whichever thread waits for the run, or for one nested in it."""
        self.run.ask_through(uncaptured()(lambda: self.look() if can_ask() else None))

    def follow(self) -> None:
        """Block until the run has ended. An interrupt stops it."""
        self.attend()
        try:
            for _ in self.run:
                self.look()
        finally:
            self.run.abort()

    async def follow_async(self) -> None:
        """Wait until the run has ended. Cancelling the wait stops it."""
        self.attend()
        try:
            async for _ in self.run:
                self.look()
        finally:
            self.run.abort()

    def look(self) -> None:
        """Catch up, and ask the new questions. Only the thread that waits for the run calls it."""
        with self.lock:
            self.catch_up()
            new = [q for q in self.trace.questions.values() if q.id not in self._asked]
            self._asked.update(question.id for question in new)
        for question in new:
            if questions.is_open(question.id):
                self.ask(question)

    def catch_up(self) -> None:
        """Apply and show the events so far. Any thread may call it."""
        with self.lock:
            for event in self.run.events(self.trace.position):
                self.show(event, self.trace.apply(event))

    def show(self, event: Event, call: CallRecord | None) -> None:
        """Called for each event, with the call that it changed."""

    def ask(self, question: Question) -> None:
        self._ask(self.run, question)
