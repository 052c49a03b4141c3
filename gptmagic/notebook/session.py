"""What the magics do, and what a kernel remembers from one cell to the next."""

import threading
from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.engine.program import KnownTools
from gptmagic.errors import OptionError
from gptmagic.notebook.capture import capture_displays
from gptmagic.notebook.chat import CellSettings, Chat, owning
from gptmagic.notebook.config import Config
from gptmagic.notebook.definitions import Definitions
from gptmagic.notebook.frontend import Frontend
from gptmagic.notebook.variables import look_up, object_options
from gptmagic.options import Logins, Options
from gptmagic.sdk.agent_run import AgentRun
from gptmagic.sdk.flags import run_options
from gptmagic.sdk.launcher import Launcher
from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Task


class Session:
    def __init__(
        self, shell: InteractiveShell, config: Config, is_in_cell: Callable[[], bool]
    ) -> None:
        self.shell = shell
        self.config = config
        self.launcher = Launcher(on_fork=self._show_fork)
        self.frontend = Frontend(shell, is_in_cell)
        self.definitions = Definitions(shell)
        self.plan_edits: dict[str, str] = {}
        self._settings: WeakKeyDictionary[Run, CellSettings] = WeakKeyDictionary()
        self._chats: WeakSet[Chat] = WeakSet()
        self._latest_chat: Chat | None = None
        capture_displays(shell)

    @property
    def known_tools(self) -> KnownTools:
        return KnownTools(self.definitions.tools, self.shell.user_ns)

    @property
    def logins(self) -> Logins:
        """What `%gptmagic login` has set. Open chats take a new key too, and lose an old one."""
        logins: Logins = self.launcher.defaults.get("logins", Logins())
        return logins

    @logins.setter
    def logins(self, logins: Logins) -> None:
        self.launcher.defaults["logins"] = logins

    @property
    def default_options(self) -> Options:
        """The options of a cell that has no flags."""
        return self.launcher.options(self.config.defaults)

    @property
    def defaults(self) -> dict[str, Any]:
        """What `%config` has set, as the options of a run."""
        return self.options(Namespace(yes=None, confirm=None, env=None))

    def options(self, flags: Namespace) -> dict[str, Any]:
        """The options of a new run: its flags, over the defaults from `%config`."""
        confirm = False if self.config.yes else self.config.confirm or "risky"
        options = Launcher.combine(self.config.defaults, run_options(flags, confirm))
        options |= object_options(flags, self.shell.user_ns)
        if isinstance(run := self.shell.user_ns.get(options.get("resume", "")), Run):
            options["resume"] = run
        if options.get("step") or options.get("break_at"):
            self.frontend.check_attended()
        return options

    def watch(self, run: AgentRun, answers: Mapping[str, str], *, quiet: bool) -> None:
        self.frontend.watch(run, answers, self.config.questions, quiet=quiet)

    def continue_chat(self, flags: Namespace, message: str | None) -> None:
        """Send `message` or, if there is none, show the chat's message box."""
        chat = self._chat_named(flags.chat)
        chat.settings = chat.settings.updated(flags)
        if message is None:
            self._remember(chat)
            self.frontend.reopen(chat, self.config.questions)
            return
        options = run_options(flags, confirm=None) | object_options(flags, self.shell.user_ns)
        with owning(lambda: chat.send(message.rstrip("\r\n"), **options)):
            self._follow(chat)

    def start(self, task: Task, options: dict[str, Any], settings: CellSettings) -> Run:
        """Run `task` in the current cell, to its end."""
        quiet = self.launcher.options(options).quiet
        with owning(lambda: self.launcher.start(task, options)) as run:
            self._follow(self.chat(run, replace(settings, quiet=quiet)))
        return run

    def _show_fork(self, fork: Run) -> None:
        """The cell that forks a run shows the fork, and waits for it. No variable changes."""
        if threading.current_thread() is threading.main_thread():
            settings = self._settings.get(fork.parent or fork, CellSettings())
            self._settings[fork] = settings = replace(settings, out=None, run=None, state_file=None)
            with owning(lambda: fork):
                self.frontend.show(self.chat(fork, settings), self.config.questions)
        elif isinstance(fork, AgentRun):
            self.watch(fork, {}, quiet=False)

    def _follow(self, chat: Chat) -> None:
        try:
            self.frontend.show(chat, self.config.questions)
        finally:
            chat.run.abort()
            self._remember(chat)
            chat.bind_run()
        chat.settle()

    def chat(self, run: Run, settings: CellSettings) -> Chat:
        return Chat(run, settings, self.shell.user_ns, self._remember)

    def _remember(self, chat: Chat) -> None:
        self._settings[chat.run] = chat.settings
        if chat.is_chat:
            self._chats.add(chat)
            self._latest_chat = chat

    def _chat_named(self, name: str | None) -> Chat:
        latest = self._latest_chat
        if name is None:
            if latest is None:
                raise OptionError("There is no chat yet. Start one with 'Chat: true' in a cell.")
            return latest
        run = look_up(name, self.shell.user_ns)
        if not isinstance(run, Run):
            raise OptionError(f"{name} is not a run. Bind one with %%gptscript --run {name}.")
        at_that_turn = next((chat for chat in self._chats if chat.run is run), None)
        return at_that_turn or self.chat(run, self._settings.get(run, CellSettings()))
