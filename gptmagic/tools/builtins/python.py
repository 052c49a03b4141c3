"""`sys.python`, which runs a model's code in the user's own process."""

import ast
import hashlib
import inspect
import linecache
import traceback
from collections.abc import Mapping, Sized
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from gptmagic.errors import ToolError
from gptmagic.language.document import ToolDef
from gptmagic.models.messages import Channel
from gptmagic.runtime.tables import Table, is_table
from gptmagic.runtime.values import without_addresses
from gptmagic.tools.base import Body, CallKind, CodeApproval, Invocation
from gptmagic.tools.functions.body import PythonCall, error_message
from gptmagic.tools.functions.pictures import image_lines
from gptmagic.wording import count, one_line

_DESCRIPTION = (
    "Run Python code. You get what it prints, the value of its last line, and its figures. "
    "The names that it defines last from one call to the next."
)
_CAUTION = "This is not a sandbox: the code can do whatever you can, to your variables and files."
_NAMES_LOST = (
    "The earlier code was reused from a saved run and did not run again, "
    "so the names that it defined are gone, and the variables are as they were given."
)
_SHARED = "These variables cannot be copied, so other rows and forks may have changed them: {}."
_FILE_PREFIX = "<code "
_MOST_FRAMES = 5
_MOST_COLUMNS = 100


class Python(Body):
    """Its description tells the model what the `variables` are, and none of their values."""

    kind = CallKind.BUILTIN
    name = "sys.python"
    waits_its_turn = True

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
        return {f"--vars {name}": digest for name, digest in call.namespace.digests.items()}

    def approval(self, call: Invocation) -> CodeApproval:
        return CodeApproval("Run this Python code", _code(call), "python", caution=_CAUTION)

    async def run(self, call: Invocation) -> str:
        code_call = _CodeCall(call)
        return await call.on_user_thread(
            partial(code_call.run, _code(call)), code_call.report_stuck
        )


class _CodeCall(PythonCall):
    def run(self, code: str) -> str:
        namespace, output = self.call.namespace, self.output
        if namespace.has_lost_names:
            namespace.has_lost_names = False
            output.report(_NAMES_LOST, Channel.NOTICE)
            output.printed.append(f"[{_NAMES_LOST}]\n")
        if shared := namespace.shared:
            output.report(_SHARED.format(", ".join(shared)), Channel.NOTICE)
        with self.guarded(), namespace.opened(self.call.id) as scope:
            value = _evaluate(code, scope)
            stand_in = self.pictures.take(value)
            last = "" if value is None else stand_in or without_addresses(repr(value))
            self.show(None if stand_in else value)
        images = image_lines(output.displays) if self.call.goes_to_model else []
        return self._after_output(last, *images) or "The code ran, and printed nothing."

    def failure(self, error: BaseException) -> ToolError:
        """The model reads a traceback of its own lines, after what they printed."""
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if frame.filename.startswith(_FILE_PREFIX)]
        lines = [f"  line {f.lineno}, in {f.name}\n    {f.line}" for f in frames[-_MOST_FRAMES:]]
        if isinstance(error, SyntaxError) and error.text:
            lines.append(f"  line {error.lineno}\n    {error.text.strip()}")
        lines.append(error_message(error))
        if isinstance(error, NameError):
            names = [name for name in self.call.namespace.names if name[0] != "_"]
            lines.append(f"The names defined are: {one_line(', '.join(names), 1000) or 'none'}.")
        return ToolError(self._after_output("Traceback:", *lines))

    def _after_output(self, *lines: str) -> str:
        output = self.output
        displayed = (b.get("text/plain", "") for b in output.displays if not image_lines([b]))
        parts = ("".join(output.printed).rstrip("\n"), *map(without_addresses, displayed), *lines)
        return "\n".join(filter(None, parts))


def _code(call: Invocation) -> str:
    if not isinstance(code := call.arguments.get("code"), str):
        raise ToolError("sys.python needs the argument 'code', as text.")
    return code


def _evaluate(code: str, scope: dict[str, Any]) -> object:
    """Run `code` as a notebook runs a cell, and give the value of its last expression."""
    file = f"{_FILE_PREFIX}{hashlib.sha256(code.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    module = ast.parse(code, file)
    last = ast.Expression(ast.Constant(None))
    match module.body:
        case [*statements, ast.Expr(value=expression)]:
            module.body, last.body = statements, expression
    # Both are compiled first, so that code with a mistake in its last line has no effect.
    body, value = compile(module, file, "exec"), ast.fix_missing_locations(last)
    result = compile(value, file, "eval")
    exec(body, scope)
    return eval(result, scope)


def _described(value: Any) -> str:
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    name = kind.__name__ if package in {"builtins", "__main__"} else f"{package} {kind.__name__}"
    with suppress(Exception):  # whatever the user's own objects do, their type is known
        if is_table(value):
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
