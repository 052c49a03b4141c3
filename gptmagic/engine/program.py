"""Loads a program and takes one turn of it."""

import inspect
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gptmagic.engine.call import Call
from gptmagic.engine.examples import Example
from gptmagic.engine.request import AnswerFormat
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Frame
from gptmagic.errors import OptionError
from gptmagic.language.document import ToolDef
from gptmagic.language.loader import Loader, Script
from gptmagic.language.naming import agents_of
from gptmagic.language.program import Link, Tool
from gptmagic.language.reference import Reference, json_fields
from gptmagic.language.sources import FileSource
from gptmagic.options import Options
from gptmagic.tools.base import Body, CallKind, PromptField
from gptmagic.tools.builtins import BUILTINS
from gptmagic.tools.functions.lookup import named_functions
from gptmagic.tools.library import ToolLibrary
from gptmagic.tools.scripts import Scripts
from gptmagic.wording import suggestion


@dataclass(frozen=True)
class KnownTools:
    """What a program may name besides its own tools: earlier definitions and Python objects."""

    defined: Sequence[ToolDef] = ()
    namespace: Mapping[str, object] = field(default_factory=dict)

    def used_by(self, entry: Tool) -> "KnownTools":
        """Without the Python objects that the program of `entry` does not name."""
        names = {
            link.reference.source.partition(".")[0]
            for tool in entry.reachable()
            for links in tool.links.values()
            for link in links
            if isinstance(link.tool.native, Body) and link.tool.native.kind is CallKind.FUNCTION
            if not link.tool.module
        }
        known = self.namespace
        if not names <= known.keys():  # `gptmagic.tool` has given one another name
            known = {**dict(named_functions(known)), **known}
        return KnownTools(self.defined, {n: known[n] for n in sorted(names) if n in known})

    def over(self, outer: "KnownTools") -> "KnownTools":
        """These tools, plus the tools that `outer` has at this moment under other names."""
        names = {tool.name.lower() for tool in self.defined} | set(map(str.lower, self.namespace))
        defined = [*self.defined, *(t for t in outer.defined if t.name.lower() not in names)]
        return KnownTools(defined, {**outer.namespace, **self.namespace})

    def follow(self) -> Callable[[], "KnownTools"]:
        """A function that gives these tools with the later `def`s of the notebook or script.

        Only a function that `__main__` has under its name at this moment is followed. One that has
        been replaced already was chosen on purpose, as when two versions are compared.
        """
        main = vars(sys.modules["__main__"])
        names = {id(f): name for name, f in self.namespace.items() if main.get(name) is f}

        def latest(function: object) -> object:
            new = main.get(names[id(function)]) if id(function) in names else None
            # The functions that one `def` makes in a loop are not versions of each other.
            code = _code_of(new)
            return new if code and code is not _code_of(function) else function

        return lambda: KnownTools(self.defined, {n: latest(f) for n, f in self.namespace.items()})


def _code_of(function: object) -> object:
    return getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None


async def load_program(
    script: Script, known_tools: KnownTools, options: Options, folder: Path | None = None
) -> Tool:
    """The entry tool of `script`. Nothing is run."""
    library = ToolLibrary(options, known_tools.namespace)
    return await Loader(library, options, known_tools.defined, folder).load(script)


def note_files(run_context: RunContext, entry: Tool) -> None:
    """A function that starts a run depends on the program's files, their imports and scripts."""
    if run_context.caller is None:
        return
    files = list(entry.files)
    for tool in entry.reachable():
        source = tool.source
        home = (source and source.folder) or run_context.folder
        scripts = Scripts.of_tool(home, run_context.folder, run_context.options.env)
        if tool.module and isinstance(source, FileSource):
            scripts.add(source.path)
        elif tool.definition.instructions.startswith("#!"):
            scripts.add_named_in(tool.definition.instructions)
        files += scripts.paths
    run_context.caller.depends_on(files)


def starting_point(entry: Tool) -> tuple[Link, list[Link]]:
    """The tool that really starts, and its fellow agents if the entry only lists agents."""
    agents = agents_of(entry)
    if agents and not (entry.has_body or entry.definition.context):
        return Link.to(agents[0].tool), agents
    return Link(Reference("main"), entry), []


def first_call(
    run_context: RunContext,
    entry: Tool,
    input: str,
    frame: Frame | None = None,
    answer_format: AnswerFormat | None = None,
    after: Call | None = None,
    examples: Sequence[Example] = (),
) -> Call:
    """The call that takes one turn of the program, `after` any turn that this run has taken."""
    link, colleagues = starting_point(entry)
    if after is None:
        check_breakpoints(run_context, entry)
    call = Call(run_context, link, input, frame=frame, past=after.follows if after else None)
    call.colleagues = colleagues
    call.answer_format = answer_format
    call.examples, call.is_first = examples, True
    if frame and not (frame.sub_calls or link.tool.definition.chat):
        raise call.mismatch()
    return call


def check_breakpoints(run_context: RunContext, entry: Tool) -> None:
    """A misspelled breakpoint would let the very call run that it was set for."""
    if run_context.depth or not (names := run_context.options.break_at):
        return
    tools = entry.reachable()
    known = {link.label for tool in tools for links in tool.links.values() for link in links}
    for name in names:
        if name.casefold() in map(str.casefold, known):
            continue
        if hint := suggestion(name, known):
            raise OptionError(f"There is no tool {name!r} to break at.{hint}")
        run_context.notices.append(
            f"The program names no tool {name!r} to break at. "
            "The run pauses only if an MCP server or a called agent has a tool of that name."
        )


async def ask_user(
    run_context: RunContext,
    message: str,
    fields: Sequence[PromptField],
    metadata: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Show a form on the run's own behalf, as a call of `sys.prompt`."""
    form = {"message": message, "fields": [asdict(f) for f in fields], "metadata": metadata}
    prompt = BUILTINS["sys.prompt"]
    link = Link.to(Tool(prompt.definition, native=prompt))
    outcome = await Call(run_context, link, input_text(form), part=CallKind.BUILTIN).run()
    return json_fields(outcome.text)


def input_text(input: object) -> str:
    if isinstance(input, str):
        return input
    try:
        return json.dumps(input, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise OptionError(f"The input must be text, or data that JSON can hold: {error}.") from None
