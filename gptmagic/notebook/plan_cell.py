"""What `%%agentscript` does, according to its flags."""

import json
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING

from gptmagic.agentscript import Limits, parse_script
from gptmagic.errors import OptionError, ScriptError
from gptmagic.notebook.cell_run import CellSettings
from gptmagic.notebook.variables import listed
from gptmagic.options import variables
from gptmagic.sdk.plan import Planning
from gptmagic.views.blocks import fold, text_block
from gptmagic.views.markup import element
from gptmagic.wording import suggestion, visible

if TYPE_CHECKING:
    from gptmagic.notebook.session import NotebookSession


def run_plan(session: "NotebookSession", flags: Namespace, cell: str) -> None:
    given = session.given(flags)
    given["input"] = "" if flags.code else cell.strip()
    task = Planning(
        listed(flags.tools),
        lambda: session.known_tools,
        session.secrets,
        variables=given.get("vars", {}),
        # The blank line stands for the magic's own, so that lines have the cell's numbers.
        code=f"\n{cell.rstrip()}" if flags.code else None,
        limits=_limits(flags.limit or ()),
        edits=session.plan_edits,
    )
    plan = task.plan
    settings = CellSettings(value_of=lambda run: run.plan.result).updated(flags)
    try:
        session.run_cell(task, given, settings)
    finally:
        if flags.ast and plan.code:
            _show_tree(session, session.secrets.hide(plan.code))


def _limits(settings: Iterable[str]) -> Limits:
    known = [field.name for field in fields(Limits)]
    values = {}
    for name, text in variables(settings).items():
        if name not in known:
            advice = suggestion(name, known) or f" The limits are {', '.join(known)}."
            raise OptionError(f"There is no limit {name!r}.{advice}")
        if not (text.isdecimal() and int(text)):
            raise OptionError(f"The limit {name} must be a positive whole number, not {text!r}.")
        values[name] = int(text)
    return Limits(**values)


def _show_tree(session: "NotebookSession", code: str) -> None:
    with suppress(ScriptError):  # the run has raised it
        tree = json.dumps(parse_script(code).to_dict()["ast"], indent=2, ensure_ascii=False)
        body = element("blockquote", text_block(tree, "json"), "gm-body")
        html = element("div", fold("<b>Syntax tree</b>", body, is_open=True), "gm-trace")
        session.frontend.display(html, visible(tree))
