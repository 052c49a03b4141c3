"""The tools that `--define` keeps for later cells, and that `--save` writes out with a program."""

from pathlib import Path

from gptmagic.errors import OptionError, ScriptError
from gptmagic.language.document import Document, ToolDef
from gptmagic.language.loader import with_globals
from gptmagic.language.parser import parse
from gptmagic.language.printer import print_document
from gptmagic.language.program import Tool
from gptmagic.language.sources import FileSource, InlineSource
from gptmagic.sdk.flags import write_text
from gptmagic.tools.base import Body, CallKind


class Definitions:
    def __init__(self) -> None:
        self._by_name: dict[str, ToolDef] = {}

    @property
    def tools(self) -> list[ToolDef]:
        return list(self._by_name.values())

    def define(self, text: str) -> list[str]:
        """Keep the named tools of `text`, in place of any with their names, and give the names."""
        tools = parse(text).tools
        named: dict[str, ToolDef] = {}
        for tool in tools:
            if tool.name.lower() in named or not (tool.name or tool is tools[0]):
                reason = "Each tool to define needs a 'Name:' of its own."
                raise ScriptError(reason, tool.line, text.split("\n")[tool.line - 1])
            if tool.name:
                named[tool.name.lower()] = with_globals(tool, tools[0])
        if not named:
            raise OptionError("--define keeps named tools, and here is none. Add a 'Name:' line.")
        self._by_name |= named
        return [tool.name for tool in named.values()]


def save(source: InlineSource, entry: Tool, name: str) -> list[str]:
    """Write a cell with the defined tools that its `entry` reaches, and tell what stays behind."""
    if not name.endswith(".gpt"):
        raise OptionError(f"--save writes a program, so its name must end in .gpt: {name}.gpt")
    reached = list(entry.reachable())
    document = parse(source.text)
    own = document.tools
    defined = [
        t.definition for t in reached if isinstance(t.source, InlineSource) and t.source != source
    ]
    own_names = {tool.name.lower() for tool in own}
    if clash := next((tool.name for tool in defined if tool.name.lower() in own_names), None):
        raise OptionError(
            f"This cell and an earlier one both have a tool {clash!r}, and one file cannot hold "
            "the two. Rename one."
        )
    # Written out, the cell's globals do not spread to the defined tools.
    blocks = [with_globals(b, own[0]) if isinstance(b, ToolDef) else b for b in document]
    write_text(name, print_document(Document([*blocks, *defined])))

    notes = [f"Saved {name}."]
    if functions := [t.name for t in reached if _is_function(t)]:
        notes.append(
            f"These Python functions cannot go along: {', '.join(functions)}. "
            "To run the file outside this notebook, give it tools with those names."
        )
    files = [t.source.label for t in reached if isinstance(t.source, FileSource)]
    if files and Path(name).absolute().parent != source.directory:
        notes.append(f"It looks for these beside itself: {', '.join(dict.fromkeys(files))}.")
    return notes


def _is_function(tool: Tool) -> bool:
    return isinstance(tool.native, Body) and tool.native.kind is CallKind.FUNCTION
