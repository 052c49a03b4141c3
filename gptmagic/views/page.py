"""Wraps HTML in gptmagic's styles, as one output of a cell."""

import re
from functools import cache
from importlib.resources import files

from gptmagic.views.markup import element

# The last two keep MathJax from reading a model's dollar signs, and its `\href`, as TeX.
ROOT_CLASSES = "gm mathjax_ignore tex2jax_ignore"
_CLASS_ATTRIBUTE = re.compile(r'class="([^"]*)"')
_RULE = re.compile(r"([^{}]+)\{[^{}]*\}")
_OWN_CLASS = re.compile(r"\.(gm-[\w-]+)")


def bundle(html: str, text: str) -> dict[str, str]:
    """A MIME bundle of the trusted `html`, which carries its own styles, and of plain `text`."""
    if not html:
        return {"text/plain": text}
    content = element("div", html, ROOT_CLASSES)
    return {"text/html": f"<style>{_rules_for(content)}</style>\n{content}", "text/plain": text}


@cache
def stylesheet(name: str) -> str:
    """The CSS file at this path below the notebook package, without its comments and layout."""
    css = files("gptmagic.notebook").joinpath(name).read_text("utf-8")
    css = " ".join(re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL).split())
    return re.sub(r" ?([{};,>]) ?|(:) ", r"\1\2", css).replace(";}", "}")


def _rules_for(html: str) -> str:
    """Every output is saved with its styles, so it gets only those whose classes it uses."""
    used = set(" ".join(_CLASS_ATTRIBUTE.findall(html)).split())
    rules = _RULE.finditer(stylesheet("../views/view.css"))
    return "".join(rule[0] for rule in rules if used.issuperset(_OWN_CLASS.findall(rule[1])))
