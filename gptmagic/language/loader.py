"""Follows a program's references, through files and URLs, to a graph of tools."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from typing import Protocol

from gptmagic.errors import LimitError, LoadError, ScriptError
from gptmagic.language.document import Line, ToolDef
from gptmagic.language.parser import find_line, parse, split_lines
from gptmagic.language.program import SHARES, USES, Link, Tool
from gptmagic.language.reference import Reference, parse_reference
from gptmagic.language.sources import FileSource, InlineSource, Source, UrlSource, decode, is_url
from gptmagic.options import Options
from gptmagic.wording import suggestion

# A path or URL, a source, or tools that were never text.
Script = str | Source | Sequence[ToolDef]


class Library(Protocol):
    """The tools that are not written in GPTScript."""

    def find(self, name: str, *, remote: bool) -> Tool | None:
        """A built-in or, unless a `remote` source asks, a Python function."""

    def advice(self, name: str, known: Iterable[str], *, remote: bool) -> str:
        """A sentence on what `name` may have meant, among the `known` and what `find` knows."""

    async def locate(self, name: str) -> Source | None:
        """The source that `name` means if it is a repository."""

    async def convert(self, source: Source, text: str) -> list[Tool] | None:
        """The tools of a text that is not GPTScript; the first stands for the whole text."""

    def functions(self, whole: Tool, pattern: str) -> list[Tool]:
        """The functions that `pattern` names, if `whole` is the text of a Python file."""


@dataclass
class _Module:
    """The tools of one source."""

    source: Source
    text: str
    tools: list[Tool]
    by_name: dict[str, Tool] = field(default_factory=dict)

    def select(self, pattern: str) -> list[Tool]:
        if not pattern:
            return self.tools[:1]
        if tool := self.by_name.get(pattern.lower()):
            return [tool]
        globs = [glob.strip() for glob in pattern.lower().split("|")]
        if found := [t for n, t in self.by_name.items() if any(fnmatchcase(n, g) for g in globs)]:
            return found
        hint = suggestion(pattern, (tool.name for tool in self.by_name.values()))
        raise LoadError(f"{self.source.label or 'The script'} has no tool {pattern!r}.{hint}")

    def error(self, reason: str, tool: ToolDef, field: str = "", value: str = "") -> ScriptError:
        """An error at the line that gives `value` to the tool's `field`, or else at its start."""
        line = find_line(tool, field, value)
        if not self.text:  # it was defined earlier, or in Python
            place = " of ".join(filter(None, [tool.name, self.source.label]))
            return ScriptError(reason, line.number if line else tool.line, value, place)
        lines = (Line(*pair) for pair in enumerate(split_lines(self.text), start=1))
        own = (x for x in lines if x.number >= tool.line and x.text.strip() and x.text[:2] != "# ")
        line = line or next(own, Line(tool.line, ""))
        return ScriptError(reason, line.number, line.text, self.source.label)


