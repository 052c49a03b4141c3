"""Tab completion of flags, variables, directives and tool names."""

import re
from collections.abc import Callable, Iterable, Sized
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, get_origin

from IPython.core.completer import Completion
from IPython.core.interactiveshell import InteractiveShell

from gptmagic.errors import GPTScriptError
from gptmagic.language.directives import DIRECTIVES, Value, find_directive
from gptmagic.models.providers import PROVIDERS
from gptmagic.notebook import flags
from gptmagic.notebook.kernel import Matches, matching

if TYPE_CHECKING:
    from gptmagic.notebook.session import NotebookSession

# A session is slow to start, so Tab starts one only when it needs its tools or variables.
GetSession = Callable[[], "NotebookSession"]

_MAGIC = re.compile(r"\s*%%?(gptscript|gptchat|gptmagic|agentscript)\s")
_FLAG_VALUE = re.compile(r"\s(--[\w-]+)(?: +|=)(?!-)(?:\S*,)?([^\s,]*)$")
_LABELS = sorted({*(d.label for d in DIRECTIVES), "Param", "Input Filter", "Output Filter"})


def _is_type(value: object) -> bool:
    return isinstance(value, type) or get_origin(value) is not None


def _is_rows(value: object) -> bool:
    return isinstance(value, Iterable | Sized) and not (isinstance(value, str) or _is_type(value))


# The flags that name a variable, and which values are worth offering for each.
_VARIABLE_FLAGS: dict[str, Callable[[object], bool]] = {
    "--each": _is_rows,
    "--examples": _is_rows,
    "--score": callable,
    "--schema": _is_type,
    "--vars": lambda value: not isinstance(value, ModuleType),
}


def completing(shell: InteractiveShell, session: GetSession) -> AbstractContextManager[None]:
    return matching(shell, partial(_complete, session))


def _complete(session: GetSession, cell: str, line: str) -> Matches:
    found = _candidates(session, cell, line)
    names = {name for name in found.names if name.lower().startswith(found.typed.lower())}
    return found._replace(names=sorted(names))


def _is_no_magic(completion: Completion) -> bool:
    return not completion.text.startswith("%")


def _is_file(completion: Completion) -> bool:
    # Before IPython 8.6, a file's completion has no type.
    return completion.type == "path" or Path(completion.text).expanduser().exists()


def _candidates(session: GetSession, cell: str, line: str) -> Matches:
    """All that may stand at the end of `line`, whatever has been typed of it."""
    word = re.split(r"[\s,]", line)[-1]
    if line.lstrip() == word and word.startswith("%") and cell.lstrip().startswith(word):
        return Matches(word, "", [])  # the magic's own name
    if magic := _MAGIC.match(line):
        flag, value = match.groups() if (match := _FLAG_VALUE.search(line)) else ("", "")
        if flag == "--tools":
            return Matches(value, "function", _tool_names(session, cell, value), _is_file)
        if flag in _VARIABLE_FLAGS:
            variables = _variable_names(session, value, _VARIABLE_FLAGS[flag])
            return Matches(value, "instance", variables, _is_no_magic)
        if word.startswith("-"):
            return Matches(word, "param", getattr(flags, magic[1])().flags)
        if magic[1] == "gptmagic":
            names = tuple(PROVIDERS) if " login " in line else flags.COMMANDS
            return Matches(word, "keyword", names, _is_no_magic)
    elif cell.lstrip().startswith("%%gptscript"):
        key, colon, value = line.partition(":")
        if not colon and key.strip():
            labels = [f"{label}: " for label in _LABELS]
            return Matches(key.lstrip(), "keyword", labels, _is_no_magic)
        directive = find_directive(key)
        word = re.split(r"[\s,]", value)[-1]
        if directive and directive.value in {Value.LIST, Value.ITEM}:
            return Matches(word, "function", _tool_names(session, cell, word), _is_file)
        if directive and directive.value is Value.BOOLEAN:
            return Matches(word, "keyword", ["true", "false"], _is_no_magic)
    if magic or (_MAGIC.match(cell) and cell.lstrip().startswith("%%")):
        return Matches(word, "", [], _is_no_magic)
    return Matches(word, "", [])


def _tool_names(session: GetSession, cell: str, word: str) -> list[str]:
    from gptmagic.notebook.status import available_tools
    from gptmagic.tools.functions import method_names

    names = re.findall(r"(?im)^name\s*:\s*(.*\S)", cell)
    names += [name for _, name, _ in available_tools(session())]
    return names + method_names(word, session().shell.user_ns)


def _variable_names(session: GetSession, word: str, fits: Callable[[object], bool]) -> list[str]:
    """The user's own variables or, after a dot, the attributes that an object has stored."""
    from gptmagic.notebook.variables import look_up

    namespace, hidden = session().shell.user_ns, session().shell.user_ns_hidden
    owner, dot, _ = word.rpartition(".")
    if dot:
        try:
            values = getattr(look_up(owner, namespace), "__dict__", {})
        except GPTScriptError:
            return []
    else:
        values = {k: v for k, v in namespace.items() if k not in hidden or hidden[k] is not v}
    return [owner + dot + k for k, v in values.items() if not k.startswith("_") and fits(v)]
