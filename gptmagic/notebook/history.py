"""The code that a shell has run. IPython's history also holds what a failure kept from running."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from traceback import walk_tb

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell


class History:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._failing_lines: dict[int, int | None] = {}  # by each cell's place in the history

    def note(self, result: ExecutionResult | None) -> None:
        """Hear how a cell has ended."""
        if result and result.info and result.info.store_history:
            self._failing_lines[len(self._inputs) - 1] = _failing_line(result)

    def __iter__(self) -> Iterator[str]:
        """Each cell as Python, up to the statement that failed."""
        for place, cell in enumerate(self._inputs):
            line = self._failing_lines.get(place)
            yield cell if line is None else _before(line, cell)

    @property
    def _inputs(self) -> list[str]:
        manager = self._shell.history_manager
        return manager.input_hist_parsed if manager else []


def _failing_line(result: ExecutionResult) -> int | None:
    if result.success:
        return None
    frames = walk_tb(result.error_in_exec.__traceback__ if result.error_in_exec else None)
    return next((line for frame, line in frames if frame.f_code.co_name == "<module>"), 0)


def _before(line: int, cell: str) -> str:
    from gptmagic.tools.syntax import NOT_PYTHON, compile_quietly  # loading the extension is quick

    with suppress(*NOT_PYTHON):
        ends = (node.end_lineno for node in compile_quietly(cell, ast.PyCF_ONLY_AST).body)
        return "\n".join(cell.split("\n")[: max((end for end in ends if end < line), default=0)])
    return ""
