"""What a code object tells of a function: its source, and the names that it uses."""

import __future__

import ast
import dis
import linecache
import tokenize
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType

from gptmagic.tools.syntax import NOT_PYTHON, compile_quietly, instructions, normal_text

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}


class Code:
    """The code of a function, with that of the functions within it.

    `source` is its normalised text, or its bytecode if no text gives that bytecode. `names` are
    those of its globals and of all attributes. Each of its `imports` is a module's name, with
    leading dots if it is relative. `names_on_self` are the attributes of its first parameter that
    it names, or `None` if it may use that object in some other way.
    """

    def __init__(self, code: CodeType) -> None:
        self.source, hints = _bytecode(code), list[str]()
        self.names_on_self: set[str] | None = None
        with suppress(OSError, *NOT_PYTHON):
            if node := _find_node(code):
                self.source = normal_text(node)
                hints = _names_in_hints(node)
                self.names_on_self = _names_on(code.co_varnames[: code.co_argcount][:1], node)
        self.names = {name for part in _nested(code) for name in part.co_names}
        self.globals = set(hints)
        self.imports: list[str] = []
        for part in _nested(code):
            steps = [s for s in dis.get_instructions(part) if s.opname != "EXTENDED_ARG"]
            for at, step in enumerate(steps):
                if step.opname in _GLOBAL_LOADS:
                    self.globals.add(step.argval)
                elif step.opname == "IMPORT_NAME":
                    level, members = steps[at - 2].argval, steps[at - 1].argval or ()
                    paths = [step.argval, *(f"{step.argval}.{m}".lstrip(".") for m in members)]
                    self.imports += ["." * level + path for path in paths]


def read_code(code: CodeType) -> Code:
    return _read_code(code, id(code))


@lru_cache(4096)
def _read_code(code: CodeType, identity: int) -> Code:
    """Equal code objects may come from different texts, so the cache goes by `identity`."""
    return Code(code)


def _find_node(code: CodeType) -> _Function | None:
    """The syntax that compiles to `code`. A file may have been edited since it was imported."""
    flags = code.co_flags & __future__.annotations.compiler_flag
    tree, compiled = _compile(*_text_of(code.co_filename), flags)
    namesakes = (other for other in compiled if other.co_qualname == code.co_qualname)
    twins = [other for other in namesakes if _bytecode(other) == _bytecode(code)]
    if not twins:
        return None
    twin = min(twins, key=lambda other: abs(other.co_firstlineno - code.co_firstlineno))
    found = [node for node in tree if _is_node_of(node, twin)]
    return found[-1] if found else None  # of lambdas within each other, the innermost


def _text_of(filename: str) -> tuple[str, bool]:
    """The text that `filename` stands for, and whether it is a cell."""
    match linecache.cache.get(filename):
        case (_, None, lines, _):
            return "".join(lines), True
    if not Path(filename).is_file():
        return "", False
    with tokenize.open(filename) as file:
        return file.read(), False


@lru_cache(32)
def _compile(text: str, is_cell: bool, flags: int) -> tuple[list[_Function], list[CodeType]]:
    tree = compile_quietly(text, flags | ast.PyCF_ONLY_AST)
    # IPython compiles each statement alone, which gives other bytecode for an imported name.
    units = [tree, *(ast.Module([statement], []) for statement in tree.body if is_cell)]
    compiled = [code for unit in units for code in _nested(compile_quietly(unit, flags))]
    return [node for node in ast.walk(tree) if isinstance(node, _Function)], compiled


def _is_node_of(node: _Function, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first = [*node.decorator_list, node][0]
        return (node.name, first.lineno) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    last = max((line or 0, column or 0) for line, _, column, _ in code.co_positions())
    body = node.body
    return (body.lineno, body.col_offset) <= last < (body.end_lineno, body.end_col_offset)


def _names_in_hints(node: _Function) -> list[str]:
    """A parameter's class is used too, though only the hint may name it."""
    hints = [a.annotation for a in ast.walk(node.args) if isinstance(a, ast.arg) and a.annotation]
    return [name.id for hint in hints for name in ast.walk(hint) if isinstance(name, ast.Name)]


def _names_on(variables: Collection[str], node: _Function) -> set[str] | None:
    nodes = list(ast.walk(node))
    uses = {n for n in nodes if isinstance(n, ast.Name) and n.id in {*variables, "super"}}
    dotted = [n for n in nodes if isinstance(n, ast.Attribute) and n.value in uses]
    names = {attribute.attr for attribute in dotted}
    is_plain = variables and len(dotted) == len(uses) and not any(n[:2] == "__" for n in names)
    return names if is_plain else None


def _bytecode(code: CodeType) -> str:
    return instructions(code) + repr([(c.co_varnames, c.co_freevars) for c in _nested(code)])


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
