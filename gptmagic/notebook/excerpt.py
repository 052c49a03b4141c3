"""The statements of a notebook that some of its names need, as a module. Nothing is run."""

import ast
import builtins
import inspect
import re
import symtable
import sys
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import takewhile
from types import FunctionType

from gptmagic.notebook.hardcoded import has_hardcoded_secret
from gptmagic.runtime.masking import masked
from gptmagic.tools.functions.code import read_code
from gptmagic.tools.functions.declaration import declaration_of
from gptmagic.tools.syntax import NOT_PYTHON, compile_quietly, normal_text

_Def = ast.FunctionDef | ast.AsyncFunctionDef
_OF_IPYTHON = {"display", "get_ipython"}  # which it adds to the built-ins
_PLAIN_DATA = {str, bytes, int, float, bool, type(None), list, tuple, set, dict}
_SETTER = re.compile(r"\.(set_\w+|set(context|err|locale|state)|\w*seed)$")
_FUTURE = "from __future__ import annotations"


class NotAlone(Exception):
    """A name has no source that would give its value outside the notebook. The text says why."""


@dataclass(frozen=True)
class _Statement:
    node: ast.stmt
    text: str

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)


class Excerpt:
    """Takes imports with their settings, functions, classes, types and constants from `cells`.

    A statement counts only if it still gives the value that its name has in `namespace`. No value
    is written that a cell does not spell out, so neither data nor a typed password can get here.
    """

    def __init__(self, cells: Iterable[str], namespace: Mapping[str, object]) -> None:
        self._namespace = namespace
        self._statements = [statement for cell in cells for statement in _statements(cell)]
        self._taken: dict[str, list[_Statement]] = {}

    def take(self, *names: str) -> None:
        """Add `names` with all that they use, or else add nothing and raise `NotAlone`."""
        taken, waiting = dict(self._taken), list(names)
        while waiting:
            if (name := waiting.pop()) not in taken:
                taken[name] = self._source_of(name)
                waiting += sorted(n for each in taken[name] for n in self._used_by(each))
        for name, statements in taken.items():
            for statement in statements:
                if changed := self._changed_since(statement, taken):
                    raise NotAlone(f"{changed} has changed since {name} was defined")
        self._taken = taken

    def text(self) -> str:
        """The imports, and then the rest in the notebook's order, each after what it needs."""
        chosen = {statement for each in self._taken.values() for statement in each}
        ordered: dict[_Statement, None] = {}
        seen: set[_Statement] = set()

        def place(statement: _Statement) -> None:
            if statement not in seen and not statement.is_import:
                seen.add(statement)
                for name in _needed_at_once(statement.node):
                    for other in self._taken.get(name, [])[:1]:  # settings keep their order
                        place(other)
                ordered[statement] = None

        for statement in filter(chosen.__contains__, self._statements):
            place(statement)
        future = [_FUTURE] * any(each.text == _FUTURE for each in self._statements)
        imports = "\n".join(future + sorted({each.text for each in chosen if each.is_import}))
        return "\n\n\n".join(filter(None, [imports, *(each.text for each in ordered)]))

    def _source_of(self, name: str) -> list[_Statement]:
        if name not in self._namespace and name not in _OF_IPYTHON:
            if hasattr(builtins, name):
                return []
            raise NotAlone(f"{name} is not defined")
        value = self._namespace.get(name)
        binding = [each for each in self._statements if name in _bound_by(each.node)]
        # There are several after `import os.path` and `import os`.
        if imports := [each for each in binding if _imports(each.node, name, value)]:
            # A cell that ran twice has made its settings twice, and the later ones count.
            latest = {s.text: s for s in self._statements if _configured_by(s.node) == name}
            settings = _without_secrets(f"a setting of {name}", *latest.values())
            return [*(_only(name, each.node) for each in imports), *settings]
        statement = next((each for each in binding[::-1] if _gives(each.node, value)), None)
        # After `f = retrying(f)`, the `def` is only a part of the value.
        if statement is None or type(statement.node) is not type(binding[-1].node):
            raise NotAlone(f"{name} has a value that only this kernel holds")
        return _without_secrets(name, statement)

    def _changed_since(self, statement: _Statement, taken: Mapping[str, list[_Statement]]) -> str:
        """A name whose earlier value `statement` has kept, as in a default or a type hint."""
        for name, then in self._read_by(statement).items():
            for now in taken.get(name, [])[:1]:
                if not (then.is_import and now.is_import) and not self._agree(then, now):
                    return name
        return ""

    def _agree(self, one: _Statement, other: _Statement) -> bool:
        """Whether both give the same value, as when a cell has been run twice."""
        if one == other or one.text != other.text:
            return one == other
        ones, others = self._read_by(one), self._read_by(other)
        return all(self._agree(ones[name], others[name]) for name in ones.keys() & others.keys())

    def _read_by(self, statement: _Statement) -> dict[str, _Statement]:
        """The statements that had bound the names which `statement` read when it ran."""
        names = set(_needed_at_once(statement.node))
        earlier = takewhile(statement.__ne__, self._statements)
        return {name: each for each in earlier for name in _bound_by(each.node) if name in names}

    def _used_by(self, statement: _Statement) -> set[str]:
        if statement.is_import:
            return set()
        names = set(_globals(symtable.symtable(statement.text, "<cell>", "exec")))
        quoted = (name for name in _quoted_in_hints(statement.node) if name in self._namespace)
        return names | {name for name in quoted if _is_type(self._namespace[name])}


