"""From GPTScript text to a `Document`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from gptmagic.errors import ScriptError
from gptmagic.language.directives import Directive, Value, find_directive
from gptmagic.language.document import Document, Line, TextBlock, ToolDef

SEPARATOR = re.compile(r"\s*-{3,}\s*")
_END_OF_HEADER = re.compile(r"\s*={3,}\s*")
_TEXT_HEADING = re.compile(r"![\w:*.-][ -.:\w]*\s*")
_INTERPRETER_LINE = re.compile(r"#!\s*(?:(?:/usr)?/bin/env\s+gptscript|\S*/gptscript|gptscript)\b")
_SKIPPED_KEY = re.compile(r"[a-z]+:(?!//)")
_BOOLEANS = {"true": True, "t": True, "false": False}
# A block with none of these, such as one of comments, defines no tool.
_SUBSTANCE = frozenset(
    {"instructions", "name", "chat", "tools", "agents", "global_tools", "global_model_name"}
    | {"context", "export", "export_context", "export_credentials"}
    | {"export_input_filters", "export_output_filters"}
)


@dataclass(frozen=True)
class Block:
    """The lines between two separators. `start` is the number of the first."""

    start: int
    lines: list[Line]
    is_text: bool


def parse(text: str, source: str = "") -> Document:
    """Parse `text`. A mistake raises `ScriptError`, which names `source` and the line."""
    blocks = [_read_block(block, source) for block in split_blocks(text, source)]
    document = Document([block for block in blocks if block is not None])
    if len(document.tools) == len(document.blocks):
        return document
    return Document([_with_metadata(block, document) for block in document])


def split_blocks(text: str, source: str = "") -> Iterator[Block]:
    start, is_text, is_open = 1, False, False
    lines: list[Line] = []
    for line in _lines(text, source):
        if line.text == "---" or (not is_text and SEPARATOR.fullmatch(line.text)):
            yield Block(start, lines, is_text)
            start, lines, is_text, is_open = line.number + 1, [], False, False
        elif is_open or not _is_filler(line):
            is_text = is_text if is_open else bool(_TEXT_HEADING.fullmatch(line.text))
            is_open = True
            lines.append(line)
    yield Block(start, lines, is_text)


def split_header(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """A tool's `Key: value` lines, each joined with its continuations, and its body."""
    header: list[Line] = []
    index = 0
    while index < len(lines):
        line = lines[index]
        if _END_OF_HEADER.fullmatch(line.text):
            return header, lines[index + 1 :]
        directive = directive_of(line.text)
        if not (directive or _is_filler(line) or _SKIPPED_KEY.match(line.text)):
            break
        end = index + 1
        if directive and directive.value.continues:
            while end < len(lines) and lines[end].text[:1].isspace():
                end += 1
        if not _is_filler(line):
            parts = [line.text.rstrip(), *(more.text for more in lines[index + 1 : end])]
            header.append(Line(line.number, " ".join(parts)))
        index = end
    return header, lines[index:]


def first_remark(text: str) -> Line | None:
    """The first line that parsing leaves out: a comment, or a key that is no directive."""
    kept: set[int] = set()
    for block in split_blocks(text):
        body = block.lines if block.is_text else split_header(block.lines)[1]
        kept.update(line.number for line in body)
    lines = (Line(*pair) for pair in enumerate(split_lines(text), start=1) if pair[0] not in kept)
    remarks = (line for line in lines if line.text[:1] == "#" or _SKIPPED_KEY.match(line.text))
    return next((line for line in remarks if not directive_of(line.text)), None)


def find_line(tool: ToolDef, field: str, value: str) -> Line | None:
    """The line of the tool's header that gives `value` to `field`."""
    fields = (field, "global_tools") if field == "tools" else (field,)
    lines, directive = [], None
    for line in tool.header:
        if opened := directive_of(line.text):
            directive = opened
        if directive and directive.field in fields:
            text = line.text.partition(":")[2] if opened else line.text
            if value in map(str.strip, [text, *text.split(",")]):
                return line
            lines.append(line)
    return lines[0] if lines else None


