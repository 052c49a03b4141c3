"""Everything that a program can name besides GPTScript: built-ins, functions and other files."""

import asyncio
from collections.abc import Iterable, Mapping

from gptmagic.language.document import ToolDef
from gptmagic.language.program import Tool
from gptmagic.language.sources import SCRIPT_SUFFIXES, Source
from gptmagic.options import Options
from gptmagic.runtime.ownership import own_modules_with
from gptmagic.runtime.terminal import is_in_a_notebook
from gptmagic.tools.builtins import BUILTINS
from gptmagic.tools.builtins.python import Python
from gptmagic.tools.functions import find_function, method_names, named_functions
from gptmagic.tools.functions.module import Module
from gptmagic.tools.sandbox.sandbox import check_variables
from gptmagic.tools.simple import Text
from gptmagic.wording import suggestion


class ToolLibrary:
    """The loader's `Library` for one program. `namespace` holds the user's Python objects."""

    def __init__(self, options: Options, namespace: Mapping[str, object]) -> None:
        self._options = options
        self._namespace = namespace
        self._found: dict[str, Tool] = {}
        self._modules: dict[Tool, Module] = {}

    def find(self, name: str, *, remote: bool) -> Tool | None:
        if builtin := BUILTINS.get(name.removesuffix("?")):
            if isinstance(builtin, Python):
                builtin = Python(self._options.vars)
                if self._options.sandbox and builtin.name not in self._found:
                    check_variables(self._options.vars)
            return self._found.setdefault(builtin.name, Tool(builtin.definition, native=builtin))
        if name.lower().startswith(("github.com/", "sys.model.")):
            from gptmagic.tools.credentials.builtins import find_credential_tool

            return find_credential_tool(name)
        if remote:
            return None
        if name not in self._found and (tool := find_function(name, self._namespace)):
            self._found[name] = tool
        return self._found.get(name)

    def advice(self, name: str, known: Iterable[str], *, remote: bool) -> str:
        namespace = {} if remote else self._namespace
        if name in namespace:
            return (
                f" The variable {name} cannot be called. "
                f"To pass it, add 'Param: {name}: ...', or --vars {name} for a plan or sys.python."
            )
        passing, naming = f"pass it, as in Agent(program, {name})", f"write '{name} from FILE.py'"
        if not remote and (files := " or ".join(own_modules_with(name))):
            how = f"To use {name}, {passing}, or {naming}."
            return f" A program does not see the functions of {files}. {how}"
        functions = dict(named_functions(namespace))
        hint = suggestion(name, [*known, *BUILTINS, *functions, *method_names(name, namespace)])
        if hint or remote or is_in_a_notebook() or not name.isidentifier():
            return hint
        return f" If it is a Python function, {naming}. From Python, you can also {passing}."

    async def locate(self, name: str) -> Source | None:
        if name.startswith("github.com/"):
            from gptmagic.tools.repository import locate_repository

            return await locate_repository(name, self._options)
        return None

    async def convert(self, source: Source, text: str) -> list[Tool] | None:
        if source.suffix not in {".gpt", ".py"} and ("openapi" in text or "swagger" in text):
            from gptmagic.tools.openapi.api import api_tools

            # A large document takes seconds to parse, and may fetch others.
            if tools := await asyncio.to_thread(api_tools, source, text, self._options):
                return tools
        if source.suffix in SCRIPT_SUFFIXES:
            return None
        return [Tool(ToolDef(), source, Text(text))]

    def functions(self, whole: Tool, pattern: str) -> list[Tool]:
        source, body = whole.source, whole.native
        if not (pattern and source and source.suffix == ".py" and isinstance(body, Text)):
            return []
        if whole not in self._modules:
            self._modules[whole] = Module(source, body.text)
        return self._modules[whole].select(pattern)
