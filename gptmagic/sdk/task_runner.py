"""`gptmagic.setup`: a model and some Python functions, for scripts and tests."""

import inspect
import sys
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from types import FrameType
from typing import Any

from gptmagic.engine.program import first_call
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.engine.trace import CallRecord
from gptmagic.errors import OptionError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Link, Tool
from gptmagic.models.messages import Usage
from gptmagic.runtime.inbox import Inbox
from gptmagic.runtime.threads import ASYNC_CODE, next_operation
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import Session
from gptmagic.sdk.task import Task
from gptmagic.sdk.task_printer import TaskPrinter
from gptmagic.tools.functions.body import FunctionBody
from gptmagic.tools.functions.declaration import declaration_of
from gptmagic.tools.functions.lookup import name_of
from gptmagic.wording import one_line, suggestion

_OPTIONS = ("model", "base_url", "api_key", "system_prompt")
_COMPREHENSIONS = {"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"}
_FIELDS = ("fn", "name", "description", "parameters", "parse", "confirm", "read_only")


def setup(
    options: object = None,
    create_actions: Callable[..., object] | None = None,
    build_prompt: Callable[..., object] | None = None,
) -> "TaskRunner":
    """Make a task runner, to be called or awaited as `ai(task, context)`.

    Args:
        options: A dict or an object with `model`, `base_url`, `api_key` and `system_prompt`.
        create_actions: Takes the context, and returns the model's functions or named actions.
        build_prompt: Takes the task and the context, and returns the user's message. By default
            the message is the task.
    """
    for name, given in {"create_actions": create_actions, "build_prompt": build_prompt}.items():
        if not (given is None or callable(given)):
            raise OptionError(f"{name} must be a function or None.")
    if not isinstance(options, Mapping):
        if options is not None and not any(hasattr(options, name) for name in _OPTIONS):
            raise OptionError(f"options must be a dict or an object with {', '.join(_OPTIONS)}.")
        options = {name: getattr(options, name, None) for name in _OPTIONS}
    return TaskRunner(
        options,
        _fitted(create_actions or (lambda _: None), "create_actions", "context"),
        _fitted(build_prompt or (lambda task, _: task), "build_prompt", "task", "context"),
    )


def _fitted(function: Callable[..., object], name: str, *parameters: str) -> Callable[..., object]:
    """`function`, made to take `parameters` even if it leaves out the last, the context."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-ins have none
        return function
    with suppress(TypeError):
        signature.bind(*parameters)
        return function
    with suppress(TypeError):
        signature.bind(*parameters[:-1])
        return lambda *given: function(*given[:-1])
    raise OptionError(f"{name} must take ({', '.join(parameters)}), not {signature}.")


class TaskRunner:
    """The result of `setup`. Call it as `ai(task, context)` to run a task."""

    def __init__(
        self,
        options: Mapping[str, Any],
        create_actions: Callable[[Any], object],
        build_prompt: Callable[[Any, Any], object],
    ) -> None:
        defaults = dict(options)
        system_prompt = defaults.pop("system_prompt", None)
        defaults.setdefault("default_model", defaults.pop("model", None))
        self._session = Session(defaults, warns=False)
        # The marks keep any text a prompt, even one that starts as a command does.
        self._definition = ToolDef(
            instructions=f"!!{system_prompt}" if system_prompt else "",
            internal_prompt=not system_prompt,
        )
        self._create_actions = create_actions
        self._build_prompt = build_prompt

    def __call__(self, task: object, context: object = None) -> "TaskResult":
        """Run `task` and print its progress. Async code gets the result at once, to await."""
        assignment = _Assignment(
            self._definition,
            partial(self._create_actions, context),
            partial(self._build_prompt, task, context),
        )
        # With questions of its own it asks through its printer, even within another run.
        result = TaskResult(self._session.start(assignment, {"prompt": True}), assignment)
        if not _may_await(sys._getframe(1)):
            result._wait()
        return result


@dataclass
class _Assignment(Task):
    """`failure` is what the user's own set-up code raised, which they get back as it was."""

    definition: ToolDef
    actions: Callable[[], object]
    prompt: Callable[[], object]
    failure: Exception | None = None

    async def run(self, run_context: RunContext) -> Outcome:
        actions = await self._value_of(self.actions, run_context.user_thread)
        entry = Tool(self.definition)
        tools = await self._value_of(partial(tools_of, actions), run_context.user_thread)
        entry.links["tools"] = [Link.to(tool) for tool in tools]
        prompt = await self._value_of(self.prompt, run_context.user_thread)
        if not isinstance(prompt, str):
            raise OptionError(f"The prompt must be text, not {type(prompt).__name__}.")
        return await first_call(run_context, entry, prompt).run()

    async def _value_of(self, function: Callable[[], object], user_thread: Inbox) -> Any:
        try:
            value = await user_thread.call(function)
            return (
                await user_thread.wait_for(lambda: value) if inspect.isawaitable(value) else value
            )
        except Exception as error:
            self.failure = error
            raise


