"""The tools that `--define` keeps for later cells."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gptmagic.errors import OptionError, ScriptError
from gptmagic.language.diagnostics import ScriptWarning, references
from gptmagic.language.document import Line, ToolDef
from gptmagic.language.loader import with_globals
from gptmagic.language.parser import find_line, parse
from gptmagic.language.sources import FileSource, is_url
from gptmagic.options import Options
from gptmagic.tools.functions.lookup import named_functions
from gptmagic.tools.library import ToolLibrary
from gptmagic.wording import visible


class Definitions:
    """A definition lasts until its name is defined again, as a tool or as a function."""

    def __init__(self, namespace: Mapping[str, object]) -> None:
        self._namespace = namespace
        self._by_name: dict[str, ToolDef] = {}
        self._older: dict[str, object] = {}  # the function that each name meant before, if any

    @property
    def tools(self) -> list[ToolDef]:
        replaced = self._replaced()
        return [tool for tool in self._by_name.values() if tool.name not in replaced]

    def define(self, tools: Iterable[ToolDef]) -> None:
        functions = dict(named_functions(self._namespace))
        for tool in tools:
            self._by_name[tool.name.lower()] = tool
            self._older[tool.name] = functions.get(tool.name)

    def unknown_names(self, tools: Sequence[ToolDef], options: Options) -> list[ScriptWarning]:
        """A warning for each name in `tools` that means nothing so far. No URL is loaded."""
        library = ToolLibrary(options, self._namespace)
        defined = [tool.name for tool in (*tools, *self.tools)]
        warnings = set()
        for tool in tools:
            for field, text, reference in references(tool):
                name = reference.source
                if name.lower() in map(str.lower, defined) or _may_exist(name, library):
                    continue
                advice = library.advice(name, defined, remote=False)
                reason = f"There is no tool, function or file {name!r} yet.{advice}"
                line = find_line(tool, field, text) or Line(tool.line, text)
                warnings.add(ScriptWarning(line.number, reason, line.text))
        return sorted(warnings)

    def drop_replaced(self, _result: object) -> None:
        for name in self._replaced():
            del self._by_name[name.lower()]
            print(visible(f"The function {name} replaces the defined tool of that name."))

    def _replaced(self) -> list[str]:
        """The defined names that a newer function has taken."""
        functions = dict(named_functions(self._namespace)) if self._by_name else {}
        names = (tool.name for tool in self._by_name.values() if tool.name in functions)
        return [name for name in names if functions[name] is not self._older[name]]


def named_tools(text: str) -> list[ToolDef]:
    """The tools that `--define` keeps of `text`."""
    tools = parse(text).tools
    named: dict[str, ToolDef] = {}
    for tool in tools:
        if tool.name.lower() in named or not (tool.name or tool is tools[0]):
            reason = "Each tool to define needs a 'Name:' of its own."
            raise ScriptError(reason, tool.line, text.split("\n")[tool.line - 1])
        if tool.name:
            named[tool.name.lower()] = with_globals(tool, tools[0])
    if not named:
        raise OptionError("--define keeps named tools, but this cell has none. Add a 'Name:' line.")
    return list(named.values())


def _may_exist(name: str, library: ToolLibrary) -> bool:
    if is_url(name) or name.startswith("github.com/") or library.find(name, remote=False):
        return True
    return FileSource.at(name, Path.cwd()).path.exists()
