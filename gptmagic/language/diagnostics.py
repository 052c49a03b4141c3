"""Warnings about text that is valid GPTScript but is probably a mistake."""

import difflib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, takewhile

from gptmagic.language.directives import SPELLINGS, Value, find_directive
from gptmagic.language.document import Line, ToolDef
from gptmagic.language.parser import (
    Block,
    directive_of,
    parse,
    split_blocks,
    split_header,
    split_lines,
)
from gptmagic.language.program import SHARES, USES
from gptmagic.language.reference import Reference, parse_reference
from gptmagic.wording import suggestion

_KEY = re.compile(r"\s*([A-Za-z][A-Za-z _-]{1,24}):(?!//)")
_PLACEHOLDER = re.compile(r"\$\{([\w.-]+)\}")
_REFERENCE = r"\S*[^\s.?!:]( (from|as|with) .*[^.?!])?"
_VALUE_SHAPES = {
    Value.BOOLEAN: r"(?i)true|false",
    Value.INTEGER: r"\d+",
    Value.NUMBER: r"[\d.]+",
    Value.PARAMETER: r"\S+:.*",
    Value.PROSE: r"[A-Z].*",
}
_ALWAYS_GIVEN = frozenset({"input", "output", "chat", "continuation"})
# Fields of a request that people take for directives, and the flag that sets each.
_REQUEST_FIELDS = {
    "stop": """--request 'stop=["END"]'""",
    "seed": "--request seed=7",
    "topp": "--request top_p=0.9",
    "reasoning": "--reasoning low",
    "reasoningeffort": "--reasoning low",
}


@dataclass(frozen=True, order=True)
class ScriptWarning:
    line: int
    reason: str
    text: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}\n    {self.text.strip()[:200]}"


def find_warnings(text: str, *, is_library: bool = False) -> list[ScriptWarning]:
    """The warnings for `text`, by line. The tools of a library need not be used in it."""
    tools = {tool.line: tool for tool in parse(text).tools}
    names = {tool.name.lower() for tool in tools.values()}
    blocks = list(split_blocks(text))
    found: list[ScriptWarning] = []
    for block in blocks:
        if not block.is_text:
            found += _in_tool(block, tools.get(block.start, ToolDef()), names)
    found += _split_by_rules(blocks, tools, split_lines(text))
    if not is_library:
        found += _unused(blocks, tools)
    return sorted(found)


def _in_tool(block: Block, tool: ToolDef, names: set[str]) -> Iterator[ScriptWarning]:
    header, body = split_header(block.lines)
    for line in header:
        if not directive_of(line.text):
            key = line.text.partition(":")[0]
            advice = _flag_for(key) or _nearest_directive(key)
            advice = advice or " If it is part of the prompt, put === above it."
            yield ScriptWarning(
                line.number,
                f"{key!r} is not a directive, so this line is ignored.{advice}",
                line.text,
            )
    is_prompt = not tool.instructions.startswith("#!")
    prose = list(_outside_fences(body)) if is_prompt else []
    # `===` and `!!` are how an author says that the body really is meant as it stands.
    above = block.lines[: len(block.lines) - len(body)]
    is_marked = tool.instructions.startswith("!!") or any(
        line.text.strip().startswith("===") for line in above
    )
    if not is_marked:
        yield from _stray_directives(prose)
        yield from _missing_colon(prose[0], names) if prose else ()
    if is_prompt or not tool.instructions:
        yield from _undeclared([*(line for line in header if " with " in line.text), *prose], tool)


def _stray_directives(prose: list[Line]) -> Iterator[ScriptWarning]:
    opening = len(list(takewhile(lambda line: _KEY.match(line.text), prose)))
    for index, line in enumerate(prose):
        key = _KEY.match(line.text)
        if key and directive_of(line.text):
            reason = (
                "This is read as part of the prompt, which began above. Move it up to make it a "
                "directive, or put === before the prompt to keep it as text."
            )
            yield ScriptWarning(line.number, reason, line.text)
        elif key and index < opening and (flag := _flag_for(key[1])):
            reason = f"{key[1]!r} is not a directive, so this is read as part of the prompt.{flag}"
            yield ScriptWarning(line.number, reason, line.text)
        elif key and index == 0 and (nearest := _nearest_directive(key[1])):
            reason = f"{key[1]!r} is not a directive, so the prompt begins here.{nearest}"
            yield ScriptWarning(line.number, reason, line.text)


