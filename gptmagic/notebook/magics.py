"""The magics. Everything else is imported when a cell needs it."""

import inspect
import re
import threading
from functools import cached_property, partial
from typing import TYPE_CHECKING

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    no_var_expand,
)

from gptmagic.notebook import flags
from gptmagic.notebook.completion import add_completer
from gptmagic.notebook.config import Config
from gptmagic.notebook.display import show_runs_as_traces
from gptmagic.notebook.kernel import note_dispatcher
from gptmagic.runtime.interrupts import losing_no_interrupt
from gptmagic.sdk import session as agent_session

if TYPE_CHECKING:
    from gptmagic.notebook.session import Session

_MAGIC_LINE = re.compile(r"%%(gptscript|gptchat|agentscript)(?:[ \t]+(.*))?\s*")


@magics_class
class GPTMagic(Config):
    """GPTScript in notebook cells."""

    is_in_cell = True  # as when the extension is loaded

    @cached_property
    def session(self) -> "Session":
        from gptmagic.notebook.session import Session

        return Session(self.shell, self, lambda: self.is_in_cell)

    @no_var_expand
    @line_cell_magic
    @losing_no_interrupt()
    def gptscript(self, line: str, cell: str | None = None) -> None:
        """Run the cell as a GPTScript program or, as a line magic, run a file, folder or URL."""
        from gptmagic.notebook.script_cell import ScriptCell

        ScriptCell(self.session, flags.parse(flags.gptscript(), line), cell).run()

    @no_var_expand
    @line_cell_magic
    @losing_no_interrupt()
    def gptchat(self, line: str, cell: str | None = None) -> None:
        """Send the cell as a chat's next message or, as a line magic, move its message box here."""
        self.session.continue_chat(flags.parse(flags.gptchat(), line), cell)

    @no_var_expand
    @cell_magic
    @losing_no_interrupt()
    def agentscript(self, line: str, cell: str) -> None:
        """Have the model write a program for the cell's task. You read it, and then it runs."""
        from gptmagic.notebook.plan_cell import run_plan

        run_plan(self.session, flags.parse(flags.agentscript(), line), cell)

    @no_var_expand
    @line_magic
    def gptmagic(self, line: str) -> None:
        """Show which model is in use and why, or list models, tools or credentials, or log in."""
        from gptmagic.notebook.status import run_command

        run_command(self.session, flags.parse(flags.gptmagic(), line))


for _name in ("gptscript", "gptchat", "agentscript", "gptmagic"):
    _magic = getattr(GPTMagic, _name)
    _magic.__doc__ = f"{inspect.getdoc(_magic)}\n\n{getattr(flags, _name)().format_help()}"


def install(shell: InteractiveShell) -> None:
    """Register the magics. Loading the extension again keeps its chats and definitions."""
    if not isinstance(shell.magics_manager.registry.get("GPTMagic"), GPTMagic):
        magics = GPTMagic(shell)
        shell.register_magics(magics)
        add_completer(shell, lambda: magics.session)
        keep_bodies_verbatim(shell)
        note_dispatcher()
        show_runs_as_traces(lambda run: magics.session.frontend.show_run(run))
        for event, is_in_cell in {"pre_execute": True, "post_execute": False}.items():
            shell.events.register(event, partial(_note_cell, magics, is_in_cell))
        agent_session.find_notebook = _find_session


def _note_cell(magics: GPTMagic, is_in_cell: bool) -> None:
    if threading.current_thread() is threading.main_thread():  # widgets' messages use others too
        magics.is_in_cell = is_in_cell


def _find_session() -> "Session | None":
    shell = get_ipython()
    magics = shell and shell.magics_manager.registry.get("GPTMagic")
    return magics.session if isinstance(magics, GPTMagic) else None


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
