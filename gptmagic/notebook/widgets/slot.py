"""One output of a cell, which can be rewritten even after the cell has ended."""

import uuid
from collections.abc import Mapping
from typing import Any

from gptmagic.notebook.widgets.kit import Widget

_WIDGET = "application/vnd.jupyter.widget-view+json"
NOTHING = {"text/plain": ""}


class Slot:
    def __init__(self, publisher: Any) -> None:
        self._publisher = publisher
        self._transient = {"display_id": uuid.uuid4().hex}
        self._is_shown = False

    def show(self, bundle: Mapping[str, object]) -> None:
        self._publisher.publish(dict(bundle), transient=self._transient, update=self._is_shown)
        self._is_shown = True

    def show_widget(self, widget: Widget, fallback: Mapping[str, str]) -> None:
        """`fallback` is for a front end without widgets, and for a file saved meanwhile."""
        self.show({**fallback, _WIDGET: widget._repr_mimebundle_()[_WIDGET]})


def was_reloaded(root: Widget) -> bool:
    """Whether a second page has drawn `root`. Such a page gets widgets, but no slot's changes."""
    return bool(root._view_count > 1)
