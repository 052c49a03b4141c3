"""The widget of `batch.review`: one page of rows, and the keys that decide on them."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from gptmagic.errors import GPTScriptError
from gptmagic.notebook.widget.output import CellOutput
from gptmagic.runtime.masking import masked
from gptmagic.sdk.review import Review
from gptmagic.views import controls
from gptmagic.views import review as view
from gptmagic.views.blocks import note
from gptmagic.views.controls import BODY, place
from gptmagic.views.markup import element, escape

if TYPE_CHECKING:
    from gptmagic.notebook.widget.surface import Surface

_ROWS, _PAGES = "rows", "pages"


def show_table(review: Review, output: CellOutput) -> None:
    _Table(review, output.surface)
    output.show_widget_below(view.as_lines(review))


class _Table:
    """The rows keep their order while it is open, so that none moves under the user's hands."""

    def __init__(self, review: Review, surface: "Surface") -> None:
        self._review = review
        self._surface = surface
        self._first = 0
        self._problems: dict[int, str] = {}
        with surface.lock:
            surface.on(_PAGES, self._turn_page)
            surface.put(
                BODY, _ROWS, view.STYLES + note(view.keys(review)) + place(_ROWS, "gm-items")
            )
            self._paint()

    @property
    def _page(self) -> list[int]:
        return self._review.order[self._first : self._first + view.PAGE]

    def _paint(self) -> None:
        review, surface, rows = self._review, self._surface, {}
        for position in self._page:
            surface.on(target := f"row{position}", partial(self._decide, position))
            rows[target] = view.row(target, review, position, self._problems.get(position, ""))
        surface.fill(_ROWS, rows)
        shown = f"Lines {self._first + 1:,} to {self._first + len(rows):,}. {view.status(review)}"
        buttons = [controls.button(to, to, "gm-small") for to in ("Previous", "Next")]
        strip = element("small", escape(shown)) + "".join(buttons * (len(review.order) > view.PAGE))
        surface.put(BODY, _PAGES, controls.form(_PAGES, strip, "gm-strip gm-pages"))

    def _decide(self, position: int, action: str, values: Mapping[str, str]) -> None:
        review = self._review
        self._problems.pop(position, None)
        cells: Mapping[str, object] = values
        if action != view.ACCEPT:
            label = view.labels_of(review)[int(action) - 1]
            cells = dict.fromkeys(review.corrections.columns.types, label)
        try:
            review.decide(position, cells)
        except GPTScriptError as error:
            self._problems[position] = f"Not saved. {masked(str(error))}"
        if self._page[-1:] == [position] and self._problems.keys().isdisjoint(self._page):
            self._turn_page("Next", {})
        self._paint()

    def _turn_page(self, action: str, _: Mapping[str, str]) -> None:
        first = self._first + (view.PAGE if action == "Next" else -view.PAGE)
        if 0 <= first < len(self._review.order):
            self._first = first
            self._paint()
