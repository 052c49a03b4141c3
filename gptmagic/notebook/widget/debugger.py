"""What a saved output can do while its runs are in memory: open a row, Edit and rerun, Retry."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from gptmagic.engine.events import RunEventType
from gptmagic.engine.trace import Trace
from gptmagic.errors import CaseError, OptionError
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widget.keeper import Keeper
from gptmagic.notebook.widget.live import LiveRun, LiveTurn
from gptmagic.notebook.widget.naming import Names, fork_call, parts_of
from gptmagic.notebook.widget.output import CellOutput, Saved
from gptmagic.notebook.widget.runs import LiveBatch
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.runtime.masking import masked
from gptmagic.sdk.answering import Answers
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.run import Run
from gptmagic.sdk.steps import Fork, Step
from gptmagic.views import controls, exchanges, step_editor
from gptmagic.views.blocks import note
from gptmagic.views.cards import Draft
from gptmagic.views.controls import BODY
from gptmagic.views.markup import code_block, element
from gptmagic.views.runs import id_of, render, row_name, turn_view

_OFFER, _EDITOR, _RETRY = "offer", "editor", "retry"


class _Started(NamedTuple):
    """A new run, with the `line` of Python that makes it again and any `advice` on that line."""

    live: LiveRun
    line: str
    advice: str


@dataclass(frozen=True)
class _Editing:
    run: Run
    shown: Run  # which is `run`, or has it as a row
    step: Step
    draft: Draft = Draft()

    @property
    def later(self) -> list[Step]:
        return list(itertools.dropwhile(lambda step: step.place != self.step.place, self.run.steps))


class Debugger:
    """A widget that shows nothing until a step is edited. Forks are saved at the end of `saved`.

    Each fork is bound in `namespace`, and so is a parent that no variable leads to. No other
    variable changes.
    """

    def __init__(
        self,
        saved: CellOutput,
        kernel: Kernel,
        namespace: MutableMapping[str, Any],
        answers: Answers,
    ) -> None:
        self._saved = saved
        self._kernel = kernel
        self._names = Names(namespace)
        self._answers = answers
        self._runs: list[weakref.ref[Run]] = []
        self._kept: list[Run] = []  # so that they stay in memory
        self._editing: _Editing | None = None
        self._output = saved.another()
        self._surface = self._output.surface
        self._surface.on(_OFFER, self._open)
        self._surface.on(_EDITOR, self._press)
        self._put_offer()
        self._keeper = Keeper(self._surface, kernel, namespace)
        saved.on_save = self._offer_again
        self._output.show_widget_below()

    def offer(self, runs: Iterable[Run]) -> None:
        """The output shows these runs, or rows of these batches."""
        for run in runs:
            self._runs.append(weakref.ref(run))
            self._kept.append(run)
            if isinstance(run, Batch):
                self._offer_retry(run)
            elif run.parent:
                self._keeper.offer(run)

    def let_go(self) -> bool:
        """Keep no run in memory any longer. Tells whether a row can still be opened."""
        if self._kept:
            with self._surface.lock:
                while self._kept:
                    self._withdraw_retry(self._kept.pop())
                self._keeper.withdraw()
                self._edit(None)
        is_alive = any(run() for run in self._runs)
        return is_alive and bool(step_editor.unsaved_runs(self._saved.saved_html))

    def close(self) -> None:
        self._saved.on_save = lambda: None
        self._output.close()

    def _put_offer(self) -> None:
        html = self._saved.saved_html
        self._surface.put(BODY, _OFFER, step_editor.offer(_OFFER, html))
        for run_id in step_editor.unsaved_runs(html):
            self._surface.fold(run_id, "", partial(self._trace, run_id))

    def _offer_again(self) -> None:
        with self._surface.lock:
            self._put_offer()
            self._surface.flush()

    def _find(self, run_id: str) -> tuple[Run, Run] | None:
        """The run with this id, and the offered run that it is or belongs to."""
        alive = filter(None, (run() for run in self._runs))
        runs = ((part, shown) for shown in alive for _, part in parts_of(shown))
        return next((pair for pair in runs if id_of(pair[0]) == run_id), None)

    def _trace(self, run_id: str) -> list[str]:
        return [turn_view(found[0]).html()] if (found := self._find(run_id)) else []

    def _offer_retry(self, batch: Batch) -> None:
        if not batch.done:  # its cell has ended first
            batch.on(RunEventType.RUN_FINISH, lambda _: self._offer_retry(batch))
        elif failed := sum(map(_is_worth_retrying, batch.progress.started)):
            target = _retry_target(batch)
            with self._surface.lock:
                self._surface.on(target, lambda *_: self._press_retry(batch))
                self._surface.put(BODY, target, step_editor.retry_button(target, failed))
                self._surface.flush()

    def _withdraw_retry(self, run: Run) -> None:
        self._surface.put(BODY, _retry_target(run), "")
        self._surface.clear(_retry_target(run))

    def _press_retry(self, batch: Batch) -> None:
        self._withdraw_retry(batch)  # a second click would repeat the effects of the first
        self._kernel.run_later(0, partial(self._retry, batch))

    def _open(self, _action: str, values: Mapping[str, str]) -> None:
        if not (found := self._find(values["run"])):
            return
        run, shown = found
        place = _place_of(values["step"], Trace(run.events()))
        if step := next((step for step in run.steps if step.place == place), None):
            self._surface.put(BODY, _EDITOR, "")
            self._surface.flush()  # or the page would keep what was typed for another step
            self._edit(_Editing(run, shown, step))

    def _press(self, action: str, values: Mapping[str, str]) -> None:
        editing = self._editing
        if editing and action == "rerun":
            self._kernel.run_later(0, partial(self._fork, editing, values))
        self._edit(None)

    def _edit(self, editing: _Editing | None) -> None:
        self._editing = editing
        card = ""
        if editing:
            run, shown = editing.run, editing.shown
            is_row = run is not shown or run.lifecycle.context.row_label
            row = row_name(run, shown) if is_row else ""
            card = step_editor.card(_EDITOR, editing.step, editing.later, editing.draft, row)
        with self._surface.lock:
            self._surface.put(BODY, _EDITOR, card)
            self._surface.flush()

    def _fork(self, editing: _Editing, values: Mapping[str, str]) -> None:
        run, step = editing.run, editing.step

        def start() -> _Started:
            changes = step_editor.changes(step, values)
            own = {name: value for name, value in changes.items() if name != "model"}
            fork = run.start_fork(Fork(step, **own, options={"model": changes.get("model")}))
            parent, advice = self._names.find(run, editing.shown)
            call = fork_call(parent, len(run.steps) - len(editing.later), step, changes)
            live = LiveTurn(fork, self._answers, self._surface, self._kernel, quiet=False)
            return _Started(live, f"{self._names.bind(fork, 'fork')} = {call}", advice)

        if problem := self._follow("A fork", start):
            self._edit(replace(editing, draft=Draft("edit", values, problem)))

    def _retry(self, batch: Batch) -> None:
        def start() -> _Started:
            (parent, advice), again = self._names.find(batch, batch), batch.start_retry({})
            live = LiveBatch(again, self._answers, self._surface, self._kernel)
            return _Started(live, f"{self._names.bind(again, 'retry')} = {parent}.retry()", advice)

        problem = self._follow("A retry", start)
        with self._surface.lock:
            self._surface.put(
                BODY, _RETRY, problem and element("div", controls.problem(problem), "gm-retry")
            )
            self._surface.flush()
        if problem:
            self._offer_retry(batch)

    def _follow(self, what: str, start: Callable[[], _Started]) -> str:
        """Show the run that `start` gives, with the line of Python for it. Gives any problem."""
        with ExitStack() as cleanup:
            with uninterrupted():
                try:
                    live, line, advice = start()
                except OptionError as error:
                    return str(error)
                cleanup.callback(self._save, what, live, masked(line), advice)
            self._keeper.withdraw()
            with self._kernel.input_from(live.read_input):
                live.follow()
        return ""

    def _save(self, what: str, live: LiveRun, line: str, advice: str) -> None:
        with uninterrupted():
            live.run.abort()
            if isinstance(live, LiveTurn):
                html, text = (view := live.record()).html(), view.text()
            else:
                html, text = render(live.run, repeatable=False)
            name = line.partition(" ")[0]
            title = controls.heading(f"{what}, bound to {name}. This line makes it again:")
            html = element(
                "div", title + code_block(line, "python") + note(advice) + html, "gm-fork"
            )
            piece = Saved(html, f"{line}\n\n{text}", self._saved.origin, f"display {name}")
            self._saved.append(piece)
            with self._surface.lock:
                live.remove()
                self._output.back_up(piece)
                self._surface.flush()
            self.offer([live.run])


def _is_worth_retrying(row: Run) -> bool:
    """A retry reuses the model's reply, so a call that differs from its case would differ again."""
    return row.error is not None and not isinstance(row.error, CaseError)


def _retry_target(run: Run) -> str:
    return f"{_RETRY}{id(run)}"


def _place_of(key: str, trace: Trace) -> str:
    """The place of the step whose row has this key."""
    call = trace.calls[key.partition(".")[0]]
    return next((e.place for e in call.exchanges if exchanges.key(call, e) == key), call.place)
