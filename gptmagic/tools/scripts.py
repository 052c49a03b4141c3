"""Finds the files of code that a command or an import names, without running any."""

import ast
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Self

from gptmagic.language.program import Tool
from gptmagic.runtime.digests import digest_of
from gptmagic.runtime.ownership import is_own_file
from gptmagic.runtime.shell import VARIABLE
from gptmagic.tools.base import Invocation
from gptmagic.tools.command_line import files_run_by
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
    """The digests of the scripts of a command that is written in `home` and runs in `working`."""
    scripts = Scripts.of_tool(home, working, env)
    scripts.add_named_in(text)
    return scripts.digests


def file_digest(path: Path) -> str | None:
    """The digest of a file of code, or `None` if the file cannot be read."""
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file():
            return digest_of(_read(path)[0])
    return None


class Scripts:
    """The `digests` of files and of all that they name, by their paths from the `folders`."""

    def __init__(self, folders: Sequence[Path], env: Mapping[str, str] | None = None) -> None:
        self.digests: dict[str, str] = {}
        self.paths: list[Path] = []
        self._folders = list(dict.fromkeys(folders))
        self._env = env or {}
        self._seen: set[Path] = set()

    @classmethod
    def of_tool(cls, home: Path, working: Path, env: Mapping[str, str]) -> Self:
        return cls([home, working], {**env, "GPTSCRIPT_TOOL_DIR": str(home)})

    def add_run_by(self, text: str, beside: Sequence[Path] = ()) -> None:
        """Add the files that the command `text` runs, but none that it only reads or writes."""
        folders = self._folders_of(text, beside)
        for word in map(self._expand, dict.fromkeys(files_run_by(text))):
            for path in _meanings(word, folders):
                self.add(path, is_run=True)

    def add_named_in(self, text: str, beside: Sequence[Path] = ()) -> None:
        """Add the files that `text` runs, and any other that it names and that looks like code."""
        self.add_run_by(text, beside)
        folders = self._folders_of(text, beside)
        words = [*_WORD.findall(text), *map("".join, _QUOTED.findall(text))]
        for word in map(self._expand, dict.fromkeys(words)):
            if "/" in word or _SUFFIX.fullmatch(Path(word).suffix):
                for path in _meanings(word, folders):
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

    def add(self, path: Path, *, is_run: bool = False) -> None:
        path = Path(os.path.normpath(path))
        if path in self._seen:
            return
        with suppress(OSError, ValueError, RecursionError):
            if not self._is_script(path, is_run):
                return
            self._seen.add(path)
            self.paths.append(path)
            text, imports = _read(path)
            self.digests[self._name(path)] = digest_of(text)
            if path.suffix == ".py":
                self._add_imports(imports, [path.parent, *self._folders])
            else:
                self.add_named_in(text, [path.parent])

    def _folders_of(self, text: str, beside: Sequence[Path]) -> list[Path]:
        folders = [*beside, *self._folders]
        return folders + [f / self._expand(word) for word in _FOLDER.findall(text) for f in folders]

    def _add_imports(self, imports: Iterable[tuple[int, str]], folders: Sequence[Path]) -> None:
        for level, name in imports:
            self.add_module(
                name, [folders[0].joinpath(*[".."] * (level - 1))] if level else folders
            )

    def _is_script(self, path: Path, is_run: bool) -> bool:
        if not (path.is_file() and is_own_file(str(path))):
            return False
        if _SUFFIX.fullmatch(path.suffix):
            return True
        is_installed = not is_run or path.parent.name in {"bin", "sbin"}
        if is_installed and not any(map(path.is_relative_to, self._folders)):
            return False
        if ".env" in (path.stem, path.suffix):  # the environment is no part of a definition
            return False
        with path.open("rb") as file:
            start = file.read(1024)
        return b"\0" not in start if is_run else path.suffix != ".gpt" and start[:2] == b"#!"

    def _name(self, path: Path) -> str:
        names = (path.relative_to(f).as_posix() for f in self._folders if path.is_relative_to(f))
        return next((name for name in names if name not in self.digests), path.as_posix())

    def _expand(self, word: str) -> str:
        word = VARIABLE.sub(lambda match: self._env.get(match[1] or match[2], ""), word)
        return os.path.expanduser(word) if word.startswith("~/") else word  # noqa: PTH111


def _meanings(word: str, folders: Sequence[Path]) -> list[Path]:
    """A word that starts with a slash may follow a folder, as in "$(pwd)/run.sh"."""
    return [folder / path for folder in folders for path in dict.fromkeys([word, word.lstrip("/")])]


def _read(path: Path) -> tuple[str, list[tuple[int, str]]]:
    text = path.read_text("utf-8-sig", errors="replace")
    return _read_python(text) if path.suffix == ".py" else (text, [])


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
