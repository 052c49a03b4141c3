"""Runs, drawn on a surface while they go."""

import asyncio
import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

from gptmagic.engine import questions
from gptmagic.engine.events import Event, Prompt, Question
from gptmagic.engine.questions import FormValues
from gptmagic.engine.trace import CallRecord, Exchange, Trace
from gptmagic.errors import QuestionError
from gptmagic.notebook.kernel import Kernel
from gptmagic.runtime.threads import engine_loop
from gptmagic.sdk.answering import Answers, answer_from_input, answer_unattended
from gptmagic.sdk.follower import Follower
from gptmagic.sdk.run import Run
from gptmagic.tools.base import PromptField
from gptmagic.views import calls, cards, controls, exchanges, probabilities, visitor
from gptmagic.views.blocks import note
from gptmagic.views.cards import Draft
from gptmagic.views.controls import BODY, STATUS, place
from gptmagic.views.markup import element
from gptmagic.views.streaming import StreamedAnswer
from gptmagic.views.terminal import footer
from gptmagic.views.turn import REASONING, TurnView, is_printout, reasoning, remark
from gptmagic.wording import count

if TYPE_CHECKING:
    from gptmagic.notebook.widget.surface import Surface

_INSTANT_MILLISECONDS = 20
_MOST_CARDS = 20
_ROWS_IN_A_PAINT = 500
_BEFORE_THE_PAGE = (
    "{} needs approval, but nobody can give it, because the page appears only after this Python "
    "code has ended. Call the agent from a widget's callback, or give it a %%gptscript cell."
)
_numbers = itertools.count(1)


def ends_at_once(run: Run) -> bool:
    """A cached run ends sooner than its widget could be made, which would only flicker."""
    for _ in range(_INSTANT_MILLISECONDS):
        time.sleep(0.001)  # `run.wait` would start the user's functions before Stop is there
        if run.done:
            return True
    return False


