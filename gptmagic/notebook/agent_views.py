"""Shows the runs of agents and batches, in one view for each cell."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell

from gptmagic.engine.events import RunFinish
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widget.cell import ends_at_once
from gptmagic.notebook.widget.output import Output
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.sdk.agent_run import AgentRun
from gptmagic.sdk.answering import Answers, answer_from_input, answer_unattended
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.follower import Follower
from gptmagic.sdk.run import Run
from gptmagic.views import page
from gptmagic.views.runs import render, render_calls

if TYPE_CHECKING:
    from gptmagic.notebook.widget.runs import LiveRuns


class RunsView:
    """The runs that one cell has started. It is saved when they and the cell have ended."""

    def __init__(
        self,
        shell: InteractiveShell,
        kernel: Kernel,
        publisher: DisplayPublisher,
        on_saved: Callable[[Output, Sequence[Run]], None],
    ) -> None:
        self._on_saved = on_saved
        self.live: LiveRuns | None = None
        self.can_block: Callable[[], bool] = lambda: True
        self._kernel = kernel
        self._output = Output(publisher)
        self._captor = None if shell.display_pub is publisher else shell.display_pub
        self.is_attended = kernel.has_kernel and kernel.is_attended
        self._shown: list[AgentRun] = []

    @property
    def was_stopped(self) -> bool:
        return self.live is not None and self.live.was_stopped

    def add(self, run: AgentRun, answers: Answers, kernel: Kernel | None, *, quiet: bool) -> None:
        """With no `kernel`, no click can reach a cell that is running."""
        if not quiet:
            self._shown.append(run)
        if not self.is_attended:
            ask = answer_unattended if self._kernel.has_kernel else answer_from_input
            Follower(run, partial(ask, answers=answers)).attend()
        elif self.live or not ends_at_once(run):
            from gptmagic.notebook.widget.runs import LiveRuns  # a cached cell needs no widget

            with uninterrupted():
                self.live = self.live or LiveRuns(self._output, self.can_block)
                self.live.add(run, answers, kernel, quiet=quiet)

    def end(self) -> None:
        """The cell has ended. With nobody there, a run that goes on is not shown."""
        if self.live:
            self.live.close_when_idle(dict if self._captor else self._bundle)
        if self._captor or not self.live:
            self._show_ended()
        if not self._captor:
            self._on_saved(self._output, self._shown)

    def _show_ended(self) -> None:
        self._shown = [run for run in self._shown if isinstance(run.events(-1)[0], RunFinish)]
        if self._shown and not self._kernel.has_kernel:
            print(self._bundle()["text/plain"])
        elif self._shown:
            (self._captor.publish if self._captor else self._output.show)(self._bundle())

    def _bundle(self) -> dict[str, str]:
        repeatable = self._kernel.has_kernel and not self.is_attended
        calls = [run for run in self._shown if not isinstance(run, Batch)]
        parts = [render(r, repeatable=repeatable) for r in self._shown if isinstance(r, Batch)]
        parts += [render_calls(calls, repeatable=repeatable)] if calls else []
        return page.bundle("".join(p[0] for p in parts), "\n\n".join(p[1] for p in parts))


class AgentViews:
    """Gives the cell that is running its view, and lets clicks in while any view is live.

    Between cells the kernel delivers clicks by itself.
    """

    def __init__(
        self,
        shell: InteractiveShell,
        kernel: Kernel,
        new_view: Callable[[], RunsView],
        is_in_cell: Callable[[], bool],
    ) -> None:
        self._kernel = kernel
        self._new_view = new_view
        self._is_in_cell = is_in_cell
        self._current: RunsView | None = None
        self._live: list[LiveRuns] = []
        self._listening = ExitStack()
        self._lock = threading.RLock()
        shell.events.register("pre_run_cell", self._cell_starts)
        shell.events.register("post_execute", self._after_execute)

    def add(self, run: AgentRun, answers: Answers, kernel: Kernel | None, *, quiet: bool) -> None:
        with self._lock:
            view = self._current = self._current or self._new_view()
            if view.was_stopped:  # or a loop that catches errors would go on to its next call
                run.abort()
                raise KeyboardInterrupt
            is_new, view.can_block = view.live is None, self._is_in_cell
            view.add(run, answers, kernel, quiet=quiet)
            if view.live and is_new:
                self._live.append(view.live)
            if view.live and is_new and kernel:
                self._listen()
            self._after_execute()

    def _listen(self) -> None:
        if self._is_in_cell() and self._kernel.can_listen:
            self._listening.enter_context(self._kernel.listening())

    def _cell_starts(self, _info: object = None) -> None:
        with self._lock:
            self._live = [live for live in self._live if live.is_busy()]
            for live in self._live:
                live.ask_again()
            if self._live:
                self._listen()

    def _after_execute(self) -> None:
        if not self._is_in_cell():  # or it was a widget's message, on a thread beside the cell
            self._cell_ends()

    def _cell_ends(self) -> None:
        with self._lock, self._listening:
            view, self._current = self._current, None
            if view:
                view.end()
