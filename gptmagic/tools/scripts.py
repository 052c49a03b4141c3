"""Finds the files of code that a command or an import names, without running any."""

import ast
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gptmagic.language.program import Tool
from gptmagic.runtime.digests import digest_of
from gptmagic.runtime.ownership import is_own_file
from gptmagic.runtime.shell import VARIABLE
from gptmagic.tools.base import Invocation
from gptmagic.tools.syntax import NOT_PYTHON, compile_quietly, normal_text

_SUFFIX = re.compile(
    r"\.(py|(ba|z|k|fi)?sh|[cm]?[jt]s|rb|pl|php|r|jl|lua|go|java|awk|sed|jq|ps1|bat|cmd)",
    re.IGNORECASE,
)
_WORD = re.compile(r"""[^\s"'`;|&<>()\[\],=!]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_FOLDER = re.compile(r"""\bcd\s+["']?([^\s"';&|]+)""")
_MODULE = re.compile(r"""\s["']?-m["']?\s+["']?([\w.]+)""")


def scripts_of(call: Invocation, text: str, tool: Tool | None = None) -> dict[str, str]:
    """The digests of the scripts that `text` names, a command of `tool` or of the call's own."""
    source = (tool or call.tool).source
    folder = source.folder if source else None
    return scripts_in(text, folder or call.folder, call.folder, call.env)


def scripts_in(text: str, home: Path, working: Path, env: Mapping[str, str]) -> dict[str, str]:
    """The same for a command that is written in the folder `home` and runs in `working`."""
    scripts = Scripts([home, working], {**env, "GPTSCRIPT_TOOL_DIR": str(home)})
    scripts.add_named_in(text)
    return scripts.digests


class Scripts:
    """The `digests` of files and of all that they name, by their paths from the `folders`."""

    def __init__(self, folders: Sequence[Path], env: Mapping[str, str] | None = None) -> None:
        self.digests: dict[str, str] = {}
        self._folders = list(dict.fromkeys(folders))
        self._env = env or {}
        self._seen: set[Path] = set()

    def add_named_in(self, text: str, beside: Sequence[Path] = ()) -> None:
        folders = [*beside, *self._folders]
        folders += [f / self._expand(word) for word in _FOLDER.findall(text) for f in folders]
        words = [*_WORD.findall(text), *map("".join, _QUOTED.findall(text))]
        for word in map(self._expand, dict.fromkeys(words)):
            if "/" in word or _SUFFIX.fullmatch(Path(word).suffix):
                # A word that starts with a slash may follow a folder, as in "$(pwd)/run.sh".
                for path in (f / w for f in folders for w in (word, word.lstrip("/"))):
                    self.add(path)
        for name in _MODULE.findall(text):
            self.add_module(f"{name}.__main__", folders)
        self._add_imports(_read_python(text)[1], folders)

    def add_module(self, name: str, folders: Iterable[Path] | None = None) -> None:
        """Add the file of the module `name`, and those of its packages."""
        for path in self._folders if folders is None else folders:
            for part in filter(None, name.split(".")):
                self.add(path / f"{part}.py")
                path /= part
                self.add(path / "__init__.py")

    def add(self, path: Path) -> None:
        path = Path(os.path.normpath(path))
        if path in self._seen:
            return
        self._seen.add(path)
        with suppress(OSError, ValueError, RecursionError):
            if not self._is_script(path):
                return
            text = path.read_text("utf-8-sig", errors="replace")
            normal, imports = _read_python(text) if path.suffix == ".py" else (text, [])
            self.digests[self._name(path)] = digest_of(normal)
            if path.suffix == ".py":
                self._add_imports(imports, [path.parent, *self._folders])
            else:
                self.add_named_in(text, [path.parent])

    def _add_imports(self, imports: Iterable[tuple[int, str]], folders: Sequence[Path]) -> None:
        for level, name in imports:
            self.add_module(
                name, [folders[0].joinpath(*[".."] * (level - 1))] if level else folders
            )

    def _is_script(self, path: Path) -> bool:
        if not (path.is_file() and is_own_file(str(path))):
            return False
        if _SUFFIX.fullmatch(path.suffix):
            return True
        if not any(map(path.is_relative_to, self._folders)):  # an installed program
            return False
        with path.open("rb") as file:
            return path.suffix != ".gpt" and file.read(2) == b"#!"

    def _name(self, path: Path) -> str:
        names = (path.relative_to(f).as_posix() for f in self._folders if path.is_relative_to(f))
        return next((name for name in names if name not in self.digests), path.as_posix())

    def _expand(self, word: str) -> str:
        word = VARIABLE.sub(lambda match: self._env.get(match[1] or match[2], ""), word)
        return os.path.expanduser(word) if word.startswith("~/") else word  # noqa: PTH111


@lru_cache(128)
def _read_python(text: str) -> tuple[str, list[tuple[int, str]]]:
    """The normalised text, and the level and name of all that it may import."""
    try:
        tree = compile_quietly(text, ast.PyCF_ONLY_AST)
        normal = normal_text(tree)
    except NOT_PYTHON:
        return text, []
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
    return normal, imports
