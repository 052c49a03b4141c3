"""What the visitor of a page sees of runs: answers and questions, and nothing of the program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gptmagic.engine.events import CallConfirm, Question
from gptmagic.errors import AbortError, DeniedError
from gptmagic.evals.improving.improvement import Improvement
from gptmagic.evals.report import Report
from gptmagic.runtime.masking import masked
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Turn
from gptmagic.tools.base import Review
from gptmagic.views import report
from gptmagic.views.blocks import note
from gptmagic.views.markup import element, escape
from gptmagic.views.turn import TurnView
from gptmagic.wording import count, one_line

FAILED = "The agent could not answer. The page's author can read why in the server's log."
CHAT_ENDED = "This chat has ended. Reload the page to start a new one."
_HAS_ACTED = " A tool had already run, and its effect remains."
_MOST_LINES = 20


def error_text(error: Exception | None, run: Run | None = None) -> str:
    """An error's own words may quote the program, or name the server's files.

    A visitor has no trace in which to see that the `run` had effects before it failed.
    """
    match error:
        case None:
            return ""
        case AbortError():
            text = "Stopped."
        case DeniedError():
            text = "Cancelled."
        case _:
            text = FAILED
    return text + _HAS_ACTED if run and run.lifecycle.context.entry.has_acted else text


def without_editor(question: Question) -> Question:
    if not isinstance(question, CallConfirm):
        return question
    if isinstance(approval := question.approval, Review):
        approval = replace(approval, is_editable=False)
    return replace(question, approval=approval, is_editable=False)


def without_edits(question: Question, values: Mapping[str, str]) -> Mapping[str, str]:
    """A browser can send fields that its card never had, such as other code to run."""
    return {"reason": values.get("reason", "")} if isinstance(question, CallConfirm) else values


def turn(view: TurnView, run: Run) -> TurnView:
    """The input that opens a chat is the author's, and may hold the notebook's variables.

    A program with no `Name:` goes by "main" or by its file, and neither is for a visitor.
    """
    task = run.lifecycle.task
    entry = task.entry if isinstance(task, Turn) else None
    unnamed = entry.name if entry and not entry.definition.name else ""
    return replace(view, quiet=True, shows_message=task.frame is not None, hidden_speaker=unnamed)


def render(run: Run) -> str:
    """The answer of a run, the answers of a batch, or the scores of a comparison."""
    if isinstance(run, Improvement):
        return render(run.report) if run.done and run.report else ""
    if isinstance(run, Report) and run.done and run.findings.trials:
        return report.scores(run)
    if isinstance(run, Batch):
        return _lines([row for row in run.progress.started if row.done])
    return turn(TurnView.of(run, error=error_text(run.error, run)), run).html()


def _lines(rows: Sequence[Run]) -> str:
    lines = (
        element("b", escape(one_line(masked(str(row.label))))) + f" {escape(_answer(row))}"
        for row in rows[:_MOST_LINES]
    )
    hidden = len(rows) - _MOST_LINES
    rest = note(f"{count(hidden, 'more row')}." if hidden > 0 else "")
    return "".join(element("p", line) for line in lines) + rest


def _answer(row: Run) -> str:
    return error_text(row.error) or (one_line(row.finish.output, 160) if row.finish else "")
