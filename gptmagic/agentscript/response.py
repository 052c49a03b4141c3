"""Finding the plan and the program in a model's reply."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from gptmagic.agentscript.parser import parse_script
from gptmagic.errors import ModelError, ScriptError

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_OPENING = re.compile(r"(?<![`~])(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>[\w+-]*)[^`\n]*\n")
_ONE_LINE = re.compile(r"```(?:(?:js|ts|javascript|typescript|agentscript) )?([^\n]+?)```")
_PROGRAM_LANGUAGES = {"agentscript", "javascript", "js", "jsx", "ts", "tsx", "typescript"}


class CodeResponse(NamedTuple):
    """A model's plan in words, and its program."""

    plan: str
    code: str


class _Fenced(NamedTuple):
    start: int
    language: str
    code: str


def parse_code_response(response: str) -> CodeResponse:
    """Split a reply into its program and the words before it.

    The program is the first fenced block marked as JavaScript or the like, or else the first
    block of any language. Raises ModelError if there is none.
    """
    reply = _THINKING.sub("", re.sub(r"\r\n?", "\n", response))
    blocks = [block for block in _fenced_blocks(reply) if block.code]
    if not blocks and (inline := _ONE_LINE.search(reply)):
        blocks = [_Fenced(inline.start(), "", inline[1].strip())]
    if not blocks:
        raise ModelError("No code found in the reply: the program must be in a ``` fenced block.")
    marked = [block for block in blocks if block.language in _PROGRAM_LANGUAGES] or blocks[:1]
    program = next((block for block in marked if not _only_declares(block.code)), marked[0])
    return CodeResponse(reply[: program.start].strip(), program.code)


def _only_declares(code: str) -> bool:
    """Whether `code` only repeats declarations, as some models do before the program."""
    try:
        return not parse_script(code).ast
    except ScriptError:
        return False


def _fenced_blocks(reply: str) -> Iterator[_Fenced]:
    position = 0
    while opening := _OPENING.search(reply, position):
        line_start = reply.rfind("\n", 0, opening.start()) + 1
        if opening["fence"] in reply[line_start : opening.start()]:
            position = opening.end()  # This fence closes a block that is all on one line.
            continue
        fence = opening["fence"]
        closing = re.compile(rf"^[ \t]*{fence}+|{fence}[ \t]*$", re.MULTILINE)
        closed = closing.search(reply, opening.end())
        end, position = closed.span() if closed else (len(reply), len(reply))
        code = textwrap.dedent(reply[opening.end() : end]).strip()
        yield _Fenced(opening.start(), opening["language"].lower(), code)
