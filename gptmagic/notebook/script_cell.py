"""What `%%gptscript` does, according to its flags."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from IPython.display import display

from gptmagic.errors import OptionError
from gptmagic.language.diagnostics import find_warnings
from gptmagic.language.document import ToolDef
from gptmagic.language.loader import Script
from gptmagic.language.parser import parse
from gptmagic.language.sources import InlineSource
from gptmagic.notebook.cell_run import CellSettings, owning
from gptmagic.notebook.definitions import named_tools
from gptmagic.notebook.flags import CASES_SUFFIX
from gptmagic.notebook.saving import save
from gptmagic.notebook.variables import look_up, look_up_type
from gptmagic.options import variables
from gptmagic.runtime.attachments import without_data
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.chat_file import read_chat
from gptmagic.sdk.each_row import Group
from gptmagic.sdk.estimate import estimate_group
from gptmagic.sdk.example_rows import ExampleRows
from gptmagic.sdk.inputs import Input, ParameterValues, Rows
from gptmagic.sdk.spec import AgentSpec
from gptmagic.views import history
from gptmagic.wording import count, visible

if TYPE_CHECKING:
    from gptmagic.evals.comparison import Experiment
    from gptmagic.notebook.session import NotebookSession
    from gptmagic.sdk.schema import Schema

B = TypeVar("B", bound=Batch)
_NOT_FOR_AN_AGENT = ("out", "run", "each", "input", "define", "chat_state", "save_chat_state_file")
_COMPARING = (
    "expect",
    "score",
    "models",
    "repeat",
    "min_score",
    "baseline",
    "no_worse",
    "save_report",
)


class ScriptCell:
    """One use of the magic. `cell` is `None` for the line magic."""

    def __init__(self, session: "NotebookSession", flags: Namespace, cell: str | None) -> None:
        self._session = session
        self._flags = flags
        self._namespace = session.shell.user_ns
        self._comparing = [name for name in _COMPARING if getattr(flags, name) is not None]
        if flags.each and flags.each.endswith(CASES_SUFFIX):
            self._comparing.append("each")
        given = session.given(flags) | {"input": flags.input}
        self._options = session.options(given)
        if "examples" in given:
            given["examples"] = ExampleRows.of(given["examples"], self._options)
        session.frontend.check_attended(self._options)
        session.keep_chat_private(flags)
        self._chat = read_chat(flags, self._options)
        self._spec = AgentSpec(
            _script(flags, cell),
            schema=self._schema(flags.schema) if flags.schema else None,
            options=given,
            values=ParameterValues(
                variables(flags.param or ()), self._namespace, variables(flags.answer or ())
            ),
        )

    def run(self) -> None:
        flags, script = self._flags, self._spec.script
        if self._comparing and not flags.each:
            raise OptionError(f"--{self._comparing[0].replace('_', '-')} needs --each ROWS.")
        if flags.agent:
            self._bind_agent()
        if isinstance(script, InlineSource):
            self._warn(script.text)
            if flags.define:
                self._define(script.text)
            elif flags.agent:
                self._warn_of_unknown_names(parse(script.text).tools)
            if flags.save:
                notes = save(script, self._spec.load(self._session), flags, self._session)
                print(visible("\n".join(notes)))
        if flags.dry_run:
            self._preview()
        elif flags.define or flags.agent:
            return
        elif self._comparing:
            self._compare()
        elif flags.each:
            self._run_each()
        else:
            self._run_once()

    def _run_once(self) -> None:
        flags, spec = self._flags, self._spec
        turn = spec.turn(
            self._session,
            frame=self._chat,
            values=replace(spec.values, answers={}),  # which fill in the form
            only_reopens=not (flags.input or flags.attach or self._options.resume),
        )
        if self._chat:
            html, text = history.render(
                self._chat,
                self._session.secrets,
                with_last_answer=not turn.only_reopens,  # or else the turn shows that answer
                for_visitors=self._session.frontend.for_visitors,
            )
            if html:
                self._session.frontend.display(html, text)
        self._session.run_cell(turn, spec.options, CellSettings().updated(flags))

    def _warn(self, text: str) -> None:
        if len(text) <= self._options.max_source_size:  # the loader refuses a larger one
            for warning in find_warnings(
                text, is_library=self._flags.define or bool(self._flags.sub_tool)
            ):
                print(visible(f"Warning, {warning}"), file=sys.stderr)

    def _warn_of_unknown_names(self, tools: list[ToolDef]) -> None:
        for warning in self._session.definitions.unknown_names(tools, self._options):
            print(visible(f"Warning, {warning}"), file=sys.stderr)

    def _define(self, text: str) -> None:
        tools = named_tools(text)
        self._warn_of_unknown_names(tools)
        if not self._flags.dry_run:
            self._session.definitions.define(tools)
        verb = "Would define" if self._flags.dry_run else "Defined"
        if not self._session.frontend.for_visitors:
            print(verb, visible(", ".join(tool.name for tool in tools)))

    def _bind_agent(self) -> None:
        from gptmagic.sdk.agent import Agent

        flags, spec = self._flags, self._spec
        if clash := next((name for name in _NOT_FOR_AN_AGENT if getattr(flags, name)), None):
            raise OptionError(
                f"--as only makes an agent, so it takes no --{clash.replace('_', '-')}. "
                f"Call the agent in a later cell: {flags.agent}(...) or {flags.agent}.each(rows)."
            )
        own = {n: value for n, value in spec.options.items() if n not in {"prompt", "input"}}
        values = replace(spec.values, variables={})
        spec = replace(spec, name=flags.agent, options=own, values=values)
        self._namespace[flags.agent] = Agent(spec)

    def _preview(self) -> None:
        from gptmagic.engine.preview import as_sent, known_request, unasked_servers
        from gptmagic.views import picture

        session, spec, text = self._session, self._spec, self._flags.input or ""
        groups = self._groups() if self._flags.each else []
        turn = groups[0].turn if groups else spec.turn(session)
        options = session.read_options(groups[0].options if groups else spec.options)
        entry = session.wait_for(turn.load(options))
        inputs = groups[0].inputs(entry, text) if groups else [spec.values.input(entry, text)]
        first = next(iter(inputs), Input(text))
        input, shots = turn.first_message(first, options)
        request = known_request(entry, input, options, spec.schema, shots)
        drawn = {"image/svg+xml": picture.as_svg(entry), "text/plain": picture.as_text(entry)}
        display(drawn, raw=True)  # type: ignore[no-untyped-call]
        if self._flags.each:
            each = f" on each of {len(groups)} models" if len(groups) > 1 else ""
            print(f"The cell would run {count(len(inputs), 'row')}{each}.")
            for group in groups:
                print(visible(str(estimate_group(session, group))))
        warnings = [
            w for each in (first.with_files(entry, options), *inputs) for w in each.warnings
        ]
        warnings += examples.take_warnings() if (examples := turn.examples(options)) else ()
        for warning in dict.fromkeys(warnings):
            print(visible(f"! {warning}"))
        if request is None:
            print("The program starts with code, not a prompt, so it has no first request.")
        else:
            for server in unasked_servers(entry):
                note = "was not started, so the request lacks its tools and instructions."
                print(visible(f"! The MCP server {server.name} {note}"))
            shown = session.secrets.hide(as_sent(request, entry, options))
            print("The first request, as far as it is known:")
            print(visible(without_data(json.dumps(shown, indent=2, ensure_ascii=False))))

    def _run_each(self) -> None:
        self._show(partial(self._spec.each, self._session, self._rows()), lambda b: b.answers)

    def _compare(self) -> None:
        from gptmagic.evals.compare import start
        from gptmagic.notebook.comparing import conclude

        report = self._show(partial(start, self._session, self._comparison()), lambda r: r)
        conclude(report, self._flags)

    def _show(self, start: Callable[[], B], value_of: Callable[[B], object]) -> B:
        settings = CellSettings(value_of=lambda _: value_of(batch)).updated(self._flags)
        with owning(start) as batch:
            cell = self._session.cell_run(batch, settings)
            cell.bind_run()
            self._session.frontend.show_batch(batch, settings.answers)
        cell.settle()
        return batch

    def _comparison(self) -> "Experiment":
        from gptmagic.notebook.comparing import experiment  # which imports all of `Agent`

        return experiment(self._session, self._spec, self._flags)

    def _groups(self) -> list[Group]:
        if self._comparing:
            return [candidate.group for candidate in self._comparison().candidates]
        return [self._spec.group(self._session, self._rows())]

    def _rows(self) -> Rows:
        return Rows.of(look_up(self._flags.each, self._namespace), self._flags.each)

    def _schema(self, text: str) -> "Schema":
        from gptmagic.sdk.schema import Schema  # pydantic is slow to import

        return Schema(look_up_type(text, self._namespace))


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
