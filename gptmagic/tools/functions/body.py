"""The body of a tool that is a Python callable."""

import asyncio
import inspect
import json
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

from gptmagic.errors import ReplayError, ToolError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Tool
from gptmagic.models.messages import Channel, Json
from gptmagic.runtime.attachments import is_named_like_attachment, read_urls
from gptmagic.runtime.masking import end_of, start_of
from gptmagic.runtime.terminal import is_in_a_kernel
from gptmagic.runtime.values import IMAGE, Converter, Purpose, without_addresses
from gptmagic.tools.base import Approval, Body, CallKind, Invocation, JsonText
from gptmagic.tools.functions.arguments import Arguments, filtered_text
from gptmagic.tools.functions.code import read_code
from gptmagic.tools.functions.declaration import Declaration
from gptmagic.tools.functions.output import CallOutput
from gptmagic.tools.functions.parameters import Parameters
from gptmagic.tools.functions.pictures import Pictures, image_lines
from gptmagic.tools.functions.schema import result_schema
from gptmagic.tools.functions.signature import Signature
from gptmagic.tools.functions.uses import uses_of
from gptmagic.tools.syntax import instructions

_STUCK = "{} did not end when the run was stopped. If it goes on, restart {}."
_PACKAGE = Path(__file__).parents[2]
_LONGEST_MESSAGE = 2_000
_LONGEST_TRACEBACK = 20_000
_LOOP_IS_BUSY = ("from a running event loop", "loop is already running", "another loop is running")
_NESTING_HINT = (
    "Make the function async and use await, or allow nested loops with "
    "%config GPTMagic.nest_asyncio = True (outside a notebook, nest_asyncio2.apply())."
)


class FunctionBody(Body):
    """`function` as a tool, called `name` unless its `declaration` has another."""

    kind = CallKind.FUNCTION
    waits_its_turn = True

    def __init__(
        self, function: Callable[..., object], name: str, declaration: Declaration
    ) -> None:
        self._signature = signature = Signature(function)
        self._code = signature.code
        self._function = function
        self._declaration = declaration
        self.is_read_only = bool(declaration.read_only)
        description = declaration.description
        self._arguments = Arguments(Parameters(function, signature), declaration)
        self._confirm = declaration.confirm
        self._definition = ToolDef(
            name=declaration.name or name,
            description=signature.description if description is None else description,
            args=self._arguments.schema,
        )

    @cached_property
    def source(self) -> str:  # type: ignore[override]
        return read_code(self._code).source if self._code else ""

    @property
    def source_in_version_2(self) -> str:
        return instructions(self._code) if self._code else ""

    def uses(self, call: Invocation) -> dict[str, str]:
        name, declaration = self._definition.name, self._declaration
        declared = {
            f"{name}.parse": declaration.parse,
            f"{name}.parameters": declaration.parameters,
        }
        return uses_of({name: self._function, **declared})

    @property
    def result_schema(self) -> Json:
        schema, note = result_schema(self._signature.result_hint), self._signature.result_note
        return {**schema, "description": note} if note else schema

    def as_tool(self) -> Tool:
        return Tool(self._definition, native=self)

    def approval(self, call: Invocation) -> Approval | None:
        if self._confirm is False:
            return None
        arguments = ", ".join(f"{name}={value!r}" for name, value in call.arguments.items())
        detail = f"{self._definition.name}({arguments})"
        return Approval("Call a Python function", detail, "python", risky=bool(self._confirm))

    async def run(self, call: Invocation) -> str:
        function_call = _FunctionCall(call)
        on_stuck = function_call.report_stuck
        # Even an async function starts there, since only calling it tells what it is.
        started = await call.on_user_thread(partial(function_call.start, self._arguments), on_stuck)
        if isinstance(started, str):
            return started
        return await call.user_thread.wait_for(partial(function_call.finish, started), on_stuck)


