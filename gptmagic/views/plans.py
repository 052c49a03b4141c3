"""A plan: its words, its program with the line that it has reached, and its console."""

from gptmagic.engine.trace import CallRecord
from gptmagic.views.blocks import labelled, text_block
from gptmagic.views.calls import SIGNS
from gptmagic.views.markup import element, highlighted_lines, markdown

_RUNNING_SIGN = "▶"
_CONSOLE_WHILE_RUNNING = 20


def listing(words: str, code: str, marked_line: int = 0, sign: str = "") -> str:
    """The `words` above the numbered `code`. `sign` stands beside the marked line."""
    lines = highlighted_lines(code, "typescript")
    first = len(code) - len(code.lstrip("\n")) + 1
    width, rows = len(str(len(lines))), []
    for number, line in enumerate(lines[first - 1 :], first):
        is_marked = number == marked_line
        margin = element("span", f"{sign if is_marked else ' '} {number:>{width}}  ", "gm-margin")
        row = margin + element("span", f"{line}\n")
        rows.append(element("span", row, "gm-code gm-here" if is_marked else "gm-code"))
    program = element("pre", element("code", "".join(rows)), "gm-listing") if code else ""
    return element("div", markdown(words), "gm-prose") + program


def panel(call: CallRecord) -> str:
    sign = SIGNS[call.state] if call.has_ended else _RUNNING_SIGN
    html = listing(call.plan, call.code, 0 if call.has_succeeded else call.line, sign)
    return element("div", html, "gm-plan")


def console(call: CallRecord) -> str:
    printed = call.stdout if call.has_ended else call.stdout[-_CONSOLE_WHILE_RUNNING:]
    return element("div", labelled("Console", text_block("".join(printed))), "gm-plan")
