"""`sys.python`, which runs a model's code in the user's own process, or in the sandbox."""

import inspect
from collections.abc import Mapping, Sized
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from gptmagic.errors import GPTScriptError, ToolError
from gptmagic.language.document import ToolDef
from gptmagic.models.messages import Channel
from gptmagic.runtime.tables import DASK_TABLES, Table, is_instance, is_table
from gptmagic.runtime.values import without_addresses
from gptmagic.tools.base import UNCONFINED, Body, CallKind, CodeApproval, Invocation
from gptmagic.tools.evaluation import evaluate, traceback_text
from gptmagic.tools.functions.body import PythonCall
from gptmagic.tools.functions.pictures import image_lines
from gptmagic.tools.sandbox.sandbox import parcel_of
from gptmagic.wording import count, one_line

if TYPE_CHECKING:
    from gptmagic.tools.sandbox.interpreter import Interpreter
    from gptmagic.tools.sandbox.replies import Display, Printed

_DESCRIPTION = (
    "Run Python code. You get what it prints, the value of its last line, and its figures. "
    "The names that it defines last from one call to the next."
)
_NAMES_LOST = (
    "The earlier code was reused from a saved run and did not run again, "
    "so the names that it defined are gone, and the variables are as they were given."
)
_VARIABLES_LOST = (
    "New code needs {} as the reused code left it, and a saved run holds no objects. "
    "Resume the run once more, and the earlier code runs again."
)
_LEFT_SANDBOX = (
    "The earlier code ran in the sandbox, so the names that it defined are gone, "
    "and the variables are as they were given."
)
_SHARED = "These variables cannot be copied, so other rows and forks may have changed them: {}."
_LEFT_OUT = "The code goes on in a new process, without these names, which cannot be copied: {}."
_AS_BEFORE = "The names are as they were before this code."
_MOST_COLUMNS = 100


class Python(Body):
    """The tool sys.python. Its description names the `variables`, but not their values."""

    kind = CallKind.BUILTIN
    name = "sys.python"
    waits_its_turn = True
    can_be_confined = True

    def __init__(self, variables: Mapping[str, object]) -> None:
        lines = "".join(f"\n- {name}: {_described(value)}" for name, value in variables.items())
        description = _DESCRIPTION + (lines and f" These variables are defined already:{lines}")
        code = {"type": "string", "description": "The Python code to run"}
        schema = {"type": "object", "properties": {"code": code}, "required": ["code"]}
        self.definition = ToolDef(name=self.name, description=description, args=schema)

    @property
    def source_in_version_2(self) -> str:
        return self.definition.description

    def uses(self, call: Invocation) -> dict[str, str]:
        digests = {f"--vars {name}": digest for name, digest in call.namespace.digests.items()}
        return {"--vars": " ".join(sorted(call.namespace.variables)), **digests}

    def approval(self, call: Invocation) -> CodeApproval:
        return CodeApproval("Run this Python code", _code(call), "python", caution=UNCONFINED)

    async def run(self, call: Invocation) -> str:
        code_call = _CodeCall(call)
        if call.is_confined:
            return await code_call.run_confined(_code(call))
        return await call.on_user_thread(
            partial(code_call.run, _code(call)), code_call.report_stuck
        )


