"""Variables: which names a piece of a program declares, and where a name is looked up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gptmagic.agentscript import nodes
from gptmagic.agentscript.limits import Measured
from gptmagic.agentscript.values import Error, Thrown, Value, type_error

_UNSET = object()


class Scope(Measured):
    """The variables of one block or call."""

    __slots__ = ("_constants", "_parent", "_values")

    def __init__(self, parent: Scope | None = None, announced: Iterable[str] = ()) -> None:
        """`announced` names will be declared later; until then, using one is an error."""
        self._parent = parent
        self._values: dict[str, Value] = dict.fromkeys(announced, _UNSET)
        self._constants: dict[str, bool] = {}

    def declare(self, name: str, value: Value, constant: bool = False) -> None:
        self._values[name] = value
        if constant:
            self._constants[name] = True

    def get(self, name: str) -> Value:
        values = self._owner(name)._values
        if name not in values:
            raise Thrown(Error("ReferenceError", f"{name} is not defined"))
        if values[name] is _UNSET:
            raise Thrown(Error("ReferenceError", f"Cannot access '{name}' before initialization"))
        return values[name]

    def set(self, name: str, value: Value) -> None:
        """Assign to a variable. One that was never declared becomes a global."""
        owner = self._owner(name)
        if owner._values.get(name) is _UNSET:
            owner.get(name)
        if name in owner._constants:
            raise type_error("Assignment to constant variable.")
        owner._values[name] = value

    def has(self, name: str) -> bool:
        return name in self._owner(name)._values

    def copy(self) -> Scope:
        """Fresh variables with the same values, as each turn of a `for` loop gets."""
        twin = Scope(self._parent)
        twin._values, twin._constants = self._values.copy(), self._constants
        return twin

    def variables(self) -> dict[str, Value]:
        return {name: value for name, value in self._values.items() if value is not _UNSET}

    def _owner(self, name: str) -> Scope:
        scope = self
        while name not in scope._values and scope._parent:
            scope = scope._parent
        return scope


def pattern_names(pattern: nodes.Node) -> Iterator[str]:
    """The variables that a pattern such as `{a, b: [c = 1]}` gives values to."""
    match pattern:
        case nodes.Ident(name):
            yield name
        case nodes.Prop(value=inner) | nodes.Assign(left=inner):
            yield from pattern_names(inner)
        case nodes.Arr() | nodes.Obj() | nodes.Spread():
            for child in pattern.children():
                yield from pattern_names(child)


def lexical_names(body: Iterable[nodes.Node]) -> Iterator[str]:
    """What `let` and `const` declare directly in `body`."""
    for statement in body:
        match statement:
            case nodes.Var(name, kind="let" | "const"):
                yield name
            case nodes.Destructure(pattern, kind="let" | "const"):
                yield from pattern_names(pattern)


def var_names(node: nodes.Node) -> Iterator[str]:
    """What `var` declares at any depth below `node`, short of inner functions."""
    for child in node.children():
        match child:
            case nodes.Function():
                continue
            case nodes.Var(name, kind="var"):
                yield name
            case nodes.Destructure(pattern, kind="var") | nodes.ForOf(pattern, kind="var"):
                yield from pattern_names(pattern)
        yield from var_names(child)


def function_declarations(body: Iterable[nodes.Node]) -> list[nodes.FunctionDeclaration]:
    return [statement for statement in body if isinstance(statement, nodes.FunctionDeclaration)]


def scope_statements(node: nodes.Block | nodes.For | nodes.Switch) -> list[nodes.Statement]:
    """The statements whose declarations belong to the scope that `node` opens."""
    if isinstance(node, nodes.Switch):
        return [statement for case in node.cases for statement in case.body]
    return node.init if isinstance(node, nodes.For) else node.body
