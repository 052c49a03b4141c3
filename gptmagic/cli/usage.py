"""`gptmagic FILE --help`: what a program takes, and how to give it."""

import shlex

from gptmagic.language.document import ToolDef
from gptmagic.sdk.flags import example_input
from gptmagic.wording import one_line

_WIDEST = 500


def asks_for_help(words: list[str]) -> bool:
    """Whether the `words` after the file are flags that ask for help, and not a text to run on."""
    return not {"--help", "-h"}.isdisjoint(words) and words[0].startswith("-")


def describe(location: str, first: ToolDef) -> str:
    """The help of the program at `location`, which starts with the tool `first`."""
    parameters = first.parameters
    input = shlex.quote(example_input(parameters)) if parameters else "[INPUT...]"
    width = max(map(len, parameters), default=0)
    rows = [
        f"  {name:{width}}  {one_line(spec.get('description', ''), _WIDEST)}".rstrip()
        for name, spec in parameters.items()
    ]
    paragraphs = [
        f"usage: gptmagic [flags] {shlex.quote(location)} {input}",
        first.description,
        "\n".join(["parameters:", *rows]) if rows else "The program has no parameters.",
        "The program is a chat, and reads its turns from standard input." if first.chat else "",
        "Flags go before the file. gptmagic --help lists them.",
    ]
    return "\n\n".join(filter(None, paragraphs))
