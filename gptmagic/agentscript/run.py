"""One run of a program, from its state to its result."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gptmagic.agentscript import nodes
from gptmagic.agentscript.concurrency import Tool
from gptmagic.agentscript.conversion import Exporter, NotDataError, decode
from gptmagic.agentscript.host import Host, Outside
from gptmagic.agentscript.interpreter import Interpreter
from gptmagic.agentscript.library import make_globals
from gptmagic.agentscript.library.console import display
from gptmagic.agentscript.limits import DEFAULT_LIMITS, Limits, Meter
from gptmagic.agentscript.parser import error_at, parse_script
from gptmagic.agentscript.scheduler import Promise, Scheduler, unwrap
from gptmagic.agentscript.scope import Scope
from gptmagic.agentscript.state import PlanState
from gptmagic.agentscript.values import Error, Thrown, Value, from_units
from gptmagic.errors import GPTScriptError, LimitError, OptionError, ToolError
from gptmagic.runtime.masking import start_of


@dataclass(frozen=True)
class Execution:
    """A finished run: its `result` variable, and every top-level variable that is data."""

    result: Any
    variables: dict[str, Any]
    _state: PlanState = field(repr=False, compare=False)

    @property
    def state(self) -> str:
        """The run as JSON text. Resuming from this state calls no tool."""
        return self._state.to_json()


async def run_script(
    state: PlanState, host: Host, tools: Collection[str] = (), limits: Limits = DEFAULT_LIMITS
) -> Execution:
    """Run the state's program on the current event loop, with the host's `tools`.

    The state grows as the run goes. However the run ends, passing that state again resumes
    it. A dotted name such as `sys.read` makes the tool a method of an object.
    """
    if state.is_masked:
        raise OptionError(
            "The saved run held a secret, which was masked, so it cannot go on as it would have. "
            "Start it anew, and give secrets to tools as credentials, not through the program."
        )
    program = nodes.Block(parse_script(state.code).ast)
    outside = Outside(host, state)
    with Meter(limits).installed():
        provided = _library_and_tools(outside, tools)
        given = Scope()
        for name, value in provided.items():
            given.declare(name, value)
        for name, data in state.variables.items():
            given.declare(name, decode(data))
        interpreter = Interpreter(program, outside.on_line)
        scope = interpreter.open_program(given)
        scheduler = Scheduler(roots=(outside, scope))
        try:
            with scheduler.installed():
                await _drive(scheduler.start(interpreter.run_program(scope)), scheduler, outside)
        except Thrown as thrown:
            await outside.close()
            outside.forget_last_failures()
            raise _uncaught(thrown, state.code, outside.line) from None
        finally:
            await outside.close()
    values = given.variables() | scope.variables()
    own = {name: value for name, value in values.items() if provided.get(name, ...) is not value}
    with Meter(limits).installed():
        return _finish(own, state, limits)


def _library_and_tools(outside: Outside, tools: Collection[str]) -> dict[str, Value]:
    names = make_globals(outside.log, outside.draw)
    for tool in tools:
        *path, last = tool.split(".")
        holder: Value = names
        for part in path:
            holder = holder.setdefault(part, {})
            if not isinstance(holder, dict) or part in tools:
                raise OptionError(f"The tool `{tool}` clashes with the name `{part}`. Rename it.")
        holder[last] = Tool(tool, outside.start_call)
    return names


async def _drive(main: Promise, scheduler: Scheduler, outside: Outside) -> None:
    """Run until nothing is left to do, as Node does, or until the top level throws."""
    await scheduler.run_until_idle()
    while outside.busy:
        unwrap(main.outcome)
        await outside.deliver_next()
        await scheduler.run_until_idle()
    unwrap(main.outcome)
    for rejection in scheduler.unhandled.values():
        raise rejection
    if not main.settled:
        raise Thrown(Error("Error", "The program waits for a promise that nothing will settle"))


def _uncaught(thrown: Thrown, code: str, last_line: int) -> GPTScriptError:
    value, place = thrown.value, thrown.place
    line, column = (place.line, place.column) if place else (last_line, 1)
    if isinstance(value, Error) and value.failed_tool:
        message = from_units(display(value.details["message"]), "replace")
        return ToolError(f"line {line}: {value.failed_tool} failed: {message}")
    return error_at(
        code, f"Uncaught {from_units(start_of(display(value), 2000), 'replace')}", line, column
    )


def _finish(values: dict[str, Value], state: PlanState, limits: Limits) -> Execution:
    exporter = Exporter(limits)
    try:
        result = exporter.export(values.get("result"))
    except NotDataError as error:
        raise GPTScriptError(f"The program's `result` holds {error}.") from None
    variables = {}
    for name, value in values.items():
        with suppress(NotDataError, LimitError):
            variables[name] = exporter.export(value)
    return Execution(result, variables, state)