class _CodeCall(PythonCall):
    def run(self, code: str) -> str:
        namespace = self.call.namespace
        if namespace.leave_sandbox():
            self._tell(_LEFT_SANDBOX)
        self._tell_of_lost_names()
        if shared := namespace.shared:
            self.output.report(_SHARED.format(", ".join(shared)), Channel.NOTICE)
        opened = namespace.opened(self.call.id, row_parameters(self.call), self.call.relocate)
        with self.guarded(), opened as scope:
            last, value = evaluate(code, scope, self.pictures)
            self.show(value)
        return self._result(last)

    async def run_confined(self, code: str) -> str:
        call, namespace = self.call, self.call.namespace
        try:
            async with call.sandbox.turn():
                self._tell_of_lost_names()
                call.workspace()
                call.begin()
                interpreter = await self._interpreter()
                ended, parcel = await interpreter.run(code, self._hear)
                call.sandbox.holds = namespace.keep(call.id, parcel, ended.left_out)
        except ToolError as error:
            namespace.after[call.id] = namespace.latest
            raise ToolError(self._after_output(str(error), _AS_BEFORE)) from None
        finally:
            self.output.flush()
        if ended.failure is None:
            return self._result(ended.text)
        limit = call.options.limit("sandbox_memory") if "MemoryError" in ended.failure else ""
        raise ToolError(self._after_output(ended.text, limit))

    def failure(self, error: BaseException) -> ToolError:
        return ToolError(self._after_output(traceback_text(error, self.call.namespace.names)))

    async def _interpreter(self) -> "Interpreter":
        call, names = self.call, self.call.namespace.latest
        if interpreter := call.sandbox.interpreter_at(names):
            return interpreter
        if names.left_out:
            self._tell(_LEFT_OUT.format(one_line(", ".join(names.left_out), 1000)))
        given = parcel_of(call.namespace.variables_to_copy(row_parameters(call)))
        parcels = [names.parcel.edited(call.relocate), given] if names.parcel else [given]
        return await call.sandbox.start_interpreter(call.workspace(), parcels)

    def _hear(self, reply: "Printed | Display") -> None:
        if reply.kind == "printed":
            channel = Channel.OUTPUT if reply.stream == "stdout" else Channel.STDERR
            self.output.write(reply.text, channel)
        else:
            self.output.display({str(kind): data for kind, data in reply.bundle.items()})

    def _tell_of_lost_names(self) -> None:
        if lost := self.call.namespace.lost_variables:
            raise GPTScriptError(_VARIABLES_LOST.format(", ".join(lost)))
        if self.call.namespace.has_lost_names:
            self.call.namespace.has_lost_names = False
            self._tell(_NAMES_LOST)

    def _tell(self, notice: str) -> None:
        """Tell both the user and the model."""
        self.output.report(notice, Channel.NOTICE)
        self.output.printed.append(f"[{notice}]\n")

    def _result(self, last: str) -> str:
        images = image_lines(self.output.displays) if self.call.goes_to_model else []
        return self._after_output(last, *images) or "The code ran, and printed nothing."

    def _after_output(self, *lines: str) -> str:
        output = self.output
        displayed = (b.get("text/plain", "") for b in output.displays if not image_lines([b]))
        parts = ("".join(output.printed).rstrip("\n"), *map(without_addresses, displayed), *lines)
        return "\n".join(filter(None, parts))


def _code(call: Invocation) -> str:
    if not isinstance(code := call.arguments.get("code"), str):
        raise ToolError("sys.python needs the argument 'code', as text.")
    return code


def row_parameters(call: Invocation) -> dict[str, object]:
    """The parameters of the row that `call` is part of, if it is part of one."""
    if not call.namespace.is_of_a_row:
        return {}
    while call.parent:
        call = call.parent
    return {name: value for name, value in call.arguments.items() if name.isidentifier()}


def _described(value: Any) -> str:
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    name = kind.__name__ if package in {"builtins", "__main__"} else f"{package} {kind.__name__}"
    with suppress(Exception):  # whatever the user's own objects do, their type is known
        if is_table(value) and not is_instance(value, *DASK_TABLES):  # which may not fit in memory
            table = Table(value)
            shown = islice(table.columns(), _MOST_COLUMNS)
            columns = ", ".join(f"{one_line(repr(n))} ({c.dtype})" for n, c in shown)
            more = ", and more" * (len(table.names) - table.label_count > _MOST_COLUMNS)
            return f"{name} of {count(len(table.frame), 'row')}, with columns {columns}{more}"
        if inspect.ismodule(value):
            return f"the module {value.__name__}"
        if callable(value):
            about = (inspect.getdoc(value) or "").partition("\n")[0]
            return f"{name}({', '.join(inspect.signature(value).parameters)}). {about}".rstrip()
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            return f"{name} of {value.dtype}, with shape {tuple(value.shape)}"
        if isinstance(value, Sized):
            return f"{name} of length {len(value)}"
    return name
