"""Shows a run in whichever way the front end can."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell

from gptmagic.notebook.batch import Batch
from gptmagic.notebook.bridge import Bridge
from gptmagic.notebook.render import page
from gptmagic.notebook.render.repeatable import make_repeatable
from gptmagic.notebook.render.turn import TurnView
from gptmagic.notebook.thread import Thread
from gptmagic.sdk.answering import answer_each, answer_from_input, answer_unattended
from gptmagic.sdk.terminal import TerminalView
from gptmagic.sdk.trace import Trace

if TYPE_CHECKING:
    from gptmagic.notebook.widgets.cell import CellView


class Frontend:
    """One for each kernel. `questions` is the `%config` setting of that name."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._bridge = Bridge(shell)
        self._live: dict[CellView, tuple[str | None, str | None]] = {}

    def show(self, thread: Thread, questions: str) -> None:
        """Show the thread's latest turn and answer its questions, until it has ended."""
        with _brief_interrupt():
            if not self._bridge.has_kernel:
                _show_in_terminal(thread)
            elif self._bridge.is_attended:
                self._show_live(thread, questions)
            else:
                self._show_unattended(thread)

    def show_batch(self, batch: Batch, questions: str) -> None:
        """Show the progress and the questions of `batch` until it has ended, then remove them."""
        with _brief_interrupt():
            if not self._bridge.has_kernel:
                batch.follow(partial(batch.answer_all, answer_from_input))
            elif self._bridge.is_attended:
                from gptmagic.notebook.widgets.batch import BatchView

                BatchView(batch, self._publisher, self._bridge_for(questions)).follow()
            else:
                batch.follow(partial(batch.answer_all, answer_unattended))

    def display(self, html: str, text: str) -> None:
        """Show a static piece in the style of the trace, or its `text` in a terminal.

        `html` is trusted: build it with `render.markup` (`escape`, `markdown`, `code_block`) and
        `render.blocks`. Inside the class `gm-prose`, tables and headings look as in an answer.
        """
        if not self._bridge.has_kernel:
            print(text)
        elif html or text:
            self._shell.display_pub.publish(page.bundle(html, text))

    @property
    def _publisher(self) -> DisplayPublisher:
        """The way to the page, even under `%%capture`, which would hide a question for ever."""
        return next(c for c in self._shell.configurables if isinstance(c, DisplayPublisher))

    def _bridge_for(self, questions: str) -> Bridge | None:
        return self._bridge if questions == "auto" and self._bridge.can_listen else None

    def _show_live(self, thread: Thread, questions: str) -> None:
        from gptmagic.notebook.widgets.cell import CellView

        self._release_views(thread)
        view = CellView(thread, self._publisher, self._bridge_for(questions))
        try:
            view.follow()
        finally:
            if self._shell.display_pub is not self._publisher:
                self._shell.display_pub.publish(view.withdraw())
            elif thread.is_open:
                view.offer_next_turn()
            if view.is_live:
                self._live[view] = self._bridge.cell

    def _release_views(self, thread: Thread) -> None:
        """Close the views that `thread` has moved on from, or whose cell is being run again."""
        cell, execution = self._bridge.cell
        for view, (its_cell, its_execution) in list(self._live.items()):
            if cell and cell == its_cell and execution != its_execution:
                view.close()
            elif view.thread is thread:
                view.hand_over()
            if not view.is_live:
                del self._live[view]

    def _show_unattended(self, thread: Thread) -> None:
        run, wishes = thread.run, thread.wishes
        try:
            answer_each(run, partial(answer_unattended, run, answers=wishes.answers))
        finally:
            trace = Trace(run.events())
            make_repeatable(trace)
            view = TurnView(trace, thread.is_chat, wishes.quiet)
            self.display(view.html(), view.text())


def _show_in_terminal(thread: Thread) -> None:
    run, wishes = thread.run, thread.wishes
    view = TerminalView(sys.stdout, None if wishes.quiet else sys.stdout, stream=True)
    view.watch(run, partial(answer_from_input, run, answers=wishes.answers))


@contextmanager
def _brief_interrupt() -> Iterator[None]:
    """IPython shows an interrupt as one line, in place of a traceback through the waiting."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["_render_traceback_"] = lambda: ["KeyboardInterrupt: The run was stopped."]
        raise
