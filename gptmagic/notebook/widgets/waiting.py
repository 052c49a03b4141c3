"""The time for which a cell is blocked by a run: painting goes on, and Stop works."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context

from gptmagic.notebook.kernel import WIDGET_LOCK, interrupt_main_thread, uninterrupted
from gptmagic.notebook.widgets.kit import Kit

PAINT_SECONDS = 0.1


class StopButton:
    """Interrupts the block `with` it, once. `abort` stands in where no signal can reach."""

    def __init__(self, kit: Kit, abort: Callable[[], None]) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        self._stop = interrupt_main_thread if is_main else abort
        self._lock = threading.Lock()
        self._is_armed = False
        self.widget = kit.button("Stop", self._press, "gm-stop")

    def __enter__(self) -> None:
        self._is_armed = True

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_armed = False

    def _press(self) -> None:
        with self._lock:
            if self._is_armed:
                self._is_armed = False
                self._stop()


@contextmanager
def painting(paint: Callable[[], None]) -> Iterator[None]:
    """Keep calling `paint` on another thread, as this one may be in a function of the user's."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.wait(PAINT_SECONDS):
            with WIDGET_LOCK:
                paint()

    # The context tells the kernel which cell the thread's messages belong to.
    painter = threading.Thread(
        target=copy_context().run, args=(repeat,), name="gptmagic-painter", daemon=True
    )
    try:
        with uninterrupted():
            painter.start()
        yield
    finally:
        with uninterrupted():
            is_over.set()
            painter.join()
