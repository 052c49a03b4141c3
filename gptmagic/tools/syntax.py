"""Python's syntax in a form that neither layout nor the version of Python changes."""

import ast
import warnings
from copy import deepcopy
from types import CodeType
from typing import Any

_LABEL = "<gptmagic definition>"
# What `ast` and `compile` raise for text that is not Python, or that nests too deeply.
NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)


def compile_quietly(source: str | ast.Module, flags: int) -> Any:
    """Python has warned of this code already, when it first ran."""
    warnings.filterwarnings("ignore", module=_LABEL)
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return compile(source, _LABEL, "exec", flags, dont_inherit=True)


def normal_text(node: ast.AST) -> str:
    """The source of `node` without comments, and without `@tool`, which changes no result."""
    return ast.unparse(_Normaliser().visit(deepcopy(node)))


def instructions(value: object) -> str:
    """Bytecode as text. Saved runs of version 2 hold its digest, so its form must stay."""
    if isinstance(value, CodeType):
        return repr((value.co_code, value.co_names, [*map(instructions, value.co_consts)]))
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)


def is_tool_decorator(node: ast.expr) -> bool:
    match node.func if isinstance(node, ast.Call) else node:
        case ast.Name("tool") | ast.Attribute(attr="tool"):
            return True
    return False


class _Normaliser(ast.NodeTransformer):
    """Writes an f-string as a call, since versions of Python quote its parts differently."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts = [p for p in node.values if not (isinstance(p, ast.Constant) and p.value == "")]
        return ast.Call(ast.Name("<f-string>"), [self.visit(part) for part in parts], [])

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        parts = [node.value, ast.Constant(node.conversion), node.format_spec]
        return ast.List([self.visit(part) for part in parts if part])

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.decorator_list = [d for d in node.decorator_list if not is_tool_decorator(d)]
        return super().generic_visit(node)
