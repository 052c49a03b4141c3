"""Edit and rerun: forks the finished runs that an output shows, and adds each fork to it."""

import itertools
from collections.abc import Iterable, Mapping, MutableMapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gptmagic.engine.trace import Trace
from gptmagic.errors import OptionError
from gptmagic.notebook.kernel import Kernel
from gptmagic.notebook.widget.live import LiveTurn
from gptmagic.notebook.widget.output import CellOutput, Saved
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

_OFFER, _EDITOR = "offer", "editor"


@dataclass(frozen=True)
class _Editing:
    run: Run
    step: Step
    draft: Draft = Draft()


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
        saved.on_save = self._offer_again
        self._output.show_widget_below()

    def offer(self, runs: Iterable[Run]) -> None:
        """The output shows these runs, or rows of these batches."""
        self._runs += runs

    def close(self) -> None:
        self._saved.on_save = lambda: None
        self._output.close()

    def _offer_again(self) -> None:
        with self._surface.lock:
            self._surface.put(BODY, _OFFER, step_editor.offer(_OFFER, self._saved.saved_html))
            self._surface.flush()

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
        card = step_editor.card(_EDITOR, editing.step, editing.draft) if editing else ""
        with self._surface.lock:
            self._surface.put(BODY, _EDITOR, card)
            self._surface.flush()

    def _fork(self, editing: _Editing, values: Mapping[str, str]) -> None:
        run, step = editing.run, editing.step
        with ExitStack() as cleanup:
            with uninterrupted():
                try:
                    changes = step_editor.changes(step, values)
                    own = {name: value for name, value in changes.items() if name != "model"}
                    asked = Fork(step, **own, options={"model": changes.get("model")})
                    fork = run.start_fork(asked)  # which no cell is there to show
                except OptionError as error:
                    self._edit(replace(editing, draft=Draft("edit", values, str(error))))
                    return
                line = self._bind(fork, run, step, changes)
                turn = LiveTurn(fork, self._answers, self._surface, self._kernel, quiet=False)
                cleanup.callback(self._save, turn, line)
            with self._kernel.input_from(turn.read_input):
                turn.follow()

    def _bind(self, fork: Run, run: Run, step: Step, changes: Mapping[str, Any]) -> str:
        """Name the fork, and give the line of Python that makes it again."""
        named = (n for n, value in self._namespace.items() if value is run and n[:1] != "_")
        parent = next(named, None) or self._new_name("run", run)
        position = [each.place for each in run.steps].index(step.place)
        arguments = [f"{parent}.steps[{position}]", *(f"{k}={v!r}" for k, v in changes.items())]
        return masked(f"{self._new_name('fork', fork)} = {parent}.fork({', '.join(arguments)})")

    def _new_name(self, stem: str, run: Run) -> str:
        names = (f"{stem}{number}" for number in itertools.count(1))
        name = next(name for name in names if name not in self._namespace)
        self._namespace[name] = run
        return name

    def _save(self, turn: LiveTurn, line: str) -> None:
        with uninterrupted():
            fork = turn.run
            fork.abort()
            view = turn.record()
            name = line.partition(" ")[0]
            title = f"A fork, bound to {name}. This line makes it again:"
            html = controls.heading(title) + code_block(line, "python") + view.html()
            html, text = element("div", html, "gm-fork"), f"{line}\n\n{view.text()}"
            piece = Saved(html, text, self._saved.origin, f"display {name}")
            self._saved.append(piece)
            with self._surface.lock:
                turn.remove()
                self._output.back_up(piece)
                self._surface.flush()
            self.offer([fork])


def _place_of(key: str, trace: Trace) -> str:
    """The place of the step whose row has this key."""
    call = trace.calls[key.partition(".")[0]]
    return next((e.place for e in call.exchanges if exchanges.key(call, e) == key), call.place)
