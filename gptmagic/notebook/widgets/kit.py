"""Makes the widgets of a view, and releases them."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from gptmagic.notebook.kernel import WIDGET_PREFIX
from gptmagic.views import page

Widget = Any  # ipywidgets has no type annotations
# A text box reports Enter a moment before it reports its text.
SETTLE_SECONDS = 0.15
_PIECES_IN_A_WIDGET = 8


class Kit:
    """A view's widgets share one layout, and a style for each class, as each costs messages."""

    def __init__(self) -> None:
        self._layout = ipywidgets.Layout()
        self._styles: dict[type, Widget] = {}
        self._made: set[Widget] = set()

    def make(self, kind: Any, css: str = "", **traits: Any) -> Widget:
        """A widget of this `kind`, whose messages arrive even while a cell is running."""
        if style := kind.class_traits().get("style"):
            if style.klass not in self._styles:
                self._styles[style.klass] = style.klass()
            traits["style"] = self._styles[style.klass]
        model_id = WIDGET_PREFIX + uuid.uuid4().hex
        widget = kind(model_id=model_id, layout=self._layout, _dom_classes=css.split(), **traits)
        self._made.add(widget)
        return widget

    def root(self, *children: Widget) -> Widget:
        """The outermost box of an output, which brings the styles and counts its views."""
        css = page.stylesheet("../views/view.css") + page.stylesheet("widgets/widgets.css")
        styles = self.html(f"<style>{css}</style>", "gm-styles")
        classes = f"{page.ROOT_CLASSES} gm-live gm-stack"
        return self.make(ipywidgets.Box, classes, children=(styles, *children), _view_count=0)

    def html(self, value: str = "", css: str = "") -> Widget:
        return self.make(ipywidgets.HTML, css, value=value)

    def stack(self, *children: Widget, css: str = "") -> Widget:
        return self.make(ipywidgets.Box, f"gm-stack {css}", children=children)

    def strip(self, *children: Widget, css: str = "") -> Widget:
        return self.make(ipywidgets.Box, f"gm-strip {css}", children=children)

    def button(
        self, label: str, action: Callable[[], object], css: str = "", tooltip: str | None = None
    ) -> Widget:
        button = self.make(
            ipywidgets.Button, f"gm-button {css}", description=label, tooltip=tooltip
        )
        button.on_click(lambda _: action())
        return button

    def text(
        self, on_enter: Callable[[], object], kind: Any = ipywidgets.Text, **traits: Any
    ) -> Widget:
        """A text box. Its value is up to date `SETTLE_SECONDS` after `on_enter` is called."""
        box = self.make(kind, continuous_update=False, **traits)
        box.on_msg(lambda _, content, __: content.get("event") == "submit" and on_enter())
        return box

    def release(self, widget: Widget) -> None:
        """Close `widget` and all that it holds."""
        self._made.discard(widget)
        widget.close()
        for child in getattr(widget, "children", ()):
            self.release(child)

    def close(self) -> None:
        for widget in (*self._made, *self._styles.values(), self._layout):
            widget.close()
        self._made.clear()


class Pile:
    """Pieces of HTML, a few to a widget, so that a change to one does not send them all."""

    def __init__(self, kit: Kit, css: str = "") -> None:
        self._kit = kit
        self.widget = kit.stack(css=css)

    def show(self, pieces: Sequence[str], together: int = _PIECES_IN_A_WIDGET) -> None:
        groups = ["".join(pieces[at : at + together]) for at in range(0, len(pieces), together)]
        shown = self.widget.children
        for widget, group in zip(shown, groups, strict=False):
            widget.value = group
        self.widget.children = (*shown[: len(groups)], *map(self._kit.html, groups[len(shown) :]))
        for spare in shown[len(groups) :]:
            self._kit.release(spare)
