"""Has a displayed `Run` show its trace. The views are imported when the first one is displayed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython

if TYPE_CHECKING:
    from gptmagic.sdk.run import Run


_RUN = ("gptmagic.sdk.run", "Run")


def show_runs_as_traces() -> None:
    shell: Any = get_ipython()
    if shell:
        shell.display_formatter.mimebundle_formatter.for_type_by_name(*_RUN, _bundle)


@contextmanager
def showing_runs(shell: Any, show: "Callable[[Run], None]") -> Iterator[None]:
    """`show` is tried first, and raises `NotImplementedError` to leave the run to its trace."""
    first = shell.display_formatter.ipython_display_formatter
    second = shell.display_formatter.mimebundle_formatter
    first.for_type_by_name(*_RUN, show)
    second.for_type_by_name(*_RUN, _bundle)
    yield
    for formatter in (first, second):
        formatter.pop(".".join(_RUN), None)


def _bundle(run: "Run", **_: object) -> dict[str, str]:
    from gptmagic.notebook.kernel import Kernel
    from gptmagic.views import page
    from gptmagic.views.runs import render

    shell: Any = get_ipython()
    return page.bundle(*render(run, repeatable=not Kernel(shell).is_attended))
