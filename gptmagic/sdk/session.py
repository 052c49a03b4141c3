"""Where agents run: in a notebook that has loaded the extension, or else in a script.

`%load_ext` imports this module, so it imports the engine only on first use.
"""

import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, cast

from gptmagic.options import is_on

if TYPE_CHECKING:
    from gptmagic.engine.events import Question
    from gptmagic.engine.program import KnownTools
    from gptmagic.sdk.agent_run import AgentRun
    from gptmagic.sdk.launcher import Launcher


class AgentSession(Protocol):
    launcher: "Launcher"

    @property
    def known_tools(self) -> "KnownTools":
        """The tools and functions that any agent may name."""

    @property
    def defaults(self) -> Mapping[str, Any]:
        """The options of an agent that has none of its own."""

    def watch(self, run: "AgentRun", answers: Mapping[str, str], *, quiet: bool) -> None:
        """Show `run`, and have its questions asked while anyone waits for it. It does not block."""


class _ScriptSession:
    """It shows nothing, and asks on the terminal before risky calls."""

    def __init__(self) -> None:
        from gptmagic.engine.program import KnownTools
        from gptmagic.sdk.launcher import Launcher

        # Every run of this launcher is an agent's, and so is each of their forks.
        self.launcher = Launcher(on_fork=lambda run: self.watch(cast(Any, run), {}, quiet=True))
        self.known_tools = KnownTools()

    @property
    def defaults(self) -> Mapping[str, Any]:
        asks = not is_on(os.environ.get("GPTMAGIC_YES", ""))
        return {"confirm": asks and "risky", "prompt": True}

    def watch(self, run: "AgentRun", answers: Mapping[str, str], *, quiet: bool) -> None:
        from gptmagic.sdk.answering import answer_from_input
        from gptmagic.sdk.follower import Follower

        def ask(_: object, question: "Question") -> None:
            if not run.handles(question):
                answer_from_input(run, question, answers)

        Follower(run, ask).attend()


_script_session = cache(_ScriptSession)
find_notebook: Callable[[], AgentSession | None] | None = None  # set by the extension


def current_session() -> AgentSession:
    return (find_notebook and find_notebook()) or _script_session()
