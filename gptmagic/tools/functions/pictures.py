"""Images among a function's results, and the figures that it plots."""

import io
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from gptmagic.errors import ToolError
from gptmagic.runtime.attachments import MEDIA_TYPES, PDF, Attachment
from gptmagic.runtime.images import encode
from gptmagic.runtime.tables import is_instance
from gptmagic.runtime.values import IMAGE
from gptmagic.tools.functions.output import CallOutput

_MOST_FOR_A_MODEL = 8


class Pictures:
    """The pictures of one call, and its PDFs if `with_pdfs`. Make it just before the code runs."""

    def __init__(self, *, with_pdfs: bool) -> None:
        self._with_pdfs = with_pdfs
        self.returned: list[Mapping[str, str]] = []
        self._figures: list[Any] = []
        self._was_stale = {figure: figure.stale for figure in _open_figures()}

    def take(self, value: Any) -> str:
        """Keep a picture, or a part of one such as axes, and give the text that stands for it."""
        is_plot = is_instance(value, "matplotlib.artist", "Artist")
        if is_plot or is_instance(value, "seaborn", "FacetGrid", "PairGrid", "JointGrid"):
            if figure := value.figure:
                self._figures.append(figure.figure)  # a subfigure's is the whole figure
            return IMAGE if figure else ""
        bundle = _bundle(value)
        if not bundle or (PDF in bundle and not self._with_pdfs):
            return ""
        self.returned.append(bundle)
        return "[PDF]" if PDF in bundle else IMAGE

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
        if CallOutput.screen and is_new and pyplot and "inline" in pyplot.get_backend():
            pyplot.close(figure)  # as the end of a cell does, which would show it again
        return _bundle(buffer)


def data_url(value: Any) -> str:
    """The URL of an image, a figure, or the bytes of an image or a PDF. Nothing else has one."""
    if is_instance(value, "PIL.Image", "Image"):
        value = _encoded(value, keeps_jpeg=True)
    pictures = Pictures(with_pdfs=True)
    return image_lines(pictures.render())[-1] if pictures.take(value) else ""


def image_lines(displays: Iterable[Mapping[str, str]]) -> list[str]:
    """The lines that end a result, to show a model the images and PDFs among `displays`."""
    lines = []
    for bundle in displays:
        if kind := next((kind for kind in MEDIA_TYPES if kind in bundle), None):
            lines.append(f"data:{kind};base64,{''.join(bundle[kind].split())}")
    if len(lines) > _MOST_FOR_A_MODEL:
        note = f"[These are the last {_MOST_FOR_A_MODEL} of {len(lines)} images.]"
        return [note, *lines[-_MOST_FOR_A_MODEL:]]
    return lines


def _open_figures() -> list[Any]:
    # Asking pyplot for each figure by number would change which one is current.
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return [m.canvas.figure for m in helpers.Gcf.get_all_fig_managers()] if helpers else []


def _encoded(image: Any, *, keeps_jpeg: bool = False) -> bytes:
    try:
        return encode(image, keeps_jpeg=keeps_jpeg)
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise ToolError(
            f"An image's pixels cannot be read ({error!r}). "
            "If its file was closed, call its load() while the file is open."
        ) from None


def _bundle(value: Any) -> dict[str, str]:
    if is_instance(value, "PIL.Image", "Image"):
        value = _encoded(value)
    if isinstance(value, io.BytesIO | bytes | bytearray):
        content = value.getvalue() if isinstance(value, io.BytesIO) else bytes(value)
        attachment = Attachment.of(content)
        return {attachment.media_type: attachment.data} if attachment else {}
    for kind in ("png", "jpeg"):
        method = getattr(type(value), f"_repr_{kind}_", None)
        data = method(value) if method else None
        if isinstance(data, tuple):  # the image and its metadata
            data = data[0]
        if bundle := {f"image/{kind}": data} if isinstance(data, str) else data and _bundle(data):
            return bundle
    return {}
