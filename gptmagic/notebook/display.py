"""Has a displayed `Run` show its trace. The views are imported when the first one is displayed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython

if TYPE_CHECKING:
    from gptmagic.sdk.run import Run


def show_runs_as_traces(show: "Callable[[Run], None] | None" = None) -> None:
    """`show` is tried first, and raises `NotImplementedError` to leave the run as it is."""
    shell: Any = get_ipython()
    if shell:
        formatters, name = shell.display_formatter, ("gptmagic.sdk.run", "Run")
        formatters.mimebundle_formatter.for_type_by_name(*name, _bundle)
        formatters.ipython_display_formatter.for_type_by_name(*name, show)


def _bundle(run: "Run", **_: object) -> dict[str, str]:
    from gptmagic.notebook.kernel import Kernel
    from gptmagic.views import page
    from gptmagic.views.runs import render

    shell: Any = get_ipython()
    return page.bundle(*render(run, repeatable=not Kernel(shell).is_attended))
