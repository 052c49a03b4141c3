"""Tab completion of flags, directives and tool names."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

from gptmagic.language.directives import DIRECTIVES, Value, find_directive
from gptmagic.notebook import flags

if TYPE_CHECKING:
    from gptmagic.notebook.magics import GPTMagic

_MAGIC = re.compile(r"\s*%%?(gptscript|gptchat|gptmagic|agentscript)\s")
_LABELS = sorted({*(d.label for d in DIRECTIVES), "Param", "Input Filter", "Output Filter"})


def add_completer(magics: "GPTMagic") -> None:
    def complete(context: CompletionContext) -> SimpleMatcherResult:
        typed, kind, candidates = _candidates(context, magics)
        fitting = sorted({c for c in candidates if c.lower().startswith(typed.lower())})
        return {
            "completions": [SimpleCompletion(text, type=kind) for text in fitting],
            "matched_fragment": typed,
            "suppress": bool(fitting),
        }

    matcher = context_matcher(identifier="gptmagic", priority=100)(complete)
    magics.shell.Completer.custom_matchers.append(matcher)


def _candidates(context: CompletionContext, magics: "GPTMagic") -> tuple[str, str, Iterable[str]]:
    """The text that is being completed, and the kind and names of what may stand there."""
    line = context.text_until_cursor
    word = re.split(r"[\s,]", line)[-1]
    if magic := _MAGIC.match(line):
        if word.startswith("-"):
            return word, "param", getattr(flags, magic[1])().flags
        if magic[1] == "gptmagic":
            return word, "keyword", flags.COMMANDS
        if re.search(r"--tools[ =]\S*$", line):
            return word, "function", _tool_names(word, context, magics)
    elif context.full_text.lstrip().startswith("%%gptscript"):
        key, colon, value = line.partition(":")
        if not colon and key.strip():
            return key.lstrip(), "keyword", [f"{label}: " for label in _LABELS]
        directive = find_directive(key)
        word = re.split(r"[\s,]", value)[-1]
        if directive and directive.value in {Value.LIST, Value.ITEM}:
            return word, "function", _tool_names(word, context, magics)
        if directive and directive.value is Value.BOOLEAN:
            return word, "keyword", ["true", "false"]
    return context.token, "", []


def _tool_names(word: str, context: CompletionContext, magics: "GPTMagic") -> list[str]:
    from gptmagic.notebook.status import available_tools
    from gptmagic.tools.functions import method_names

    names = re.findall(r"(?im)^name\s*:\s*(.*\S)", context.full_text)
    names += [name for _, name, _ in available_tools(magics.session)]
    return names + method_names(word, magics.shell.user_ns)
