"""The flags that make an `--each` cell a comparison."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from gptmagic.evals.compare import Design, experiment_of
from gptmagic.evals.comparison import Experiment
from gptmagic.evals.report import Report, check_required
from gptmagic.evals.report_file import check_report_file
from gptmagic.notebook.flags import CASES_SUFFIX
from gptmagic.notebook.variables import look_up
from gptmagic.runtime.values import fields_of_row
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.spec import AgentSpec

if TYPE_CHECKING:
    from gptmagic.notebook.session import NotebookSession


def experiment(session: "NotebookSession", spec: AgentSpec, flags: Namespace) -> Experiment:
    """The cell's comparison. A flag that would fail after the runs is refused before them."""
    namespace = session.shell.user_ns
    if _has_requirement(flags):
        check_required(
            flags.min_score, no_worse=bool(flags.no_worse), has_baseline=bool(flags.baseline)
        )
    if flags.save_report:
        check_report_file(flags.save_report)
    is_cases = flags.each.endswith(CASES_SUFFIX)
    rows = flags.each if is_cases else Rows.of(look_up(flags.each, namespace), flags.each)
    design = Design(
        flags.expect and _columns(flags.expect, () if is_cases else rows.beside or rows.items),
        cast(Any, look_up(flags.score, namespace)) if flags.score else None,
        flags.models and ",".join(flags.models).split(","),
        1 if flags.repeat is None else flags.repeat,
        namespace.get(flags.baseline, flags.baseline),
    )
    return experiment_of(session, {"cell": spec}, rows, design)


def conclude(report: Report, flags: Namespace) -> None:
    """Save the report and check it. A report that falls short never replaces its own baseline."""
    target, baseline = flags.save_report, flags.baseline
    is_baseline = target and baseline and Path(target).resolve() == Path(baseline).resolve()
    if target and not is_baseline:
        report.save(target)
    if _has_requirement(flags):
        report.require(flags.min_score, no_worse=bool(flags.no_worse))
    if is_baseline:
        report.save(target)


def _has_requirement(flags: Namespace) -> bool:
    return flags.min_score is not None or bool(flags.no_worse)


def _columns(given: Sequence[str], rows: Sequence[object]) -> list[str]:
    """A comma separates columns, unless it is part of a column's name."""
    names = {str(name) for row in rows[:1] for name in fields_of_row(row)}
    return [column for text in given for column in ([text] if text in names else text.split(","))]
