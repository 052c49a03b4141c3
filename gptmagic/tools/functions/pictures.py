"""Images among a function's results, and the figures that it plots."""

import base64
import io
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from gptmagic.runtime.tables import is_instance
from gptmagic.tools.functions.output import Output

_SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}
_MOST_FOR_A_MODEL = 8


class Pictures:
    """The pictures of one call. Make it just before the function runs."""

    def __init__(self) -> None:
        self.returned: list[Mapping[str, str]] = []
        self._figures: list[Any] = []
        self._was_stale = {figure: figure.stale for figure in _open_figures()}

    def take(self, value: Any) -> bool:
        """Keep `value` if it is a picture, or a part of one such as matplotlib's axes."""
        is_plot = is_instance(value, "matplotlib.artist", "Artist")
        if is_plot or is_instance(value, "seaborn", "FacetGrid", "PairGrid", "JointGrid"):
            if figure := value.figure:
                self._figures.append(figure.figure)  # a subfigure's is the whole figure
            return bool(figure)
        if bundle := _image(value):
            self.returned.append(bundle)
        return bool(bundle)

    def render(self) -> list[Mapping[str, str]]:
        """What was returned, and each figure that was opened or drawn on."""
        plotted = [
            figure
            for figure in _open_figures()
            if figure not in self._was_stale or figure.stale > self._was_stale[figure]
        ]
        figures = dict.fromkeys([*(figure for figure in plotted if figure.axes), *self._figures])
        return [*map(self._render, figures), *self.returned]

    def _render(self, figure: Any) -> Mapping[str, str]:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", bbox_inches="tight", dpi=100)
        figure.stale = False  # so that the next call can tell whether it drew on it
        pyplot = sys.modules.get("matplotlib.pyplot")
        is_new = figure not in self._was_stale
        if Output.screen and is_new and pyplot and "inline" in pyplot.get_backend():
            pyplot.close(figure)  # as the end of a cell does, which would show it again
        return _image(buffer.getvalue())


def image_lines(displays: Iterable[Mapping[str, str]]) -> list[str]:
    """The lines that end a result, to show a model the images among `displays`."""
    lines = []
    for bundle in displays:
        if kind := next((kind for kind in _SIGNATURES if kind in bundle), None):
            lines.append(f"data:{kind};base64,{''.join(bundle[kind].split())}")
    if len(lines) > _MOST_FOR_A_MODEL:
        note = f"[These are the last {_MOST_FOR_A_MODEL} of {len(lines)} images.]"
        return [note, *lines[-_MOST_FOR_A_MODEL:]]
    return lines


def _open_figures() -> list[Any]:
    # Asking pyplot for each figure by number would change which one is current.
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return [m.canvas.figure for m in helpers.Gcf.get_all_fig_managers()] if helpers else []


def _image(value: object) -> dict[str, str]:
    for kind, signature in _SIGNATURES.items():
        method = getattr(type(value), f"_repr_{kind.removeprefix('image/')}_", None)
        data = method(value) if method else value
        if method and isinstance(data, tuple):  # the image and its metadata
            data = data[0]
        if isinstance(data, bytes) and data.startswith(signature):
            return {kind: base64.b64encode(data).decode()}
        if method and isinstance(data, str):
            return {kind: data}
    return {}
