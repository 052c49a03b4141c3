"""What `%%gptscript` does, according to its flags."""

import json
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.display import display

from gptmagic.engine.program import load_program
from gptmagic.engine.state import load_state
from gptmagic.errors import OptionError
from gptmagic.language.diagnostics import find_warnings
from gptmagic.language.loader import Script
from gptmagic.language.program import Tool
from gptmagic.language.sources import InlineSource
from gptmagic.notebook.batch import Batch
from gptmagic.notebook.chat import CellSettings, owning
from gptmagic.notebook.definitions import save
from gptmagic.notebook.each import EachRow, Rows
from gptmagic.notebook.variables import CellTurn, look_up, merge
from gptmagic.options import variables
from gptmagic.sdk.flags import read_chat_state
from gptmagic.wording import visible

if TYPE_CHECKING:
    from gptmagic.notebook.schema import Schema
    from gptmagic.notebook.session import Session


class ScriptCell:
    """`cell` is `None` for the line magic."""

    def __init__(self, session: "Session", flags: Namespace, cell: str | None) -> None:
        self._session = session
        self._flags = flags
        self._namespace = session.shell.user_ns
        self._given = session.options(flags) | {"input": flags.input}
        self._options = session.launcher.options(self._given)
        self._turn = CellTurn(
            _script(flags, cell),
            session.scope,
            load_state(read_chat_state(flags.chat_state, self._options)),
            self._schema(flags.schema) if flags.schema else None,
            given=variables(flags.param or ()),
        )

    def run(self) -> None:
        flags, script = self._flags, self._turn.script
        if isinstance(script, InlineSource):
            self._warn(script.text)
            if flags.define:
                print("Defined", visible(", ".join(self._session.definitions.define(script.text))))
            if flags.save:
                print(*save(script, self._load(), flags.save), sep="\n")
        if flags.dry_run:
            self._preview()
        elif flags.each and not flags.define:
            self._run_each()
        elif not flags.define:
            settings = CellSettings(value_of=lambda run: self._turn.value(run.text()))
            self._session.start(self._turn, self._given, settings.updated(flags))

    def _warn(self, text: str) -> None:
        if len(text) <= self._options.max_source_size:  # the loader refuses a larger one
            for warning in find_warnings(
                text, is_library=self._flags.define or bool(self._flags.sub_tool)
            ):
                print(visible(f"Warning, {warning}"), file=sys.stderr)

    def _load(self) -> Tool:
        turn = self._turn
        loading = load_program(turn.script, turn.scope, self._options)
        return self._session.launcher.wait_for(loading)

    def _preview(self) -> None:
        from gptmagic.engine.preview import first_request
        from gptmagic.views import picture

        entry, text = self._load(), self._flags.input or ""
        self._turn.entry = entry
        input = merge(text, self._turn.values(entry, text))
        if self._flags.each:
            input = next(self._each_row().inputs(entry, text), input)
        request = first_request(entry, input, self._options, self._turn.answer_format)
        drawn = {"image/svg+xml": picture.as_svg(entry), "text/plain": picture.as_text(entry)}
        display(drawn, raw=True)  # type: ignore[no-untyped-call]
        if request is None:
            print("The program starts with code, not a prompt, so it has no first request.")
        else:
            shown = self._session.launcher.secrets.hide(request)
            print("The first request, as far as it is known:")
            print(visible(json.dumps(shown, indent=2, ensure_ascii=False)))

    def _run_each(self) -> None:
        flags, task = self._flags, self._each_row()
        settings = replace(CellSettings().updated(flags), value_of=lambda _: task.value())
        with owning(lambda: self._session.launcher.start(task, self._given)) as run:
            batch = Batch(task, run, settings.answers)
            self._session.frontend.show_batch(batch, self._session.config.questions)
        self._session.chat(run, settings).settle()
        print(batch.summary())

    def _each_row(self) -> EachRow:
        name = self._flags.each
        return EachRow(self._turn, Rows(name, look_up(name, self._namespace)))

    def _schema(self, name: str) -> "Schema":
        from gptmagic.notebook.schema import Schema  # pydantic is slow to import

        return Schema(name, look_up(name, self._namespace))


def _script(flags: Namespace, cell: str | None) -> Script:
    if cell is not None and not flags.file:
        # The blank line stands for the magic's own, so that lines have the cell's numbers.
        return InlineSource(f"\n{cell}", Path.cwd())
    if cell is not None or not flags.file:
        raise OptionError(
            "Write a program below %%gptscript, or name a file as in %gptscript FILE. "
            "Text for the program goes in --input 'TEXT'."
        )
    if flags.define or flags.save:
        raise OptionError(
            "--define and --save take a cell. Name a file's tools with 'Tools: FILE'."
        )
    return str(flags.file)
