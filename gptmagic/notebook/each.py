"""`--each`: one run that calls a program once for every row."""

import asyncio
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gptmagic.engine.program import input_text, load_program, take_turn
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.language.program import Tool
from gptmagic.notebook.variables import CellTurn, as_data, merge, select
from gptmagic.sdk.task import Task
from gptmagic.wording import count, one_line

_FAILURES_SHOWN = 5


class Rows:
    """The rows of a DataFrame, or the items of anything else that is iterable."""

    def __init__(self, name: str, source: Any) -> None:
        self._pandas = pandas = sys.modules.get("pandas")
        self._index = None
        if pandas and isinstance(source, pandas.DataFrame | pandas.Series):
            self._index = source.index
        if pandas and isinstance(source, pandas.DataFrame):
            source = source.to_dict("records")
        if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
            kind = type(source).__name__
            raise OptionError(f"--each needs a list or a DataFrame, but {name} is a {kind}.")
        self.items: list[object] = list(source)

    def label(self, position: int) -> object:
        return position if self._index is None else self._index[position]

    def alike(self, results: list[object]) -> object:
        """`results` as a list, or as a Series on the rows' own index."""
        if self._pandas is None or self._index is None:
            return results
        return self._pandas.Series(results, index=self._index, dtype=object)


@dataclass
class EachRow(Task):
    """The result of a row that failed is `None`, and `errors` says why."""

    turn: CellTurn
    rows: Rows
    results: dict[int, object] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)

    async def run(self, run_context: RunContext) -> Outcome:
        turn, options = self.turn, run_context.options
        entry = turn.entry = turn.entry or await load_program(turn.script, turn.scope, options)
        if turn.definition.chat:
            raise OptionError("--each cannot run a chat. Remove 'Chat: true'.")
        inputs = enumerate(list(self.inputs(entry, input_text(options.input))))
        async with asyncio.TaskGroup() as group:
            for _ in range(1 if options.force_sequential else options.max_parallel_requests):
                group.create_task(self._work(run_context, entry, inputs))
        if self.errors and len(self.errors) == len(self.rows.items):
            raise GPTScriptError(f"Every row failed. The first: {self.errors[0]}")
        return Outcome(self._summary())

    def inputs(self, entry: Tool, text: str) -> Iterator[str]:
        """Each row's input, with the `text` and the parameters that all rows share."""
        common = merge(text, self.turn.values(entry, text))
        return (self._input(item, entry, common) for item in self.rows.items)

    def value(self) -> object:
        return self.rows.alike([self.results.get(i) for i in range(len(self.rows.items))])

    async def _work(
        self, run_context: RunContext, entry: Tool, inputs: Iterator[tuple[int, str]]
    ) -> None:
        for position, input in inputs:
            try:
                outcome = await take_turn(run_context, entry, input, None, self.turn.answer_format)
                self.results[position] = self.turn.value(outcome.text)
            except Exception as error:  # the validators of a schema may raise anything
                reason = str(error) if isinstance(error, GPTScriptError) else repr(error)
                self.errors[position] = run_context.secrets.hide(reason)  # before it is cut short
            await asyncio.sleep(0)  # cached rows never wait, and Stop must get through

    def _input(self, item: object, entry: Tool, common: str) -> str:
        declared = list(self.turn.definition.parameters)
        if not isinstance(item, Mapping):
            if declared:
                name = next(
                    (n for n in declared if n not in self.turn.known(entry, common)), declared[0]
                )
                return merge(common, {name: as_data(item)})
            if common:
                return merge(common, {"item": as_data(item)})
            return input_text(as_data(item))
        fields = select(item, entry) if declared else {str(k): v for k, v in item.items()}
        if declared and not fields:
            raise OptionError(
                f"No parameter ({', '.join(declared)}) is among the row's fields "
                f"({one_line(', '.join(map(str, item)), 200)}). Name one after a field."
            )
        return merge(common, {name: as_data(value) for name, value in fields.items()})

    def _summary(self) -> str:
        total = len(self.rows.items)
        if not self.errors:
            return f"Finished {count(total, 'row')}."
        lines = [f"{len(self.errors):,} of {count(total, 'row')} failed, and have None as result:"]
        for position in sorted(self.errors)[:_FAILURES_SHOWN]:
            lines.append(
                f"- row {self.rows.label(position)}: {one_line(self.errors[position], 200)}"
            )
        return "\n".join(lines)
