"""What the magics do, and what a kernel remembers from one cell to the next."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.engine.program import Scope
from gptmagic.engine.state import load_state
from gptmagic.errors import OptionError
from gptmagic.language.loader import Script
from gptmagic.language.sources import InlineSource
from gptmagic.notebook.definitions import Definitions
from gptmagic.notebook.frontend import Frontend
from gptmagic.notebook.thread import Thread, Wishes
from gptmagic.notebook.variables import CellTurn, look_up, schema_format
from gptmagic.options import variables
from gptmagic.sdk.flags import read_chat_state, run_options
from gptmagic.sdk.launcher import Launcher
from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Task

if TYPE_CHECKING:
    from gptmagic.notebook.magics import GPTMagic


class Session:
    def __init__(self, shell: InteractiveShell, config: "GPTMagic") -> None:
        self.shell = shell
        self.config = config
        self.launcher = Launcher()
        self.frontend = Frontend(shell)
        self.definitions = Definitions()
        self._wishes: WeakKeyDictionary[Run, Wishes] = WeakKeyDictionary()
        self._latest_chat: Thread | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self.definitions.tools, self.shell.user_ns)

    def options(self, flags: Namespace) -> dict[str, Any]:
        """The options of a new run: its flags, over the defaults from `%config`."""
        confirm = False if self.config.yes else self.config.confirm or "risky"
        return Launcher.combine(self.config.defaults, run_options(flags, confirm))

    def run_script(self, flags: Namespace, cell: str | None) -> None:
        script = _script(flags.file, cell)
        options = self.options(flags) | {"input": flags.input}
        answer_format = schema_format(flags.schema, self.shell.user_ns) if flags.schema else None
        frame = load_state(read_chat_state(flags.chat_state))
        given = variables(flags.param or ())
        task = CellTurn(script, self.scope, frame, answer_format, given=given)
        self.start(task, options, _wishes(flags, Wishes(value_of=task.value_of)))

    def continue_chat(self, flags: Namespace, message: str) -> None:
        thread = self._chat_named(flags.chat)
        thread.wishes = _wishes(flags, thread.wishes)
        thread.send(message.rstrip("\r\n"), **run_options(flags, confirm=None))
        self._follow(thread)

    def start(self, task: Task, options: dict[str, Any], wishes: Wishes) -> Run:
        """Run `task` in the current cell, to its end."""
        quiet = self.launcher.options(options).quiet
        run = self.launcher.start(task, options)
        self._follow(self._thread(run, replace(wishes, quiet=quiet)))
        return run

    def _follow(self, thread: Thread) -> None:
        try:
            self.frontend.show(thread, self.config.questions)
        finally:
            thread.run.abort()
            self._remember(thread)
            thread.bind_run()
        thread.settle()

    def _thread(self, run: Run, wishes: Wishes) -> Thread:
        return Thread(run, wishes, self.shell.user_ns, self._remember)

    def _remember(self, thread: Thread) -> None:
        self._wishes[thread.run] = thread.wishes
        if thread.is_chat:
            self._latest_chat = thread

    def _chat_named(self, name: str | None) -> Thread:
        latest = self._latest_chat
        if name is None:
            if latest is None:
                raise OptionError("There is no chat yet. Start one with 'Chat: true' in a cell.")
            return latest
        run = look_up(name, self.shell.user_ns)
        if not isinstance(run, Run):
            raise OptionError(f"{name} is not a run. Bind one with %%gptscript --run {name}.")
        if latest and latest.run is run:
            return latest
        return self._thread(run, self._wishes.get(run, Wishes()))


def _script(file: str | None, cell: str | None) -> Script:
    if cell is None and file:
        return file
    if cell is None or file:
        raise OptionError(
            "Write a program below %%gptscript, or name a file as in %gptscript FILE. "
            "Text for the program goes in --input 'TEXT'."
        )
    # The blank line stands for the magic's own, so that lines have the cell's numbers.
    return InlineSource(f"\n{cell}", Path.cwd())


def _wishes(flags: Namespace, earlier: Wishes) -> Wishes:
    return replace(
        earlier,
        out=flags.out or earlier.out,
        run=flags.run or earlier.run,
        state_file=flags.save_chat_state_file or earlier.state_file,
        quiet=flags.quiet or earlier.quiet,
        answers={**earlier.answers, **variables(flags.answer or ())},
    )
