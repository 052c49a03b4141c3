"""`NAME from FILE.py`. Loading only reads the file's syntax; a run imports it, after approval."""

import ast
import symtable
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from hashlib import sha256
from pathlib import PurePath
from types import ModuleType

from gptmagic.errors import LoadError, ToolError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Tool
from gptmagic.language.sources import FileSource, Source
from gptmagic.models.messages import Json
from gptmagic.runtime.digests import digest_of
from gptmagic.tools.base import Approval, Body, CallKind, Invocation, provenance
from gptmagic.tools.functions.declaration import Declaration
from gptmagic.tools.functions.lookup import find_function
from gptmagic.tools.syntax import is_tool_decorator, normal_text
from gptmagic.wording import suggestion

_Def = ast.FunctionDef | ast.AsyncFunctionDef
_imported: dict[str, tuple[str, ModuleType]] = {}  # the text and the module, by the module's name


class Module(Body):
    """The import of the Python file `source`, which completes the tools that were taken from it."""

    kind = CallKind.IMPORT

    def __init__(self, source: Source, text: str) -> None:
        try:
            statements = ast.parse(text, source.label).body
            symbols = symtable.symtable(text, source.label, "exec").get_symbols()
        except (SyntaxError, RecursionError, MemoryError) as error:  # the last two: deep nesting
            raise LoadError(f"{source.label} is not valid Python: {error}.") from None
        self._source = source
        self._text = text
        self._defs = {_tool_name(node): node for node in statements if isinstance(node, _Def)}
        self._names = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
        self._tool = Tool(ToolDef(name=source.label), source, self)
        self._taken: dict[str, Tool] = {}
        self._is_imported = False

    def select(self, pattern: str) -> list[Tool]:
        """The tool for any name in the file, or for each public function that `pattern` matches."""
        if pattern in self._defs or pattern in self._names:
            return [self._take(pattern)]
        globs = [glob.strip() for glob in pattern.lower().split("|")]
        public = [name for name in self._defs if not name.startswith("_")]
        if found := [name for name in public if any(fnmatchcase(name.lower(), g) for g in globs)]:
            return [self._take(name) for name in found]
        hint = suggestion(pattern, public)
        raise LoadError(f"{self._source.label} has no function {pattern!r}.{hint}")

    def approval(self, call: Invocation) -> Approval | None:
        if self._is_imported:  # by an earlier turn of this chat
            return None
        action = f"Import this Python module{provenance(call.tool)}"
        return Approval(action, self._text, "python", risky=call.tool.is_remote)

    async def run(self, call: Invocation) -> str:
        from gptmagic.tools.functions.body import FunctionBody  # pydantic is slow to import

        if not self._is_imported:
            # As a function it runs on the user's thread, can be stopped, and has its output shown.
            await FunctionBody(self._import, self._tool.name, Declaration()).run(call)
        return ", ".join(self._taken)

    def _import(self) -> None:
        namespace = vars(import_file(self._source, self._text))
        for name, tool in self._taken.items():
            found = find_function(name, namespace)
            if found is None:
                raise ToolError(f"{name} in {self._source.label} is not a function.")
            assert isinstance(tool.native, ModuleFunction)
            assert isinstance(found.native, Body)
            tool.definition, tool.native.body = found.definition, found.native
            tool.native.is_read_only = found.native.is_read_only
        self._is_imported = True

    def _take(self, name: str) -> Tool:
        if name not in self._taken:
            node = self._defs.get(name)
            definition = self._outline(name, node) if node else ToolDef(name=name)
            body = ModuleFunction(node, self._text)
            self._taken[name] = Tool(definition, self._source, body, module=self._tool)
        return self._taken[name]

    def _outline(self, name: str, node: _Def) -> ToolDef:
        """What the syntax tells, which is enough to check a program and to preview it."""
        unknown = {"description": f"<known once {self._source.label} is imported>"}
        parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
        args = {"type": "object", "properties": {p.arg: unknown for p in parameters}}
        return ToolDef(name=name, description=ast.get_docstring(node) or "", args=args)


class ModuleFunction(Body):
    """A function of a `Module`. It stands for the `body` that the import gives it.

    It has no `node` unless the module's `text` defines it with `def`.
    """

    kind = CallKind.FUNCTION
    waits_its_turn = True
    body: Body

    def __init__(self, node: _Def | None, text: str) -> None:
        self._node = node
        self._text = text

    @cached_property
    def source(self) -> str:  # type: ignore[override]
        return normal_text(self._node) if self._node else ""

    @property
    def source_in_version_2(self) -> str:
        return ast.dump(self._node) if self._node else self._text

    def uses(self, call: Invocation) -> dict[str, str]:
        if hasattr(self, "body"):
            return self.body.uses(call)
        return {"its file": digest_of(self._text)}  # until the import, only the text is known

    @property
    def result_schema(self) -> Json:
        return self.body.result_schema

    def approval(self, call: Invocation) -> Approval | None:
        approval = self.body.approval(call)
        if not call.tool.is_remote:
            return approval
        # Its author cannot waive the question with `confirm=False`.
        approval = approval or Approval("Call a Python function", f"{call.tool.name}({call.input})")
        return replace(approval, action=approval.action + provenance(call.tool), risky=True)

    async def run(self, call: Invocation) -> str:
        return await self.body.run(call)


def import_file(source: Source, text: str) -> ModuleType:
    """Run `text` as the module of `source`, unless that very text has been imported before."""
    place = str(source.path) if isinstance(source, FileSource) else source.label
    # A file such as random.py must not take the place of another module.
    name = f"{PurePath(place).stem}_{sha256(place.encode(errors='replace')).hexdigest()[:8]}"
    if name in _imported and _imported[name][0] == text:
        return _imported[name][1]
    _imported.pop(name, None)
    module = sys.modules[name] = ModuleType(name)  # dataclasses and pydantic look it up there
    if source.folder:
        module.__file__ = str(source.folder / PurePath(place).name.partition("@")[0])
    with _importing_beside(source):
        exec(compile(text, place, "exec", dont_inherit=True), vars(module))
    _imported[name] = text, module
    return module


@contextmanager
def _importing_beside(source: Source) -> Iterator[None]:
    """Let a file import its neighbours: for good if it is local, and in this block if remote."""
    is_new = source.folder is not None and str(source.folder) not in sys.path
    if is_new:
        sys.path.append(str(source.folder))
    try:
        yield
    finally:
        if is_new and source.is_remote:
            with suppress(ValueError):
                sys.path.remove(str(source.folder))


def _tool_name(node: _Def) -> str:
    """The name that `@gptmagic.tool(name=...)` gives, or else its own."""
    for decorator in node.decorator_list:
        if isinstance(decorator, ast.Call) and is_tool_decorator(decorator):
            for keyword in decorator.keywords:
                if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
                    return str(keyword.value.value)
    return node.name
