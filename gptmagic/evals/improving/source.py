"""Writes an agent as a cell of Python, which makes the same agent again."""

import re
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from dataclasses import fields
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from textwrap import indent

from gptmagic.evals.improving.pairs import own_pairs
from gptmagic.language.document import ToolDef
from gptmagic.language.sources import FileSource, InlineSource, public_url
from gptmagic.runtime.masking import masked
from gptmagic.sdk.agent import Agent
from gptmagic.sdk.current import current_session
from gptmagic.sdk.example_rows import ANSWER, INPUT, ExampleRow
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.spec import AgentSpec
from gptmagic.tools.functions.declaration import Declaration, declaration_of

_SECRET = frozenset({"api_key", "env", "logins", "credential_override"})
_NEEDS_ESCAPE = re.compile(r'\\|"(?="|\Z)')
_SPELLINGS = {"default_model": "model"}


def source_of(agent: Agent, original: Agent) -> str:
    """The cell binds the variable that holds the `original`, or else `agent`."""
    cell = _Cell({**vars(sys.modules["__main__"]), **current_session().known_tools.namespace})
    statement = f"{cell.variable(original) or 'agent'} = {cell.agent(agent.spec)}"
    script = agent.spec.script
    if isinstance(script, InlineSource) and script.directory != Path.cwd():
        cell.imports.add("import contextlib")
        folder = f"with contextlib.chdir({str(script.directory)!r}):  # where its paths start"
        statement = f"{folder}\n    {statement}"
    if masked(statement) != statement:
        cell.remarks.append("A secret is masked below. Put it back before you run the cell.")
    remarks = [f"# {remark}\n" for remark in dict.fromkeys(cell.remarks)]
    imports = sorted(cell.imports, key=lambda line: (line.startswith("from"), line))
    return masked("".join(remarks) + "\n".join(imports) + f"\n\n{statement}\n")


