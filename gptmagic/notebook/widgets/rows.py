"""The live tree of calls."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import ipywidgets

from gptmagic.engine.trace import CallRecord, Trace
from gptmagic.notebook.widgets.kit import Kit, Pile, Widget
from gptmagic.views import calls
from gptmagic.views.blocks import note
from gptmagic.views.turn import REASONING, reasoning
from gptmagic.wording import count

# A row costs three messages to open and three to close. A server drops any beyond 1,000 a second.
_ROWS_IN_A_PAINT = 12
_MOST_ROWS = 300


class _Row:
    """A line that opens. What it opens to is neither made nor sent until then."""

    def __init__(
        self, kit: Kit, title: str, sections: Callable[[], Sequence[str]], can_open: bool
    ) -> None:
        self._kit = kit
        self._sections = sections
        self._toggle = kit.make(
            ipywidgets.ToggleButton, "gm-toggle", description=title, disabled=not can_open
        )
        self._line = kit.html(css="gm-line")
        self._body: Pile | None = None
        self._preview: Widget | None = None
        self._children: Widget | None = None
        self._is_stale = True
        self.widget = kit.make(ipywidgets.Box, "gm-row", children=(self._toggle, self._line))

    @property
    def is_open(self) -> bool:
        return bool(self._toggle.value)

    def show(self, line: str, preview: str = "") -> None:
        self._line.value = line
        if preview:
            self._preview = self._preview or self._append(self._kit.html(css="gm-tail"))
        if self._preview:
            self._preview.value = preview
        self._is_stale = True

    def adopt(self, rows: Iterable["_Row"]) -> None:
        self._children = self._children or self._append(self._kit.stack(css="gm-children"))
        self._children.children = tuple(row.widget for row in rows)

    def fill(self) -> None:
        if not (self.is_open and self._is_stale):
            return
        if self._body is None:
            self._body = Pile(self._kit, "gm-body")
            self._append(self._body.widget)
        self._body.show(self._sections())
        self._is_stale = False

    def _append(self, part: Widget) -> Widget:
        """The styles put a row's parts in order. Inserting one would redraw those after it."""
        self.widget.children += (part,)
        return part


class Tree:
    """Rows open only if `can_open`, which needs a kernel that hears clicks."""

    def __init__(self, kit: Kit, trace: Trace, can_open: bool) -> None:
        self._kit = kit
        self._trace = trace
        self._can_open = can_open
        self._rows: dict[CallRecord, _Row] = {}
        self._reasoning: _Row | None = None
        self._roots = kit.stack()
        self._overflow = kit.html()
        scroller = kit.make(ipywidgets.Box, "gm-scroller", children=(self._roots,))
        self.widget = kit.stack(scroller, self._overflow, css="gm-trace")

    @property
    def opened(self) -> set[str]:
        keys = {call.id for call, row in self._rows.items() if row.is_open}
        return keys | {REASONING} if self._reasoning and self._reasoning.is_open else keys

    def paint(self, changed: set[CallRecord]) -> None:
        for call in changed & self._rows.keys():
            self._rows[call].show(calls.line(call), calls.preview(call))
        self._add_rows()
        if any(call.speaks and call.exchanges and call.exchanges[-1].reasoning for call in changed):
            self._show_reasoning()
        for row in filter(None, (*self._rows.values(), self._reasoning)):
            row.fill()

    def _add_rows(self) -> None:
        known = self._trace.calls
        start = len(self._rows)
        new = list(islice(known.values(), start, min(start + _ROWS_IN_A_PAINT, _MOST_ROWS)))
        for call in new:
            self._rows[call] = self._row(call)
        for parent_id in {call.parent_id for call in new}:
            if parent := known.get(parent_id or ""):
                self._rows[parent].adopt(self._rows_of(parent.children))
            else:
                self._roots.children = [row.widget for row in self._rows_of(self._trace.roots)]
        if (excess := len(known) - _MOST_ROWS) > 0:
            self._overflow.value = note(f"{count(excess, 'more call')} will be shown at the end.")

    def _row(self, call: CallRecord) -> _Row:
        row = _Row(self._kit, calls.title(call), lambda: calls.sections(call), self._can_open)
        row.show(calls.line(call), calls.preview(call))
        return row

    def _rows_of(self, siblings: list[CallRecord]) -> list[_Row]:
        return [self._rows[call] for call in siblings if call in self._rows]

    def _show_reasoning(self) -> None:
        if self._reasoning is None:
            trace = self._trace
            self._reasoning = _Row(self._kit, "Reasoning", lambda: reasoning(trace), self._can_open)
            self.widget.children += (self._reasoning.widget,)
        self._reasoning.show("")
