"""Several runs as a table, whose lines open to their traces. A batch's rows are such runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gptmagic.engine.events import CallChat, CallState
from gptmagic.errors import AbortError
from gptmagic.evals.report import Report
from gptmagic.runtime.masking import masked
from gptmagic.sdk.batch import Batch, summary
from gptmagic.sdk.run import Run
from gptmagic.views import report
from gptmagic.views.blocks import fold, note
from gptmagic.views.calls import SIGNS
from gptmagic.views.markup import element, escape
from gptmagic.views.terminal import replies_footer
from gptmagic.views.thumbnails import without_repeats
from gptmagic.views.turn import TurnView
from gptmagic.wording import count, one_line, visible

# What a notebook saves of a table, however many runs it has.
_MOST_LINES = 20
_MOST_TRACE_CHARACTERS = 60_000
_MOST_IN_A_REPORT = 120_000
_MOST_WARNINGS = 3
_NOT_SAVED = "This trace is not saved. Display its run to see it."


@dataclass
class _Traces:
    """Gives the HTML of runs until it has no more `room`, in characters."""

    repeatable: bool
    room: int = _MOST_TRACE_CHARACTERS

    def __call__(self, run: Run) -> str:
        trace = turn_view(run, repeatable=self.repeatable).html() if self.room > 0 else ""
        self.room -= len(trace)
        return trace if self.room > 0 else note(_NOT_SAVED)


def heading(run: Run) -> str:
    """Its label, answer or error, and state."""
    state = _state(run)
    word = "" if state is CallState.FINISHED else f" {state}"
    parts = (
        element("b", escape(_label(run))),
        element("code", escape(_ending(run)) or " ", "gm-arguments"),
        element("span", f"{SIGNS[state]}{word}", f"gm-state gm-{state}"),
    )
    return " ".join(parts)


def warnings(run: Run) -> str:
    """Its tool errors and notices, which show without opening its line."""
    lines = (note(f"! {one_line(text, 200)}") for text in _warnings(run)[:_MOST_WARNINGS])
    return element("div", "".join(lines), "gm-preview")


def turn_view(run: Run, *, repeatable: bool = False) -> TurnView:
    """The whole of one run, as far as it has come."""
    view = TurnView.of(run, repeatable=repeatable)
    return replace(view, error=(view.trace.finish and view.trace.finish.error) or "")


def render(run: Run, *, repeatable: bool) -> tuple[str, str]:
    """A run or a batch, as HTML and as text."""
    if isinstance(run, Report) and run.done:
        return report.render(run, _Traces(repeatable, _MOST_IN_A_REPORT), repeatable=repeatable)
    if isinstance(run, Batch):
        return _batch(run, repeatable)
    view = turn_view(run, repeatable=repeatable)
    unfinished = "" if view.trace.finish else "It is still running. Wait for it, and show it again."
    return view.html() + note(unfinished), _lines(view.text(), unfinished)


def render_calls(runs: Sequence[Run], *, repeatable: bool) -> tuple[str, str]:
    """The calls of agents that one cell made, as HTML and as text."""
    if len(runs) == 1:
        return render(runs[0], repeatable=repeatable)
    shown = _worst_first(runs) if len(runs) > _MOST_LINES else runs
    hidden = len(runs) - len(shown)
    rest = f"{count(hidden, 'more call')}. Keep a call's run with start()." if hidden else ""
    closing = _footer(runs, repeatable)
    lines = (_text_line(run) for run in shown)
    return _table(shown, repeatable) + note(rest) + note(closing), _lines(*lines, rest, closing)


def _batch(batch: Batch, repeatable: bool) -> tuple[str, str]:
    total, started, ended = batch.progress
    runs = [started[position] for position in sorted(ended)]
    if not batch.done:
        state = f"{len(runs):,} of {count(total, 'row')} have ended. It is still running."
    else:
        state = summary(runs) if runs or not batch.error else str(batch.error)
    shown = _worst_first(runs)
    hidden = len(runs) - len(shown)
    rest = f"{count(hidden, 'more row')}: see the batch's rows[LABEL] or to_frame()."
    closing = _footer([batch], repeatable)
    style = "gm-callout" if "\n" in state else "gm-footer"
    html = _table(shown, repeatable) + note(rest if hidden else "")
    html += element("p", escape(state), style) + note(closing)
    return html, _lines(state, closing)


def _worst_first(runs: Sequence[Run]) -> list[Run]:
    def rank(run: Run) -> int:
        state = _state(run)
        return 0 if state is CallState.FAILED else 1 if run.error else 2 if _warnings(run) else 3

    return sorted(runs, key=rank)[:_MOST_LINES]


def _table(runs: Iterable[Run], repeatable: bool) -> str:
    trace_of = _Traces(repeatable)
    lines = (
        fold(heading(run), element("blockquote", trace_of(run), "gm-body")) + warnings(run)
        for run in runs
    )
    return element("div", without_repeats("\n".join(lines)), "gm-trace")


def _text_line(run: Run) -> str:
    line = f"{SIGNS[_state(run)]} {_label(run)} → {_ending(run)}"
    return _lines(line, *(f"  ! {one_line(text, 200)}" for text in _warnings(run)))


def _state(run: Run) -> CallState:
    if run.error:
        return CallState.STOPPED if isinstance(run.error, AbortError) else CallState.FAILED
    return CallState.FINISHED if run.done else CallState.RUNNING


def _label(run: Run) -> str:
    return one_line(masked(str(run.label)))


def _ending(run: Run) -> str:
    return one_line(last.error or last.output, 160) if (last := run.finish) else ""


def _warnings(run: Run) -> list[str]:
    return [*run.tool_errors, *run.notices]


def _footer(runs: Iterable[Run], repeatable: bool) -> str:
    events = (event for run in runs for event in run.events())
    replies = [event.reply for event in events if isinstance(event, CallChat) and event.reply]
    if repeatable:
        replies = [replace(reply, cached=False) for reply in replies]
    return replies_footer(replies, sorted({reply.model for reply in replies}))


def _lines(*lines: str) -> str:
    return visible("\n".join(filter(None, lines)))