class LiveRun(Follower):
    """What `draw` shows of a run, above its questions and a status line with Stop.

    Several can share a surface. With no `kernel`, no click can reach a cell that is running.
    """

    def __init__(
        self, run: Run, answers: Answers, surface: "Surface", kernel: Kernel | None
    ) -> None:
        super().__init__(run, partial(answer_from_input, answers=answers))
        self.surface, self.lock = surface, surface.lock
        self.key = f"{next(_numbers)}/"  # starts the names of all its places and forms
        self._answers = answers
        self._kernel = kernel
        self._cards: dict[str, Question] = {}
        self._drafts: defaultdict[str, Draft] = defaultdict(Draft)
        self._started = time.monotonic()
        self._is_at_input = self.was_stopped = False
        with self.lock:
            surface.put(BODY, self.key, place(f"{self.key}view") + place(f"{self.key}cards"))
            surface.on(f"{self.key}stop", lambda *_: self._stop())

    @property
    def has_buttons(self) -> bool:
        """Whether clicks are known to arrive, so that asking blocks nothing."""
        return self._kernel is not None and self.surface.is_greeted

    @property
    def is_before_the_page(self) -> bool:
        """Whether Voilà has yet to show the page on which its questions will be asked."""
        return self._kernel is not None and self._kernel.is_rendering

    def draw(self) -> Iterator[str]:
        """The pieces above the questions. It is called ten times a second."""
        yield from ()

    def facts(self) -> list[str]:
        """What the status line says after the state."""
        return [footer(self.trace) or ", ".join(self.trace.models)]

    def follow(self) -> None:
        """Block until the run has ended. Stop is raised as an interrupt is."""
        listening = self._kernel.listening() if self._kernel else nullcontext()
        with self.surface.painting(self.paint), listening:
            super().follow()
        if self.was_stopped:
            raise KeyboardInterrupt

    def follow_until_asked(self) -> bool:
        """Block until the run has ended, which is returned, or has a question for the page."""
        self.await_the_page()
        for _ in self.run.lifecycle.log:  # which, unlike the run, does not count as waiting for it
            self.catch_up()
            if self.trace.questions:
                return False
        return True

    def await_the_page(self) -> None:
        """Leave questions for `repaint`. Code that waits for one would hold the page up."""

        def refuse(question: Question, is_waited_for: bool) -> None:
            if not (is_waited_for and self.is_before_the_page):
                return
            if isinstance(question, Prompt):
                answer_unattended(self.run, question, self._answers)
            else:
                self.run.abort(QuestionError(_BEFORE_THE_PAGE.format(question.name)))

        self.run.lifecycle.context.asking.last_resort = refuse

    def ask(self, question: Question) -> None:
        if self._kernel and self.surface.wait_for_greeting():
            self._add_card(question)
        else:
            self._is_at_input = True
            super().ask(question)
            self._is_at_input = False

    def read_input(self, prompt: str, is_password: bool) -> str:
        """Stand in for `input()` or `getpass()` with a card."""
        field = PromptField("Answer", sensitive=is_password)
        question = Prompt(
            "", questions.new_id(), prompt or "A function asks for input.", (field,), {}
        )
        asking = questions.wait_for_answer(
            question.id, FormValues, lambda: self._add_card(question)
        )
        answer = asyncio.run_coroutine_threadsafe(asking, engine_loop())
        try:
            values = answer.result().values
        finally:
            answer.cancel()
        if values is None:
            raise EOFError("The user cancelled the question.")
        return values[field.name]

    def paint(self) -> None:
        self.catch_up()
        self.surface.fill(f"{self.key}view", self.draw())
        self._paint_cards()
        self.surface.put(STATUS, self.key, self._status())

    def repaint(self) -> None:
        """Paint a run that no thread follows, and ask its questions if that blocks nothing."""
        if self.has_buttons:
            self.look()
        self.paint()

    def remove(self) -> None:
        """Take it off the surface."""
        with self.lock:
            self.surface.put(BODY, self.key, "")
            self.surface.put(STATUS, self.key, "")
            self.surface.clear(self.key)
            self.surface.set_asking(self.key, False)

    def _stop(self) -> None:
        self.was_stopped = True
        threading.Thread(target=self.run.abort, name="gptmagic-stop", daemon=True).start()

    def _add_card(self, question: Question) -> None:
        if self.surface.for_visitors:
            question = visitor.without_editor(question)
        with self.lock:
            self._cards[question.id] = question
            self.surface.on(self.key + question.id, partial(self._answer, question))

    def _answer(self, question: Question, action: str, values: Mapping[str, str]) -> None:
        if self.surface.for_visitors:
            values = visitor.without_edits(question, values)
        meant = cards.press(question, action, values, self._answers, self._drafts[question.id])
        if isinstance(meant, Draft):
            self._drafts[question.id] = Draft() if self.surface.for_visitors else meant
        else:
            questions.answer(question.id, meant)
        self._paint_cards()

    def _paint_cards(self) -> None:
        self._cards = {id: q for id, q in self._cards.items() if questions.is_open(id)}
        shown = {
            id: cards.card(self.key + id, question, self._answers, self._drafts[id])
            for id, question in itertools.islice(self._cards.items(), _MOST_CARDS)
        }
        if excess := len(self._cards) - len(shown):
            shown[f"after {list(shown)[-1]}"] = note(f"{count(excess, 'more question')} to come.")
        self.surface.fill(f"{self.key}cards", shown)
        # Before any greeting too: a page that has no view of the cell greets by floating one.
        is_due = bool(self._cards or self.trace.questions) and not self._is_at_input
        self.surface.set_asking(self.key, is_due and self._kernel is not None)

    def _status(self) -> str:
        trace, for_visitors = self.trace, self.surface.for_visitors
        facts = [] if for_visitors else self.facts()
        is_waiting = bool(self._cards or trace.questions)
        if is_waiting:
            state = "Waiting for you"
        elif trace.finish and trace.finish.error:  # and the cell goes on: a function will not end
            state, facts = "Stopping" if for_visitors else trace.finish.error, []
        else:
            progress = next((c.status for c in trace.calls.values() if c.status), "Running")
            state = "Stopping" if self.was_stopped else progress
            facts = [f"{time.monotonic() - self._started:.0f} s", *facts]
        can_stop = self._kernel and self.surface.is_greeted and not self._is_at_input
        return controls.status_bar(f"{self.key}stop" if can_stop else "", state, facts, is_waiting)


