"""Shows a run in whichever way the front end can."""

import sys
from functools import partial

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.notebook.bridge import Bridge
from gptmagic.notebook.render import page
from gptmagic.notebook.render.repeatable import make_repeatable
from gptmagic.notebook.render.turn import TurnView
from gptmagic.notebook.thread import Thread
from gptmagic.sdk.answering import answer_each, answer_from_input, answer_unattended
from gptmagic.sdk.terminal import TerminalView
from gptmagic.sdk.trace import Trace


class Frontend:
    """One for each kernel. `questions` is the `%config` setting of that name."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._bridge = Bridge(shell)

    def show(self, thread: Thread, questions: str) -> None:
        """Show the thread's latest turn and answer its questions, until it has ended."""
        if self._bridge.has_kernel and not self._bridge.is_attended:
            self._show_unattended(thread)
        else:
            _show_in_terminal(thread)

    def display(self, html: str, text: str) -> None:
        """Show a static piece in the style of the trace, or its `text` in a terminal.

        `html` is trusted: build it with `render.markup` (`escape`, `markdown`, `code_block`) and
        `render.blocks`. Inside the class `gm-prose`, tables and headings look as in an answer.
        """
        if not self._bridge.has_kernel:
            print(text)
        elif html or text:
            self._shell.display_pub.publish(page.bundle(html, text))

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
