"""What a magic's cell shows: its run, and the later turns of its chat with their message box."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from gptmagic.engine.events import RunEventType
from gptmagic.errors import GPTScriptError
from gptmagic.notebook.cell_run import CellRun
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widget.live import LiveTurn, ends_at_once
from gptmagic.notebook.widget.output import CellOutput, Saved
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.sdk.run import Run
from gptmagic.views import controls, visitor
from gptmagic.views.blocks import note
from gptmagic.views.turn import TurnView

_MOVED = "The chat continues in another cell."


class CellView:
    """With no `kernel`, nothing can be clicked while the cell runs, and there is no message box.

    `on_saved` is told of the runs that the output has come to show.
    """

    def __init__(
        self,
        cell: CellRun,
        output: CellOutput,
        kernel: Kernel | None,
        on_saved: Callable[[Sequence[Run]], None],
    ) -> None:
        self.cell = cell
        self.output = output
        self._kernel = kernel
        self._on_saved = on_saved
        self._unoffered: list[Run] = []
        self._turns = cell.take_turns(output.origin)
        self._has_box = self._has_moved = self._is_busy = self._is_held = False
        self._queue: deque[str] = deque()
        self._is_opening_due = False  # that input is not queued, since a visitor sees the queue

    def follow(self) -> None:
        """Show the cell's own turn, until it has ended."""
        cell = self.cell
        with ExitStack() as cleanup:
            with uninterrupted():
                if not self.output.has_widget and ends_at_once(cell.run):
                    self._add(TurnView.of(cell.run, quiet=cell.settings.quiet))
                    return
                turn = self._start_turn()
                cleanup.callback(self._end_first_turn, turn)
                cleanup.enter_context(self.output.live())
            if not (self._kernel and turn.is_before_the_page):
                turn.follow()
            elif not turn.follow_until_asked():
                cleanup.pop_all()
                self._leave_running(turn, self._kernel)
            elif cell.run.error and not cell.settings.out:  # a raised error would end the page
                cleanup.pop_all()
                self._end_box_turn(turn, self._kernel)

    def follow_between_cells(self, start: Callable[[], object]) -> None:
        """Show the turn that `start` begins, until it has ended. Its error is shown, not raised."""
        assert self._kernel
        with ExitStack() as cleanup:
            with uninterrupted(), self.output.surface.lock:
                start()
                turn, self._is_busy = self._start_turn(), True
                cleanup.callback(self._end_box_turn, turn, self._kernel)
                turn.paint()
                self._paint_box()
            with self._kernel.input_from(turn.read_input):
                turn.follow()

    def settle(self) -> None:
        """Leave what stays once the cell has ended: the saved turns, and a chat's message box."""
        with uninterrupted():
            if self.cell.is_open and self._kernel and not self.output.is_captured:
                self._open_box()
            else:
                self._close_box()
            self._offer()

    def hand_over(self) -> None:
        """Give up the message box, and the copies of turns that another cell has taken."""
        if self._has_box:
            self._has_moved = True
            for turn in self._turns:
                self.output.back_up(turn)
            self._close_box()

    def close(self) -> None:
        self._has_box = False
        self.output.close()

    def _start_turn(self) -> LiveTurn:
        run, settings, surface = self.cell.run, self.cell.settings, self.output.surface
        return LiveTurn(run, settings.answers, surface, self._kernel, quiet=settings.quiet)

    def _leave_running(self, turn: LiveTurn, kernel: Kernel) -> None:
        """The cell ends, so that the page can load. The kernel's loop serves the run meanwhile."""
        self._is_busy = True
        ending = ExitStack()
        ending.callback(self._end_box_turn, turn, kernel)
        ending.enter_context(turn.surface.painting(turn.repaint))
        turn.run.on(RunEventType.RUN_FINISH, lambda _: kernel.run_later(0, ending.close))

    def _end_first_turn(self, turn: LiveTurn) -> None:
        with uninterrupted():
            self._add(turn.record())
            turn.remove()

    def _add(self, view: TurnView) -> None:
        cell, run = self.cell, self.cell.run
        remedy = "run %gptchat in a new cell" if run.is_chat else "run the cell again"
        turn = Saved(view.html(), view.text(), self.output.origin, remedy, run.error is not None)
        cell.message = cell.message or view.trace.input  # whose secrets are masked
        self._turns.append(turn)
        cell.turns.append(turn)
        if not view.quiet:
            self._unoffered.append(run)
        self.output.back_up(turn)

    def _save(self) -> None:
        remarks = [f"Not sent: {message}" for message in self._queue if not self._has_box]
        if self._has_moved and not self.output.for_visitors:
            remarks.append(_MOVED)
        elif self.cell.is_open and not self.output.for_visitors:
            remarks.append(f"Until its kernel ends, %%gptchat continues this chat. {self._later}")
        html = [turn.marked for turn in self._turns]
        if self._has_box and self.output.for_visitors:
            html.append(self.output.surface.if_gone(visitor.CHAT_ENDED))
        elif self._has_box:
            surface, ended = self.output.surface, f"This chat ended with its kernel. {self._later}"
            html.append(surface.if_gone(ended if surface.is_greeted else remarks[-1]))
        else:
            html += map(note, remarks)
        text = [*(turn.text for turn in self._turns), *remarks]
        self.output.save("\n".join(html), "\n\n".join(filter(None, text)))

    @property
    def _later(self) -> str:
        if file := self.cell.settings.state_file:
            return f"In a new kernel, run the chat's first cell with --chat-state {file} to go on."
        return (
            "In a new kernel, run the chat's first cell again to start anew. "
            "With --save-chat-state-file, a chat can be resumed."
        )

    def _open_box(self) -> None:
        surface, had_box, self._has_box = self.output.surface, self._has_box, True
        surface.on("box", self._on_box)
        surface.on("queue", self._on_queue)
        surface.on_first_greeting = self._save
        self._save()
        self._paint_box()
        if not had_box:
            self.output.show_widget_below()

    def _close_box(self) -> None:
        had_box, self._has_box = self._has_box, False
        self._save()
        self.output.retire(awaits_page=had_box)  # messages may be on their way
        self._paint_box()

    def _on_box(self, action: str, values: Mapping[str, str]) -> None:
        if not self._kernel:
            return
        if not self._has_box:  # between cells it is known whether the chat goes on
            self._kernel.run_later(0, partial(self._on_closed_box, action, values))
            return
        if action == "leave":
            return
        if action == "send" and values["message"].strip():
            self._queue.append(values["message"].strip())
        self._is_held = False
        self._kernel.run_later(0, self._next_turn)
        self._paint_box()

    def _on_closed_box(self, action: str, values: Mapping[str, str]) -> None:
        """Save what the page sent too late. A draft goes with the box, unless the chat is over."""
        message = values.get("message", "").strip()
        if message and (action == "send" or not self.cell.is_open):
            self._queue.append(message)
            self._save()
        if action == "leave":
            self.output.retire()

    def _on_queue(self, action: str, _: object) -> None:
        if action == "retry" and self._offers_retry and self.cell.has_failed_to_open:
            self._is_opening_due = True
        elif action == "retry" and self._offers_retry:
            self._queue.appendleft(self.cell.message)
        elif action == "discard":
            self._queue.clear()
        self._on_box("resume", {})

    @property
    def _offers_retry(self) -> bool:
        is_due = self._is_busy or self._is_opening_due or (self._queue and not self._is_held)
        return self.cell.run.error is not None and not is_due

    def _paint_box(self) -> None:
        if not self.output.has_widget:
            return
        with (surface := self.output.surface).lock:
            queue = controls.queue(self._queue, self._is_held, self._offers_retry)
            surface.fill(controls.QUEUE, queue if self._has_box else ())
            closed = note(_MOVED if self._has_moved and not self.output.saves_in_widget else "")
            box = controls.message_box(self.cell.id)
            surface.fill(controls.FOOT, [box if self._has_box else closed])
            surface.flush()

    def _next_turn(self) -> None:
        cell = self.cell
        if not self._has_box or self._is_held or self._is_busy:
            return
        # A visitor cannot see what the opening held, and so cannot choose to skip it.
        is_needed = cell.has_failed_to_open and (
            self.output.for_visitors or cell.has_unsent_parameters
        )
        if self._is_opening_due or (self._queue and is_needed):
            self._is_opening_due = False
            self.follow_between_cells(lambda: cell.send(cell.message))
        elif self._queue:
            self.follow_between_cells(lambda: cell.send(self._queue.popleft()))

    def _end_box_turn(self, turn: LiveTurn, kernel: Kernel) -> None:
        with uninterrupted():
            self.cell.run.abort()
            try:
                self.cell.settle()
                error = ""
            except GPTScriptError as failure:  # no cell is there to raise it
                error = str(failure)
                if self.output.for_visitors:
                    kernel.log(error)
                    error = visitor.error_text(failure, self.cell.run)
            with turn.surface.lock:
                self._add(turn.record(error))
                turn.remove()
                # What was typed ahead may build on the reply that did not come.
                self._is_busy, self._is_held = False, self.cell.run.error is not None
                if self.cell.is_open:
                    self._open_box()
                    kernel.run_later(0, self._next_turn)
                else:
                    self._close_box()
            self._offer()

    def _offer(self) -> None:
        runs, self._unoffered = self._unoffered, []
        self._on_saved(runs)
