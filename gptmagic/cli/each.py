"""`--each`: a program for each row of a file, with a line of JSON for each answer."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from gptmagic.engine.events import Event
from gptmagic.engine.trace import CallRecord
from gptmagic.errors import OptionError
from gptmagic.models.messages import Json
from gptmagic.runtime.files import FileGuard
from gptmagic.runtime.masking import MASK, masked
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.flags import write_text
from gptmagic.sdk.follower import Ask, Follower
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.row_file import find_warnings, read_rows
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import Session
from gptmagic.sdk.spec import AgentSpec
from gptmagic.sdk.summary import named_rows, summary
from gptmagic.views.terminal import footer
from gptmagic.wording import visible

_SOME_ROWS_FAILED = 2
MASKED = (
    f"A secret, or the value of a variable that is named like one, was masked as {MASK}. "
    "If the value is not a secret, rename or unset the variable."
)


def run_each(spec: AgentSpec, flags: argparse.Namespace, session: Session, ask: Ask) -> int:
    """Run all rows, and return the exit status. A failure of the whole batch is raised."""
    file = None if flags.output == "-" else flags.output
    if file and Path(file).resolve() == Path(flags.each).resolve():
        raise OptionError(f"The answers would replace the rows in {file}. Name another file.")
    rows = read_rows(flags.each, _delimiter(flags.delimiter), session.options(spec.options))
    for warning in find_warnings(rows):
        print(f"Warning: {warning}", file=sys.stderr)
    numbered = Rows(rows, range(1, len(rows) + 1))
    if flags.dry_run:
        print(visible(str(spec.estimate(session, numbered))))
        return 0
    batch = spec.each(session, numbered)
    writer = _Writer(batch, spec, rows, ask, None if file else sys.stdout)
    try:
        writer.follow()
    finally:
        writer.add_ended_rows()
        # A run with no answer at all must not replace the answers of an earlier one.
        if file and (answered := _answered_rows(text := "".join(writer.lines))):
            if answered.total() < len(rows):
                _keep_other_answers(file, answered)
            write_text(file, text)
    if writer.masked:
        print(f"! {named_rows(writer.masked, 10)}: {MASKED}", file=sys.stderr)
    batch.text()
    has_failures = any(row.error for row in batch.runs)
    notice = writer.trace.finish.notice if writer.trace.finish else None
    if has_failures or notice or any(row.notices for row in batch.runs) or not flags.quiet:
        usage = "" if flags.quiet else footer(writer.trace)
        report = [summary(batch.runs, remedy=""), notice, usage]
        print(visible(masked("\n".join(filter(None, report)))), file=sys.stderr)
    return _SOME_ROWS_FAILED if has_failures else 0


class _Writer(Follower):
    """Makes the `lines` in the rows' order. `out` gets each once the rows before it have ended."""

    def __init__(
        self, batch: Batch, spec: AgentSpec, rows: Sequence[object], ask: Ask, out: TextIO | None
    ) -> None:
        super().__init__(batch, ask)
        self.lines: list[str] = []
        self.masked: list[object] = []
        self._progress = batch.progress
        self._schema = spec.schema
        self._rows = rows
        self._out = out
        self._secrets = batch.lifecycle.context.secrets
        self._ended: set[int] = set()

    def show(self, event: Event, call: CallRecord | None) -> None:
        self.add_ended_rows()

    def add_ended_rows(self) -> None:
        self._ended.update(self._progress.ended[len(self._ended) :])
        while (position := len(self.lines)) in self._ended:
            record = self._record(self._progress.started[position], position)
            if (shown := self._secrets.hide(record)) != record:
                shown["notices"].append(MASKED)
                self.masked.append(record["row"])
            self.lines.append(json.dumps(shown, ensure_ascii=False) + "\n")
            if self._out:
                print(self.lines[-1], end="", file=self._out, flush=True)

    def _record(self, row: Run, position: int) -> Json:
        schema = self._schema
        return {
            "row": row.label,
            "fields": self._rows[position],
            "answer": None if row.error else schema.as_data(row.answer) if schema else row.answer,
            "error": row.error and str(row.error),
            "notices": row.notices,
            "tool_errors": row.tool_errors,
        }


def _keep_other_answers(file: str, answered: Counter[str]) -> None:
    """Copy `file` beside itself, if it answers a row that is not among the `answered` ones."""
    words = "{name} held answers to rows that now have none. Those answers are now in {copy}."
    guard = FileGuard(file, lambda held: ((_answered_rows(held) - answered).total(),), words)
    guard.protect((0,))
    if notice := guard.finish((0,)):
        print(visible(notice), file=sys.stderr)


def _answered_rows(text: str) -> Counter[str]:
    """The fields of each row that has an answer in `text`. Lines of another kind do not count."""
    rows = Counter[str]()
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"fields": fields, "answer": _, "error": None}:
                    rows[json.dumps(fields, sort_keys=True)] += 1
    return rows


def _delimiter(given: str | None) -> str | None:
    delimiter = "\t" if given in {"tab", r"\t"} else given
    if delimiter is not None and (len(delimiter) != 1 or delimiter in ' "\r\n'):
        raise OptionError(f"--delimiter takes one character, such as ';', or tab. Not {given!r}.")
    return delimiter
