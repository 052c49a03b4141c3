"""Lets `execute` go on from the file of a plan that ran in a cell or through a client."""

from collections.abc import Callable

from gptmagic.agentscript.host import Arguments
from gptmagic.agentscript.planning.body import finished_calls, saved_state, take_course
from gptmagic.agentscript.planning.toolbox import PlanTool
from gptmagic.engine.journal import same_input
from gptmagic.engine.journal_format import read_journal
from gptmagic.errors import OptionError, ToolError
from gptmagic.language.program import Link
from gptmagic.tools.functions.body import FunctionBody
from gptmagic.tools.functions.declaration import declaration_of


class SavedCalls:
    """The `state` that the plan started from, and the calls that it finished."""

    def __init__(self, text: str) -> None:
        plan = next((e for e in read_journal(text).earlier.values() if e.notes), None)
        if plan is None:
            raise OptionError("The saved run is not that of a plan. Go on with it by --resume.")
        self.state = saved_state(plan)
        take_course(self.state, plan)
        self._calls = [call for call in finished_calls(plan) if not call.held_secret]
        self._tools: dict[str, PlanTool] = {}

    def take(self, name: str, function: Callable[..., object], args: Arguments) -> object:
        """The result of such a call, which serves once. Raises `KeyError` if there is none."""
        if name not in self._tools:
            body = FunctionBody(function, name, declaration_of(function))
            self._tools[name] = PlanTool(name, Link.to(body.as_tool()))
        tool = self._tools[name]
        input = tool.input(args)
        call = next((c for c in self._calls if c.name == name and same_input(c.input, input)), None)
        if call is None:
            raise KeyError(name)
        self._calls.remove(call)
        if isinstance(call.output, ToolError):
            raise call.output
        assert isinstance(call.output, str)
        return tool.value(call.output)
