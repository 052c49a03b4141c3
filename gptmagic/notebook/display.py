"""Has a displayed `Run` show its trace. The views are imported when the first one is displayed."""

from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython

if TYPE_CHECKING:
    from gptmagic.sdk.run import Run


def show_runs_as_traces() -> None:
    shell: Any = get_ipython()
    if shell:
        formatter = shell.display_formatter.mimebundle_formatter
        formatter.for_type_by_name("gptmagic.sdk.run", "Run", _bundle)


def _bundle(run: "Run", **_: object) -> dict[str, str]:
    from gptmagic.notebook.kernel import Kernel
    from gptmagic.views import page
    from gptmagic.views.runs import render

    shell: Any = get_ipython()
    return page.bundle(*render(run, repeatable=not Kernel(shell).is_attended))
