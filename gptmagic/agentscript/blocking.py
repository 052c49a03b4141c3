"""`execute`: a run for synchronous callers, with Python functions as its tools."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from gptmagic.agentscript.host import Arguments
from gptmagic.agentscript.limits import DEFAULT_LIMITS, Limits
from gptmagic.agentscript.parser import join_lines
from gptmagic.agentscript.run import Execution, run_script
from gptmagic.agentscript.state import PlanState
from gptmagic.engine.journal_format import is_journal
from gptmagic.errors import GPTScriptError, OptionError, ToolError
from gptmagic.runtime.inbox import Inbox

if TYPE_CHECKING:
    from gptmagic.agentscript.saved_calls import SavedCalls

Tools: TypeAlias = Iterable[Callable[..., object]] | Mapping[str, Callable[..., object]]


def execute(
    code: str | Sequence[str],
    tools: Tools = (),
    variables: Mapping[str, object] | None = None,
    *,
    state: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Execution:
    """Run a program and wait until it ends. The program can reach only `tools` and `variables`.

    Any exception that stops the run, even KeyboardInterrupt, has a `state` attribute of JSON text.
    To resume, pass that text as `state`, or pass the text of a plan's `--save-state` file. A
    resumed run uses the saved variables, and repeats no finished tool call.
    """
    code = join_lines(code)
    saved = None
    if state and is_journal(state):
        from gptmagic.agentscript.saved_calls import SavedCalls  # pydantic is slow to import

        progress = (saved := SavedCalls(state)).state
    elif state:
        progress = PlanState.from_json(state)
    else:
        progress = PlanState.begin(code, variables or {}, limits)
    if progress.code.strip() != code.strip():  # a cell's program starts with a blank line
        raise OptionError("The saved run is of another program. Run this program without `state`.")
    functions = _by_name(tools)
    inbox = Inbox()
    host = _PythonHost(functions, inbox, saved)
    try:
        return inbox.run(run_script(progress, host, functions, limits))
    except BaseException as error:
        # Until the program has come as far as the file, the file holds more than `progress`.
        is_behind = saved and saved.has_results and not host.has_new_results
        vars(error)["state"] = state if is_behind else progress.to_json()
        raise


def _by_name(tools: Tools) -> dict[str, Callable[..., object]]:
    if isinstance(tools, Mapping):
        pairs = list(tools.items())
    else:
        pairs = [(getattr(tool, "__name__", ""), tool) for tool in tools]
    named: dict[str, Callable[..., object]] = {}
    for name, tool in pairs:
        is_usable = all(part.isidentifier() for part in name.split(".")) and name not in named
        if not callable(tool) or not is_usable:
            raise OptionError(
                f"The tool {tool!r} must be a function with a name of its own. "
                "To choose the names, pass tools={'name': function}."
            )
        named[name] = tool
    return named


class _PythonHost:
    def __init__(
        self, tools: Mapping[str, Callable[..., object]], inbox: Inbox, saved: "SavedCalls | None"
    ) -> None:
        self.has_new_results = False
        self._saved = saved
        self._tools = tools
        self._inbox = inbox
        # A result is taken before the next function can change it, and a fatal error bars the next.
        self._turn = asyncio.Lock()
        self._fatal: GPTScriptError | None = None

    async def call_tool(self, name: str, args: Arguments) -> object:
        if self._saved and (finished := self._saved.take(name, args)):
            return finished.result(self._tools[name])
        result = await self._call(name, args)
        self.has_new_results = True
        return result

    async def _call(self, name: str, args: Arguments) -> object:
        function = _as_tool_error()(_with_arguments(self._tools[name], args))
        async with self._turn:
            if self._fatal:
                raise self._fatal
            try:
                result = await self._inbox.call(function)
            except GPTScriptError as error:
                self._fatal = None if isinstance(error, ToolError) else error
                raise
        if not inspect.isawaitable(result):
            return result
        with _as_tool_error():
            return await self._inbox.wait_for(lambda: result)

    def log(self, text: str) -> None:
        self._inbox.post(partial(print, text))

    def on_line(self, line: int) -> None:
        """Nobody watches a plain `execute`."""


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except GPTScriptError:
        raise
    except Exception as error:
        raise ToolError(str(error) or type(error).__name__) from error


def _with_arguments(tool: Callable[..., object], given: Arguments) -> Callable[[], object]:
    """Arguments go by position, except for an object whose keys are the tool's parameters."""
    args = _with_defaults(tool, given) if given.undefined else given
    if args and isinstance(options := args[-1], dict):
        with suppress(TypeError, ValueError):
            inspect.signature(tool).bind(*args[:-1], **options)
            return partial(tool, *args[:-1], **options)
    return partial(tool, *args)


def _with_defaults(tool: Callable[..., object], given: Arguments) -> list[Any]:
    args = list(given)
    with suppress(ValueError):  # some built-ins have no signature
        for position, parameter in enumerate(inspect.signature(tool).parameters.values()):
            if position in given.undefined and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
                has_default = parameter.default is not parameter.empty
                args[position : position + 1] = [parameter.default if has_default else None]
    return args
