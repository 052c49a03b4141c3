"""What one cell shows of its agents' calls and its batches."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from contextvars import copy_context
from itertools import islice
from typing import TYPE_CHECKING

from gptmagic.evals.improving.improvement import Improvement
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widget.improving import LiveImprovement
from gptmagic.notebook.widget.live import LiveRun, LiveTurn, ends_at_once
from gptmagic.notebook.widget.output import CellOutput, Saved
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.sdk.answering import Answers
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.run import Run
from gptmagic.views import controls, runs, visitor
from gptmagic.views.calls import spent
from gptmagic.views.controls import BODY, place
from gptmagic.views.markup import element
from gptmagic.wording import count

if TYPE_CHECKING:
    from gptmagic.notebook.widget.surface import Surface

_PAGE = 15
_CALLS = "calls/"
_REMEDY = "display the run in a new cell, or run this cell again"


def _line(surface: "Surface", name: str, run: Run) -> str:
    """A run's line in a table. Its trace is rendered only when it is opened."""
    fold = surface.fold(name, runs.heading(run), lambda: [runs.turn_view(run).html()])
    return fold + runs.warnings(run)


class LiveBatch(LiveRun):
    """A batch's progress and one page of its rows, of which the failed come first."""

    def __init__(
        self, batch: Batch, answers: Answers, surface: "Surface", kernel: Kernel | None
    ) -> None:
        super().__init__(batch, answers, surface, kernel)
        self._progress = batch.progress
        self._failed: dict[int, None] = {}
        self._counted = self._first = 0
        self._painted: dict[int, tuple[int, str]] = {}
        with self.lock:
            surface.on(f"{self.key}pages", self._turn_page)

    def draw(self) -> Iterator[str]:
        total, started, ended = self._progress
        for position in ended[self._counted :]:
            self._counted += 1
            if started[position].error:
                self._failed[position] = None
        yield f'<progress aria-label="Rows" value="{self._counted}" max="{total}"></progress>'
        if self.surface.for_visitors:
            return
        page = self._page()
        for part, has_failed in {"failed": True, "others": False}.items():
            positions = (p for p in page if (p in self._failed) is has_failed)
            self.surface.fill(self.key + part, {str(p): self._row(p) for p in positions})
        yield element("div", place(f"{self.key}failed") + place(f"{self.key}others"), "gm-trace")
        if total > _PAGE and self._kernel:
            shown = element("small", f"Lines {self._first + 1:,} to {self._first + len(page):,}")
            buttons = (controls.button(to, to, "gm-small") for to in ("Previous", "Next"))
            yield controls.form(f"{self.key}pages", shown + "".join(buttons), "gm-strip")

    def facts(self) -> list[str]:
        return [
            f"{self._counted:,} of {count(self._progress.total, 'row')}",
            f"{len(self._failed):,} failed" if self._failed else "",
            *spent(self.trace.usage),
        ]

    def _page(self) -> list[int]:
        others = (p for p in range(len(self._progress.started)) if p not in self._failed)
        positions = (p for part in (self._failed, others) for p in part)
        return list(islice(positions, self._first, self._first + _PAGE))

    def _row(self, position: int) -> str:
        run = self._progress.started[position]
        seen, line = self._painted.get(position, (0, ""))
        if news := len(run.events(seen)):
            line = _line(self.surface, f"{self.key}row{position}", run)
            self._painted[position] = seen + news, line
        return line

    def _turn_page(self, action: str, _: Mapping[str, str]) -> None:
        first = self._first + (_PAGE if action == "Next" else -_PAGE)
        if 0 <= first < len(self._progress.started):
            self._first = first
            for part in ("failed", "others"):  # a piece that stayed would keep its old place
                self.surface.fill(self.key + part, ())
            self.paint()


class CallsView:
    """The calls and batches that one cell has started. A call that has ended shrinks to a line.

    Without buttons a question blocks, so it is put off until `can_block`.
    """

    def __init__(self, output: CellOutput, can_block: Callable[[], bool] = lambda: True) -> None:
        self.output = output
        self.table = runs.CallTable()
        self._can_block = can_block
        self._was_stopped = False
        self._running: list[LiveRun] = []
        self._ended = 0
        self.is_live = False
        self._is_idle = threading.Event()
        self._painting = ExitStack()

    @property
    def was_stopped(self) -> bool:
        return any(live.was_stopped for live in tuple(self._running)) or self._was_stopped

    def follow(self, run: Run, answers: Answers, kernel: Kernel | None, *, quiet: bool) -> None:
        """Draw `run` as it goes. With no `kernel`, no click can reach a cell that is running."""
        if not self.output.has_widget and ends_at_once(run):
            return
        with uninterrupted():
            surface = self.output.surface if self.is_live else self._open()
            with surface.lock:
                live: LiveRun
                if isinstance(run, Batch):
                    live = LiveBatch(run, answers, surface, kernel)
                elif isinstance(run, Improvement):
                    kind = LiveRun if surface.for_visitors else LiveImprovement
                    live = kind(run, answers, surface, kernel)
                else:
                    live = LiveTurn(run, answers, surface, kernel, quiet=quiet)
                self._running.append(live)
                self._is_idle.clear()
            self._attend(live)

    def ask_again(self) -> None:
        """Have the questions that were put off asked by whoever waits next."""
        for live in tuple(self._running):
            self._attend(live)

    def is_busy(self) -> bool:
        if running := tuple(self._running):
            with running[0].lock:
                self._paint()
        return bool(self._running)

    def end(self, *, repeatable: bool) -> None:
        """The cell has ended. Save its runs now or, if any is drawn live, when the last ends."""
        if not self.output.has_widget:
            if any(rendered := self.table.render(repeatable=repeatable)):
                self.output.save(*rendered)
        elif self.is_busy():
            threading.Thread(target=copy_context().run, args=(self._save,), daemon=True).start()
        else:
            with uninterrupted():
                self._save()

    def _attend(self, live: LiveRun) -> None:
        if live.is_before_the_page:
            live.await_the_page()
        else:
            live.attend(self._can_block)

    def _open(self) -> "Surface":
        surface, self.is_live = self.output.surface, True
        surface.put(BODY, _CALLS, place(f"{_CALLS}ended"))
        self._painting.enter_context(self.output.live())
        self._painting.enter_context(surface.painting(self._paint))
        return surface

    def _save(self) -> None:
        self._is_idle.wait()
        self._painting.close()
        output = self.output
        if output.for_visitors:
            rendered = "".join(map(visitor.render, self.table.runs)), ""
        else:
            rendered = self.table.render(repeatable=False)
        piece = Saved(*rendered, output.origin, _REMEDY)
        output.save(piece.html and piece.marked, piece.text)
        with output.surface.lock:
            output.surface.put(BODY, _CALLS, "")
            if piece.html:
                output.back_up(piece)
        output.retire()

    def _paint(self) -> None:
        for live in tuple(self._running):
            live.repaint()
            self._was_stopped |= live.was_stopped
            if live.trace.finish:
                self._running.remove(live)
                live.remove()
                if not self.output.for_visitors:
                    self._add_line(live.surface, live.run)
        if not self._running:
            self._is_idle.set()

    def _add_line(self, surface: "Surface", run: Run) -> None:
        self._ended += 1
        new, old = (f"{_CALLS}{number}/" for number in (self._ended, self._ended - _PAGE))
        surface.put(f"{_CALLS}ended", new, _line(surface, new, run))
        surface.put(f"{_CALLS}ended", old, "")
        surface.clear(old)
        surface.put(BODY, _CALLS, place(f"{_CALLS}ended", "gm-trace"))