class _Cell:
    """Gives expressions, and collects the `imports` and the `remarks` that they need.

    The user's functions, classes and other objects are named as the `namespace` names them.
    """

    def __init__(self, namespace: Mapping[str, object]) -> None:
        self._namespace = namespace
        self.imports = {"import gptmagic"}
        self.remarks: list[str] = []

    def variable(self, value: object) -> str | None:
        names = [n for n, held in self._namespace.items() if held is value and n[:1] != "_"]
        own = getattr(value, "__name__", None)
        return own if own in names else next(iter(names), None)

    def agent(self, spec: AgentSpec) -> str:
        functions = {id(f): (name, f) for name, f in spec.known_tools.namespace.items()}
        arguments = [self._script(spec), *(self._function(*f) for f in functions.values())]
        arguments += (f"{name}={text}" for name, text in self._options(spec))
        if given := spec.values.given:
            self.remarks.append(f"Give these to each call: {', '.join(given)}.")
        return "gptmagic.Agent(\n" + "".join(f"    {text},\n" for text in arguments) + ")"

    def value(self, value: object, name: str) -> str:
        """`name` stands for the value if nothing else can."""
        if isinstance(value, Enum):
            return f"{self.value(type(value), name)}.{value.name}"
        if isinstance(value, str | int | float | bytes | None):
            return repr(value) if value == value else "None"
        if isinstance(value, PurePath):
            self.imports.add("from pathlib import Path")
            return f"Path({str(value)!r})"
        if isinstance(value, dict):
            items = (f"{key!r}: {self.value(item, str(key))}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(self.value(item, name) for item in value)}]"
        return self._type(value, name) or self._named(value, name)

    def _script(self, spec: AgentSpec) -> str:
        script = spec.script
        if isinstance(script, InlineSource):
            return _quoted(script.text)
        if isinstance(script, list | tuple):
            return f"[{', '.join(map(self._definition, script))}]"
        return self.value(script.path if isinstance(script, FileSource) else Path(str(script)), "")

    def _definition(self, tool: ToolDef) -> str:
        blank = ToolDef()
        names = (field.name for field in fields(tool) if field.compare)
        given = (n for n in names if getattr(tool, n) != getattr(blank, n))
        return f"gptmagic.ToolDef({', '.join(f'{n}={getattr(tool, n)!r}' for n in given)})"

    def _function(self, name: str, function: object) -> str:
        """A copy with another description is written out, so that the original stays as it is."""
        if found := self.variable(function):
            return found
        if isinstance(function, Agent):
            copy = self.agent(function.spec)
            declared = declaration_of(function).overridden(name=name)
        elif isinstance(function, partial):
            self.imports.add("from functools import partial")
            parts = [self.value(part, name) for part in (function.func, *function.args)]
            parts += (f"{key}={self.value(item, key)}" for key, item in function.keywords.items())
            copy, declared = f"partial({', '.join(parts)})", declaration_of(function)
        else:
            return self._named(function, name)
        given = {n: v for n, v in vars(declared).items() if v != getattr(Declaration, n)}
        arguments = [copy, *(f"{key}={self.value(item, key)}" for key, item in given.items())]
        return f"gptmagic.tool({', '.join(arguments)})"

    def _options(self, spec: AgentSpec) -> Iterator[tuple[str, str]]:
        if spec.name:
            yield "name", repr(spec.name)
        if spec.schema:
            yield "schema", self.value(spec.schema.kind, "schema")
        for name, value in spec.options.items():
            if name in _SECRET or (name == "base_url" and public_url(value) != value):
                self.remarks += [f"Add {name}=, which may hold a secret."] * bool(value)
            elif name != "examples":
                yield _SPELLINGS.get(name, name), self.value(value, name)
        if examples := spec.options.get("examples"):
            session = current_session()
            turn = spec.group(session, Rows.of(())).turn
            session.wait_for(turn.load(session.options(spec.options)))
            lines = "".join(f"{self._pair(pair)},\n" for pair in own_pairs(examples, turn))
            yield "examples", f"[\n{indent(lines, ' ' * 8)}    ]"

    def _pair(self, pair: ExampleRow) -> str:
        files = {str(path): path for path in pair.files.get(INPUT, ())}

        def with_paths(data: object) -> object:
            if isinstance(data, dict):
                return {key: with_paths(item) for key, item in data.items()}
            if isinstance(data, list):
                return list(map(with_paths, data))
            return files.get(data, data) if isinstance(data, str) else data

        input, answer = with_paths(pair.cells[INPUT]), {**pair.cells, **pair.aliased}[ANSWER]
        return f"({self.value(input, INPUT)}, {self.value(answer, ANSWER)})"

    def _type(self, kind: object, name: str) -> str | None:
        """An expression such as `list[str]`. The metadata of `Annotated` cannot be written."""
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if kind is types.NoneType or kind is ...:
            return "..." if kind is ... else "None"
        if origin in (None, typing.Annotated) or not arguments:
            return None
        parts = [self.value(argument, name) for argument in arguments]
        if origin in (typing.Union, types.UnionType):
            return " | ".join(parts)
        return f"{self._named(origin, name)}[{', '.join(parts)}]"

    def _named(self, value: object, name: str) -> str:
        module = getattr(value, "__module__", None)
        own = getattr(value, "__name__", None)
        if (
            own
            and module != "__main__"
            and getattr(sys.modules.get(module or ""), own, None) is value
        ):
            self.imports.update([f"from {module} import {own}"] * (module != "builtins"))
            return str(own)
        if found := self.variable(value):
            return found
        if isinstance(value, types.MethodType):
            return f"{self._named(value.__self__, name)}.{own}"
        is_usable = own and own.isidentifier() and not typing.get_origin(value)
        stand_in = str(own) if is_usable else name if name.isidentifier() else "value"
        self.remarks.append(f"Define {stand_in} first, as the original agent had it.")
        return stand_in


def _quoted(text: str) -> str:
    """A program on its own lines, where Python reads it back unchanged."""
    if "\n" not in text or not text.replace("\n", "").isprintable():
        return repr(text)
    return '"""' + _NEEDS_ESCAPE.sub(r"\\\g<0>", text) + '"""'
