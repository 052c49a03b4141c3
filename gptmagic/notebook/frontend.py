"""Shows a run in whichever way the front end can."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell

from gptmagic.errors import OptionError
from gptmagic.notebook.agent_views import AgentViews, RunsView
from gptmagic.notebook.chat import Chat
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widget.cell import CellView
from gptmagic.notebook.widget.output import Output
from gptmagic.sdk.agent_run import AgentRun
from gptmagic.sdk.answering import (
    NOBODY_TO_PAUSE_FOR,
    Answers,
    answer_from_input,
    answer_unattended,
)
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.follower import Follower
from gptmagic.sdk.run import Run
from gptmagic.views import page
from gptmagic.views.runs import render
from gptmagic.views.terminal import TerminalView
from gptmagic.views.turn import TurnView

if TYPE_CHECKING:
    from gptmagic.notebook.widget.debugger import Debugger

_MOST_DEBUGGERS = 20  # each keeps its runs in memory


class Frontend:
    """Shows the runs of one kernel. `questions` is the `%config` setting of that name."""

    def __init__(self, shell: InteractiveShell, is_in_cell: Callable[[], bool]) -> None:
        self._shell = shell
        self._kernel = Kernel(shell)
        self._is_in_cell = is_in_cell
        self._live: list[CellView] = []
        self._debuggers: dict[Output, Debugger] = {}
        self._shown_here: WeakSet[Run] = WeakSet()
        shell.events.register("pre_run_cell", lambda _info=None: self._shown_here.clear())
        self._agent_views = AgentViews(shell, self._kernel, self._runs_view, is_in_cell)

    def show(self, chat: Chat, questions: str) -> None:
        """Show the chat's latest turn and answer its questions, until it has ended."""
        self._shown_here.add(chat.run)
        with _brief_interrupt():
            if not self._kernel.has_kernel:
                _show_in_terminal(chat)
            elif self._kernel.is_attended:
                with self._cell_view(chat, questions) as view:
                    view.follow()
            else:
                self._show_unattended(chat)

    def reopen(self, chat: Chat, questions: str) -> None:
        """Move the chat's message box, and its unsaved turns, to this cell. Nothing is sent."""
        if self._kernel.has_kernel and self._kernel.is_attended:
            with self._cell_view(chat, questions):
                pass

    def show_batch(self, batch: Batch, answers: Answers, questions: str) -> None:
        """Show the rows of `batch` and answer its questions, until it has ended."""
        view, kernel = self._runs_view(), self._kernel_for(questions)
        with (
            _brief_interrupt(),
            kernel.listening() if kernel and view.is_attended else nullcontext(),
        ):
            try:
                view.add(batch, answers, kernel, quiet=False)
                batch.wait()
            finally:
                batch.abort()
                view.end()
            if view.was_stopped:
                raise KeyboardInterrupt

    def watch(self, run: AgentRun, answers: Answers, questions: str, *, quiet: bool) -> None:
        """Add an agent's run to the view of the cell that is running. It does not block."""
        if not quiet:
            self._shown_here.add(run)
        self._agent_views.add(run, answers, self._kernel_for(questions), quiet=quiet)

    def show_run(self, run: Run) -> None:
        """Display a run with Edit and rerun, unless the cell shows it already."""
        if run in self._shown_here and self._is_in_cell():
            return
        is_live = self._kernel.has_kernel and self._kernel.is_attended
        if not (is_live and self._shell.display_pub is self._publisher):
            raise NotImplementedError
        output = Output(self._publisher)
        output.show(page.bundle(*render(run, repeatable=False)))
        self._debug(output, [run])

    def check_attended(self) -> None:
        """Refuse to pause where nobody could go on."""
        if self._kernel.has_kernel and not self._kernel.is_attended:
            raise OptionError(NOBODY_TO_PAUSE_FOR)

    def display(self, html: str, text: str) -> None:
        """Show a static piece in the style of the trace, or its `text` in a terminal.

        `html` is trusted: build it with `views.markup` (`escape`, `markdown`, `code_block`) and
        `views.blocks`. Inside the class `gm-prose`, tables and headings look as in an answer.
        """
        if not self._kernel.has_kernel:
            print(text)
        elif html or text:
            self._shell.display_pub.publish(page.bundle(html, text))

    @property
    def _publisher(self) -> DisplayPublisher:
        """The real publisher, even under `%%capture`, which would hide a question."""
        return next(c for c in self._shell.configurables if isinstance(c, DisplayPublisher))

    def _kernel_for(self, questions: str) -> Kernel | None:
        return self._kernel if questions == "auto" and self._kernel.can_listen else None

    @contextmanager
    def _cell_view(self, chat: Chat, questions: str) -> Iterator[CellView]:
        """A view in this cell. It ends those that `chat` moves on from, or whose cell this is."""
        origin = self._kernel.origin
        on_saved = partial(self._debug, answers=chat.settings.answers, questions=questions)
        view = CellView(chat, self._publisher, self._kernel_for(questions), origin, on_saved)
        for earlier in self._live:
            if origin.reruns(earlier.origin):
                earlier.close()
            elif earlier.chat is chat:
                earlier.hand_over()
        try:
            yield view
        finally:
            if self._shell.display_pub is self._publisher:
                view.settle()
            else:
                self._shell.display_pub.publish(view.withdraw())
            self._live = [each for each in (*self._live, view) if each.is_live]

    def _runs_view(self) -> RunsView:
        return RunsView(self._shell, self._kernel, self._publisher, self._debug)

    def _debug(
        self,
        output: Output,
        runs: Sequence[Run],
        answers: Answers | None = None,
        questions: str = "auto",
    ) -> None:
        """Give Edit and rerun to the steps that `output` shows. Only the latest outputs keep it."""
        if runs and output not in self._debuggers:
            if not (self._kernel.is_attended and self._kernel_for(questions)):
                return
            from gptmagic.notebook.widget.debugger import Debugger  # the widget is slow to import

            origin, old = self._kernel.origin, list(self._debuggers)
            for earlier in old:
                is_erased = origin.reruns(self._debuggers[earlier].origin)
                if is_erased or earlier in old[: 1 - _MOST_DEBUGGERS]:
                    self._debuggers.pop(earlier).close()
            namespace = self._shell.user_ns
            self._debuggers[output] = Debugger(output, self._kernel, namespace, answers or {})
        if output in self._debuggers:
            self._debuggers[output].offer(runs)

    def _show_unattended(self, chat: Chat) -> None:
        run, settings = chat.run, chat.settings
        try:
            Follower(run, partial(answer_unattended, answers=settings.answers)).follow()
        finally:
            view = TurnView.of(run, repeatable=True, quiet=settings.quiet)
            self.display(view.html(), view.text())


def _show_in_terminal(chat: Chat) -> None:
    run, settings = chat.run, chat.settings
    ask = partial(answer_from_input, answers=settings.answers)
    log = None if settings.quiet else sys.stdout
    TerminalView(run, ask, sys.stdout, log, stream=True).follow()


@contextmanager
def _brief_interrupt() -> Iterator[None]:
    """Have IPython show an interrupt as one line, without a traceback."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["_render_traceback_"] = lambda: ["KeyboardInterrupt: The run was stopped."]
        raise
