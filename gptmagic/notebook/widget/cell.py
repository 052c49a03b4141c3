"""What one cell shows: its run, live and then static, and the later turns of its chat."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from gptmagic.engine.events import RunFinish
from gptmagic.errors import GPTScriptError
from gptmagic.notebook.chat import Chat, SavedTurn
from gptmagic.notebook.kernel import Kernel, Origin
from gptmagic.notebook.widget.output import Output
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.sdk.run import Run
from gptmagic.views import controls, page
from gptmagic.views.blocks import note
from gptmagic.views.markup import element, escape
from gptmagic.views.turn import TurnView

if TYPE_CHECKING:
    from gptmagic.notebook.widget.live import LiveTurn
    from gptmagic.notebook.widget.surface import Surface

_INSTANT_MILLISECONDS = 20
_MOVED = "The chat continues in another cell."
_UNSAVED = "Not saved in the notebook, because the page was reloaded or the cell was moved. {}"


class CellView:
    """Finished turns are static HTML in the first output, so that the notebook saves them.

    The widget stands there until the cell's own turn ends, and in a second output while the chat
    goes on. With no `kernel`, nothing can be clicked while the cell runs, and there is no box.
    `on_saved` is told of the runs that an output has come to show.
    """

    def __init__(
        self,
        chat: Chat,
        publisher: Any,
        kernel: Kernel | None,
        origin: Origin,
        on_saved: Callable[[Output, Sequence[Run]], None],
    ) -> None:
        self._on_saved = on_saved
        self._unoffered: list[Run] = []
        self.chat = chat
        self.origin = origin
        self._kernel = kernel
        self._first, self._second = Output(publisher), Output(publisher)
        self._turns = chat.take_turns(origin)
        self._surface: Surface | None = None
        self._has_box = self._has_moved = self._is_busy = self._is_held = False
        self._queue: deque[str] = deque()

    @property
    def is_live(self) -> bool:
        """Whether it still holds a widget."""
        return self._surface is not None

    def follow(self) -> None:
        """Show the cell's own turn, until it has ended."""
        chat = self.chat
        with ExitStack() as cleanup:
            with uninterrupted():
                if ends_at_once(chat.run):
                    self._add(TurnView.of(chat.run, quiet=chat.settings.quiet))
                    return
                turn = self._start_turn()
                cleanup.callback(self._end_first_turn, turn)
                cleanup.enter_context(self._first.showing(turn.surface, note=self._second))
            turn.follow()

    def settle(self) -> None:
        """Leave what stays once the cell has ended: the saved turns, and a chat's message box."""
        with uninterrupted():
            if not (self.chat.is_open and self._kernel):
                self._save()
                self._retire()
                self._offer()
                return
            surface, self._has_box = self._open_surface(), True
            surface.on("box", self._on_box)
            surface.on("queue", self._on_queue)
            surface.on_first_greeting = self._save
            self._save()
            self._paint_box()
            self._second.show(*surface.output(""))
            self._offer()

    def withdraw(self) -> dict[str, str]:
        """Take what is shown off the page, and return it."""
        self._first.clear()
        self.close()
        return self._bundle()

    def hand_over(self) -> None:
        """Give up the message box, and the copies of turns that another cell has taken."""
        if self._has_box and self._surface:
            self._has_moved = True
            for turn in self._turns:
                self._paint_copy(self._surface, turn)
            self._close_box()

    def close(self) -> None:
        self._has_box = False
        self._second.clear()
        if self._surface:
            self._surface.close()
            self._surface = None

    def _open_surface(self) -> "Surface":
        from gptmagic.notebook.widget.surface import Surface  # a cached cell needs no widget

        self._surface = self._surface or Surface()
        return self._surface

    def _start_turn(self) -> "LiveTurn":
        from gptmagic.notebook.widget.live import LiveTurn

        run, settings, surface = self.chat.run, self.chat.settings, self._open_surface()
        return LiveTurn(run, settings.answers, surface, self._kernel, quiet=settings.quiet)

    def _end_first_turn(self, turn: "LiveTurn") -> None:
        with uninterrupted():
            self._add(turn.record())
            turn.remove()

    def _add(self, view: TurnView) -> None:
        turn = SavedTurn(view.html(), view.text(), self.origin, self.chat.run.error is not None)
        self.chat.message = self.chat.message or view.trace.input  # whose secrets are masked
        self._turns.append(turn)
        if not view.quiet:
            self._unoffered.append(self.chat.run)
        self.chat.turns.append(turn)
        if self._surface:
            self._surface.on(turn.id, partial(self._on_copy, self._surface, turn))
            self._paint_copy(self._surface, turn)

    def _on_copy(self, surface: "Surface", turn: SavedTurn, action: str, _: object) -> None:
        if turn.origin == self.origin:
            turn.is_unsaved = action == "missing"
        self._paint_copy(surface, turn)

    def _paint_copy(self, surface: "Surface", turn: SavedTurn) -> None:
        """A page that misses a turn in the cell's output says so, and gets it in the widget."""
        html = ""
        if turn.is_unsaved and turn.origin == self.origin:
            keep = "run %gptchat in a new cell" if self.chat.is_chat else "run the cell again"
            warning = element("p", escape(_UNSAVED.format(f"To keep it, {keep}.")), "gm-callout")
            html = turn.html + warning
        with surface.lock:
            surface.put(controls.BODY, turn.id, controls.form(turn.id, html, "gm-copy"))

    def _save(self) -> None:
        self._first.show(self._bundle())

    def _bundle(self) -> dict[str, str]:
        remarks = [f"Not sent: {message}" for message in self._queue if not self._has_box]
        if self._has_moved:
            remarks.append(_MOVED)
        elif self.chat.is_open:
            remarks.append(f"Until its kernel ends, %%gptchat continues this chat. {self._later}")
        html = [element("div", turn.html, f"gm-saved {turn.id}") for turn in self._turns]
        if self._has_box and self._surface:
            ended = f"This chat ended with its kernel. {self._later}"
            html.append(self._surface.if_gone(ended if self._surface.is_greeted else remarks[-1]))
        else:
            html += map(note, remarks)
        text = [*(turn.text for turn in self._turns), *remarks]
        return page.bundle("\n".join(html), "\n\n".join(filter(None, text)))

    @property
    def _later(self) -> str:
        if file := self.chat.settings.state_file:
            return f"In a new kernel, run its first cell with --chat-state {file} to go on."
        return (
            "In a new kernel, run its first cell again to start anew. "
            "With --save-chat-state-file, a chat can be resumed."
        )

    def _on_box(self, action: str, values: Mapping[str, str]) -> None:
        if not (self._has_box and self._kernel):
            return
        if action == "send" and values["message"].strip():
            self._queue.append(values["message"].strip())
        self._is_held = False
        self._kernel.run_later(0, self._next_turn)
        self._paint_box()

    def _on_queue(self, action: str, _: object) -> None:
        if action == "retry" and self._offers_retry:
            self._queue.appendleft(self.chat.message)
        elif action == "discard":
            self._queue.clear()
        self._on_box("resume", {})

    @property
    def _offers_retry(self) -> bool:
        is_due = self._is_busy or (self._queue and not self._is_held)
        return self.chat.run.error is not None and not is_due

    def _paint_box(self) -> None:
        if surface := self._surface:
            with surface.lock:
                queue = controls.queue(self._queue, self._is_held, self._offers_retry)
                surface.fill(controls.QUEUE, queue if self._has_box else ())
                closed = note(_MOVED if self._has_moved else "")
                surface.fill(controls.FOOT, [controls.message_box() if self._has_box else closed])
                surface.flush()

    def _next_turn(self) -> None:
        if self._is_held or not (self._queue and self._has_box and self._kernel):
            return
        with ExitStack() as cleanup:
            with uninterrupted(), self._open_surface().lock:
                self.chat.send(self._queue.popleft())
                turn, self._is_busy = self._start_turn(), True
                cleanup.callback(self._end_box_turn, turn, self._kernel)
                turn.paint()
                self._paint_box()
            with self._kernel.input_from(turn.read_input):
                turn.follow()

    def _end_box_turn(self, turn: "LiveTurn", kernel: Kernel) -> None:
        with uninterrupted():
            self.chat.run.abort()
            try:
                self.chat.settle()
                error = ""
            except GPTScriptError as failure:  # no cell is there to raise it
                error = str(failure)
            with turn.surface.lock:
                self._add(turn.record(error))
                turn.remove()
                # What was typed ahead may build on the reply that did not come.
                self._is_busy, self._is_held = False, self.chat.run.error is not None
                if self.chat.is_open:
                    self._save()
                    self._paint_box()
                    kernel.run_later(0, self._next_turn)
                else:
                    self._close_box()
            self._offer()

    def _offer(self) -> None:
        runs, self._unoffered = self._unoffered, []
        self._on_saved(self._first, runs)

    def _close_box(self) -> None:
        self._has_box = False
        self._save()
        self._retire()

    def _retire(self) -> None:
        """Close the widget, unless it may be all that a reloaded page has."""
        if self._surface and self._surface.was_redrawn:
            self._second.clear()
            self._paint_box()
        else:
            self.close()


def ends_at_once(run: Run) -> bool:
    """A cached run ends sooner than its widget could be made, which would only flicker."""
    for _ in range(_INSTANT_MILLISECONDS):
        time.sleep(0.001)  # `run.wait` would start the user's functions before Stop is there
        if isinstance(run.events(-1)[0], RunFinish):
            return True
    return False
