"""The file of a saved report, in JSON Lines.

The first line has the format, the measures and the variants. A line for each row follows, and then
a line for each trial, which ends with the trial's `steps` as the lines of a saved run.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from gptmagic.engine.journal_file import read_saved
from gptmagic.engine.journal_format import HEADER, LineWriter
from gptmagic.errors import OptionError
from gptmagic.evals.findings import Ending, Expense, Findings, Measure, Score, Trial, Variant
from gptmagic.evals.labelled import as_data
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import Json
from gptmagic.models.serialization import from_json
from gptmagic.runtime.files import FileGuard
from gptmagic.runtime.masking import masked
from gptmagic.sdk.flags import check_writable, write_text
from gptmagic.sdk.run import Run
from gptmagic.sdk.saved import play

VERSION = 1
_FORMAT = "gptmagic report"


@dataclass
class _Variant:
    name: str
    agent: str
    model: str
    is_baseline: bool
    trials: int
    is_reference: bool = False


@dataclass
class _Header:
    measures: list[Measure]
    variants: list[_Variant]
    rows: int
    repeat: int
    judging: Expense | None
    notes: list[str]
    error: str | None


@dataclass
class _Row:
    label: Any
    input: str
    expected: dict[str, Any]
    content: dict[str, str]


@dataclass
class _Trial:
    row: int
    repeat: int
    ending: Ending
    answer: Any
    error: str | None
    scores: dict[str, Score]
    warnings: list[str]
    expense: Expense
    confidence: float | None
    steps: list[Json]


def is_report(text: str) -> bool:
    return json_fields(text.lstrip().partition("\n")[0]).get("format") == _FORMAT


def check_report_file(name: str) -> None:
    """Refuse a file that cannot be written, or that holds something other than a report."""
    check_writable(name)
    FileGuard(name, lambda text: (len(parse_findings(text).rows),))


def write_findings(name: str, findings: Findings) -> None:
    check_report_file(name)
    lines = (json.dumps(line, ensure_ascii=False) for line in _lines(findings))
    write_text(name, "".join(f"{masked(line)}\n" for line in lines))  # which reaches keys too


def read_findings(file: Path) -> Findings:
    if not file.exists():
        raise OptionError(f"There is no file {file}. Write a report to it with save(FILE) first.")
    return parse_findings(read_saved(file))


def parse_findings(text: str) -> Findings:
    try:
        first, *rest = (json.loads(line) for line in text.split("\n") if line.strip())
        match first:
            case {"format": name, "version": int(version)} if name == _FORMAT:
                if version > VERSION:
                    raise OptionError(
                        f"The saved report has version {version}, and this gptmagic reads up to "
                        f"version {VERSION}. Upgrade gptmagic to open it."
                    )
                return _findings(from_json(_Header, first), iter(rest))
    except (ValueError, StopIteration, RecursionError):
        pass
    raise OptionError("This is not a saved report, or it is damaged. Save one with report.save.")


def _lines(findings: Findings) -> Iterator[Json]:
    variants = [
        _Variant(v.name, v.agent, v.model, v.is_baseline, len(v.trials), v.is_reference)
        for v in findings.variants
    ]
    header = _Header(
        list(findings.measures),
        variants,
        len(findings.rows),
        findings.repeat,
        findings.judging,
        list(findings.notes),
        findings.error,
    )
    yield {"format": _FORMAT, "version": VERSION, **as_data(asdict(header))}
    for row in findings.rows:
        yield as_data(vars(_Row(row.label, row.input, dict(row.expected), dict(row.content))))
    for trial in findings.trials:
        fields = {name: value for name, value in vars(trial).items() if name != "open_run"}
        yield {**as_data(fields), "steps": _steps(trial.open_run())}


def _steps(run: Run) -> list[Json]:
    """The run's steps, without the workspace's files, which only a resumed run would need."""
    context = run.lifecycle.context
    writer = LineWriter(context.secrets, set())
    entries = (replace(entry, changes=None, uses={}) for entry in context.entry.walk())
    return [json.loads(line) for line in (HEADER, *map(writer.line, entries))]


def _findings(header: _Header, lines: Iterator[object]) -> Findings:
    rows = [from_json(_Row, next(lines)) for _ in range(header.rows)]
    for row in rows:  # JSON has no tuple, which the label of a `MultiIndex` is
        row.label = tuple(row.label) if isinstance(row.label, list) else row.label
    variants = []
    for saved in header.variants:
        trials = [_trial(from_json(_Trial, next(lines)), rows) for _ in range(saved.trials)]
        variants.append(
            Variant(
                saved.name, saved.agent, saved.model, trials, saved.is_baseline, saved.is_reference
            )
        )
    return Findings(
        header.measures, rows, header.repeat, variants, header.judging, header.notes, header.error
    )


def _trial(saved: _Trial, rows: list[_Row]) -> Trial:
    values = (score.value or 0 for score in saved.scores.values())
    if saved.row not in range(len(rows)) or not all(0 <= value <= 1 for value in values):
        raise ValueError("no such row or score")
    fields = {name: value for name, value in vars(saved).items() if name != "steps"}
    return Trial(**fields, open_run=cache(partial(_played, saved.steps, rows[saved.row].label)))


def _played(steps: list[Json], label: object) -> Run:
    return play("\n".join(map(json.dumps, steps)), label)
