"""TeX as MathML, and as a line of plain HTML for a page whose sanitizer removes MathML."""

import html
import re
from xml.etree.ElementTree import Element

from gptmagic.wording import visible

_TEX_MACRO = re.compile(r"\\(?:def|(?:re)?new(?:command|environment)|DeclareMathOperator)")
# The converter does not know these, and browsers ignore its line breaks outside a table.
_TEX_LINES = re.compile(r"(\\(?:begin|end))\{(?:aligned|gathered|gather|multline|eqnarray)\*?\}")
_ATTRIBUTES = {
    *("accent", "columnalign", "display", "displaystyle", "fence", "form", "linethickness"),
    *("mathvariant", "maxsize", "minsize", "movablelimits", "notation", "scriptlevel", "stretchy"),
    "width",
}
_TOKENS = {"mi", "mn", "mo", "mtext"}
_GROUPS = {"math", "mrow", "mstyle"}
_SCRIPTS = {"msub": ["sub"], "msup": ["sup"], "msubsup": ["sub", "sup"]}
_SPACED = frozenset("=≠≈≡<>≤≥+-\N{MINUS SIGN}±\N{MULTIPLICATION SIGN}÷·∈→⇒")


class _NotLinearError(Exception):
    """The formula has a part, such as a matrix, that would be misread on one line."""


def typeset(tex: str, typed: str, *, is_block: bool) -> str:
    """`typed` is `tex` with its delimiters, which is what shows if the TeX cannot be read.

    A sanitizer keeps the text of MathML and drops its tags, so a third would read 13. The MathML
    is therefore hidden, unless our styles find it whole.
    """
    from latex2mathml.converter import convert_to_element

    if _TEX_MACRO.search(tex):  # one can expand without end
        return _escape(typed)
    tex = _TEX_LINES.sub(r"\1{align*}", tex)
    if "\\\\" in tex and "\\begin" not in tex:
        tex = rf"\begin{{matrix}}{tex}\end{{matrix}}"
    display = "block" if is_block else "inline"
    try:
        formula = convert_to_element(tex, display=display)
        parts = "".join(map(_mathml, formula))
    except Exception:  # the library's errors have no common class
        return _escape(typed)
    try:
        plain = _linear(formula).strip()
    except (_NotLinearError, RecursionError):
        plain = f"<code>{_escape(tex.strip())}</code>"
    source = f'<annotation encoding="application/x-tex">{_escape(typed)}</annotation>'
    maths = f'<math display="{display}"><semantics>{parts}{source}</semantics></math>'
    layout = ' style="display:block"' * is_block
    return f'<span class="gm-maths" hidden="hidden">{maths}</span><span{layout}>{plain}</span>'


def _escape(text: str) -> str:
    return html.escape(visible(text), quote=False)


def _text(node: Element) -> str:
    return _escape(html.unescape(node.text or ""))


def _mathml(node: Element) -> str:
    kept = (f' {k}="{html.escape(v)}"' for k, v in node.items() if k in _ATTRIBUTES)
    return f"<{node.tag}{''.join(kept)}>{_text(node)}{''.join(map(_mathml, node))}</{node.tag}>"


def _linear(node: Element) -> str:
    match node.tag, list(node):
        case tag, [] if tag in _TOKENS:
            is_word = tag != "mtext" and len(text := _text(node)) > 1 and text.isalpha()
            return _text(node) + " " * is_word  # as in sin x
        case "mspace", []:
            return " "
        case tag, parts if tag in _GROUPS:
            return "".join(_among(parts, at) for at in range(len(parts)))
        case "mfrac", [above, below] if "linethickness" not in node.attrib:
            return f"{_operand(above)}/{_operand(below)}"
        case "msqrt", [radicand]:
            return f"√{_operand(radicand)}"
        case tag, [base, *scripts] if len(scripts) == len(_SCRIPTS.get(tag, ())) > 0:
            pairs = zip(_SCRIPTS[tag], map(_linear, scripts), strict=True)
            return _operand(base) + "".join(f"<{n}>{script}</{n}>" for n, script in pairs)
    raise _NotLinearError


def _among(parts: list[Element], at: int) -> str:
    """One of several parts. A fraction or root needs brackets beside a factor, or after ÷."""
    part, text = _unwrapped(parts[at]), _linear(parts[at])
    if _is_spaced(part) and at and not _is_spaced(parts[at - 1]):
        return f" {text} "
    neighbours = parts[max(at - 1, 0) : at] + parts[at + 1 : at + 2]
    is_open_ended = part.tag == "mfrac" or (part.tag == "msqrt" and at + 1 < len(parts))
    is_divisor = at > 0 and _text(parts[at - 1]) == "÷"
    is_ambiguous = is_divisor or not all(map(_is_spaced, neighbours))
    return f"({text})" if is_open_ended and is_ambiguous else text


def _is_spaced(node: Element) -> bool:
    return html.unescape(node.text or "") in _SPACED


def _operand(node: Element) -> str:
    text = _linear(node).strip()
    return text if _unwrapped(node).tag in _TOKENS - {"mtext"} else f"({text})"


def _unwrapped(node: Element) -> Element:
    return _unwrapped(node[0]) if node.tag in _GROUPS and len(node) == 1 else node
