"""Starts runs, and owns what they share. The SDK, the magics and the command line each use one."""

import asyncio
import atexit
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from gptmagic.engine.workspace import Workspace
from gptmagic.errors import GPTScriptError
from gptmagic.models.gateway import Connections, Gateway
from gptmagic.models.routing import api_keys
from gptmagic.options import Options, checked_options, variables
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.masking import Secrets
from gptmagic.runtime.threads import engine_loop
from gptmagic.sdk.attaching import attachment_urls, with_urls
from gptmagic.sdk.nesting import nest
from gptmagic.sdk.run import Run, RunSetup
from gptmagic.sdk.task import Task
from gptmagic.tools.base import Invocation
from gptmagic.tools.services import Services

T = TypeVar("T")
_launchers: weakref.WeakSet["Launcher"] = weakref.WeakSet()
_nesting = threading.Lock()


class Launcher:
    """Starts runs with these `defaults`. An `env` among them replaces the environment.

    `on_fork` is given each fork of its runs, to show it and have its questions answered.
    """

    def __init__(
        self,
        defaults: Mapping[str, Any] | None = None,
        on_fork: Callable[[Run], None] | None = None,
    ) -> None:
        self._on_fork = on_fork
        self.defaults = checked_options(defaults or {})
        env = self.defaults.pop("env", None)
        self._environment = os.environ if env is None else variables(env)
        self.services = Services()
        self.secrets = Secrets()
        self.running: set[Run] = set()
        self._workspaces: weakref.WeakSet[Workspace] = weakref.WeakSet()
        _launchers.add(self)
        # Servers and sockets must end even if nobody calls `close`.
        weakref.finalize(self, _close_soon, self.services, engine_loop()).atexit = False

    def options(self, given: Mapping[str, Any]) -> Options:
        """The `given` options over the defaults. The secrets in them are masked from now on."""
        options = Options.resolve(self.combine(self.defaults, given), self._environment)
        for key in api_keys(options):
            self.secrets.add(key)
        self.secrets.add_variables(options.env)
        if given.get("env") or self._environment is not os.environ:
            self.secrets.add_variables(os.environ)  # which functions can read, whatever `env` is
        return options

    @staticmethod
    def combine(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
        """Later options override earlier ones, but add to their `env`."""
        earlier, later = checked_options(earlier), checked_options(later)
        env = variables(earlier.get("env") or {}) | variables(later.get("env") or {})
        return {**earlier, **{k: v for k, v in later.items() if v is not None}, "env": env}

    def start(self, task: Task, given: Mapping[str, Any]) -> Run:
        return Run(task, self.prepare(given))

    def prepare(
        self,
        given: Mapping[str, Any],
        workspace: Workspace | None = None,
        *,
        defaults: Mapping[str, Any] | None = None,
        caller: Invocation | None = None,
    ) -> RunSetup:
        """The setup of a run with the `given` options, over more `defaults`.

        Within a tool function, or given its `caller`, the run is a sub-call. Its parent's options
        then take the place of the defaults.
        """
        options = self.options(self.combine(defaults or {}, given))
        # Files and figures are read now, on the user's thread, and not again by a fork or a row.
        if options.attach is not Options.attach or not isinstance(options.input, str):
            urls = tuple(attachment_urls(options.attach, options))
            given = {**given, "attach": urls, "input": with_urls(options.input, options)}
            options = replace(options, attach=urls, input=given["input"])

        def derive(changes: Mapping[str, Any], workspace: Workspace | None) -> RunSetup:
            changed = self.combine(given, changes)
            return self.prepare(changed, workspace, defaults=defaults)

        own = self.combine(self.defaults, given)
        if self._environment is not os.environ:
            own["env"] = {**self._environment, **own["env"]}
        options, parent, call = nest(options, own, caller)
        if isinstance(earlier := options.resume, Run):
            options = replace(options, resume=earlier._resumed(self.secrets))
            if not (workspace or options.workspace):
                workspace = earlier._setup.workspace  # reused steps may have written there
        workspace = workspace or Workspace(options.workspace)
        self._workspaces.add(workspace)
        setup = RunSetup(options, workspace, self.services, self.secrets, self.running, derive)
        if isinstance(earlier, Run):
            setup = replace(setup, names=earlier._setup.names)
        if call is None:
            return replace(setup, on_fork=self._on_fork)
        call.secrets.include(self.secrets)
        setup = replace(setup, services=call.services, secrets=call.secrets, parent=parent)
        if options.resume or options.save_state:
            return setup
        with _nesting:  # a function's threads may start runs at once, and each needs its own place
            return replace(setup, journal=call.journal, entry=call.entry.child("run"))

    def models(self, given: Mapping[str, Any]) -> Gateway:
        """A gateway for questions about models, outside any run."""
        options = self.options(given)
        connections = self.services.get(Connections)
        return Gateway(options, connections, asyncio.Semaphore(), self.secrets, {}, {})

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Do `work` on the engine's thread, and return its result."""
        try:
            return Inbox().run(work)
        except GPTScriptError as error:
            raise self.secrets.hide_in_error(error) from None

    def close(self) -> None:
        """Stop all runs and servers, and remove temporary workspaces."""
        for run in list(self.running):
            run.abort()
        self.wait_for(self.services.aclose())
        for workspace in list(self._workspaces):
            workspace.remove()


def _close_soon(services: Services, loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(services.aclose(), loop)


@atexit.register
def _close_all() -> None:
    for launcher in list(_launchers):
        launcher.close()
