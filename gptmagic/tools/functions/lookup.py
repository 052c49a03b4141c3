"""Finds the callable that a name means, without running any of the user's code."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, partialmethod, singledispatchmethod
from types import MemberDescriptorType, ModuleType
from typing import cast

from gptmagic.errors import OptionError
from gptmagic.language.program import Tool
from gptmagic.tools.functions.declaration import Declaration, declaration_of
from gptmagic.tools.functions.uses import Composite
from gptmagic.wording import one_line

# Descriptors that only bind a method or read a slot, unlike a property.
_HARMLESS = (classmethod, partialmethod, singledispatchmethod, MemberDescriptorType)


class ToolMaker(Composite, ABC):
    """A callable that makes its own tool, as an agent does."""

    @abstractmethod
    def as_tool(self, name: str, declaration: Declaration) -> Tool: ...


def find_function(name: str, namespace: Mapping[str, object]) -> Tool | None:
    """The tool for `walk`, `robot.walk`, or a name that was given with `gptmagic.tool`."""
    first, *attributes = name.split(".")
    found = namespace.get(first)
    for attribute in attributes:
        found = _attribute(found, attribute)
    if not callable(found):
        found = _declared_as(name, namespace)
    if not callable(found):
        return None
    if issubclass(type(found), ToolMaker):
        return cast(ToolMaker, found).as_tool(name, declaration_of(found))
    from gptmagic.tools.functions.body import FunctionBody  # pydantic is slow to import

    return FunctionBody(found, name, declaration_of(found)).as_tool()


def find_statically(name: str, namespace: Mapping[str, object]) -> object:
    """The function for `name`, or for a method the object that has it. `None` if there is none."""
    first, *attributes = name.split(".")
    found = namespace.get(first)
    while attributes and issubclass(type(found), ModuleType):
        found = inspect.getattr_static(found, attributes.pop(0), None)
    is_owner = bool(attributes) and inspect.getattr_static(found, attributes[0], None) is not None
    return found if is_owner or callable(found) else _declared_as(name, namespace)


def named_functions(namespace: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The public callables of `namespace`, each under the name that it has as a tool."""
    for name, value in list(namespace.items()):
        if callable(value):
            name = declaration_of(value).name or name
            if not name.startswith("_"):
                yield name, value


def method_names(name: str, namespace: Mapping[str, object]) -> list[str]:
    """`robot.walk` and its like, for any `name` that starts with `robot.`."""
    owner, dot, _ = name.partition(".")
    if not (dot and owner in namespace):
        return []
    kind = type(namespace[owner])
    public = (method for method in dir(kind) if not method.startswith("_"))
    return [f"{owner}.{method}" for method in public if callable(getattr(kind, method, None))]


def by_name(functions: Iterable[Callable[..., object]]) -> dict[str, object]:
    """A namespace in which a program finds each of `functions`."""
    named: dict[str, Callable[..., object]] = {}
    for function in functions:
        name = name_of(function)
        if named.setdefault(name, function) != function:
            raise OptionError(
                f"Two functions are named {name!r}. Rename one with gptmagic.tool(f, name=...)."
            )
    return {_own_name(function): function for function in named.values()} | dict(named)


def name_of(function: Callable[..., object]) -> str:
    if not callable(function):
        raise OptionError(f"Expected a function, but got {one_line(repr(function))}.")
    name = declaration_of(function).name or _own_name(function)
    if name == "<lambda>":
        raise OptionError("A lambda has no name. Give it one with gptmagic.tool(f, name=...).")
    return name


def _own_name(function: object) -> str:
    if isinstance(function, partial):
        return _own_name(function.func)
    return getattr(function, "__name__", type(function).__name__)


def _attribute(owner: object, name: str) -> object:
    if issubclass(type(owner), ModuleType):  # which may import its parts lazily
        return getattr(owner, name, None)
    found = inspect.getattr_static(owner, name, None)
    if hasattr(type(found), "__get__"):
        binds = callable(found) or isinstance(found, _HARMLESS)
        return getattr(owner, name, None) if binds else None
    return found


def _declared_as(name: str, namespace: Mapping[str, object]) -> object:
    for value in reversed(list(namespace.values())):
        if callable(value) and declaration_of(value).name == name:
            return value
    return None
