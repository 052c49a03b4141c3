"""Variables, and where a name is looked up."""

from __future__ import annotations

from collections.abc import Iterable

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
