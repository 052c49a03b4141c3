"""`--save`: writes a cell as a file, and tells what that file does not hold."""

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
from gptmagic.options import SPECS
from gptmagic.sdk.flags import write_text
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
    write_text(name, print_document(_with_defined_tools(source, reached)))
    notes = [f"Saved {name}.", *_about_functions(reached), *_about_values(entry, flags, session)]
    if remark := first_remark(source.text):
        notes.append(f"Comments are left out, the first of them on line {remark.number}.")
    files = [t.source.label for t in reached if isinstance(t.source, FileSource)]
    if files and Path(name).absolute().parent != source.directory:
        notes.append(f"It looks for these beside itself: {_listed(files)}.")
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
            "the two. Rename one."
        )
    # Written out, the cell's globals do not spread to the defined tools.
    blocks = [with_globals(b, own[0]) if isinstance(b, ToolDef) else b for b in document]
    return Document([*blocks, *defined])


def _about_functions(reached: list[Tool]) -> Iterator[str]:
    functions = [
        t for t in reached if isinstance(t.native, Body) and t.native.kind is CallKind.FUNCTION
    ]
    if own := [tool.name for tool in functions if not tool.module]:
        yield (
            f"These Python functions cannot go along: {_listed(own)}. Put them in a file such as "
            f"tools.py, and name them as in 'Tools: {own[0]} from tools.py'."
        )
    if files := [tool.module.name for tool in functions if tool.module]:
        yield f"It takes functions from {_listed(files)}, so it runs in gptmagic but not gptscript."


def _about_values(entry: Tool, flags: Namespace, session: "NotebookSession") -> Iterator[str]:
    """It names settings and variables, and shows no value, since one may be a secret."""
    given = [
        SPECS[name].flags[0] if name in SPECS else f"--{name.replace('_', '-')}"
        for name, value in vars(flags).items()
        if name not in _OF_THE_CELL and (value is not None if name in SPECS else value)
    ]
    if given:
        yield f"The file holds no flags, so these are left out: {_listed(given)}."
    if flags.schema:
        yield "On the command line, a schema is given as --schema FILE.py:NAME."
    if settings := [name for name, value in session.config.defaults.items() if value != {}]:
        yield f"These settings of %config are left out: {_listed(settings)}."
    parameters = starting_point(entry)[0].tool.definition.parameters
    if filled := [name for name in parameters if name in session.shell.user_ns]:
        yield f"These variables are left out, so give them as its input: {_listed(filled)}."


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
