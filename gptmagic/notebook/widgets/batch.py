"""The progress of `--each`."""

from typing import Any

import ipywidgets

from gptmagic.notebook.batch import Batch
from gptmagic.notebook.kernel import WIDGET_LOCK, Kernel, uninterrupted
from gptmagic.notebook.widgets.cards import Cards
from gptmagic.notebook.widgets.kit import Kit
from gptmagic.notebook.widgets.live import status_line
from gptmagic.notebook.widgets.slot import NOTHING, Slot
from gptmagic.notebook.widgets.waiting import StopButton
from gptmagic.sdk.answering import answer_from_input
from gptmagic.wording import count


class BatchView:
    """A progress bar. With no `kernel` it has no controls, and asks with `input()`."""

    def __init__(self, batch: Batch, publisher: Any, kernel: Kernel | None) -> None:
        self._batch = batch
        self._kernel = kernel
        self._slot = Slot(publisher)
        self._kit = kit = Kit()
        self._cards = Cards(kit, batch.answers)
        self._progress = kit.make(ipywidgets.IntProgress, "gm-progress", max=batch.total)
        self._status = kit.html(css="gm-status")
        self._stop = StopButton(kit, batch.run.abort) if kernel else None
        bar = kit.strip(self._status, *([self._stop.widget] if self._stop else []), css="gm-bar")
        self._root = kit.root(self._cards.widget, self._progress, bar)

    def follow(self) -> None:
        """Block until the batch has ended, and leave nothing behind."""
        try:
            self._slot.show_widget(self._root, NOTHING)
            if self._kernel and self._stop:
                with self._stop, self._kernel.listening():
                    self._batch.follow(self._paint_with_cards)
            else:
                self._batch.follow(self._paint_and_ask)
        finally:
            self._slot.show(NOTHING)
            self._kit.close()

    def _paint_with_cards(self) -> None:
        with uninterrupted(), WIDGET_LOCK:
            self._cards.show(self._batch.trace.questions.values())
        self._paint()

    def _paint_and_ask(self) -> None:
        self._paint()
        self._batch.answer_all(answer_from_input)

    def _paint(self) -> None:
        batch = self._batch
        self._progress.value = batch.done
        facts = [
            f"{batch.done:,} of {count(batch.total, 'row')}",
            f"{batch.failed:,} failed" if batch.failed else "",
            count(batch.trace.usage.total_tokens, "token"),
        ]
        is_waiting = bool(batch.trace.questions)
        state = "Waiting for you" if is_waiting else "Running"
        self._status.value = status_line(state, facts, is_waiting=is_waiting)
