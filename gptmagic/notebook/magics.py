"""The magics. Everything else is imported when a cell needs it."""

import inspect
import re
import threading
from contextlib import ExitStack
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
from gptmagic.notebook.completion import completing
from gptmagic.notebook.config import Config
from gptmagic.notebook.display import showing_runs
from gptmagic.notebook.history import History
from gptmagic.notebook.kernel import handling_events, note_dispatcher
from gptmagic.runtime.interrupts import losing_no_interrupt
from gptmagic.sdk import current

if TYPE_CHECKING:
    from gptmagic.notebook.session import NotebookSession

_MAGIC_LINE = re.compile(r"%%(gptscript|gptchat|agentscript)(?:[ \t]+(.*))?\s*")


@magics_class
class GPTMagic(Config):
    """GPTScript in notebook cells."""

    is_in_cell = True  # as when the extension is loaded
    hooks: ExitStack | None = None  # undoes what loading the extension has done

    @cached_property
    def history(self) -> History:
        return History(self.shell)

    @cached_property
    def session(self) -> "NotebookSession":
        from gptmagic.notebook.session import NotebookSession

        session = NotebookSession(self.shell, self, self.history, lambda: self.is_in_cell)
        if self.hooks:
            self.hooks.enter_context(session.hooked())
        return session

    @no_var_expand
    @line_cell_magic
    @losing_no_interrupt()
    def gptscript(self, line: str, cell: str | None = None) -> None:
        """Run the cell as a GPTScript program. As a line magic, run a file, folder or URL."""
        from gptmagic.notebook.script_cell import ScriptCell

        ScriptCell(self.session, flags.parse(flags.gptscript(), line), cell).run()

    @no_var_expand
    @line_cell_magic
    @losing_no_interrupt()
    def gptchat(self, line: str, cell: str | None = None) -> None:
        """Send the cell as a chat's next message. As a line magic, move the message box here."""
        self.session.continue_chat(flags.parse(flags.gptchat(), line), cell)

    @no_var_expand
    @cell_magic
    @losing_no_interrupt()
    def agentscript(self, line: str, cell: str) -> None:
        """Have the model write a program for the cell's task. You approve it before it runs."""
        from gptmagic.notebook.plan_cell import run_plan

        run_plan(self.session, flags.parse(flags.agentscript(), line), cell)

    @no_var_expand
    @line_magic
    def gptmagic(self, line: str) -> None:
        """Show which model is in use and why, or run one of the commands below."""
        from gptmagic.notebook.status import run_command

        run_command(self.session, flags.parse(flags.gptmagic(), line))


for _name in ("gptscript", "gptchat", "agentscript", "gptmagic"):
    _magic = getattr(GPTMagic, _name)
    _magic.__doc__ = f"{inspect.getdoc(_magic)}\n\n{getattr(flags, _name)().format_help()}"


def install(shell: InteractiveShell) -> None:
    """Register the magics. Loading the extension again keeps its chats and definitions."""
    magics = _magics_of(shell) or GPTMagic(shell)
    if magics.hooks:
        return
    magics.hooks, magics.is_in_cell = (hooks := ExitStack()), True
    shell.register_magics(magics)
    for kind, names in magics.magics.items():
        for name in names:
            hooks.callback(shell.magics_manager.magics[kind].pop, name, None)
    shell.input_transformers_cleanup.insert(0, quote_body := _QuoteBody())
    hooks.callback(shell.input_transformers_cleanup.remove, quote_body)
    hooks.enter_context(completing(shell, lambda: magics.session))
    hooks.enter_context(showing_runs(shell, lambda run: magics.session.frontend.show_run(run)))
    note = partial(_note_cell, magics)
    hooks.enter_context(
        handling_events(shell, pre_execute=partial(note, True), post_execute=partial(note, False))
    )
    hooks.enter_context(handling_events(shell, post_run_cell=magics.history.note))
    if "session" in vars(magics):
        hooks.enter_context(magics.session.hooked())
    note_dispatcher()
    current.find_notebook = _find_session


def uninstall(shell: InteractiveShell) -> None:
    if (magics := _magics_of(shell)) and magics.hooks:
        magics.hooks.close()
        magics.hooks = None


def _magics_of(shell: InteractiveShell | None) -> GPTMagic | None:
    magics = shell and shell.magics_manager.registry.get("GPTMagic")
    return magics if isinstance(magics, GPTMagic) else None


def _note_cell(magics: GPTMagic, is_in_cell: bool) -> None:
    if threading.current_thread() is threading.main_thread():  # widgets' messages use others too
        magics.is_in_cell = is_in_cell


def _find_session() -> "NotebookSession | None":
    magics = _magics_of(get_ipython())
    return magics.session if magics and magics.hooks else None


class _QuoteBody:
    """Keeps IPython's clean-up of pasted text away from the body of our magics."""

    # This keeps it out of the terminal's test for a complete cell, which must see the magic.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        start = next((index for index, line in enumerate(lines) if line.strip()), 0)
        match = _MAGIC_LINE.fullmatch(lines[start]) if lines else None
        if match is None:
            return lines
        # A program keeps the blank lines above its magic, so that lines have the cell's numbers.
        above = "" if match[1] == "gptchat" else "\n" * start
        body = above + "".join(lines[start + 1 :])
        arguments = (match[1], (match[2] or "").strip(), body or "\n")
        return [f"get_ipython().run_cell_magic{arguments!r}\n"]