class Tree:
    """The calls of a trace as rows, in places whose names start with `key`."""

    def __init__(self, surface: "Surface", key: str, trace: Trace) -> None:
        self._surface = surface
        self._key = key
        self._trace = trace
        self._stale: dict[CallRecord | Exchange, CallRecord] = {}  # each step, with its call
        self._is_thinking = True

    @property
    def opened(self) -> set[str]:
        return {name.removeprefix(self._key) for name in self._surface.opened}

    def mark(self, call: CallRecord) -> None:
        """Have the rows of `call` and of its latest request painted again."""
        self._stale |= dict.fromkeys([call, *call.exchanges[-1:]], call)
        self._is_thinking |= call.speaks

    def paint(self) -> str:
        """Put the rows that have changed, and return the HTML that holds them all."""
        surface, key = self._surface, self._key
        for step in list(itertools.islice(self._stale, _ROWS_IN_A_PAINT)):
            call = self._stale.pop(step)
            if isinstance(step, Exchange):
                name, body = exchanges.key(call, step), partial(exchanges.sections, call, step)
                line = surface.fold(key + name, exchanges.summary(call, step), body)
                surface.put(f"{key}{call.id}/calls", name, line + probabilities.bars(step.reply))
                continue
            line = surface.fold(key + call.id, calls.summary(call), partial(calls.sections, call))
            below = place(f"{key}{call.id}/calls", "gm-children")
            siblings = f"{key}{call.parent_id}/calls" if call.depth else f"{key}calls"
            surface.put(siblings, call.id, line + calls.preview(call) + below)
        if self._is_thinking and (thoughts := reasoning(self._trace)):
            line = surface.fold(key + REASONING, "<b>Reasoning</b>", lambda: thoughts)
            surface.put(f"{key}thoughts", REASONING, line)
        self._is_thinking = False
        rows = place(f"{key}calls", "gm-scroller") + place(f"{key}thoughts")
        return element("div", rows, "gm-trace")


class LiveTurn(LiveRun):
    """A run, or one turn of a chat, as `TurnView` will save it."""

    def __init__(
        self, run: Run, answers: Answers, surface: "Surface", kernel: Kernel | None, *, quiet: bool
    ) -> None:
        super().__init__(run, answers, surface, kernel)
        self._quiet = quiet or surface.for_visitors
        self._tree = Tree(surface, self.key, self.trace)
        self._streamed = StreamedAnswer()
        self._remarks: dict[str, str] = {}

    def show(self, event: Event, call: CallRecord | None) -> None:
        if call:
            self._tree.mark(call)

    def draw(self) -> Iterator[str]:
        surface, key = self.surface, self.key
        view = self._as_shown(TurnView(self.trace, self.run.is_chat, self._quiet))
        self._remarks = {text: self._remarks.get(text) or remark(text) for text in view.remarks}
        surface.fill(f"{key}opening", [view.message() + view.plan()])
        surface.fill(f"{key}lead", [view.notices() + view.console() + view.speaker()])
        surface.fill(f"{key}remarks", self._remarks.values())
        surface.fill(f"{key}answer", self._streamed.pieces(view.answer, is_printout(self.trace)))
        yield place(f"{key}opening") + ("" if self._quiet else self._tree.paint())
        yield place(f"{key}lead") + place(f"{key}remarks")
        yield place(f"{key}answer", "gm-prose gm-answer")

    def facts(self) -> list[str]:
        return [] if self._quiet else super().facts()

    def record(self, error: str = "") -> TurnView:
        """The turn as it is saved, with the rows that the user opened still open."""
        # It has a trace of its own, as an interrupt may have cut into the live one.
        view = TurnView.of(self.run, quiet=self._quiet, opened=self._tree.opened, error=error)
        return self._as_shown(view)

    def _as_shown(self, view: TurnView) -> TurnView:
        return visitor.turn(view, self.run) if self.surface.for_visitors else view