def _missing_colon(line: Line, names: set[str]) -> Iterator[ScriptWarning]:
    """Only if the rest reads as a value, since a prompt may start with "Name three rivers"."""
    words = line.text.replace("=", " ", 1).split()
    for size in (3, 2, 1):
        key, rest = " ".join(words[:size]), " ".join(words[size:])
        if directive := find_directive(key):
            items = map(str.strip, rest.split(",")) if directive.value is Value.LIST else [rest]
            shape = _VALUE_SHAPES.get(directive.value, _REFERENCE)
            if all(re.fullmatch(shape, item) or item.lower() in names - {""} for item in items):
                reason = f"This is read as the prompt. For a directive, write '{key}: {rest}'."
                yield ScriptWarning(line.number, reason, line.text)
            return


def _undeclared(lines: list[Line], tool: ToolDef) -> Iterator[ScriptWarning]:
    known = {name.lower() for name in tool.parameters} | _ALWAYS_GIVEN
    for line in lines:
        for name in _PLACEHOLDER.findall(line.text):
            if name.lower() not in known:
                known.add(name.lower())
                advice = suggestion(name, tool.parameters) or f" Add 'Param: {name}: what it is'."
                yield ScriptWarning(
                    line.number, f"Nothing declares ${{{name}}}.{advice}", line.text
                )


def _split_by_rules(
    blocks: list[Block], tools: dict[int, ToolDef], lines: list[str]
) -> Iterator[ScriptWarning]:
    ends = [block.start - 2 for block in blocks[1:]] + [len(lines)]
    for (before, block), end in zip(pairwise(blocks), ends[1:], strict=True):
        above, below = tools.get(before.start), tools.get(block.start)
        has_text = any(line.strip() for line in lines[block.start - 1 : end])
        if above and has_text and not block.is_text and not (below and below.name):
            reason = "A line of dashes ends the tool. For a Markdown rule, write *** instead."
            yield ScriptWarning(block.start - 1, reason, lines[block.start - 2])


def _unused(blocks: list[Block], tools: dict[int, ToolDef]) -> Iterator[ScriptWarning]:
    used = {
        name.lower()
        for tool in tools.values()
        for _, _, reference in references(tool)
        for name in (reference.source, reference.sub_tool)
    }
    entry = min(tools, default=0)
    for block in blocks:
        tool = tools.get(block.start)
        if tool and tool.name and tool.name.lower() not in used and block.start != entry:
            line = next(line for line in block.lines if tool.name in line.text)
            reason = f"Nothing uses {tool.name!r}. To offer it to the model, list it under Tools."
            yield ScriptWarning(line.number, reason, line.text)


def references(tool: ToolDef) -> Iterator[tuple[str, str, Reference]]:
    """Each well-formed reference, after its field and text. The loader reports the others."""
    for field in (*USES, *SHARES, "global_tools"):
        for text in getattr(tool, field):
            with suppress(ValueError):
                yield field, text, parse_reference(text)


def _outside_fences(lines: list[Line]) -> Iterator[Line]:
    is_fenced = False
    for line in lines:
        if line.text.lstrip().startswith(("```", "~~~")):
            is_fenced = not is_fenced
        elif line.text.strip() and not is_fenced:
            yield line


def _folded(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _flag_for(key: str) -> str:
    flag = _REQUEST_FIELDS.get(_folded(key))
    return f" To set it, use the option {flag}." if flag else ""


def _nearest_directive(key: str) -> str:
    nearest = difflib.get_close_matches(_folded(key), SPELLINGS, n=1, cutoff=0.75)
    return f" Did you mean {SPELLINGS[nearest[0]].label!r}?" if nearest else ""
