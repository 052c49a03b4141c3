"""What the magics do, and what a kernel remembers from one cell to the next."""

import threading
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.engine.program import KnownTools
from gptmagic.errors import OptionError
from gptmagic.notebook.capture import NotebookScreen
from gptmagic.notebook.cell_run import CellRun, CellSettings, owning
from gptmagic.notebook.config import Config
from gptmagic.notebook.definitions import Definitions
from gptmagic.notebook.frontend import Frontend
from gptmagic.notebook.history import History
from gptmagic.notebook.kernel import handling_events
from gptmagic.notebook.variables import look_up, object_options
from gptmagic.options import Logins, approvals
from gptmagic.runtime.terminal import is_in_a_kernel, is_on_a_page
from gptmagic.sdk.answering import Answers
from gptmagic.sdk.flags import run_options
from gptmagic.sdk.review import Review
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import Session
from gptmagic.sdk.task import Task, Turn

_CHAT_AWAITS_VISITOR = (
    "A gptchat cell was skipped, because its chat waits for the visitor to fill in a form, "
    "answer a card or press Retry."
)


class NotebookSession(Session):
    """A session that knows the notebook's functions, definitions and `%config`, and shows runs."""

    def __init__(
        self,
        shell: InteractiveShell,
        config: Config,
        history: History,
        is_in_cell: Callable[[], bool],
    ) -> None:
        super().__init__(warns=False)
        self.shell = shell
        self.config = config
        self.history = history
        self.frontend = Frontend(shell, config, is_in_cell)
        self.definitions = Definitions(shell.user_ns)
        self.plan_edits: dict[str, str] = {}
        self._cell_settings: WeakKeyDictionary[Run, CellSettings] = WeakKeyDictionary()
        self._chats: WeakSet[CellRun] = WeakSet()
        self._latest_chat: CellRun | None = None
        self._chats_in_forms: set[str | None] = set()  # by name, and `None` for the latest chat

    @contextmanager
    def hooked(self) -> Iterator[None]:
        """Hear of the shell's cells and displays, for as long as the extension is loaded."""
        with (
            handling_events(
                self.shell,
                pre_run_cell=self.frontend.before_cell,
                post_execute=self.frontend.after_execute,
                post_run_cell=self.definitions.drop_replaced,
            ),
            NotebookScreen(self.shell).installed(),
            self.frontend.hiding_errors(),
        ):
            self.frontend.before_cell()  # after a reload, an open card must still take clicks
            yield
            self.frontend.after_cell()

    @property
    def known_tools(self) -> KnownTools:
        return KnownTools(self.definitions.tools, self.shell.user_ns)

    @property
    def draws_progress(self) -> bool:
        return is_in_a_kernel()

    @property
    def defaults(self) -> dict[str, Any]:
        confirm = approvals(yes=self.config.yes, confirm=self.config.confirm)
        return {**super().defaults, **self.config.defaults, "confirm": confirm}

    @property
    def logins(self) -> Logins:
        """What `%gptmagic login` has set. Open chats take a new key too, and lose an old one."""
        logins: Logins = self.settings.get("logins", Logins())
        return logins

    @logins.setter
    def logins(self, logins: Logins) -> None:
        self.settings["logins"] = logins

    def given(self, flags: Namespace) -> dict[str, Any]:
        """The options that a magic's flags set, with the variables that they name."""
        given = run_options(flags) | object_options(flags, self.shell.user_ns)
        if isinstance(run := self.shell.user_ns.get(given.get("resume", "")), Run):
            given["resume"] = run
        return given

    def keep_chat_private(self, flags: Namespace) -> None:
        """On a page, a file that the chat is saved to would give one visitor's chat to the next."""
        if is_on_a_page() and (file := flags.save_chat_state_file):
            self.frontend.log(f"{file} is not used, since each visitor has a chat of their own.")
            flags.save_chat_state_file = None
            if getattr(flags, "chat_state", None) == file:
                flags.chat_state = None

    def attend(self, run: Run, answers: Answers, *, quiet: bool) -> None:
        self.frontend.watch(run, answers, quiet=quiet)

    def show_fork(self, fork: Run) -> None:
        """The cell that forks a run shows the fork, and waits for it. No variable changes."""
        quiet = fork.lifecycle.context.options.quiet
        if threading.current_thread() is not threading.main_thread():
            self.attend(fork, {}, quiet=quiet)
            return
        settings = self._cell_settings.get(fork.parent or fork, CellSettings())
        settings = replace(settings, out=None, run=None, state_file=None, quiet=quiet)
        self._cell_settings[fork] = settings
        with owning(lambda: fork):
            self.frontend.show(self.cell_run(fork, settings))

    def show_review(self, review: Review) -> None:
        self.frontend.show_review(review)

    def run_cell(self, task: Task, given: Mapping[str, Any], settings: CellSettings) -> None:
        """Run `task` in the current cell, to its end. On a page it may wait for the visitor."""
        self.frontend.check_attended(options := self.options(given))
        settings = replace(settings, quiet=options.quiet)
        if self.frontend.is_rendering and isinstance(task, Turn):
            self.wait_for(task.load(options))
            if fields := task.open_parameters(options):
                start = partial(self._start_from_form, task, given, settings)
                self.frontend.show_form(fields, settings.answers, start)
                if task.is_chat:
                    self._chats_in_forms |= {None, settings.run}
                return
        with owning(lambda: self.start(task, given)) as run:
            self._follow(self.cell_run(run, settings))

    def continue_chat(self, flags: Namespace, message: str | None) -> None:
        """Send `message` or, if there is none, show the chat's message box."""
        if self.frontend.is_rendering and self._awaits_visitor(flags.chat):
            self.frontend.log(_CHAT_AWAITS_VISITOR)
            return
        chat = self._chat_named(flags.chat)
        self.keep_chat_private(flags)
        chat.settings = chat.settings.updated(flags)
        if message is None:
            self._remember(chat)
            self.frontend.reopen(chat)
            return
        if chat.has_unsent_parameters:
            raise OptionError(
                "The chat's first turn did not end, so the model lacks the values of its "
                "parameters. Run the chat's first cell again, and then this cell."
            )
        with owning(lambda: chat.send(message.rstrip("\r\n"), **self.given(flags))):
            self._follow(chat)

    def cell_run(self, run: Run, settings: CellSettings) -> CellRun:
        return CellRun(run, settings, self.shell.user_ns, self._remember)

    def _start_from_form(
        self, turn: Turn, given: Mapping[str, Any], settings: CellSettings, typed: Mapping[str, str]
    ) -> CellRun:
        assert turn.values
        values = replace(turn.values, given={**turn.values.given, **typed})
        return self.cell_run(self.start(replace(turn, values=values), given), settings)

    def _follow(self, cell: CellRun) -> None:
        try:
            with owning(lambda: cell.run):
                self.frontend.show(cell)
        finally:
            self._remember(cell)
            cell.bind_run()
        if cell.run.done and not cell.is_settled:  # on a page, its view may settle it
            cell.settle()

    def _remember(self, cell: CellRun) -> None:
        self._cell_settings[cell.run] = cell.settings
        if cell.run.is_chat:
            self._chats.add(cell)
            self._latest_chat = cell
            self._chats_in_forms -= {None, cell.settings.run}

    def _awaits_visitor(self, name: str | None) -> bool:
        if name in self._chats_in_forms:
            return True
        chat = self._chat_named(name)
        return not chat.run.done or chat.has_failed_to_open

    def _chat_named(self, name: str | None) -> CellRun:
        latest = self._latest_chat
        if name is None:
            if latest is None:
                raise OptionError("There is no chat yet. Start one with 'Chat: true' in a cell.")
            return latest
        run = look_up(name, self.shell.user_ns)
        if not isinstance(run, Run):
            raise OptionError(
                f"{name} is not a run. Store a run in it with %%gptscript --run {name}."
            )
        at_that_turn = next((chat for chat in self._chats if chat.run is run), None)
        return at_that_turn or self.cell_run(run, self._cell_settings.get(run, CellSettings()))
