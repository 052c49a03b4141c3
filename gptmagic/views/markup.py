"""Turns text that nobody has vetted into HTML that can neither run code nor fetch anything."""

import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments import token
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from gptmagic.views.maths import typeset
from gptmagic.wording import visible

_LONGEST_HIGHLIGHTED = 50_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_INLINE_IMAGE = re.compile(rf"data:(?:{'|'.join(_IMAGE_TYPES)});base64,[A-Za-z0-9+/=\s]+")
_WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_ATTRIBUTES = {
    "a": {"href", "title"},
    "img": {"src", "alt"},
    "ol": {"start"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
}
# A single $ follows Pandoc's rule, so that "$5 and $7" stays money.
_MATHS = re.compile(
    r"\\\[(?P<display>.{1,4000}?)\\\]|\$\$(?P<dollars>[^$`]{1,4000})\$\$|\\\((.{1,1000}?)\\\)"
    r"|(?<![\w$])\$(?!\s)([^$`\n]{1,1000})(?<![\s\\])\$(?![\w$({])",
    re.DOTALL,
)
# Stands for a bar within maths while a table's cells are split. The parser lets no text hold it.
_BAR = "\0"
_CELL_END = re.compile(r"(?<!\\)\|")
_TABLE_RULE = re.compile(r"[-:|][-:|\s]+")
_CODE_OR_MATHS = re.compile(rf"`[^`\n]*`|{_MATHS.pattern}")
_TOKEN_CLASSES = {
    token.Comment: "gm-c",
    token.Keyword: "gm-k",
    token.Operator.Word: "gm-k",
    token.String: "gm-s",
    token.Number: "gm-n",
    token.Name.Builtin: "gm-f",
    token.Name.Class: "gm-f",
    token.Name.Function: "gm-f",
    token.Name.Tag: "gm-f",
    token.Generic.Inserted: "gm-ins",
    token.Generic.Deleted: "gm-del",
    token.Generic.Subheading: "gm-c",
}


def escape(text: str) -> str:
    """`text` as the content of an element, with its disguising characters spelled out."""
    return html.escape(visible(text), quote=False)


def element(name: str, content: str, css: str = "") -> str:
    """An element around the HTML `content`, or nothing if there is no content."""
    attribute = f' class="{css}"' if css else ""
    return f"<{name}{attribute}>{content}</{name}>" if content else ""


def highlighted_lines(code: str, language: str) -> list[str]:
    """The HTML of each line of `code`, for a listing that numbers or marks its lines."""
    lines = [""]
    for css, text in _tokens(visible(code), language):
        first, *rest = (element("span", p, css) if css else p for p in escape(text).split("\n"))
        lines[-1] += first
        lines += rest
    return lines


def code_block(code: str, language: str = "") -> str:
    """`code` as a block, highlighted if Pygments knows the `language`."""
    return element("pre", element("code", "\n".join(highlighted_lines(code, language))))


def console_text(text: str) -> str:
    """What a terminal would leave of `text`: no colour codes, and no overwritten lines."""
    lines = _COLOUR_CODE.sub("", text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def markdown(text: str) -> str:
    """Markdown as HTML. Any HTML in it stays text, and a remote image becomes a link."""
    rendered: str = _MARKDOWN.render(visible(text))
    return rendered.strip()


def markdown_blocks(text: str) -> list[Token]:
    """The tokens that open the outermost blocks of `text`."""
    return [block for block in _MARKDOWN.parse(text) if block.level == 0 and block.map]


def image(url: str, description: str = "An image") -> str:
    """The image in a `data:` URL. Any other URL gives nothing."""
    if not _INLINE_IMAGE.fullmatch(url):
        return ""
    return f'<img src="{url}" alt="{html.escape(visible(description))}">'


def picture(bundle: Mapping[str, str]) -> str:
    """The image in a MIME bundle, if it has one."""
    kind = next((kind for kind in _IMAGE_TYPES if kind in bundle), None)
    return image(f"data:{kind};base64,{bundle[kind]}", "A figure") if kind else ""


def rich_output(bundle: Mapping[str, str]) -> str:
    """The richest form of a MIME bundle that is safe to show."""
    return (
        picture(bundle)
        or _sanitized(bundle.get("text/html", "")).strip()
        or markdown(bundle.get("text/markdown", ""))
        or code_block(bundle.get("text/plain", ""))
    )


def _sanitized(untrusted: str) -> str:
    return nh3.clean(
        untrusted.encode(errors="replace").decode(),
        attributes=_ATTRIBUTES,
        attribute_filter=_safe_attribute,
        url_schemes={"http", "https", "mailto", "data"},
    )


def _safe_attribute(_tag: str, name: str, value: str) -> str | None:
    if name == "src":
        return value if _INLINE_IMAGE.fullmatch(value) else None
    return value if name != "href" or _WEB_LINK.match(value) else None


def _tokens(code: str, language: str) -> list[tuple[str, str]]:
    """Pieces of `code` with their CSS classes. Joined, they are always exactly `code`."""
    if not language or len(code) > _LONGEST_HIGHLIGHTED:
        return [("", code)]
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return [("", code)]
    pieces = [(_token_class(kind), text) for kind, text in lexer.get_tokens(f"{code}\n") if text]
    css, last = pieces.pop()
    pieces.append((css, last.removesuffix("\n")))
    return pieces if "".join(text for _, text in pieces) == code else [("", code)]


def _token_class(kind: Any) -> str:
    return next((css for family, css in _TOKEN_CLASSES.items() if kind in family), "")


def _render_code(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    language = tokens[index].info.strip().partition(" ")[0]
    return code_block(tokens[index].content.removesuffix("\n"), language) + "\n"


def _render_link(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return _anchor(str(tokens[index].attrs["href"]))


def _render_image(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    url, description = str(tokens[index].attrs["src"]), tokens[index].content
    return image(url, description) or f"{_anchor(url)}Image: {escape(description or url)}</a>"


def _anchor(url: str) -> str:
    if not _WEB_LINK.match(url):
        return "<a>"
    return f'<a href="{html.escape(url)}" target="_blank" rel="noopener noreferrer">'


def _inline_maths(state: StateInline, silent: bool) -> bool:
    if not (found := _MATHS.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("maths", "", 0).meta["found"] = found
    state.pos = found.end()
    return True


def _block_maths(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """Maths on lines of its own, where a line such as `=` or `- b` is not Markdown."""
    if not state.src.startswith(("\\[", "$$"), state.bMarks[first] + state.tShift[first]):
        return False
    last = next((n for n in range(first, min(end, first + 100)) if state.isEmpty(n)), first + 100)
    text = state.getLines(first, min(last, end), state.blkIndent, False).lstrip()
    if not (found := _MATHS.match(text)) or text[found.end() :].partition("\n")[0].strip():
        return False
    if not silent:
        state.line = first + found[0].count("\n") + 1
        block = state.push("maths", "", 0)
        block.map, block.meta["found"] = [first, state.line], found
    return True


def _render_maths(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    found = tokens[index].meta["found"]
    return typeset(found[found.lastindex], found[0], is_block=bool(found.lastgroup))


def _table(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """A table in which a bar within maths or code, as in `$|x|$`, does not end a cell."""
    if first + 1 >= end or not _TABLE_RULE.fullmatch(rule := _line(state, first + 1)):
        return False
    columns, heading = _columns(rule), _line(state, first)
    if "|" not in heading or _columns(_guarded(heading, columns)) != columns:
        return table(state, first, end, silent)
    last = next((n for n in range(first + 1, end) if state.isEmpty(n)), end)
    source, known = state.src, len(state.tokens)
    start, stop = state.bMarks[first], state.eMarks[last - 1]
    rows = (_guarded(row, columns) for row in source[start:stop].split("\n"))
    state.src = source[:start] + "\n".join(rows) + source[stop:]
    try:
        return table(state, first, end, silent)
    finally:
        state.src = source
        for cell in state.tokens[known:]:
            cell.content = cell.content.replace(_BAR, "|")


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _columns(row: str) -> int:
    return len(_CELL_END.findall(row.strip().removeprefix("|").removesuffix("|"))) + 1


def _guarded(row: str, columns: int) -> str:
    """A row with no cell too many stays as it is, since `|5$|6$|` holds no maths."""
    if _columns(row.lstrip("> ")) <= columns:
        return row
    return _CODE_OR_MATHS.sub(lambda found: _CELL_END.sub(_BAR, found[0]), row)


_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True, "maxNesting": 20})
_MARKDOWN.inline.ruler.before("escape", "maths", _inline_maths)
_MARKDOWN.block.ruler.before("fence", "maths", _block_maths, {"alt": ["paragraph"]})
_MARKDOWN.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
_MARKDOWN.add_render_rule("maths", _render_maths)
_MARKDOWN.add_render_rule("fence", _render_code)
_MARKDOWN.add_render_rule("link_open", _render_link)
_MARKDOWN.add_render_rule("image", _render_image)
