"""Run, watch and steer GPTScript agents in Jupyter cells."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gptmagic.version import VERSION

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from gptmagic.engine.events import RunEventType, RunState
    from gptmagic.errors import GPTScriptError, GPTScriptWarning, Retry
    from gptmagic.evals.compare import compare
    from gptmagic.evals.improving.improve import improve
    from gptmagic.evals.improving.improvement import Improvement
    from gptmagic.evals.report import Report
    from gptmagic.evals.saved import load_run
    from gptmagic.language.document import ToolDef
    from gptmagic.runtime.confinement import has_sandbox
    from gptmagic.sdk.agent import Agent
    from gptmagic.sdk.batch import Batch
    from gptmagic.sdk.client import GPTScript
    from gptmagic.sdk.run import Run
    from gptmagic.sdk.task_runner import setup
    from gptmagic.tools.functions import tool

__version__ = VERSION
__all__ = [
    "Agent",
    "Batch",
    "GPTScript",
    "GPTScriptError",
    "GPTScriptWarning",
    "Improvement",
    "Report",
    "Retry",
    "Run",
    "RunEventType",
    "RunState",
    "ToolDef",
    "compare",
    "has_sandbox",
    "improve",
    "load_ipython_extension",
    "load_run",
    "setup",
    "tool",
    "unload_ipython_extension",
]

_HOMES = {
    "Agent": "sdk.agent",
    "Batch": "sdk.batch",
    "GPTScript": "sdk.client",
    "GPTScriptError": "errors",
    "GPTScriptWarning": "errors",
    "Improvement": "evals.improving.improvement",
    "Retry": "errors",
    "Report": "evals.report",
    "Run": "sdk.run",
    "RunEventType": "engine.events",
    "RunState": "engine.events",
    "ToolDef": "language.document",
    "compare": "evals.compare",
    "has_sandbox": "runtime.confinement",
    "improve": "evals.improving.improve",
    "load_run": "evals.saved",
    "setup": "sdk.task_runner",
    "tool": "tools.functions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if "IPython" in sys.modules:  # a notebook may use the SDK without loading the extension
        from gptmagic.notebook.display import show_runs_as_traces

        show_runs_as_traces()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(ipython: "InteractiveShell") -> None:
    """Called by `%load_ext gptmagic`."""
    from gptmagic.notebook.magics import install

    install(ipython)


def unload_ipython_extension(ipython: "InteractiveShell") -> None:
    """Called by `%unload_ext gptmagic`, and before each load by `%reload_ext gptmagic`."""
    from gptmagic.notebook.magics import uninstall

    uninstall(ipython)