class Loader:
    """Loads one program. `defined` are tools that any local script may name.

    A path that is not written in a file starts at `folder`, by default the working folder.
    """

    def __init__(
        self,
        library: Library,
        options: Options,
        defined: Iterable[ToolDef] = (),
        folder: Path | None = None,
    ) -> None:
        self._library = library
        self._options = options
        self._here = InlineSource("", folder or Path.cwd())
        self._files: dict[Path, bytes] = {}
        self._modules: dict[Source, _Module] = {}
        self._unlinked: deque[tuple[Tool, _Module]] = deque()
        self._queued: set[Tool] = set()
        self._sources_read = 0
        self._defined = self._module(replace(self._here, name="an earlier cell"), "", list(defined))

    async def load(self, script: Script) -> Tool:
        """The program's entry tool, with everything that it can reach linked."""
        if isinstance(script, str):
            if builtin := self._library.find(script, remote=True):
                return builtin
            module = await self._open(await self._locate(script, self._here))
        elif isinstance(script, Source):
            module = await self._open(script)
        else:
            module = self._module(self._here, "", script)
        if module is None:
            raise LoadError(f"There is no file {script}, and no agent.gpt or tool.gpt under it.")
        if not module.tools:
            raise LoadError(f"{module.source.label or 'The script'} is empty. Write a prompt.")
        entry, *_ = self._take(module, self._options.sub_tool or "")
        while self._unlinked:
            await self._link(*self._unlinked.popleft())
        entry.files = self._files
        return entry

    async def _link(self, tool: Tool, module: _Module) -> None:
        if tool.is_remote and tool.definition.model_name.startswith("local:"):
            raise module.error("A remote program cannot name a model file.", tool.definition)
        for name in USES + SHARES:
            for text in getattr(tool.definition, name):
                try:
                    reference = parse_reference(text)
                    for target in await self._resolve(reference, module):
                        reference.bind(target.definition.parameters, "")
                        tool.links[name].append(Link(reference, target))
                except (ValueError, LoadError) as error:
                    raise module.error(str(error), tool.definition, name, text) from None

    async def _resolve(self, reference: Reference, module: _Module) -> list[Tool]:
        name, remote = reference.source, module.source.is_remote
        nearby = [module] if remote else [module, self._defined]
        if not reference.sub_tool:
            for owner in nearby:
                if name.lower() in owner.by_name:
                    return self._take(owner, name)
            if native := self._library.find(name, remote=remote):
                return [native]
        other = await self._open(await self._locate(name, module.source))
        if other is None:
            for owner in nearby:
                if tool := owner.by_name.get(name.lower()):
                    raise LoadError(_not_a_file(tool, reference.sub_tool))
            known = [tool.name for owner in nearby for tool in owner.by_name.values()]
            hint = self._library.advice(name, known, remote=remote)
            raise LoadError(f"There is no tool, function or file {name!r}.{hint}")
        if not other.tools:
            raise LoadError(f"{other.source.label} defines no tool.")
        pattern = reference.sub_tool
        targets = self._library.functions(other.tools[0], pattern) or self._take(other, pattern)
        if reference.alias and len(targets) > 1:
            raise LoadError(f"{len(targets)} tools cannot share the alias {reference.alias!r}.")
        return targets

    def _take(self, module: _Module, pattern: str) -> list[Tool]:
        tools = module.select(pattern)
        self._unlinked.extend((tool, module) for tool in tools if tool not in self._queued)
        self._queued.update(tools)
        return tools

    async def _locate(self, name: str, origin: Source) -> Source:
        if is_url(name):
            return UrlSource(name)
        return await self._library.locate(name) or origin.neighbour(name)

    async def _open(self, source: Source) -> _Module | None:
        if source in self._modules:
            return self._modules[source]
        self._sources_read += 1
        if self._sources_read > self._options.max_sources:
            limit = self._options.limit("max_sources")
            raise LimitError(f"The program loads too many sources. {limit}")
        found = await source.read(self._options)
        if found is None:
            return None
        holder, content = found
        if holder not in self._modules:
            text = decode(holder, content, self._options)
            self._modules[holder] = await self._read(holder, text)
            if isinstance(holder, FileSource):
                self._files[holder.path] = sha256(content).digest()
        return self._modules.setdefault(source, self._modules[holder])

    async def _read(self, source: Source, text: str) -> _Module:
        if (tools := await self._library.convert(source, text)) is not None:
            return _Module(source, "", tools, {tool.name.lower(): tool for tool in tools[1:]})
        return self._module(source, text, parse(text, source.label).tools)

    def _module(self, source: Source, text: str, definitions: Sequence[ToolDef]) -> _Module:
        module = _Module(source, text, [])
        for definition in definitions:
            if module.tools:
                _check_later_tool(definition, module)
            tool = Tool(with_globals(definition, definitions[0]), source)
            module.tools.append(tool)
            if definition.name:
                module.by_name[definition.name.lower()] = tool
        return module


def with_globals(definition: ToolDef, first: ToolDef) -> ToolDef:
    """`definition` with the global model and tools of its file's `first` tool written out."""
    return replace(
        definition,
        model_name=definition.model_name or first.global_model_name,
        tools=list(dict.fromkeys([*definition.tools, *first.global_tools])),
        global_model_name="",
        global_tools=[],
        header=definition.header + (first.header if first.global_tools else ()),
    )


def _not_a_file(tool: Tool, wanted: str) -> str:
    reason = f"{tool.name!r} is a tool, and 'from' takes a file. Name {tool.name} alone."
    if tool.discovers_tools:
        reason += f' To offer only {wanted}, add "allowedTools": ["{wanted}"] under its #!mcp.'
    return reason


def _check_later_tool(definition: ToolDef, module: _Module) -> None:
    if not definition.name:
        reason = (
            "Only the first tool may have no name. Add a 'Name:' line or, if the dashes above "
            "were meant as a Markdown rule, write *** there."
        )
        raise module.error(reason, definition)
    if definition.name.lower() in module.by_name:
        reason = f"Two tools are named {definition.name!r}. Rename one."
        raise module.error(reason, definition, "name", definition.name)
    if definition.global_model_name or definition.global_tools:
        raise module.error("Only the first tool may have Global directives.", definition)