class PythonCall:
    """One run of Python code for a `call`, which catches its output, pictures and failure."""

    def __init__(self, call: Invocation) -> None:
        self.call = call
        self.output = CallOutput(call)
        self.is_for_a_model = call.goes_to_model or call.part is CallKind.CONTEXT

    def report_stuck(self) -> None:
        process = "the kernel" if is_in_a_kernel() else "Python"
        self.call.report(_STUCK.format(self.call.tool.name, process), Channel.NOTICE)

    @contextmanager
    def guarded(self, task: asyncio.Task[object] | None = None) -> Iterator[None]:
        try:
            with self.output.capture(), self.call.in_span():
                if task is None:  # else the code has begun already
                    self.pictures = Pictures(with_pdfs=self.is_for_a_model)
                yield
        except (ToolError, ReplayError, KeyboardInterrupt):
            raise
        except BaseException as error:
            if task and task.cancelling():
                raise
            with suppress(Exception):  # a half-drawn figure must not end up under the next plot
                self.show(None)
            raise self.failure(error) from None

    def failure(self, error: BaseException) -> ToolError:
        self.output.report(_user_traceback(error), Channel.STDERR)
        return ToolError(error_message(error))

    def show(self, value: object) -> None:
        """Display `value` if it has a rich form, and then the pictures."""
        if (
            value is not None
            and CallOutput.screen
            and (bundle := CallOutput.screen.rich_form(value))
        ):
            self.output.display(bundle)
        for picture in self.pictures.render():
            self.output.display(picture)


class _FunctionCall(PythonCall):
    """A function's call. Each step may run the user's code, so each runs beside that code."""

    def start(self, arguments: Arguments) -> str | Awaitable[object] | AsyncIterator[object]:
        """The result of a sync function, or what there is to wait for."""
        with self.guarded():
            value = arguments.bind(self.call)()
            if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
                return value
            return self._result(value)

    async def finish(self, value: object) -> str:
        with self.guarded(asyncio.current_task()):
            if inspect.isawaitable(value):
                value = await value
            if isinstance(value, AsyncIterator):
                value = iter(await _first(self._converter.most_yielded, value))
            return self._result(value)

    @cached_property
    def _converter(self) -> Converter:
        if self.is_for_a_model:
            purpose = Purpose.MODEL
        else:
            purpose = Purpose.PLAN if self.call.goes_to_plan else Purpose.WHOLE
        return Converter(purpose, self.pictures.take)

    def _result(self, value: object) -> str:
        call = self.call
        if call.part is CallKind.CONTEXT and isinstance(value, Path):
            urls = read_urls(value, str(value), call.options)
            if not urls and is_named_like_attachment(value):
                raise ToolError(f"{value} is missing, or cannot be read as an image or a PDF.")
            value = "\n".join(urls) or value
        only_looks = value is None and call.part  # such a filter changes nothing
        text = (filtered_text(call) or "") if only_looks else self._text(value)
        self.show(None if text == IMAGE else value)
        if call.goes_to_model:
            return "\n".join([text, *image_lines(self.output.displays)])
        if len(text) > call.options.max_result:
            limit = call.options.limit("max_result")
            raise ToolError(f"The result of {call.tool.name} is too long. {limit}")
        images = image_lines(self.output.displays) if self.is_for_a_model else ()
        return "\n".join([text, *images]) if images else text

    def _text(self, value: object) -> str:
        converter = self._converter
        data = converter.convert(value)
        text: str = data
        if not isinstance(data, str):
            text = json.dumps(data, ensure_ascii=False)
            is_long = len(text) > self.call.options.max_tool_output
            if converter.purpose is Purpose.MODEL and is_long and isinstance(data, list | dict):
                text = json.dumps(converter.summary_of_items(data), ensure_ascii=False)
            text = JsonText(text)
        for warning in converter.warnings:
            self.output.report(f"The result of {self.call.tool.name}: {warning}", Channel.NOTICE)
        return text


async def _first(number: int, iterator: AsyncIterator[object]) -> list[object]:
    items = []
    async for item in iterator:
        items.append(item)
        if len(items) == number:
            break
    return items


def error_message(error: BaseException) -> str:
    """The exception in a few words, which are the same on every run."""
    words = without_addresses(str(error))
    if len(words) > _LONGEST_MESSAGE:
        words = f"{start_of(words, _LONGEST_MESSAGE)}…"
    if isinstance(error, RuntimeError) and any(sign in words for sign in _LOOP_IS_BUSY):
        words = f"{words}. {_NESTING_HINT}"
    return f"{type(error).__name__}: {words}".removesuffix(": ")


def _user_traceback(error: BaseException) -> str:
    """The traceback without gptmagic's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if not Path(f.filename).is_relative_to(_PACKAGE)]
    text = "".join(report.format())
    half = _LONGEST_TRACEBACK // 2
    is_short = len(text) <= _LONGEST_TRACEBACK
    return text if is_short else f"{start_of(text, half)}\n…\n{end_of(text, half)}"
