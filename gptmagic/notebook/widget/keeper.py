"""Keep as a test: saves the latest fork of an output as a test case."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.notebook.kernel import Kernel
from gptmagic.runtime.masking import masked
from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Turn
from gptmagic.views import controls, keeping
from gptmagic.views.controls import BODY

if TYPE_CHECKING:
    from gptmagic.notebook.widget.surface import Surface

_KEEP = "keep"


class Keeper:
    """The form below a saved output, which saves that output's last fork as a test case."""

    def __init__(self, surface: "Surface", kernel: Kernel, namespace: Mapping[str, object]) -> None:
        self._surface = surface
        self._kernel = kernel
        self._namespace = namespace
        self._fork: Run | None = None

    def offer(self, fork: Run) -> None:
        """A fork that failed is no test, and `compare` cannot test a plan."""
        self.withdraw()
        if fork.done and not fork.error and isinstance(fork.lifecycle.task, Turn):
            self._fork = fork
            self._surface.on(_KEEP, self._press)
            self._show(keeping.keep_form(_KEEP))

    def withdraw(self) -> None:
        if self._fork:
            self._fork = None
            self._show("")

    def _press(self, _action: str, values: Mapping[str, str]) -> None:
        if self._fork:
            self._kernel.run_later(0, partial(self._keep, self._fork, values["file"].strip()))

    def _keep(self, fork: Run, file: str) -> None:
        try:
            if not file:
                raise OptionError(f"Name a file, such as {keeping.DEFAULT_FILE}.")
            outcome = keeping.kept(fork.save_case(file), self._agent_of(fork))
        except GPTScriptError as error:
            outcome = controls.problem(masked(str(error)))
        if fork is self._fork:
            self._show(keeping.keep_form(_KEEP, outcome))

    def _agent_of(self, fork: Run) -> str | None:
        """The variable that holds the agent of `fork`, or a newer agent of the same name."""
        from gptmagic.sdk.agent import Agent

        turn = fork.lifecycle.task
        assert isinstance(turn, Turn)
        public = {name: v for name, v in self._namespace.items() if not name.startswith("_")}
        agents = {name: v.spec for name, v in public.items() if isinstance(v, Agent)}
        same = (name for name, spec in agents.items() if spec.script is turn.script)
        return next(same, turn.name if turn.name in agents else None)

    def _show(self, html: str) -> None:
        with self._surface.lock:
            self._surface.put(BODY, _KEEP, html)
            self._surface.flush()
