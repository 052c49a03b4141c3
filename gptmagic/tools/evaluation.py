"""Evaluates a model's Python and words the outcome, in the sandbox and outside it alike."""

import ast
import builtins
import hashlib
import linecache
import traceback
from collections.abc import Iterable
from typing import Any, NoReturn

from gptmagic.runtime.values import without_addresses
from gptmagic.tools.functions.body import error_message
from gptmagic.tools.functions.pictures import Pictures
from gptmagic.wording import one_line

_FILE_PREFIX = "<code "
_MOST_FRAMES = 5


def evaluate(code: str, scope: dict[str, Any], pictures: Pictures) -> tuple[str, object]:
    """Run `code` as a notebook runs a cell.

    This gives the text of its last expression, and the value unless that is among the `pictures`.
    """
    file = f"{_FILE_PREFIX}{hashlib.sha256(code.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    module = ast.parse(code, file)
    last = ast.Expression(ast.Constant(None))
    match module.body:
        case [*statements, ast.Expr(value=expression)]:
            module.body, last.body = statements, expression
    # Both are compiled first, so that code with a mistake in its last line has no effect.
    body = compile(module, file, "exec")
    result = compile(ast.fix_missing_locations(last), file, "eval")
    scope["__builtins__"] = {**vars(builtins), "exit": _exit, "quit": _exit}
    exec(body, scope)
    if (value := eval(result, scope)) is None:
        return "", None
    if stand_in := pictures.take(value):
        return stand_in, None
    return without_addresses(repr(value)), value


def traceback_text(error: BaseException, names: Iterable[str]) -> str:
    """A traceback of the model's own lines. `names` are those that are defined."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in stack if frame.filename.startswith(_FILE_PREFIX)]
    lines = [f"  line {f.lineno}, in {f.name}\n    {f.line}" for f in frames[-_MOST_FRAMES:]]
    if isinstance(error, SyntaxError) and error.text:
        lines.append(f"  line {error.lineno}\n    {error.text.strip()}")
    lines.append(error_message(error))
    if isinstance(error, NameError):
        public = ", ".join(name for name in names if name[0] != "_")
        lines.append(f"The names defined are: {one_line(public, 1000) or 'none'}.")
    return "\n".join(["Traceback:", *lines])


def _exit(code: object = None) -> NoReturn:
    """Python's own `exit` closes standard input first, and IPython's ends the kernel."""
    raise SystemExit(code)