class TaskResult(Coroutine[Any, Any, "TaskResult"]):
    """The result of a task. To wait for the task, await the result or read one of its values."""

    def __init__(self, run: Run, assignment: _Assignment) -> None:
        self._run = run
        self._assignment = assignment
        self._printer = TaskPrinter(run)

    def __repr__(self) -> str:
        return f"<TaskResult {self._run.state}>"

    def __str__(self) -> str:
        return self.message

    @property
    def message(self) -> str:
        """The model's final message."""
        return self._wait().text()

    @property
    def usage(self) -> Usage:
        return self._wait().usage

    @property
    def calls(self) -> list[CallRecord]:
        """The calls that the model made, each with its `name`, `input`, `output` and `error`."""
        return [call for call in self._wait().calls if call.depth]

    def __await__(self) -> Generator[Any, None, "TaskResult"]:
        return self._follow().__await__()

    # These make it a coroutine, which `asyncio.run` and `create_task` insist on.
    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        self._run.abort()
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._run.abort()

    @cached_property
    def _coroutine(self) -> Coroutine[Any, Any, "TaskResult"]:
        return self._follow()

    async def _follow(self) -> "TaskResult":
        await self._printer.follow_async()
        self._raise_failure()
        return self

    def _wait(self) -> Run:
        self._printer.follow()
        self._raise_failure()
        return self._run

    def _raise_failure(self) -> None:
        if failure := self._assignment.failure or self._run.error:
            raise failure


def _may_await(frame: FrameType) -> bool:
    """Whether the code that is calling is async, and keeps the result.

    A running loop says nothing, since a kernel runs every cell in one. But of a cell's
    statements, only those with an `await` are compiled as coroutines.
    """
    outer = frame
    while outer.f_code.co_name in _COMPREHENSIONS and outer.f_back:
        if outer.f_code.co_flags & ASYNC_CODE:
            break
        outer = outer.f_back
    return bool(outer.f_code.co_flags & ASYNC_CODE) and next_operation(frame) != "POP_TOP"


def tools_of(actions: object) -> list[Tool]:
    """`actions` is `None`, a list, or a mapping by name, of functions or named actions."""
    if actions is None:
        return []
    if isinstance(actions, Mapping):
        tools = [_tool(action, name) for name, action in actions.items()]
    elif isinstance(actions, Iterable) and not isinstance(actions, str):
        tools = [_tool(action) for action in actions]
    else:
        raise OptionError(
            f"create_actions must return a list, a dict or None, not {one_line(repr(actions))}."
        )
    names = [tool.name for tool in tools]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise OptionError(f"Two actions are named {repeated!r}. Rename one.")
    return tools


def _tool(action: object, name: str | None = None) -> Tool:
    fields = _fields(action)
    function = fields.pop("fn", None)
    if not callable(function):
        raise OptionError(
            f"The action {one_line(repr(name or action))} is not a function, "
            "and has no function as its fn."
        )
    declaration = declaration_of(function).overridden(**fields).overridden(name=name)
    return FunctionBody(function, declaration.name or name_of(function), declaration).as_tool()


def _fields(action: object) -> dict[str, Any]:
    if isinstance(action, Mapping):
        for key in action:
            if key not in _FIELDS:
                raise OptionError(f"An action has no {key!r}.{suggestion(str(key), _FIELDS)}")
        return dict(action)
    if hasattr(action, "fn"):
        return {key: getattr(action, key, None) for key in _FIELDS}
    return {"fn": action}
