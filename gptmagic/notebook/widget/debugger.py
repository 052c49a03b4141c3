"""Edit and rerun, and Retry: goes on from the runs that an output shows, and adds the new ones."""

import itertools
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gptmagic.engine.events import RunEventType
from gptmagic.engine.trace import Trace
from gptmagic.errors import OptionError
from gptmagic.evals.improving.improvement import Improvement
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widget.keeper import Keeper
from gptmagic.notebook.widget.live import LiveRun, LiveTurn
from gptmagic.notebook.widget.output import CellOutput, Saved
from gptmagic.notebook.widget.runs import LiveBatch
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.runtime.masking import masked
from gptmagic.sdk.answering import Answers
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.run import Run
from gptmagic.sdk.steps import Fork, Step
from gptmagic.views import controls, exchanges, step_editor
from gptmagic.views.cards import Draft
from gptmagic.views.controls import BODY
from gptmagic.views.markup import code_block, element
from gptmagic.views.runs import render

_OFFER, _EDITOR, _RETRY = "offer", "editor", "retry"


@dataclass(frozen=True)
class _Editing:
    run: Run
    step: Step
    draft: Draft = Draft()

    @property
    def later(self) -> list[Step]:
        return list(itertools.dropwhile(lambda step: step.place != self.step.place, self.run.steps))


class Debugger:
    """Its widget shows nothing until a step is edited. Forks are saved at the end of `saved`.

    Each fork, and a parent that has no name, is bound in `namespace`. No other variable changes.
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
        self._namespace = namespace
        self._answers = answers
        self._runs: list[Run] = []
        self._editing: _Editing | None = None
        self._output = saved.another()
        self._surface = self._output.surface
        self._surface.on(_OFFER, self._open)
        self._surface.on(_EDITOR, self._press)
        self._surface.put(BODY, _OFFER, step_editor.offer(_OFFER, saved.saved_html))
        self._keeper = Keeper(self._surface, kernel, namespace)
        saved.on_save = self._offer_again
        self._output.show_widget_below()

    def offer(self, runs: Iterable[Run]) -> None:
        """The output shows these runs, or rows of these batches."""
        for run in runs:
            self._runs.append((run.report or run) if isinstance(run, Improvement) else run)
            if isinstance(run, Batch):
                self._offer_retry(run)
            elif run.parent:
                self._keeper.offer(run)

    def close(self) -> None:
        self._saved.on_save = lambda: None
        self._output.close()

    def _offer_again(self) -> None:
        with self._surface.lock:
            self._surface.put(BODY, _OFFER, step_editor.offer(_OFFER, self._saved.saved_html))
            self._surface.flush()

    def _offer_retry(self, batch: Batch) -> None:
        if not batch.done:  # its cell has ended first
            batch.on(RunEventType.RUN_FINISH, lambda _: self._offer_retry(batch))
        elif failed := sum(row.error is not None for row in batch.progress.started):
            target = f"{_RETRY}{id(batch)}"
            with self._surface.lock:
                self._surface.on(target, lambda *_: self._press_retry(batch, target))
                self._surface.put(BODY, target, step_editor.retry_button(target, failed))
                self._surface.flush()

    def _press_retry(self, batch: Batch, target: str) -> None:
        self._surface.put(BODY, target, "")
        self._surface.clear(target)  # a second click would repeat the effects of the first
        self._kernel.run_later(0, partial(self._retry, batch))

    def _open(self, _action: str, values: Mapping[str, str]) -> None:
        runs = (row for r in self._runs for row in (r.runs if isinstance(r, Batch) else [r]))
        run = next(run for run in runs if Trace(run.events()[:1]).run_id == values["run"])
        place = _place_of(values["step"], Trace(run.events()))
        if step := next((step for step in run.steps if step.place == place), None):
            self._surface.put(BODY, _EDITOR, "")
            self._surface.flush()  # or the page would keep what was typed for another step
            self._edit(_Editing(run, step))

    def _press(self, action: str, values: Mapping[str, str]) -> None:
        editing = self._editing
        if editing and action == "rerun":
            self._kernel.run_later(0, partial(self._fork, editing, values))
        self._edit(None)

    def _edit(self, editing: _Editing | None) -> None:
        self._editing = editing
        card = (
            step_editor.card(_EDITOR, editing.step, editing.later, editing.draft) if editing else ""
        )
        with self._surface.lock:
            self._surface.put(BODY, _EDITOR, card)
            self._surface.flush()

    def _fork(self, editing: _Editing, values: Mapping[str, str]) -> None:
        run, step = editing.run, editing.step

        def start() -> tuple[LiveRun, str]:
            changes = step_editor.changes(step, values)
            own = {name: value for name, value in changes.items() if name != "model"}
            fork = run.start_fork(Fork(step, **own, options={"model": changes.get("model")}))
            parent, position = self._name(run, "run"), len(run.steps) - len(editing.later)
            arguments = [f"{parent}.steps[{position}]", *(f"{k}={v!r}" for k, v in changes.items())]
            line = f"{self._name(fork, 'fork')} = {parent}.fork({', '.join(arguments)})"
            return LiveTurn(fork, self._answers, self._surface, self._kernel, quiet=False), line

        if problem := self._follow("A fork", start):
            self._edit(replace(editing, draft=Draft("edit", values, problem)))

    def _retry(self, batch: Batch) -> None:
        def start() -> tuple[LiveRun, str]:
            parent, again = self._name(batch, "batch"), batch.start_retry({})
            line = f"{self._name(again, 'retry')} = {parent}.retry()"
            return LiveBatch(again, self._answers, self._surface, self._kernel), line

        problem = self._follow("A retry", start)
        with self._surface.lock:
            self._surface.put(
                BODY, _RETRY, problem and element("div", controls.problem(problem), "gm-retry")
            )
            self._surface.flush()
        if problem:
            self._offer_retry(batch)

    def _follow(self, what: str, start: Callable[[], tuple[LiveRun, str]]) -> str:
        """Show the run that `start` gives, with the line of Python for it. Gives any problem."""
        with ExitStack() as cleanup:
            with uninterrupted():
                try:
                    live, line = start()
                except OptionError as error:
                    return str(error)
                cleanup.callback(self._save, what, live, masked(line))
            self._keeper.withdraw()
            with self._kernel.input_from(live.read_input):
                live.follow()
        return ""

    def _name(self, run: Run, stem: str) -> str:
        """The variable that holds `run`, which is a new one if there is none."""
        held = (name for name, value in self._namespace.items() if value is run and name[:1] != "_")
        free = (name for n in itertools.count(1) if (name := f"{stem}{n}") not in self._namespace)
        name = next(itertools.chain(held, free))
        self._namespace[name] = run
        return name

    def _save(self, what: str, live: LiveRun, line: str) -> None:
        with uninterrupted():
            live.run.abort()
            if isinstance(live, LiveTurn):
                html, text = (view := live.record()).html(), view.text()
            else:
                html, text = render(live.run, repeatable=False)
            name = line.partition(" ")[0]
            title = controls.heading(f"{what}, bound to {name}. This line makes it again:")
            html = element("div", title + code_block(line, "python") + html, "gm-fork")
            piece = Saved(html, f"{line}\n\n{text}", self._saved.origin, f"display {name}")
            self._saved.append(piece)
            with self._surface.lock:
                live.remove()
                self._output.back_up(piece)
                self._surface.flush()
            self.offer([live.run])


def _place_of(key: str, trace: Trace) -> str:
    """The place of the step whose row has this key."""
    call = trace.calls[key.partition(".")[0]]
    return next((e.place for e in call.exchanges if exchanges.key(call, e) == key), call.place)
