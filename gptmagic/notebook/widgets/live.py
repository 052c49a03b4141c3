"""A run, or one turn of a chat, while it goes."""

import time
from functools import partial

from gptmagic.engine.trace import Trace
from gptmagic.notebook.chat import Chat
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widgets.answer import StreamedAnswer
from gptmagic.notebook.widgets.cards import Cards
from gptmagic.notebook.widgets.kit import Kit
from gptmagic.notebook.widgets.rows import Tree
from gptmagic.notebook.widgets.waiting import PAINT_SECONDS, StopButton, painting
from gptmagic.sdk.answering import answer_from_input
from gptmagic.sdk.follower import Follower
from gptmagic.views.markup import element, escape
from gptmagic.views.terminal import footer
from gptmagic.views.turn import TurnView, is_printout


class LiveTurn:
    """The chat's latest turn. With no `kernel` it has no controls, and asks with `input()`."""

    def __init__(self, kit: Kit, chat: Chat, kernel: Kernel | None) -> None:
        self._run, self._settings = chat.run, chat.settings
        self._kernel = kernel
        self._trace = Trace()
        self._started = time.monotonic()
        self._opening = kit.html()
        self._tree = None if chat.settings.quiet else Tree(kit, self._trace, bool(kernel))
        self._lead = kit.html()
        self._answer = StreamedAnswer(kit)
        self._cards = Cards(kit, chat.settings.answers)
        self._status = kit.html(css="gm-status")
        self._stop = StopButton(kit, self._run.abort) if kernel else None
        bar = kit.strip(self._status, *([self._stop.widget] if self._stop else []), css="gm-bar")
        above = [self._opening, *([self._tree.widget] if self._tree else []), self._lead]
        self.widget = kit.stack(*above, self._answer.widget, self._cards.widget, bar)

    def follow(self) -> None:
        """Block until the turn has ended. An interrupt, or Stop, ends it and is raised."""
        run = self._run
        with painting(self._paint):
            if self._kernel and self._stop:
                with self._stop, self._kernel.listening():
                    self._wait()
            else:
                Follower(run, partial(answer_from_input, answers=self._settings.answers)).follow()

    def record(self, error: str = "") -> TurnView:
        """The turn as it is saved, with the rows that the user opened still open."""
        self._run.abort()
        self._trace.update(self._run.events(self._trace.position))
        opened = self._tree.opened if self._tree else ()
        return TurnView(self._trace, self._run.is_chat, self._settings.quiet, opened, error)

    def _wait(self) -> None:
        while not self._run.wait(PAINT_SECONDS):  # on Windows, no interrupt ends an endless wait
            pass

    def _paint(self) -> None:
        trace = self._trace
        changed = trace.update(self._run.events(trace.position))
        if trace.finish:
            return
        view = TurnView(trace, self._run.is_chat, self._settings.quiet)
        self._opening.value = view.message() + view.plan()
        if self._tree:
            self._tree.paint(changed)
        self._lead.value = view.notices() + view.console() + view.speaker()
        self._answer.show(trace.answer, is_markdown=not is_printout(trace))
        if self._kernel:
            self._cards.show(trace.questions.values())
        self._status.value = self._status_line()

    def _status_line(self) -> str:
        trace = self._trace
        if trace.questions:
            return status_line("Waiting for you", self._facts(), is_waiting=True)
        progress = next((call.status for call in trace.calls.values() if call.status), "Running")
        return status_line(progress, [f"{time.monotonic() - self._started:.0f} s", *self._facts()])

    def _facts(self) -> list[str]:
        return (
            [] if self._settings.quiet else [footer(self._trace) or ", ".join(self._trace.models)]
        )


def status_line(state: str, facts: list[str], *, is_waiting: bool = False) -> str:
    said = element("span", escape(state), "gm-waiting" if is_waiting else "gm-busy")
    return element("small", " · ".join([said, *map(escape, filter(None, facts))]))
