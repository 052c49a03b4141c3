"""Gets a program to its magic as it was typed.

IPython tidies a cell before it looks for a magic, and would strip `>>>` from a prompt's text.
"""

import re

from IPython.core.interactiveshell import InteractiveShell

_MAGIC_LINE = re.compile(r"%%(gptscript|gptchat|agentscript)(?:[ \t]+(.*))?\s*")


class _QuoteBody:
    # This keeps it out of the terminal's test for a complete cell, which must see the magic.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        start = next((index for index, line in enumerate(lines) if line.strip()), 0)
        match = _MAGIC_LINE.fullmatch(lines[start]) if lines else None
        if match is None:
            return lines
        arguments = (match[1], (match[2] or "").strip(), "".join(lines[start + 1 :]) or "\n")
        return [f"get_ipython().run_cell_magic{arguments!r}\n"]


def keep_bodies_verbatim(shell: InteractiveShell) -> None:
    shell.input_transformers_cleanup.insert(0, _QuoteBody())
