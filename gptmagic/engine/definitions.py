"""What defines each tool of a run, by which a later run tells whether the tool has changed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from gptmagic.engine.journal import digest
from gptmagic.language.program import Tool
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.tools.base import Body, Invocation
from gptmagic.tools.bodies import body_of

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

    def fingerprint(self, tool: Tool, *, of_version_2: bool = False) -> str:
        """A digest of the text of `tool` and its contexts. The tools it names do not count."""
        if (key := (tool, of_version_2)) not in self._fingerprints:
            parts = [tool, *(link.tool for link in links_in_role(tool, Role.CONTEXT))]
            texts = [_text(part, of_version_2) for part in parts]
            self._fingerprints[key] = digest(json.dumps(texts, default=str))
        return self._fingerprints[key]

    def uses(self, call: Invocation, *, has_run: bool = False) -> Mapping[str, str]:
        """The digests of the helpers, values and files that the tool used before its first call."""
        if call.tool not in self._used:
            body = body_of(call.tool)
            assert body
            self._used[call.tool] = _Used(body, call, body.uses(call))
        used = self._used[call.tool]
        if has_run and not used.has_run:  # a killed run must know its state too
            used.has_run = True
            self._find_state(used)
        return used.digests

    def close(self) -> None:
        """The run has ended."""
        all_used, self._used = self._used.values(), {}
        for used in all_used if any(used.has_run for used in all_used) else ():
            self._find_state(used)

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
