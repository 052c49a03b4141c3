"""`%gptmagic doctor`: tries the sandbox, and the three kinds of request that cells make."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pydantic

from gptmagic.engine.events import CallProgress, Event, RunEventType
from gptmagic.engine.program import KnownTools
from gptmagic.errors import GPTScriptError, ModelError
from gptmagic.language.document import ToolDef
from gptmagic.models.messages import Channel
from gptmagic.notebook.cell_run import owning
from gptmagic.runtime.confinement import obstacle
from gptmagic.runtime.progress import StatusLine
from gptmagic.sdk.run import Run
from gptmagic.sdk.schema import Schema
from gptmagic.sdk.task import Turn
from gptmagic.wording import one_line, visible

if TYPE_CHECKING:
    from gptmagic.notebook.session import NotebookSession

Ask = Callable[[Turn], Run]

# An answer from the cache or a recording would prove nothing, and nobody answers questions here.
_FRESH = {"cache": False, "replay": False, "max_rounds": 3, "confirm": False, "step": False}
_HIGH_TIDE = "14:05"


class _Capital(pydantic.BaseModel):
    city: str


def examine(session: "NotebookSession", options: dict[str, Any]) -> None:
    """Print what works. If a plain request fails, the others are not tried."""
    reason = obstacle()
    print(f"The sandbox is not available. {visible(reason)}" if reason else "The sandbox works.")
    ask = partial(_ask, session, options | _FRESH | {"sandbox": False})
    checks = {"A plain request": _plain, "A tool call": _tool_call, "A typed answer": _typed}
    for name, check in checks.items():
        started = time.monotonic()
        try:
            check(ask)
        except GPTScriptError as error:
            print(f"{name} fails: {visible(str(error))}")
            if check is _plain:
                print("The other checks are skipped until this one works.")
                return
        else:
            print(f"{name} works ({time.monotonic() - started:.1f} s).")


def _ask(session: "NotebookSession", options: dict[str, Any], turn: Turn) -> Run:
    with (
        StatusLine(sys.stdout, indent="  ") as status,
        owning(lambda: session.start(turn, options)) as run,
    ):
        run.on(RunEventType.CALL_PROGRESS, partial(_show_progress, status))
        run.text()
    return run


def _show_progress(status: StatusLine, event: Event) -> None:
    """Print a status, such as a download, a wait for a rate limit or a refused setting."""
    match event:
        case CallProgress(channel=Channel.STATUS | Channel.NOTICE) if event.text:
            status.show(event.text)


def _plain(ask: Ask) -> None:
    if not ask(Turn([ToolDef(instructions="Say hello.")])).text().strip():
        raise ModelError("The model answered with nothing.")


def _tool_call(ask: Ask) -> None:
    calls = []

    def tide(harbour: str) -> str:
        """Time of the next high tide in a harbour."""
        calls.append(harbour)
        return _HIGH_TIDE

    question = ToolDef(tools=["tide"], instructions="When is high tide in Bergen?")
    answer = ask(Turn([question], KnownTools(namespace={"tide": tide}))).text()
    if not calls:
        raise ModelError(
            f"The model did not call the tool, and said {one_line(answer)!r}. Choose a model that "
            "supports tools, and see that its server has tool calling switched on."
        )
    if not any(form in answer for form in (_HIGH_TIDE, "2:05", "14.05")):
        raise ModelError(
            f"The model called the tool, but ignored its result, and said {one_line(answer)!r}."
        )


def _typed(ask: Ask) -> None:
    question = ToolDef(instructions="Which city is the capital of Norway?")
    ask(Turn([question], schema=Schema(_Capital)))
