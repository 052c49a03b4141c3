"""An output of a cell that can be rewritten."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from gptmagic.notebook.kernel import publisher_for_cell
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.views import page

if TYPE_CHECKING:
    from gptmagic.notebook.widget.surface import Surface

_LONG_RUN_SECONDS = 1
_UNFINISHED = (
    "There is no live view of this run. Unless the cell is still running, it did not finish or "
    "its end was not saved: run the cell again."
)


class Output:
    """It can be rewritten even after the cell has ended. What is appended outlasts a rewrite."""

    def __init__(self, publisher: Any) -> None:
        self._publisher = publisher
        transient = {"display_id": uuid.uuid4().hex}
        self._publish = partial(publisher_for_cell(publisher), transient=transient)
        self._data: Mapping[str, Any] | None = None
        self._html = self._text = ""
        self.shown_html = ""
        self.on_show: Callable[[], None] = lambda: None

    def show(self, data: Mapping[str, Any], metadata: Mapping[str, object] | None = None) -> None:
        is_update, self._data, whole = self._data is not None, data, dict(data)
        if self._html and "text/html" in data:
            whole["text/html"] += page.fragment(self._html)
            whole["text/plain"] += self._text
        self._publish(whole, metadata=metadata, update=is_update)
        self.shown_html = whole.get("text/html", "")
        self.on_show()

    @contextmanager
    def showing(self, surface: "Surface", note: "Output") -> Iterator[None]:
        """Show the live view of a run that lasts for the block.

        A long run may be saved as it is and opened when its kernel is gone, so `note` gets the
        text that shows then.
        """
        self.show(*surface.output(_UNFINISHED))
        if_gone = page.bundle(surface.if_gone(_UNFINISHED), "")
        timer = threading.Timer(_LONG_RUN_SECONDS, copy_context().run, (note.show, if_gone))
        timer.start()
        try:
            yield
        finally:
            with uninterrupted():
                timer.cancel()
                timer.join()

    def append(self, html: str, text: str) -> None:
        """Add to the static HTML that it shows."""
        self._html += html
        self._text += text and f"\n\n{text}"
        if self._data:
            self.show(self._data)

    def another(self) -> "Output":
        """A new output of the same cell."""
        return Output(self._publisher)

    def clear(self) -> None:
        if self._data is not None:
            self.show({"text/plain": ""})
