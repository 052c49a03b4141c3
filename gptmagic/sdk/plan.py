"""Plan mode as a task."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from gptmagic.agentscript.limits import DEFAULT_LIMITS, Limits
from gptmagic.agentscript.parser import join_lines
from gptmagic.agentscript.planning.body import PlanBody
from gptmagic.agentscript.planning.typescript import is_identifier
from gptmagic.agentscript.state import PlanState
from gptmagic.engine.call import Call
from gptmagic.engine.program import (
    KnownTools,
    check_breakpoints,
    input_text,
    load_program,
    note_files,
)
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import OptionError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Link
from gptmagic.language.reference import Reference
from gptmagic.runtime.masking import Secrets
from gptmagic.sdk.task import Plan, Task


class Planning(Task):
    """Does the run's input with the `tools` of these names, unless it has `code` or a `state`."""

    plan: Plan

    def __init__(
        self,
        tools: Sequence[str],
        find_tools: Callable[[], KnownTools],
        secrets: Secrets,
        *,
        variables: Mapping[str, object],
        code: str | Sequence[str] | None = None,
        state: str | None = None,
        limits: Limits | None = None,
        edits: dict[str, str] | None = None,
    ) -> None:
        for name in variables:
            if not (isinstance(name, str) and is_identifier(name)):
                raise OptionError(f"{name!r} cannot be a variable's name in JavaScript. Rename it.")
        if not isinstance(limits := limits or DEFAULT_LIMITS, Limits):
            raise OptionError("limits must be a gptmagic.agentscript.Limits.")
        code = join_lines(code or "")
        start = (
            PlanState.begin(code, variables, limits)
            if state is None
            else PlanState.from_json(state)
        )
        if code and code != start.code:
            raise OptionError("The saved run is of another program. Resume it without any code.")
        self._entry = ToolDef(tools=list(tools))
        self._find_tools = find_tools
        self._secrets = secrets
        self._start = start
        edits = {} if edits is None else edits
        self._new_body = partial(PlanBody, limits=limits, edits=edits, is_own=bool(code))
        self._begin()

    def again(self) -> "Planning":
        fork = copy.copy(self)
        fork._start = self._body.saved_start or self._start
        fork._begin()
        return fork

    def answer_as_data(self, answer: str) -> object:
        return answer

    def _begin(self) -> None:
        self._known_tools = self._find_tools()
        self._body = self._new_body(self._start.copy())
        self.plan = Plan(self._body, self._secrets)

    async def run(self, run_context: RunContext) -> Outcome:
        task, journal = input_text(run_context.options.input), run_context.journal
        if earlier := journal.earlier.get(run_context.entry.place):
            task = task or str(earlier.input)
        if not (task.strip() or self.plan.code.strip() or journal.is_from_file):
            raise OptionError("There is nothing to do. Give a task, or a program as code.")
        journal.record(run_context.entry, input=task)
        options = replace(run_context.options, sub_tool=None)
        entry = await load_program([self._entry], self._known_tools, options)
        note_files(run_context, entry)
        check_breakpoints(run_context, entry)
        entry.native = self._body
        run_context.notices += self._start.warnings
        return await Call(run_context, Link(Reference("plan"), entry), task).run()
