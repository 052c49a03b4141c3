"""What defines each tool of a run, by which a later run tells whether the tool has changed."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

from gptmagic.engine.journal import Entry, Journal, digest
from gptmagic.language.program import Tool
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.tools.base import Body, Invocation
from gptmagic.tools.bodies import body_of
from gptmagic.tools.scripts import file_digest

_FILE = "the file "  # starts the name of a file on which a single call depends
_WATCHED_FILES = 32  # the latest, which are looked at after each call, and the rest at the end


class _Call(Invocation, Protocol):
    entry: Entry
    journal: Journal


CONFINED = "+sandbox"  # ends the definition of a step that was confined


@dataclass
class _Used:
    """What a tool used as its `first` call began."""

    body: Body
    first: Invocation
    digests: Mapping[str, str]
    has_run: bool = False


class Definitions:
    """A value that changes while the run goes is no part of a definition. Its name joins `state`.

    That is how a list to which a function appends differs from a table of prices.
    """

    def __init__(self, state: set[str]) -> None:
        self._state = state
        self._fingerprints: dict[tuple[Tool, bool], str] = {}
        self._used: dict[Tool, _Used] = {}
        self._files: dict[str, tuple[Path, str | None]] = {}  # as this run first saw them

    def fingerprint(self, tool: Tool, *, of_version_2: bool = False) -> str:
        """A digest of the text of `tool` and its contexts. The tools it names do not count."""
        if (key := (tool, of_version_2)) not in self._fingerprints:
            parts = [tool, *(link.tool for link in links_in_role(tool, Role.CONTEXT))]
            texts = [_text(part, of_version_2) for part in parts]
            self._fingerprints[key] = digest(json.dumps(texts, default=str))
        return self._fingerprints[key]

    def uses(self, call: _Call, *, has_run: bool = False) -> Mapping[str, str]:
        """The digests of the helpers, values and files that the tool used before its first call.

        With them are the files on which this call depends or, until it has run, depended earlier.
        """
        if call.tool not in self._used:
            body = body_of(call.tool)
            assert body
            self._used[call.tool] = _Used(body, call, body.uses(call))
        used = self._used[call.tool]
        if has_run and not used.has_run:  # a killed run must know its state too
            used.has_run = True
            self._find_state(used)
        if has_run:
            self._find_changed_files(_WATCHED_FILES)
            names = [name for step in call.entry.walk() for name in step.uses]
        else:
            earlier = call.journal.earlier.get(call.entry.place)
            names = list(earlier.uses if earlier else ())
        files = self._file_digests(names, call.folder)
        return {**used.digests, **files} if files else used.digests

    def add_files(self, call: _Call, files: Iterable[Path]) -> None:
        """A file in a temporary workspace is left out, since only the run's own steps write it."""
        workspace, folder = call.workspace(create=False), call.folder
        names = (
            _FILE + (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
            for path in files
            if call.options.workspace or not path.is_relative_to(workspace)
        )
        if digests := self._file_digests(names, folder):
            call.entry.uses = {**call.entry.uses, **digests}

    def close(self) -> None:
        """The run has ended."""
        all_used, self._used = self._used.values(), {}
        for used in all_used if any(used.has_run for used in all_used) else ():
            self._find_state(used)
        self._find_changed_files(len(self._files))

    def _file_digests(self, names: Iterable[str], folder: Path) -> dict[str, str]:
        found = {}
        for name in names:
            if name.startswith(_FILE):
                if name not in self._files:
                    path = folder / name.removeprefix(_FILE)
                    self._files[name] = path, file_digest(path)
                if known := self._files[name][1]:
                    found[name] = known
        return found

    def _find_changed_files(self, number: int) -> None:
        for name, (path, known) in islice(reversed(self._files.items()), number):
            if name not in self._state and file_digest(path) != known:
                self._state.add(name)

    def _find_state(self, used: _Used) -> None:
        if used.digests:
            now = used.body.uses(used.first)
            self._state.update(name for name, old in used.digests.items() if now.get(name) != old)


def _text(tool: Tool, of_version_2: bool) -> list[object]:
    definition, source = tool.definition, ""
    if isinstance(body := tool.native, Body):
        source = body.source_in_version_2 if of_version_2 else body.source
    if tool.module:  # its definition changes as it is imported
        return [source]
    return [definition.instructions, definition.args, definition.stdin, definition.metadata, source]
