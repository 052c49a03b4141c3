"""Opens a saved run or a saved report."""

from pathlib import Path
from typing import NoReturn

from gptmagic.engine.journal_file import read_saved
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.evals.comparison import Measuring
from gptmagic.evals.findings import Findings
from gptmagic.evals.report import Report
from gptmagic.evals.report_file import is_report, parse_findings
from gptmagic.options import Location
from gptmagic.sdk.run import Run
from gptmagic.sdk.saved import play
from gptmagic.sdk.session import Session
from gptmagic.wording import count


def load_run(file: Location) -> Run:
    """Open a run that `save_state` wrote, or a report that `Report.save` wrote.

    You can display the result and read its steps. No model is needed, and nothing is run.
    """
    if not is_report(text := read_saved(Path(file))):
        return play(text)
    session = Session(warns=False)
    report = Report(session, _SavedComparison(parse_findings(text)), session.prepare({}), "compare")
    report.wait()
    return report


class _SavedComparison(Measuring):
    def __init__(self, findings: Findings) -> None:
        super().__init__([])
        self._findings = findings

    def findings(self) -> Findings:
        return self._findings

    async def run(self, run_context: RunContext) -> Outcome:
        if self._findings.error:
            raise GPTScriptError(self._findings.error)
        return Outcome(f"Compared {count(len(self._findings.trials), 'run')}.")

    def fresh(self) -> NoReturn:
        raise OptionError("A loaded report has no agents to run. Pass it to compare as baseline.")
