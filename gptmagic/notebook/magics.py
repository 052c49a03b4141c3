"""The magics and their `%config` settings. Everything else is imported when a cell needs it."""

import inspect
from functools import cached_property
from typing import TYPE_CHECKING, Any

import traitlets
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    no_var_expand,
)

from gptmagic.notebook import flags
from gptmagic.notebook.completion import add_completer
from gptmagic.notebook.verbatim import keep_bodies_verbatim
from gptmagic.options import SPECS, Spec

if TYPE_CHECKING:
    from gptmagic.notebook.session import Session

# `%config` would print the key, and save it in the notebook.
_CONFIGURABLE = {name: spec for name, spec in SPECS.items() if name != "api_key"}


def _trait(spec: Spec) -> "traitlets.TraitType[Any, Any]":
    kinds: dict[type, Any] = {bool: traitlets.Bool, int: traitlets.Int, float: traitlets.Float}
    trait: traitlets.TraitType[Any, Any] = kinds.get(spec.kind, traitlets.Any)(
        None, allow_none=True, help=spec.help
    )
    return trait.tag(config=True)


_OptionTraits: Any = traitlets.MetaHasTraits(
    "_OptionTraits", (Magics,), {name: _trait(spec) for name, spec in _CONFIGURABLE.items()}
)


@magics_class
class GPTMagic(_OptionTraits):  # type: ignore[misc]
    """GPTScript in notebook cells."""

    confirm = traitlets.Bool(False, help="Ask before any code runs, as --confirm does.").tag(
        config=True
    )
    yes = traitlets.Bool(False, help="Allow everything without asking, as --yes does.").tag(
        config=True
    )
    env = traitlets.Dict(help="Variables to set for every run.").tag(config=True)
    questions = traitlets.Enum(
        ["auto", "input"], "auto", help="'input' asks with input() even where widgets would work."
    ).tag(config=True)
    nest_asyncio = traitlets.Bool(
        False, help="Apply nest-asyncio2, so that a tool function may call asyncio.run()."
    ).tag(config=True)

    @traitlets.observe("nest_asyncio")
    def _allow_nested_loops(self, _: object) -> None:
        if self.nest_asyncio:
            import nest_asyncio2  # type: ignore[import-untyped]

            nest_asyncio2.apply()

    @cached_property
    def session(self) -> "Session":
        from gptmagic.notebook.session import Session

        return Session(self.shell, self)

    @property
    def defaults(self) -> dict[str, Any]:
        """The run options that `%config` has set."""
        values = {name: getattr(self, name) for name in [*_CONFIGURABLE, "env"]}
        return {name: value for name, value in values.items() if value is not None}

    @no_var_expand
    @line_cell_magic
    def gptscript(self, line: str, cell: str | None = None) -> None:
        """Run the cell as a GPTScript program or, as a line magic, run a file, folder or URL."""
        from gptmagic.notebook.script_cell import ScriptCell

        ScriptCell(self.session, flags.parse(flags.gptscript(), line), cell).run()

    @no_var_expand
    @cell_magic
    def gptchat(self, line: str, cell: str) -> None:
        """Send the cell as the next message of a chat, with that chat's options."""
        self.session.continue_chat(flags.parse(flags.gptchat(), line), cell)

    @no_var_expand
    @cell_magic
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
        add_completer(magics)
        keep_bodies_verbatim(shell)
