"""Shows a run in whichever way the front end can."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell

from gptmagic.engine.trace import Trace
from gptmagic.notebook.batch import Batch
from gptmagic.notebook.chat import Chat
from gptmagic.notebook.kernel import Kernel
from gptmagic.sdk.answering import answer_from_input, answer_unattended
from gptmagic.sdk.follower import Follower
from gptmagic.views import page
from gptmagic.views.repeatable import make_repeatable
from gptmagic.views.terminal import TerminalView
from gptmagic.views.turn import TurnView

if TYPE_CHECKING:
    from gptmagic.notebook.widgets.cell import CellView


class Frontend:
    """One for each kernel. `questions` is the `%config` setting of that name."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._kernel = Kernel(shell)
        self._live: dict[CellView, tuple[str | None, str | None]] = {}

    def show(self, chat: Chat, questions: str) -> None:
        """Show the chat's latest turn and answer its questions, until it has ended."""
        with _brief_interrupt():
            if not self._kernel.has_kernel:
                _show_in_terminal(chat)
            elif self._kernel.is_attended:
                self._show_live(chat, questions)
            else:
                self._show_unattended(chat)

    def show_batch(self, batch: Batch, questions: str) -> None:
        """Show the progress and the questions of `batch` until it has ended, then remove them."""
        with _brief_interrupt():
            if not self._kernel.has_kernel:
                batch.follow(partial(batch.answer_all, answer_from_input))
            elif self._kernel.is_attended:
                from gptmagic.notebook.widgets.batch import BatchView

                BatchView(batch, self._publisher, self._kernel_for(questions)).follow()
            else:
                batch.follow(partial(batch.answer_all, answer_unattended))

    def display(self, html: str, text: str) -> None:
        """Show a static piece in the style of the trace, or its `text` in a terminal.

        `html` is trusted: build it with `render.markup` (`escape`, `markdown`, `code_block`) and
        `render.blocks`. Inside the class `gm-prose`, tables and headings look as in an answer.
        """
        if not self._kernel.has_kernel:
            print(text)
        elif html or text:
            self._shell.display_pub.publish(page.bundle(html, text))

    @property
    def _publisher(self) -> DisplayPublisher:
        """The way to the page, even under `%%capture`, which would hide a question for ever."""
        return next(c for c in self._shell.configurables if isinstance(c, DisplayPublisher))

    def _kernel_for(self, questions: str) -> Kernel | None:
        return self._kernel if questions == "auto" and self._kernel.can_listen else None

    def _show_live(self, chat: Chat, questions: str) -> None:
        from gptmagic.notebook.widgets.cell import CellView

        self._release_views(chat)
        view = CellView(chat, self._publisher, self._kernel_for(questions))
        try:
            view.follow()
        finally:
            if self._shell.display_pub is not self._publisher:
                self._shell.display_pub.publish(view.withdraw())
            elif chat.is_open:
                view.offer_next_turn()
            if view.is_live:
                self._live[view] = self._kernel.cell

    def _release_views(self, chat: Chat) -> None:
        """Close the views that `chat` has moved on from, or whose cell is being run again."""
        cell, execution = self._kernel.cell
        for view, (its_cell, its_execution) in list(self._live.items()):
            if cell and cell == its_cell and execution != its_execution:
                view.close()
            elif view.chat is chat:
                view.hand_over()
            if not view.is_live:
                del self._live[view]

    def _show_unattended(self, chat: Chat) -> None:
        run, settings = chat.run, chat.settings
        try:
            Follower(run, partial(answer_unattended, answers=settings.answers)).follow()
        finally:
            trace = Trace(run.events())
            make_repeatable(trace)
            view = TurnView(trace, chat.is_chat, settings.quiet)
            self.display(view.html(), view.text())


def _show_in_terminal(chat: Chat) -> None:
    run, settings = chat.run, chat.settings
    ask, log = (
        partial(answer_from_input, answers=settings.answers),
        None if settings.quiet else sys.stdout,
    )
    TerminalView(run, ask, sys.stdout, log, stream=True).follow()


@contextmanager
def _brief_interrupt() -> Iterator[None]:
    """IPython shows an interrupt as one line, in place of a traceback through the waiting."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["_render_traceback_"] = lambda: ["KeyboardInterrupt: The run was stopped."]
        raise
