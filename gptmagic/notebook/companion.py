"""The Python file that `--save` writes beside a program, with its functions and its schema."""

import ast
import re
import typing
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gptmagic.engine.journal import digest
from gptmagic.language.diagnostics import references
from gptmagic.language.document import ToolDef
from gptmagic.notebook.excerpt import Excerpt, NotAlone
from gptmagic.notebook.variables import type_expression
from gptmagic.sdk.flags import write_text
from gptmagic.tools.functions.lookup import find_statically

_SCHEMA = "Schema"


class Companion:
    """The file for the program at `script`. `obstacles` has the reason for each omission."""

    def __init__(self, script: Path, cells: Iterable[str], namespace: dict[str, Any]) -> None:
        # With the script's own name, the file of random.gpt would hide a module from the notebook.
        self.path = script.with_name(re.sub(r"\W", "_", script.stem) + "_tools.py")
        self.obstacles: dict[str, str] = {}
        self.functions: list[str] = []
        self.schema = ""  # its name in the file
        self._script = script
        self._namespace = namespace
        self._excerpt = Excerpt(cells, namespace)
        self._ending: list[str] = []

    def add_function(self, name: str) -> None:
        function = find_statically(name, self._namespace)
        named = (variable for variable, value in self._namespace.items() if value is function)
        variable = name if name in self._namespace else next(named, name)
        if "." in name:
            self.obstacles[name] = "it is part of an object or a module"
        elif self._take(name, variable):
            self.functions.append(name)

    def add_schema(self, text: str) -> None:
        """`text` is a type as `--schema` takes it."""
        expression = type_expression(text, self._namespace)
        names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
        of_typing = sorted(names.intersection(typing.__all__) - self._namespace.keys())
        if not self._take(text, *sorted(names.difference(of_typing))):
            return
        self.schema = text if text in self._namespace else _SCHEMA
        if text not in self._namespace:
            while self.schema in self._namespace:
                self.schema += "_"
            self._ending += [f"from typing import {name}" for name in of_typing]
            self._ending.append(f"{self.schema} = {ast.unparse(expression)}")

    def linked(self, tool: ToolDef, own_tools: set[str]) -> ToolDef:
        """`tool`, taking its functions from this file. `own_tools` are names in lower case."""
        changed: dict[str, list[str]] = {}
        for field, text, reference in references(tool):
            name = reference.source
            if name in self.functions and name.lower() not in own_tools and not reference.sub_tool:
                new = f"{name} from {self.path.name}{text.strip().removeprefix(name)}"
                texts = changed.get(field, getattr(tool, field))
                changed[field] = [new if each == text else each for each in texts]
        return replace(tool, **changed)  # type: ignore[arg-type]

    def write(self) -> bool:
        """Write the file if it has any content, and return whether it has."""
        if not (self.functions or self.schema):
            return False
        parts = filter(None, [self._excerpt.text(), "\n".join(self._ending)])
        write_text(str(self.path), self._with_heading("\n" + "\n\n\n".join(parts) + "\n"))
        return True

    def _with_heading(self, code: str) -> str:
        """The checksum tells a later `--save` whether the user has edited the file."""
        origin = f"Written with {self._script.name!r} by --save"
        return f"# {origin}, which replaces it unless you edit it ({digest(code)[:8]}).\n{code}"

    def _take(self, label: str, *variables: str) -> bool:
        try:
            if self._is_anothers():
                raise NotAlone(f"{self.path} exists, and is not as --save left it")
            self._excerpt.take(*variables)
        except NotAlone as reason:
            self.obstacles[label] = str(reason)
        return label not in self.obstacles

    def _is_anothers(self) -> bool:
        try:
            text = self.path.read_text("utf-8", errors="replace")
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
        return text != self._with_heading(text.partition("\n")[2])