def _statements(cell: str) -> Iterator[_Statement]:
    with suppress(*NOT_PYTHON):
        lines = cell.split("\n")
        for node in compile_quietly(cell, ast.PyCF_ONLY_AST).body:
            if isinstance(node, _Def | ast.ClassDef):
                first = [*node.decorator_list, node][0].lineno
                yield _Statement(node, "\n".join(lines[first - 1 : node.end_lineno]))
            else:
                yield _Statement(node, ast.get_source_segment(cell, node) or "")


def _bound_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return [*map(_name_of, aliases)]
    return []


def _without_secrets(label: str, *statements: _Statement) -> list[_Statement]:
    if any(has_hardcoded_secret(s.node) or masked(s.text) != s.text for s in statements):
        raise NotAlone(f"{label} may hold a secret")
    return list(statements)


def _configured_by(node: ast.stmt) -> str:
    """The `random` of `random.seed(0)`, or the `getcontext` of `getcontext().prec = 3`.

    The environment is no setting, since a saved program gets its own from the shell.
    """
    match node:
        case ast.Assign([ast.Attribute() | ast.Subscript() as changed]):
            path = ast.unparse(changed)
        case ast.Expr(ast.Call(function)) if _SETTER.search(ast.unparse(function)):
            path = ast.unparse(function)
        case _:
            return ""
    words = re.split(r"\W", path)
    return "" if "environ" in words[:2] else words[0]


def _name_of(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _imports(node: ast.stmt, name: str, value: object) -> bool:
    """Whether `node` is an import that has worked, and has given `name` this `value`."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return False
    alias = next(alias for alias in node.names if _name_of(alias) == name)
    if isinstance(node, ast.ImportFrom):
        return getattr(sys.modules.get(node.module or ""), alias.name, NotAlone) is value
    return alias.name in sys.modules and sys.modules[alias.name if alias.asname else name] is value


def _only(name: str, node: ast.stmt) -> _Statement:
    """The import `node`, without the other names that it binds."""
    assert isinstance(node, ast.Import | ast.ImportFrom)
    aliases = [alias for alias in node.names if _name_of(alias) == name]
    is_from = isinstance(node, ast.ImportFrom)
    only = ast.ImportFrom(vars(node)["module"], aliases, 0) if is_from else ast.Import(aliases)
    return _Statement(only, ast.unparse(only))


def _gives(node: ast.stmt, value: object) -> bool:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return _defines_function(node, value)
        case ast.ClassDef():
            return isinstance(value, type) and _defines_class(node, value)
        case ast.Assign(value=expression) | ast.AnnAssign(value=expression) if expression:
            if _is_type(value):
                return typing.get_origin(value) is not None and isinstance(
                    expression, ast.Subscript | ast.BinOp
                )
            return _literal_is(expression, value) is True
    return False


def _literal_is(expression: ast.expr, value: object) -> bool | None:
    """Whether `expression` spells out `value`, or None if `expression` is no literal."""
    with suppress(TypeError, *NOT_PYTHON):
        literal = ast.literal_eval(expression)
        return type(literal) is type(value) and bool(literal == value)
    return None


def _defines_function(node: _Def, value: object) -> bool:
    """A wrapper or a `confirm=True` that was added after the `def` must not be lost."""
    function = inspect.unwrap(value) if callable(value) and node.decorator_list else value
    if type(function) is not FunctionType:
        return False
    declared = declaration_of(value)
    given = {field.name for field in fields(declared) if getattr(declared, field.name) is not None}
    spelled = {k.arg for d in node.decorator_list if isinstance(d, ast.Call) for k in d.keywords}
    return given <= spelled and read_code(function.__code__).source == normal_text(node)


def _defines_class(node: ast.ClassDef, kind: type) -> bool:
    """Python keeps no class's source, so this goes by its name, its fields and its constants."""
    constants = {name: value for name, value in vars(kind).items() if type(value) in _PLAIN_DATA}
    for part in node.body:
        if isinstance(part, ast.Assign | ast.AnnAssign) and part.value:
            for name in constants.keys() & _bound_by(part):
                if _literal_is(part.value, constants[name]) is False:
                    return False
    hinted = {n for part in node.body if isinstance(part, ast.AnnAssign) for n in _bound_by(part)}
    return kind.__name__ == node.name and hinted <= inspect.get_annotations(kind).keys()


def _is_type(value: object) -> bool:
    return isinstance(value, type) or typing.get_origin(value) is not None


def _globals(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced() and symbol.get_name()[:2] != "__":
            yield symbol.get_name()
    for child in table.get_children():
        yield from _globals(child)


def _quoted_in_hints(node: ast.stmt) -> Iterator[str]:
    for part in ast.walk(node):
        for hint in filter(None, (getattr(part, name, None) for name in ("annotation", "returns"))):
            for quoted in ast.walk(hint):
                if isinstance(quoted, ast.Constant) and isinstance(quoted.value, str):
                    yield from re.findall(r"\w+", quoted.value)


def _needed_at_once(node: ast.AST) -> Iterator[str]:
    """The names that `node` reads when it runs, as opposed to when its functions are called."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield node.id
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, _Def) and child in node.body):
            yield from _needed_at_once(child)
