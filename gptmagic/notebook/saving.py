"""`--save`: writes a cell as a file, and tells what that file does not hold."""

import shlex
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gptmagic.engine.program import starting_point
from gptmagic.errors import OptionError
from gptmagic.language.document import Document, ToolDef
from gptmagic.language.loader import with_globals
from gptmagic.language.parser import first_remark, parse
from gptmagic.language.printer import print_document
from gptmagic.language.program import Tool
from gptmagic.language.sources import FileSource, InlineSource
from gptmagic.notebook.companion import Companion
from gptmagic.options import SPECS
from gptmagic.sdk.flags import example_input, write_text
from gptmagic.tools.base import Body, CallKind

if TYPE_CHECKING:
    from gptmagic.notebook.session import NotebookSession

# What becomes of the cell and its result, which changes nothing in the program's run.
_OF_THE_CELL = {"save", "dry_run", "define", "agent", "out", "run", "quiet"}


def save(
    source: InlineSource, entry: Tool, flags: Namespace, session: "NotebookSession"
) -> list[str]:
    """Write a cell with the defined tools that its `entry` reaches, and tell what stays behind."""
    name = flags.save
    if not name.endswith(".gpt"):
        raise OptionError(f"--save writes a program, so its name must end in .gpt: {name}.gpt")
    reached = list(entry.reachable())
    document = _with_defined_tools(source, reached)
    companion = Companion(Path(name), session.history, session.shell.user_ns)
    for function in _notebook_functions(reached):
        companion.add_function(function)
    if flags.schema:
        companion.add_schema(flags.schema)
    own = {tool.name.lower() for tool in document.tools}
    blocks = [companion.linked(b, own) if isinstance(b, ToolDef) else b for b in document]
    write_text(name, print_document(Document(blocks)))
    notes = [f"Saved {name}."]
    parameters = list(starting_point(entry)[0].tool.definition.parameters)
    if companion.write():
        notes = [*_about_companion(name, companion, parameters)]
    notes += [*_about_functions(reached, companion), *_about_values(parameters, flags, session)]
    if reason := companion.obstacles.get(flags.schema):
        notes.append(f"The schema was not saved: {reason}. Give it as --schema FILE.py:NAME.")
    if remark := first_remark(source.text):
        notes.append(f"Comments are left out. The first comment is on line {remark.number}.")
    files = [t.source.label for t in reached if isinstance(t.source, FileSource)]
    if files and Path(name).absolute().parent != source.directory:
        notes.append(f"The saved program needs these files in its own folder: {_listed(files)}.")
    return notes


def _with_defined_tools(source: InlineSource, reached: list[Tool]) -> Document:
    document = parse(source.text)
    own = document.tools
    defined = [
        t.definition for t in reached if isinstance(t.source, InlineSource) and t.source != source
    ]
    own_names = {tool.name.lower() for tool in own}
    if clash := next((tool.name for tool in defined if tool.name.lower() in own_names), None):
        raise OptionError(
            f"This cell and an earlier one both have a tool {clash!r}, and one file cannot hold "
            "both tools. Rename one of them."
        )
    # Written out, the cell's globals do not spread to the defined tools.
    blocks = [with_globals(b, own[0]) if isinstance(b, ToolDef) else b for b in document]
    return Document([*blocks, *defined])


def _is_function(tool: Tool) -> bool:
    return isinstance(tool.native, Body) and tool.native.kind is CallKind.FUNCTION


def _notebook_functions(reached: list[Tool]) -> list[str]:
    """The functions' names as the program writes them, which may differ from the tools' names."""
    links = (link for tool in reached for links in tool.links.values() for link in links)
    own = (link for link in links if _is_function(link.tool) and not link.tool.module)
    return list(dict.fromkeys(link.reference.source for link in own))


def _about_companion(script: str, companion: Companion, parameters: list[str]) -> Iterator[str]:
    held = [*companion.functions, *["the schema"] * bool(companion.schema)]
    yield f"Saved {script}, and {companion.path} with {_listed(held)}."
    if not companion.obstacles:
        schema = ["--schema", f"{companion.path}:{companion.schema}"] if companion.schema else []
        input = [example_input(parameters)] if parameters else []
        yield f"To run it: {shlex.join(['gptmagic', *schema, script, *input])}"


def _about_functions(reached: list[Tool], companion: Companion) -> Iterator[str]:
    if left := [name for name in _notebook_functions(reached) if name in companion.obstacles]:
        reasons = _listed(f"{name} ({companion.obstacles[name]})" for name in left)
        yield (
            f"These Python functions were not saved: {reasons}. Put them in a file such as "
            f"tools.py, and name them as in 'Tools: {left[0]} from tools.py'."
        )
    files = [tool.module.name for tool in reached if _is_function(tool) and tool.module]
    if files := files + [companion.path.name] * bool(companion.functions):
        yield (
            f"The program takes functions from {_listed(files)}, "
            "so it runs in gptmagic but not gptscript."
        )


def _about_values(
    parameters: list[str], flags: Namespace, session: "NotebookSession"
) -> Iterator[str]:
    """Name the settings and variables that are left out. Their values may be secrets."""
    given = [
        SPECS[name].flags[0] if name in SPECS else f"--{name.replace('_', '-')}"
        for name, value in vars(flags).items()
        if name not in _OF_THE_CELL and (value is not None if name in SPECS else value)
    ]
    if given:
        yield f"The file holds no flags, so these are left out: {_listed(given)}."
    if settings := [name for name, value in session.config.defaults.items() if value != {}]:
        yield f"These settings of %config are left out: {_listed(settings)}."
    if filled := [name for name in parameters if name in session.shell.user_ns]:
        yield f"These variables are left out, so give them in the input: {_listed(filled)}."


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
