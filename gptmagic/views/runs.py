"""Several runs as a table, whose lines open to their traces. A batch's rows are such runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gptmagic.engine.events import CallChat, CallState
from gptmagic.engine.trace import Trace
from gptmagic.errors import AbortError
from gptmagic.evals.improving.improvement import Improvement
from gptmagic.evals.report import Report
from gptmagic.models.messages import Reply
from gptmagic.runtime.attachments import without_data
from gptmagic.runtime.masking import masked
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.run import Run
from gptmagic.sdk.summary import summary
from gptmagic.views import improvement, report
from gptmagic.views.blocks import callout, fold, note
from gptmagic.views.calls import SIGNS
from gptmagic.views.controls import tag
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
    """Gives the HTML of runs until it has no more `room`, in characters.

    A later run leaves only its id, by which the page asks the kernel for the trace.
    """

    repeatable: bool
    room: int = _MOST_TRACE_CHARACTERS

    def __call__(self, run: Run) -> str:
        trace = turn_view(run, repeatable=self.repeatable).html() if self.room > 0 else ""
        self.room -= len(trace)
        if self.room > 0:
            return trace
        return tag("div", note(_NOT_SAVED), {"data-unsaved": not self.repeatable and id_of(run)})


def id_of(run: Run) -> str:
    return Trace(run.events()[:1]).run_id


def heading(run: Run) -> str:
    """The run's label, answer or error, and state."""
    state = _state(run)
    word = "" if state is CallState.FINISHED else f" {state}"
    parts = (
        element("b", escape(_label(run))),
        element("code", escape(_ending(run)) or " ", "gm-arguments"),
        element("span", f"{SIGNS[state]}{word}", f"gm-state gm-{state}"),
    )
    return " ".join(parts)


def row_name(run: Run, whole: Run) -> str:
    """Says which row of a batch, report or improvement `run` is."""
    whole = (whole.report or whole) if isinstance(whole, Improvement) else whole
    if isinstance(whole, Report) and whole.done:
        return masked(report.row_name(whole, run))
    asked = one_line(without_data(Trace(run.events()[:1]).input))
    return f"Row {_label(run)}: {asked}".removesuffix(": ")


def warnings(run: Run) -> str:
    """The run's tool errors and notices, which show without opening its line."""
    lines = (note(f"! {one_line(text, 200)}") for text in _warnings(run)[:_MOST_WARNINGS])
    return element("div", "".join(lines), "gm-preview")


def turn_view(run: Run, *, repeatable: bool = False) -> TurnView:
    """The whole of one run, as far as it has come."""
    view = TurnView.of(run, repeatable=repeatable)
    return replace(view, error=(view.trace.finish and view.trace.finish.error) or "")


def render(run: Run, *, repeatable: bool) -> tuple[str, str]:
    """A run or a batch, as HTML and as text."""
    if isinstance(run, Improvement) and run.done:
        tested = render(run.report, repeatable=repeatable)[0] if run.report else ""
        closing = _footer(_replies(run), repeatable)
        return improvement.render(run, tested, closing), _lines(str(run), closing)
    if isinstance(run, Report) and run.done:
        return report.render(run, _Traces(repeatable, _MOST_IN_A_REPORT), repeatable=repeatable)
    if isinstance(run, Batch):
        return _batch(run, repeatable)
    view = turn_view(run, repeatable=repeatable)
    unfinished = "" if view.trace.finish else "It is still running. Wait for it, and show it again."
    return view.html() + note(unfinished), _lines(view.text(), unfinished)


class CallTable:
    """The calls and batches of one cell. It lets go of those that it will not show."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._dropped = 0
        self._replies: list[Reply] = []  # of the dropped calls, without their words

    def add(self, run: Run) -> None:
        self.runs.append(run)
        if len(self.runs) % _MOST_LINES == 0:
            self._drop_surplus()

    def render(self, *, repeatable: bool) -> tuple[str, str]:
        """As HTML and as text. A run that is still going is left out from now on."""
        self.runs = [run for run in self.runs if run.done]
        self._drop_surplus()
        calls = [run for run in self.runs if not isinstance(run, Batch | Improvement)]
        whole = [run for run in self.runs if run not in calls or calls == [run]]
        parts = [render(run, repeatable=repeatable) for run in whole]
        if len(calls) > 1 or self._dropped:
            parts.append(self._render_calls(calls if len(calls) > 1 else [], repeatable))
        return "".join(html for html, _ in parts), "\n\n".join(text for _, text in parts)

    def _drop_surplus(self) -> None:
        ended = [run for run in self.runs if run.done]
        surplus = set(ended).difference(_worst_first(ended))
        for run in (run for run in ended if run in surplus):
            self._replies += (
                Reply(r.model, "", usage=r.usage, cached=r.cached) for r in _replies(run)
            )
        self._dropped += len(surplus)
        self.runs = [run for run in self.runs if run not in surplus]

    def _render_calls(self, calls: Sequence[Run], repeatable: bool) -> tuple[str, str]:
        shown, rest = calls, ""
        if self._dropped:
            shown = _worst_first(calls)
            rest = f"{count(self._dropped, 'more call')}. To keep a call's run, use agent.start()."
        closing = _footer(
            [*self._replies, *(r for run in calls for r in _replies(run))], repeatable
        )
        lines = (_text_line(run) for run in shown)
        return _table(shown, repeatable) + note(rest) + note(closing), _lines(*lines, rest, closing)


def _batch(batch: Batch, repeatable: bool) -> tuple[str, str]:
    total, started, ended = batch.progress
    runs = [started[position] for position in sorted(ended)]
    if not batch.done:
        state = f"{len(runs):,} of {count(total, 'row')} have ended. The batch is still running."
    else:
        state = summary(runs) if runs or not batch.error else str(batch.error)
    shown = _worst_first(runs)
    hidden = len(runs) - len(shown)
    rest = f"{count(hidden, 'more row')}: see the batch's rows[LABEL] or to_frame()."
    closing = _footer(_replies(batch), repeatable)
    said = callout(state) if "\n" in state else element("p", escape(state), "gm-footer")
    html = _table(shown, repeatable) + note(rest if hidden else "")
    html += said + note(closing)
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


def _replies(run: Run) -> list[Reply]:
    return [event.reply for event in run.events() if isinstance(event, CallChat) and event.reply]


def _footer(replies: Sequence[Reply], repeatable: bool) -> str:
    if repeatable:
        replies = [replace(reply, cached=False) for reply in replies]
    return replies_footer(replies, sorted({reply.model for reply in replies}))


def _lines(*lines: str) -> str:
    return visible("\n".join(filter(None, lines)))
