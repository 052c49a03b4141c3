"""From a `Document` back to text, or to the JSON of `gptscript parse`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gptmagic.errors import ScriptError
from gptmagic.language.directives import DIRECTIVES, Directive, Value
from gptmagic.language.document import Document, TextBlock, ToolDef
from gptmagic.language.parser import SEPARATOR, split_lines, starts_body

_BLANK = ToolDef()


def print_document(document: Document) -> str:
    """Text that parses back to `document`."""
    parts: list[str] = []
    for block in document:
        if isinstance(block, TextBlock):
            parts.append(block.text.removesuffix("\n") + "\n")
            continue
        given = document.metadata_for(block.name)
        own = {key: value for key, value in block.metadata.items() if key not in given}
        inline = {key: value for key, value in own.items() if "\n" not in value}
        parts.append(print_tool(replace(block, metadata=inline)) + "\n")
        parts += [f"!metadata:{block.name}:{k}\n{v}\n" for k, v in own.items() if k not in inline]
    text = "---\n".join(parts)
    ends_with_tool = bool(parts) and isinstance(document.blocks[-1], ToolDef)
    return text.rstrip("\n") + "\n" if ends_with_tool else text


def print_tool(tool: ToolDef) -> str:
    header = "".join(
        f"{directive.label}: {' '.join(split_lines(value))}".rstrip() + "\n"
        for directive, setting in _settings(tool)
        for value in _texts(directive, setting)
    )
    body = tool.instructions.strip()
    if not body:
        return header
    lines = split_lines(body)
    if separator := next(filter(SEPARATOR.fullmatch, lines), None):
        reason = "A body cannot be printed with a line of dashes, which would end the tool."
        raise ScriptError(reason, lines.index(separator) + 1, separator, tool.name)
    if not starts_body(lines[0]) or body.startswith("\ufeff"):
        return f"{header}===\n{body}\n"
    return f"{header}\n{body}\n" if header else f"{body}\n"


def to_json(document: Document, location: str) -> dict[str, Any]:
    nodes = [
        {"textNode": {"text": block.text}}
        if isinstance(block, TextBlock)
        else {"toolNode": {"tool": _tool_json(block, location)}}
        for block in document
    ]
    return {"nodes": nodes} if nodes else {}


def _tool_json(tool: ToolDef, location: str) -> dict[str, Any]:
    values: dict[str, Any] = {directive.json_key: setting for directive, setting in _settings(tool)}
    values.setdefault("internalPrompt", None)
    if tool.args:
        properties = {name: _without_blanks(spec) for name, spec in tool.parameters.items()}
        values["arguments"] = {**tool.args, "properties": properties}
    source = _without_blanks({"location": location, "lineNo": tool.line})
    return values | _without_blanks({"instructions": tool.instructions, "source": source})


def _without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _settings(tool: ToolDef) -> Iterator[tuple[Directive, Any]]:
    for directive in DIRECTIVES:
        setting = getattr(tool, directive.field)
        if setting != getattr(_BLANK, directive.field):
            yield directive, setting


def _texts(directive: Directive, setting: Any) -> list[str]:
    match directive.value:
        case Value.LIST if directive.field != "credentials":
            return [", ".join(setting)]
        case Value.LIST | Value.ITEM:
            return list(setting)
        case Value.PARAMETER:
            parameters = setting.get("properties", {})
            return [f"{name}: {spec.get('description', '')}" for name, spec in parameters.items()]
        case Value.METADATA:
            return [f"{key}: {value}" for key, value in setting.items()]
        case Value.BOOLEAN | Value.PRESENCE:
            return [str(setting).lower()]
        case _:
            return [str(setting)]
