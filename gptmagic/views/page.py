"""Wraps HTML in gptmagic's styles, as one output of a cell."""

from pathlib import Path

from gptmagic.views.markup import element

STYLES = Path(__file__).with_name("view.css").read_text("utf-8")
# The last two keep MathJax from reading a model's dollar signs, and its `\href`, as TeX.
_ROOT_CLASSES = "gm mathjax_ignore tex2jax_ignore"


def bundle(html: str, text: str) -> dict[str, str]:
    """A MIME bundle of the trusted `html`, which carries its own styles, and of plain `text`."""
    if not html:
        return {"text/plain": text}
    styled = f"<style>{STYLES}</style>\n{element('div', html, _ROOT_CLASSES)}"
    return {"text/html": styled, "text/plain": text}
