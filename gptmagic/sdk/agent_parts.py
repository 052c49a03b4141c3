"""What decides an agent's answers, found without loading its program or running any code."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from gptmagic.engine.program import KnownTools
from gptmagic.errors import GPTScriptError
from gptmagic.language.document import ToolDef
from gptmagic.language.parser import parse
from gptmagic.language.program import SHARES, USES
from gptmagic.language.reference import parse_reference
from gptmagic.language.sources import (
    FOLDER_ENTRIES,
    SCRIPT_SUFFIXES,
    FileSource,
    InlineSource,
    Source,
    public_url,
)
from gptmagic.sdk.current import current_session
from gptmagic.sdk.spec import AgentSpec
from gptmagic.tools.functions.declaration import declaration_of
from gptmagic.tools.functions.lookup import find_statically
from gptmagic.tools.scripts import Scripts, scripts_in

_MODEL_OPTIONS = ("default_model", "default_model_provider", "base_url")
_OTHER_OPTIONS = ("reasoning", "request", "sub_tool", "attach", "sample", "env", "vars")
_ANSWER_OPTIONS = ("temperature", "votes", "shots")


def parts_of(spec: AgentSpec) -> dict[str, object]:
    """An agent's tools, files and functions, its schema and values, and its own model."""
    options = spec.options
    model = " ".join(str(options.get(name, "")) for name in _MODEL_OPTIONS)
    program = _Program(spec.known_tools.over(current_session().known_tools))
    if isinstance(spec.script, InlineSource):
        program.add_text(spec.script.text, "text", spec.script.directory)
    elif isinstance(spec.script, FileSource):
        program.add_file(spec.script.path)
    elif isinstance(spec.script, str | Source):
        place = spec.script if isinstance(spec.script, str) else spec.script.label
        if not program.add_file(FileSource.at(place, Path.cwd()).path):
            program.parts["text"] = public_url(place)
    else:
        program.add_tools(spec.script, "text", Path.cwd())
    own = {name: options.get(name) for name in (*_OTHER_OPTIONS, *_ANSWER_OPTIONS)}
    own |= {f"vars.{name}": value for name, value in dict(own.pop("vars") or {}).items()}
    own |= {
        "model": re.sub(r"https?://\S+", lambda url: public_url(url[0]), model),
        "schema": spec.schema and [spec.schema.schema, spec.schema.kind],
        "examples": examples.digest if (examples := options.get("examples")) else None,
        "values": dict(spec.values.given),
    }
    return own | {f"tools.{n}" if n in own else n: part for n, part in program.parts.items()}


class _Program:
    """Follows references as the `Loader` does. A remote source counts by its name alone."""

    def __init__(self, known: KnownTools) -> None:
        self.parts: dict[str, object] = {}
        self._namespace = known.namespace
        self._defined = {tool.name.lower(): tool for tool in known.defined}
        self._seen: set[Path] = set()

    def add_text(self, text: str, name: str, folder: Path) -> None:
        try:
            self.add_tools(parse(text).tools, name, folder)
        except GPTScriptError:
            self._add(name, text)

    def add_tools(self, tools: Sequence[ToolDef], name: str, folder: Path) -> None:
        self._add(name, [[getattr(t, f.name) for f in fields(t) if f.compare] for t in tools])
        own = {tool.name.lower() for tool in tools}
        for tool in tools:
            if tool.instructions.startswith("#!"):
                self._add_files(scripts_in(tool.instructions, folder, Path.cwd(), os.environ))
            for source, is_file in _references(tool):
                if is_file or not (source.lower() in own or self._add_known(source)):
                    self.add_file(FileSource.at(source, folder).path, as_code=is_file)

    def add_file(self, place: Path, *, as_code: bool = False) -> bool:
        """Whether there is such a file."""
        with suppress(OSError, ValueError):
            for path in filter(Path.is_file, [place, *(place / name for name in FOLDER_ENTRIES)]):
                if path not in self._seen:
                    self._seen.add(path)
                    self._read(path, as_code)
                return True
        return False

    def _read(self, path: Path, as_code: bool) -> None:
        if as_code and path.suffix == ".py":
            scripts = Scripts([path.parent])
            scripts.add(path)
            self._add_files(scripts.digests)
        elif path.suffix.lower() in SCRIPT_SUFFIXES:
            self.add_text(path.read_text("utf-8-sig"), path.name, path.parent)
        else:
            self._add(path.name, path.read_text("utf-8", errors="backslashreplace"))

    def _add_known(self, name: str) -> bool:
        """Whether `name` is a tool of an earlier cell, or a function."""
        if tool := self._defined.get(name.lower()):
            if (key := f"tool {tool.name}") not in self.parts:
                self.add_tools([tool], key, Path.cwd())
            return True
        found = find_statically(name, self._namespace)
        if found is not None:
            self._add(name, found)
            self._add(f"{name}.tool", declaration_of(found))
        return found is not None

    def _add_files(self, digests: dict[str, str]) -> None:
        for name, digest in digests.items():
            self._add(name, digest)

    def _add(self, name: str, part: object) -> None:
        while self.parts.setdefault(name, part) is not part:
            name += "'"


def _references(tool: ToolDef) -> Iterator[tuple[str, bool]]:
    """What each reference of `tool` names, and whether that follows `from`."""
    for directive in (*USES, *SHARES, "global_tools"):
        for text in getattr(tool, directive):
            with suppress(ValueError):
                reference = parse_reference(text)
                yield reference.source, bool(reference.sub_tool)