def directive_of(line: str) -> Directive | None:
    key, colon, _ = line.partition(":")
    return find_directive(key) if colon else None


def starts_body(line: str) -> bool:
    """Whether `line` is read as a body's first line wherever a header may end."""
    _, body = split_header([Line(1, line)])
    return bool(body) and not (_TEXT_HEADING.fullmatch(line) or _INTERPRETER_LINE.match(line))


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this leaves Unicode's other separators within their lines."""
    return re.split(r"\r\n?|\n", text)


def _lines(text: str, source: str) -> Iterator[Line]:
    lines = split_lines(text.lstrip("\ufeff"))
    if not lines[-1]:
        lines.pop()
    first = next((index for index, line in enumerate(lines) if line.strip()), None)
    if first is not None and _INTERPRETER_LINE.match(lines[first]):
        lines[first] = ""
    for number, line in enumerate(lines, start=1):
        if "\0" in line:
            raise ScriptError("This is not text. Save the file as UTF-8.", number, source=source)
        yield Line(number, line)


def _is_filler(line: Line) -> bool:
    is_comment = line.text.startswith("#") and not line.text.startswith("#!")
    return is_comment or not line.text.strip()


def _read_block(block: Block, source: str) -> ToolDef | TextBlock | None:
    if block.is_text:
        return TextBlock("".join(f"{line.text}\n" for line in block.lines))
    header, body = split_header(block.lines)
    values: dict[str, Any] = {"instructions": "\n".join(line.text for line in body).strip()}
    for line in header:
        if directive := directive_of(line.text):
            try:
                _assign(values, directive, line.text.partition(":")[2].strip())
            except ValueError as error:
                raise ScriptError(str(error), line.number, line.text, source) from None
    if not any(values.get(name) for name in _SUBSTANCE):
        return None
    written = block.lines[: len(block.lines) - len(body)]
    return ToolDef(**values, line=block.start, header=tuple(written))


def _assign(values: dict[str, Any], directive: Directive, text: str) -> None:
    name = directive.field
    match directive.value:
        case Value.LIST:
            values.setdefault(name, []).extend(filter(None, map(str.strip, text.split(","))))
        case Value.ITEM:
            values.setdefault(name, []).extend([text] if text else [])
        case Value.PARAMETER:
            parameter, colon, description = map(str.strip, text.partition(":"))
            if not (parameter and colon):
                raise ValueError(f"Write a parameter as 'name: description', not {text!r}.")
            schema = values.setdefault(name, {"type": "object", "properties": {}})
            schema["properties"][parameter] = {"type": "string", "description": description}
        case Value.METADATA:
            key, _, value = map(str.strip, text.partition(":"))
            values.setdefault(name, {})[key] = value
        case Value.PRESENCE:
            values[name] = True
        case Value.BOOLEAN:
            if text.lower() not in _BOOLEANS:
                raise ValueError(f"{directive.label} must be true or false, not {text!r}.")
            values[name] = _BOOLEANS[text.lower()]
        case Value.INTEGER | Value.NUMBER:
            values[name] = _number(directive, text)
        case Value.WORD | Value.PROSE:
            values[name] = text.lower() if name == "type" else text


def _number(directive: Directive, text: str) -> float:
    whole = directive.value is Value.INTEGER
    try:
        if math.isfinite(float(text)):
            return int(text) if whole else float(text)
    except ValueError:
        pass
    example = "a whole number such as 500" if whole else "a number such as 0.7"
    raise ValueError(f"{directive.label} must be {example}, not {text!r}.")


def _with_metadata(block: ToolDef | TextBlock, document: Document) -> ToolDef | TextBlock:
    if isinstance(block, TextBlock):
        return block
    return replace(block, metadata=block.metadata | document.metadata_for(block.name))
