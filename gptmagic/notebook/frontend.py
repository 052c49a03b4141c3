"""Shows a run in whichever way the front end can."""

import sys

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.notebook.thread import Thread
from gptmagic.sdk.answering import answer_from_input
from gptmagic.sdk.terminal import TerminalView


class Frontend:
    """One for each kernel. `questions` is the `%config` setting of that name."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell

    def show(self, thread: Thread, questions: str) -> None:
        """Show the thread's latest turn and answer its questions, until it has ended."""
        run, wishes = thread.run, thread.wishes
        view = TerminalView(sys.stdout, None if wishes.quiet else sys.stdout, stream=True)
        view.watch(run, lambda question: answer_from_input(run, question, wishes.answers))
