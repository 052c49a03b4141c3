"""Plan mode as a task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gptmagic.agentscript.journal import Journal
from gptmagic.agentscript.limits import DEFAULT_LIMITS, Limits
from gptmagic.agentscript.parser import join_lines
from gptmagic.agentscript.planning.body import PlanBody
from gptmagic.agentscript.planning.typescript import is_identifier
from gptmagic.engine.call import Call
from gptmagic.engine.program import KnownTools, input_text, load_program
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
        scope: KnownTools,
        secrets: Secrets,
        *,
        variables: Mapping[str, object],
        code: str | Sequence[str] | None = None,
        state: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        for name in variables:
            if not (isinstance(name, str) and is_identifier(name)):
                raise OptionError(f"{name!r} cannot be a variable's name in JavaScript. Rename it.")
        if not isinstance(limits := limits or DEFAULT_LIMITS, Limits):
            raise OptionError("limits must be a gptmagic.agentscript.Limits.")
        code = join_lines(code or "")
        if state is None:
            journal = Journal.begin(code, variables, limits)
        else:
            journal = Journal.from_json(state)
        if code and code != journal.code:
            raise OptionError("The saved run is of another program. Resume it without any code.")
        self.journal = journal
        self._entry = ToolDef(tools=list(tools))
        self._scope = scope
        self._body = PlanBody(journal, limits, is_own=bool(code))
        self.plan = Plan(self._body, secrets)

    async def run(self, run_context: RunContext) -> Outcome:
        task = input_text(run_context.options.input)
        if not (task.strip() or self.plan.code.strip()):
            raise OptionError("There is nothing to do. Give a task, or a program as code.")
        options = replace(run_context.options, sub_tool=None)
        entry = await load_program([self._entry], self._scope, options)
        entry.native = self._body
        return await Call(run_context, Link(Reference("plan"), entry), task).run()
