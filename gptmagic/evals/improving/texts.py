"""The texts that a teacher may rewrite: an agent's instructions and its tools' descriptions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from gptmagic.engine.program import KnownTools, starting_point
from gptmagic.errors import OptionError
from gptmagic.language.document import Document, ToolDef
from gptmagic.language.naming import offered_tools
from gptmagic.language.parser import SEPARATOR, parse, split_lines
from gptmagic.language.printer import print_document
from gptmagic.language.program import Link, Tool
from gptmagic.language.sources import FileSource, InlineSource
from gptmagic.sdk.agent import Agent
from gptmagic.sdk.inputs import uses
from gptmagic.sdk.spec import AgentSpec
from gptmagic.tools.functions.declaration import declaration_of, tool
from gptmagic.tools.functions.lookup import find_statically
from gptmagic.wording import visible

INSTRUCTIONS = "the instructions"
_AS_PROMPT = "!!"  # marks a body as a prompt, whatever it looks like

Texts = Mapping[str, str]  # by the words that name each text in a sentence


class Wording:
    """The program of `spec`, which was loaded as `entry` with the tools that are `known`.

    Tools of other files, of servers and of gptmagic itself keep their descriptions.
    """

    def __init__(self, spec: AgentSpec, entry: Tool, known: KnownTools) -> None:
        self._known, self._first = known, starting_point(entry)[0].tool
        self._script = _editable(spec, self._first)
        links = filter(self._is_editable, offered_tools(self._first).values())
        self._links = {f"the description of the tool {link.label}": link for link in links}
        self.original: Texts = {
            INSTRUCTIONS: self._first.definition.instructions.removeprefix(_AS_PROMPT),
            **{name: link.tool.definition.description for name, link in self._links.items()},
        }

    @property
    def parameters(self) -> list[str]:
        """The parameters that the instructions use."""
        return _used(self._first.definition)

    def accepted(self, name: str, text: str) -> str:
        """A model's `text` in a form that stays text in a program. Raises `ValueError` if none."""
        lines = ("***" if SEPARATOR.fullmatch(line) else line for line in split_lines(text))
        if not (text := visible("\n".join(lines)).strip()):
            raise ValueError("it is empty")
        if name != INSTRUCTIONS:
            return " ".join(text.split())
        if text.startswith(("#!", _AS_PROMPT)):
            raise ValueError("it starts as code or a directive does")
        used = _used(replace(self._first.definition, instructions=text))
        if added := [parameter for parameter in used if parameter not in self.parameters]:
            raise ValueError(f"it adds ${{{added[0]}}}")
        lost = (parameter for parameter in self.parameters if parameter not in used)
        return "\n".join([text, *(f"{parameter}: ${{{parameter}}}" for parameter in lost)])

    def applied(self, spec: AgentSpec, texts: Texts) -> AgentSpec:
        """`spec` with these `texts`. The user's functions and agents stay as they are."""
        changed = {name: text for name, text in texts.items() if text != self.original[name]}
        edits: dict[str, ToolDef] = {}  # by the tool's name
        namespace = dict(spec.known_tools.namespace)
        for name, text in changed.items():
            if name == INSTRUCTIONS:
                first = self._first.definition
                text = _AS_PROMPT * first.instructions.startswith(_AS_PROMPT) + text
                edits[first.name] = replace(self._as_written(first), instructions=text)
            elif (link := self._links[name]).tool.native is None:
                written = self._as_written(link.tool.definition)
                edits[written.name] = replace(written, description=text)
            else:
                function = self._function(link)
                namespace = {n: f for n, f in namespace.items() if f is not function}
                described = _described(function, link.tool.definition.name, text)
                namespace[link.reference.source] = described
        script = self._edited(edits) if edits else spec.script
        return replace(
            spec, script=script, known_tools=replace(spec.known_tools, namespace=namespace)
        )

    @property
    def _own_tools(self) -> list[ToolDef]:
        script = self._script
        return parse(script.text).tools if isinstance(script, InlineSource) else script

    def _is_editable(self, link: Link) -> bool:
        if link.tool is self._first or link.reference.sub_tool:
            return False
        if link.tool.native is None:
            return link.tool.source == self._first.source or any(
                link.tool.definition.name == defined.name for defined in self._known.defined
            )
        return link.reference.source.isidentifier() and callable(self._function(link))

    def _function(self, link: Link) -> Callable[..., object]:
        found = find_statically(link.reference.source, self._known.namespace)
        return cast(Callable[..., object], found)

    def _as_written(self, loaded: ToolDef) -> ToolDef:
        """The loader has written out what the `Global` directives say."""
        return next((own for own in self._own_tools if own.name == loaded.name), loaded)

    def _edited(self, edits: Mapping[str, ToolDef]) -> InlineSource | list[ToolDef]:
        """A tool of an earlier cell is copied into the program, where it is found first."""
        script, own = self._script, {definition.name for definition in self._own_tools}
        copied = [definition for name, definition in edits.items() if name not in own]
        if not isinstance(script, InlineSource):
            return [*(edits.get(definition.name, definition) for definition in script), *copied]
        blocks = [edits.get(b.name, b) if isinstance(b, ToolDef) else b for b in parse(script.text)]
        return replace(script, text=print_document(Document([*blocks, *copied])))


def _editable(spec: AgentSpec, first: Tool) -> InlineSource | list[ToolDef]:
    script = spec.script
    if not first.is_prompt:
        raise OptionError("A teacher rewrites a prompt, but the program starts with code.")
    if isinstance(script, InlineSource):
        return script
    if isinstance(script, list | tuple):
        return list(script)
    if isinstance(source := first.source, FileSource):
        return InlineSource(source.path.read_text("utf-8-sig"), source.folder, source.label)
    raise OptionError("A teacher cannot rewrite a remote program. Save it to a file of your own.")


def _used(prompt: ToolDef) -> list[str]:
    return [name for name in prompt.parameters if uses(prompt, name)]


def _described(function: Callable[..., object], name: str, text: str) -> Callable[..., object]:
    copy = function.using() if isinstance(function, Agent) else partial(function)
    declared: dict[str, Any] = vars(declaration_of(function)) | {"name": name, "description": text}
    return cast(Callable[..., object], tool(copy, **declared))
