"""Shows a run in whichever way the front end can."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.engine.events import RunEventType
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.notebook.cell_run import CellRun
from gptmagic.notebook.config import Config
from gptmagic.notebook.kernel import Kernel, real_publisher
from gptmagic.notebook.widget.cell import CellView
from gptmagic.notebook.widget.form import ParameterForm
from gptmagic.notebook.widget.output import CellOutput, WidgetOutput
from gptmagic.notebook.widget.runs import CallsView
from gptmagic.options import Options
from gptmagic.runtime.aborting import brief_interrupt
from gptmagic.runtime.forking import abandon, reset_in_forked_child
from gptmagic.runtime.terminal import is_on_a_page
from gptmagic.sdk.answering import (
    NOBODY_TO_PAUSE_FOR,
    Answers,
    answer_from_input,
    answer_unattended,
)
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.follower import Follower
from gptmagic.sdk.review import Review
from gptmagic.sdk.run import Run
from gptmagic.tools.base import PromptField
from gptmagic.views import page, visitor
from gptmagic.views.runs import render
from gptmagic.views.terminal import TerminalView
from gptmagic.views.turn import TurnView

if TYPE_CHECKING:
    from gptmagic.notebook.widget.debugger import Debugger

_MOST_DEBUGGERS = 20  # that keep their runs in memory
_NO_PAUSE_FOR_VISITORS = (
    "A pause would show the instructions to the page's visitors. Remove --step and --break, "
    "or add %config GPTMagic.page_trace = True."
)
_NO_REVIEW_FOR_VISITORS = (
    "The table of review() is not shown, since every visitor could change its file. "
    "To show it, add %config GPTMagic.page_trace = True."
)


class Frontend:
    """Shows the runs of one kernel. `is_in_cell` tells whether a cell is running."""

    def __init__(
        self, shell: InteractiveShell, config: Config, is_in_cell: Callable[[], bool]
    ) -> None:
        self._shell = shell
        self._config = config
        self._kernel = Kernel(shell)
        self._publisher = real_publisher(shell)
        self._is_in_cell = is_in_cell
        self._cell_views: list[CellView] = []  # those that still have a widget
        self._calls: CallsView | None = None  # of the cell that is running
        self._busy_calls: list[CallsView] = []
        self._debuggers: dict[CellOutput, Debugger] = {}
        self._tables: list[CellOutput] = []  # those of reviews
        self._shown_here: WeakSet[Run] = WeakSet()
        self._listening = ExitStack()
        self._lock = threading.RLock()
        reset_in_forked_child(self, Frontend._leave_views_to_parent)

    def show(self, cell: CellRun) -> None:
        """Show the cell's latest turn and answer its questions, until it has ended."""
        self._shown_here.add(cell.run)
        with brief_interrupt():
            if not self._kernel.has_kernel:
                _show_in_terminal(cell)
            elif self._has_page:
                with self._cell_view(cell) as view:
                    view.follow()
            else:
                self._show_unattended(cell)

    def reopen(self, chat: CellRun) -> None:
        """Move the chat's message box, and its unsaved turns, to this cell. Nothing is sent."""
        if self._has_page:
            with self._cell_view(chat):
                pass

    def show_batch(self, batch: Batch, answers: Answers) -> None:
        """Show the rows of `batch` and answer its questions, until it has ended."""
        view, kernel = CallsView(self._new_output()), self._kernel_for_clicks
        with brief_interrupt(), kernel.listening() if kernel and self._has_page else nullcontext():
            try:
                self._add_call(view, batch, answers, quiet=False)
                batch.wait()
            finally:
                batch.abort()
                self._end_calls(view)
            if view.was_stopped:
                raise KeyboardInterrupt

    def watch(self, run: Run, answers: Answers, *, quiet: bool) -> None:
        """Add an agent's run to the view of the cell that is running. It does not block."""
        if not quiet:
            self._shown_here.add(run)
        if self._has_page and self._kernel.is_working_for_a_widget:
            self._watch_for_widget(run, answers, quiet=quiet)
            return
        with self._lock:
            view = self._calls = self._calls or CallsView(self._new_output(), self._is_in_cell)
            if view.was_stopped:  # or a loop that catches errors would go on to its next call
                run.abort()
                raise KeyboardInterrupt
            was_live = view.is_live
            self._add_call(view, run, answers, quiet=quiet)
            if view.is_live and not was_live:
                self._busy_calls.append(view)
                self._listen()
            self.after_execute()

    def show_form(
        self,
        fields: Sequence[PromptField],
        answers: Answers,
        start: Callable[[Mapping[str, str]], CellRun],
    ) -> None:
        """Leave a form on the page, whose Run button gives the values of `fields` to `start`."""
        ParameterForm(fields, answers, start, self._new_output(), self._kernel)

    def log(self, text: str) -> None:
        self._kernel.log(text)

    def hiding_errors(self) -> AbstractContextManager[None]:
        """Voilà hides the error of a cell from visitors, but not that of a widget's callback."""

        def replace(error: BaseException) -> Exception | None:
            if not (isinstance(error, GPTScriptError) and self.for_visitors):
                return None
            self.log(str(error))
            return GPTScriptError(visitor.error_text(error))

        is_due = is_on_a_page() and self._kernel.has_kernel
        return self._kernel.replacing_errors(replace) if is_due else nullcontext()

    def before_cell(self, _info: object = None) -> None:
        """Let clicks in while the runs of earlier cells go on. Between cells the kernel does."""
        self._shown_here.clear()
        with self._lock:
            self._busy_calls = [view for view in self._busy_calls if view.is_busy()]
            for view in self._busy_calls:
                view.ask_again()
            if self._busy_calls:
                self._listen()

    def after_execute(self) -> None:
        if not self._is_in_cell():  # or it was a widget's message, on a thread beside the cell
            self.after_cell()

    def after_cell(self) -> None:
        with self._lock, self._listening:
            view, self._calls = self._calls, None
            if view:
                self._end_calls(view)

    def show_run(self, run: Run) -> None:
        """Display a run with Edit and rerun, unless the cell shows it already."""
        if run in self._shown_here and self._is_in_cell():
            return
        if self.for_visitors:
            self.display(visitor.render(run), "")
            return
        if not self._has_page or self._is_captured:
            raise NotImplementedError
        output = self._new_output()
        output.save(*render(run, repeatable=False))
        self._debug(output, [run])

    def show_review(self, review: Review) -> None:
        """Show the table of `review`, in place of any that this cell showed when it last ran."""
        from gptmagic.notebook.widget.review import show_table
        from gptmagic.views.review import as_lines

        if not self._has_page:
            self.display("", as_lines(review))
            return
        if self.for_visitors:
            self.log(_NO_REVIEW_FOR_VISITORS)
            return
        output = self._new_output()
        for earlier in [table for table in self._tables if output.origin.reruns(table.origin)]:
            self._tables.remove(earlier)
            earlier.close()
        show_table(review, output)
        self._tables.append(output)

    def check_attended(self, options: Options) -> None:
        """Refuse to pause where nobody could go on."""
        if (options.step or options.break_at) and self._is_headless:
            raise OptionError(NOBODY_TO_PAUSE_FOR)
        if (options.step or options.break_at) and self.for_visitors:
            raise OptionError(_NO_PAUSE_FOR_VISITORS)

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
    def _has_page(self) -> bool:
        kernel = self._kernel
        return kernel.has_kernel and (kernel.is_attended or kernel.is_rendering)

    @property
    def _is_headless(self) -> bool:
        return self._kernel.has_kernel and not self._has_page

    @property
    def for_visitors(self) -> bool:
        """Whether the outputs go to a page's visitors, who must not see the program."""
        return is_on_a_page() and self._has_page and not self._config.page_trace

    @property
    def is_rendering(self) -> bool:
        """Whether the cell is becoming part of a page, where a form can take clicks later."""
        takes_clicks = self._kernel_for_clicks is not None and not self._is_captured
        return self._kernel.is_rendering and takes_clicks

    @property
    def _is_captured(self) -> bool:
        return self._shell.display_pub is not self._publisher

    @property
    def _kernel_for_clicks(self) -> Kernel | None:
        """The kernel, if clicks can reach a cell that is running, and the user wants them to."""
        is_wanted = self._config.questions == "auto"
        return self._kernel if is_wanted and self._kernel.can_listen else None

    def _leave_views_to_parent(self) -> None:
        abandon(self._calls, self._busy_calls, self._listening)
        self._calls, self._busy_calls = None, []
        self._listening, self._lock = ExitStack(), threading.RLock()

    def _new_output(self) -> CellOutput:
        kernel = self._kernel
        captor = self._shell.display_pub if self._is_captured else None
        if self._has_page and (is_on_a_page() or kernel.is_working_for_a_widget):
            return WidgetOutput(
                self._publisher, kernel.origin, captor, for_visitors=self.for_visitors
            )
        return CellOutput(self._publisher, kernel.origin, captor)

    def _listen(self) -> None:
        if self._is_in_cell() and (kernel := self._kernel_for_clicks):
            self._listening.enter_context(kernel.listening())

    @contextmanager
    def _cell_view(self, cell: CellRun) -> Iterator[CellView]:
        """A view in this cell. It ends those that a chat moves on from, or whose cell this is."""
        output = self._new_output()
        on_saved = partial(self._debug, output, answers=cell.settings.answers)
        view = CellView(cell, output, self._kernel_for_clicks, on_saved)
        for earlier in self._cell_views:
            if output.origin.reruns(earlier.output.origin):
                earlier.close()
            elif earlier.cell is cell:
                earlier.hand_over()
        try:
            yield view
        finally:
            view.settle()
            self._cell_views = [v for v in (*self._cell_views, view) if v.output.has_widget]

    def _watch_for_widget(self, run: Run, answers: Answers, *, quiet: bool) -> None:
        """Each call has a view of its own, since an `Output` may be cleared between two."""
        kernel = self._kernel_for_clicks
        if kernel:
            kernel.listen_while_blocked()
        view = CallsView(self._new_output(), lambda: not kernel or kernel.is_listening)
        self._add_call(view, run, answers, quiet=quiet)
        self._end_calls(view)

    def _add_call(self, view: CallsView, run: Run, answers: Answers, *, quiet: bool) -> None:
        if not quiet:
            view.table.add(run)
        if self.for_visitors:  # no cell raises the error of a row, or one that its code catches
            run.on(RunEventType.RUN_FINISH, lambda _: self._log_failures(run))
        if self._has_page:
            view.follow(run, answers, self._kernel_for_clicks, quiet=quiet)
        else:
            ask = answer_unattended if self._is_headless else answer_from_input
            Follower(run, partial(ask, answers=answers)).attend()

    def _log_failures(self, run: Run) -> None:
        runs = run.progress.started if isinstance(run, Batch) else [run]
        for reason in dict.fromkeys(str(each.error) for each in runs if each.error):
            self.log(reason)

    def _end_calls(self, view: CallsView) -> None:
        if self._kernel.has_kernel:
            view.end(repeatable=self._is_headless)
            self._debug(view.output, view.table.runs)
        elif text := view.table.render(repeatable=False)[1]:
            print(text)

    def _debug(
        self, output: CellOutput, runs: Sequence[Run], answers: Answers | None = None
    ) -> None:
        """Give Edit and rerun to the steps that `output` shows. Only the latest outputs keep it."""
        if runs and output not in self._debuggers:
            if not (output.can_be_extended and self._has_page and self._kernel_for_clicks):
                return
            from gptmagic.notebook.widget.debugger import Debugger  # the widget is slow to import

            old = list(self._debuggers)
            for earlier in old:
                is_old = earlier in old[: 1 - _MOST_DEBUGGERS]
                is_spent = is_old and not self._debuggers[earlier].let_go()
                if is_spent or output.origin.reruns(earlier.origin):
                    self._debuggers.pop(earlier).close()
            namespace = self._shell.user_ns
            self._debuggers[output] = Debugger(output, self._kernel, namespace, answers or {})
        if output in self._debuggers:
            self._debuggers[output].offer(runs)

    def _show_unattended(self, cell: CellRun) -> None:
        run, settings = cell.run, cell.settings
        try:
            Follower(run, partial(answer_unattended, answers=settings.answers)).follow()
        finally:
            view = TurnView.of(run, repeatable=True, quiet=settings.quiet)
            self.display(view.html(), view.text())


def _show_in_terminal(cell: CellRun) -> None:
    run, settings = cell.run, cell.settings
    ask = partial(answer_from_input, answers=settings.answers)
    TerminalView(run, ask, sys.stdout, sys.stdout, quiet=settings.quiet, stream=True).follow()
