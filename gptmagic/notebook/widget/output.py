"""The output of a cell: live while its runs go, and then saved, unless the page was reloaded."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from gptmagic.notebook.kernel import Origin, publisher_for_cell
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.views import controls, page
from gptmagic.views.markup import element, escape

if TYPE_CHECKING:
    from gptmagic.notebook.widget.surface import Surface

_LONG_RUN_SECONDS = 1
_SAVED = "saved"
_UNFINISHED = (
    "There is no live view of this run. Unless the cell is still running, it did not finish or "
    "its end was not saved: run the cell again."
)
_FLOATING = (
    "This question is from a cell that is not shown. If the page was reloaded or the cell was "
    "removed while it ran, its output is not saved. Run the cell again to save it."
)
_UNSAVED = (
    "Not saved in the notebook, because the page was reloaded or the cell was moved. "
    "To keep it, {}."
)


@dataclass
class Saved:
    """Static HTML and text for the cell of `origin`. `remedy` keeps it if it `is_missing` there."""

    html: str
    text: str
    origin: Origin
    remedy: str
    has_failed: bool = False
    is_missing: bool = False
    id: str = field(default_factory=lambda: f"gm-{uuid.uuid4().hex[:12]}")

    @property
    def marked(self) -> str:
        """The HTML, with the mark by which the page finds it."""
        return element("div", self.html, f"gm-saved {self.id}")


class CellOutput:
    """Two displays of one cell, which can be rewritten even after the cell has ended.

    The first has the widget while a run is `live`, and then what is saved. The second has the
    widget if it is still needed. A page that was reloaded sees no rewrite, but its widget works,
    so whatever is saved is also backed up in the widget. Under `%%capture` the widget shows all
    the same, since it may have a question, and what is saved goes to the `captor`.
    """

    for_visitors = saves_in_widget = False

    def __init__(self, publisher: Any, origin: Origin, captor: Any = None) -> None:
        self.origin = origin
        self.is_captured = captor is not None
        self.can_be_extended = not self.is_captured
        self._captor = captor
        self.saved_html = ""
        self.on_save: Callable[[], None] = lambda: None
        self._publisher = publisher
        self._first, self._second = _Display(publisher), _Display(publisher)
        self._saved = ("", "")
        self._appended: list[Saved] = []
        self._surface: Surface | None = None

    @property
    def has_widget(self) -> bool:
        return self._surface is not None

    @property
    def surface(self) -> "Surface":
        """The widget, which is slow to import. A cached cell needs none."""
        if self._surface is None:
            from gptmagic.notebook.widget.surface import Surface

            self._surface = Surface()
            floating = element("p", escape(_FLOATING), "gm-callout gm-if-floating")
            self._surface.put(controls.BODY, "floating", floating)
        return self._surface

    def live(self) -> AbstractContextManager[None]:
        """Show the widget, for a run that lasts for the block."""
        self._first.show(*self.surface.output(_UNFINISHED))
        return self._noting_a_long_run()

    @contextmanager
    def _noting_a_long_run(self) -> Iterator[None]:
        """A long run may be saved as it is and opened when its kernel is gone, so it gets a note
        that shows only then.
        """
        note = page.bundle(self.surface.if_gone(_UNFINISHED), "")
        timer = threading.Timer(_LONG_RUN_SECONDS, copy_context().run, (self._second.show, note))
        timer.start()
        try:
            yield
        finally:
            with uninterrupted():
                timer.cancel()
                timer.join()

    def save(self, html: str, text: str) -> None:
        """Put static HTML in the place of the widget, or of what was saved before."""
        self._saved = html, text
        html += "".join(piece.marked for piece in self._appended)
        bundle = page.bundle(html, "\n\n".join([text, *(p.text for p in self._appended)]))
        if self.is_captured:
            self._first.clear()
            self._captor.publish(bundle)
        else:
            self._first.show(bundle)
        self.saved_html = html
        self.on_save()

    def append(self, piece: Saved) -> None:
        """Add to what is saved. The piece outlasts a later `save`."""
        self._appended.append(piece)
        self.save(*self._saved)

    def back_up(self, piece: Saved) -> None:
        """Have a page whose output lacks `piece` say so, and then show it in the widget."""
        if not (surface := self._surface):
            return
        html = ""
        if piece.is_missing and piece.origin == self.origin:
            html = piece.html + element("p", escape(_UNSAVED.format(piece.remedy)), "gm-callout")
        with surface.lock:
            surface.on(piece.id, partial(self._on_check, piece))
            surface.put(controls.BODY, piece.id, controls.form(piece.id, html, "gm-copy"))

    def show_widget_below(self, fallback: str = "") -> None:
        self._second.show(*self.surface.output(fallback))

    def retire(self, *, awaits_page: bool = False) -> None:
        """Close the widget, unless it may be all that a reloaded page has.

        One that `awaits_page` is only hidden, and goes on taking the page's messages.
        """
        if self._surface and (awaits_page or self._surface.was_redrawn) and not self.is_captured:
            self._second.clear()
            self._surface.flush()
        else:
            self.close()

    def close(self) -> None:
        self._second.clear()
        if self._surface:
            self._surface.close()
            self._surface = None

    def another(self) -> "CellOutput":
        """A new output of the same cell."""
        return CellOutput(self._publisher, self.origin)

    def _on_check(self, piece: Saved, action: str, _: object) -> None:
        if piece.origin == self.origin:
            piece.is_missing = action == "missing"
        self.back_up(piece)


class WidgetOutput(CellOutput):
    """One display that is never rewritten, so its widget also holds what would be saved.

    Neither a Voilà page nor an `Output` widget takes any notice of a display's update.
    """

    saves_in_widget = True

    def __init__(self, publisher: Any, origin: Origin, captor: Any, *, for_visitors: bool) -> None:
        from gptmagic.notebook.widget.surface import Surface

        super().__init__(publisher, origin, captor)
        self.for_visitors, self.can_be_extended = for_visitors, False
        self._surface = surface = Surface(for_visitors=for_visitors)
        surface.put(controls.BODY, "kept", controls.place(controls.HEAD) + controls.place(_SAVED))
        self._first.show(*surface.output(""))

    def live(self) -> AbstractContextManager[None]:
        return nullcontext()

    def save(self, html: str, text: str) -> None:
        if self.is_captured:
            self._captor.publish(page.bundle(html, text))
            return
        with self.surface.lock:
            self.surface.fill(_SAVED, [html])
            self.surface.flush()

    def back_up(self, piece: Saved) -> None:
        pass

    def show_widget_below(self, fallback: str = "") -> None:
        pass

    def retire(self, *, awaits_page: bool = False) -> None:
        self.surface.flush()


class _Display:
    """A display that takes no place in the cell until it first shows something."""

    def __init__(self, publisher: Any) -> None:
        transient = {"display_id": uuid.uuid4().hex}
        self._publish = partial(publisher_for_cell(publisher), transient=transient)
        self._is_shown = False

    def show(self, data: Mapping[str, Any], metadata: Mapping[str, object] | None = None) -> None:
        is_update, self._is_shown = self._is_shown, True
        self._publish(dict(data), metadata=metadata, update=is_update)

    def clear(self) -> None:
        if self._is_shown:
            self.show({"text/plain": ""})
