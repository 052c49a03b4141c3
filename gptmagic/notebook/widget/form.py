"""A page's form for a cell whose parameters are open. Run starts the program with its values."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from gptmagic.notebook.cell_run import CellRun, owning
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widget.cell import CellView
from gptmagic.notebook.widget.output import CellOutput
from gptmagic.sdk.answering import Answers
from gptmagic.tools.base import PromptField
from gptmagic.views import cards
from gptmagic.views.controls import HEAD

_FORM = "parameters"


class ParameterForm:
    """The latest run is shown below the form, and takes the place of the one before."""

    def __init__(
        self,
        fields: Sequence[PromptField],
        answers: Answers,
        start: Callable[[Mapping[str, str]], CellRun],
        output: CellOutput,
        kernel: Kernel,
    ) -> None:
        self._fields = fields
        self._answers = answers
        self._start = start
        self._output = output
        self._kernel = kernel
        self._view: CellView | None = None
        self._state = ""  # or "queued" behind another run, or "running"
        output.surface.on(_FORM, self._press)
        self._paint()

    def _press(self, _action: str, typed: Mapping[str, str]) -> None:
        if self._state:
            return
        values = cards.field_values(self._fields, typed, self._answers)
        blank = [f.name for f in self._fields if not (f.optional or values[f.name].strip())]
        if not blank:
            self._state = "queued"
            self._kernel.run_later(0, partial(self._run, values))
        self._paint(f"Fill in {', '.join(blank)}." if blank else "")

    def _run(self, values: Mapping[str, str]) -> None:
        try:
            self._state = "running"
            self._paint()
            if self._view:
                self._view.hand_over()
            self._output.save("", "")
            cell = self._start(values)
            with owning(lambda: cell.run):
                self._view = CellView(cell, self._output, self._kernel, lambda _: None)
                self._view.follow_between_cells(lambda: None)
        finally:
            self._state = ""
            self._paint()

    def _paint(self, problem: str = "") -> None:
        form = cards.parameters(_FORM, self._fields, self._answers, problem, self._state)
        with (surface := self._output.surface).lock:
            surface.put(HEAD, _FORM, form)
            surface.flush()
