"""Starts runs, and owns what they share. The SDK, the magics and the command line each use one."""

import asyncio
import atexit
import os
import weakref
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

from gptmagic.engine.workspace import Workspace
from gptmagic.errors import GPTScriptError
from gptmagic.models.gateway import Connections, Gateway
from gptmagic.models.routing import api_keys
from gptmagic.options import Options, checked_options, variables
from gptmagic.runtime.masking import Secrets
from gptmagic.runtime.threads import engine_loop
from gptmagic.sdk.run import Run, RunSetup
from gptmagic.sdk.task import Task
from gptmagic.tools.services import Services

T = TypeVar("T")
_launchers: weakref.WeakSet["Launcher"] = weakref.WeakSet()


class Launcher:
    """`defaults` are options for every run. An `env` among them replaces the environment."""

    def __init__(self, defaults: Mapping[str, Any] | None = None) -> None:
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

    def prepare(self, given: Mapping[str, Any], workspace: Workspace | None = None) -> RunSetup:
        """The setup of a run with the `given` options."""
        options = self.options(given)
        workspace = workspace or Workspace(options.workspace)
        self._workspaces.add(workspace)

        def derive(changes: Mapping[str, Any], workspace: Workspace | None) -> RunSetup:
            return self.prepare(self.combine(given, changes), workspace)

        return RunSetup(options, workspace, self.services, self.secrets, self.running, derive)

    def models(self, given: Mapping[str, Any]) -> Gateway:
        """A gateway for questions about models, outside any run."""
        options = self.options(given)
        connections = self.services.get(Connections)
        return Gateway(options, connections, asyncio.Semaphore(), self.secrets, {})

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Do `work` on the engine's thread, and return its result."""
        future = asyncio.run_coroutine_threadsafe(work, engine_loop())
        try:
            return future.result()
        except GPTScriptError as error:
            raise self.secrets.hide_in_error(error) from None
        finally:
            future.cancel()

    def close(self) -> None:
        """Stop all runs and servers, and remove temporary workspaces."""
        for run in list(self.running):
            run.abort()
        self.wait_for(self.services.aclose())
        for workspace in list(self._workspaces):
            workspace.discard()


def _close_soon(services: Services, loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(services.aclose(), loop)


@atexit.register
def _close_all() -> None:
    for launcher in list(_launchers):
        launcher.close()
