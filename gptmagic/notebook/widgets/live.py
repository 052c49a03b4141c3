"""A run, or one turn of a chat, while it goes."""

import time
from functools import partial

from gptmagic.notebook.bridge import Bridge
from gptmagic.notebook.render.markup import element, escape
from gptmagic.notebook.render.turn import TurnView, is_printout
from gptmagic.notebook.thread import Thread
from gptmagic.notebook.widgets.answer import StreamedAnswer
from gptmagic.notebook.widgets.cards import Cards
from gptmagic.notebook.widgets.kit import Kit
from gptmagic.notebook.widgets.rows import Tree
from gptmagic.notebook.widgets.waiting import PAINT_SECONDS, StopButton, painting
from gptmagic.sdk.answering import answer_each, answer_from_input
from gptmagic.sdk.terminal import footer
from gptmagic.sdk.trace import Trace


class LiveTurn:
    """The thread's latest turn. With no `bridge` it has no controls, and asks with `input()`."""

    def __init__(self, kit: Kit, thread: Thread, bridge: Bridge | None) -> None:
        self._run, self._wishes = thread.run, thread.wishes
        self._bridge = bridge
        self._trace = Trace()
        self._started = time.monotonic()
        self._opening = kit.html()
        self._tree = None if thread.wishes.quiet else Tree(kit, self._trace, bool(bridge))
        self._lead = kit.html()
        self._answer = StreamedAnswer(kit)
        self._cards = Cards(kit, thread.wishes.answers)
        self._status = kit.html(css="gm-status")
        self._stop = StopButton(kit, self._run.abort) if bridge else None
        bar = kit.strip(self._status, *([self._stop.widget] if self._stop else []), css="gm-bar")
        above = [self._opening, *([self._tree.widget] if self._tree else []), self._lead]
        self.widget = kit.stack(*above, self._answer.widget, self._cards.widget, bar)

    def follow(self) -> None:
        """Block until the turn has ended. An interrupt, or Stop, ends it and is raised."""
        run = self._run
        with painting(self._paint):
            if self._bridge and self._stop:
                with self._stop, self._bridge.listening():
                    self._wait()
            else:
                answer_each(run, partial(answer_from_input, run, answers=self._wishes.answers))

    def record(self, error: str = "") -> TurnView:
        """The turn as it is saved, with the rows that the user opened still open."""
        self._run.abort()
        self._trace.update(self._run.events(self._trace.position))
        opened = self._tree.opened if self._tree else ()
        return TurnView(self._trace, self._run.is_chat, self._wishes.quiet, opened, error)

    def _wait(self) -> None:
        while not self._run.wait(PAINT_SECONDS):  # on Windows, no interrupt ends an endless wait
            pass

    def _paint(self) -> None:
        trace = self._trace
        changed = trace.update(self._run.events(trace.position))
        if trace.finish:
            return
        view = TurnView(trace, self._run.is_chat, self._wishes.quiet)
        self._opening.value = view.message() + view.plan()
        if self._tree:
            self._tree.paint(changed)
        self._lead.value = view.notices() + view.console() + view.speaker()
        self._answer.show(trace.answer, is_markdown=not is_printout(trace))
        if self._bridge:
            self._cards.show(trace.questions.values())
        self._status.value = self._status_line()

    def _status_line(self) -> str:
        trace = self._trace
        if trace.questions:
            return status_line("Waiting for you", self._facts(), is_waiting=True)
        progress = next((call.status for call in trace.calls.values() if call.status), "Running")
        return status_line(progress, [f"{time.monotonic() - self._started:.0f} s", *self._facts()])

    def _facts(self) -> list[str]:
        return [] if self._wishes.quiet else [footer(self._trace) or ", ".join(self._trace.models)]


def status_line(state: str, facts: list[str], *, is_waiting: bool = False) -> str:
    said = element("span", escape(state), "gm-waiting" if is_waiting else "gm-busy")
    return element("small", " · ".join([said, *map(escape, filter(None, facts))]))
