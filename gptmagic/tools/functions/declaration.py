"""`gptmagic.tool`, which overrides what a function's signature and docstring say."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, TypeVar, cast, overload

from gptmagic.errors import OptionError

F = TypeVar("F", bound=Callable[..., Any])
_ATTRIBUTE = "_gptmagic_declaration"


@dataclass(frozen=True)
class Declaration:
    """The arguments of `tool`. A field that is `None` is taken from the function."""

    name: str | None = None
    description: str | None = None
    parameters: Mapping[str, Any] | type | None = None
    parse: Callable[[Any], object] | None = None
    confirm: bool | None = None
    read_only: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None) or not isinstance(self.description, str | None):
            raise OptionError("A tool's name and description must be text.")
        if not isinstance(self.parameters, Mapping | type | None):
            raise OptionError("A tool's parameters must be a JSON schema or a pydantic model.")
        if not (self.parse is None or callable(self.parse)):
            raise OptionError(
                "A tool's parse must be a function that takes the arguments as JSON text."
            )
        if not isinstance(self.read_only, bool | None):
            raise OptionError("A tool's read_only must be True or False.")

    def overridden(self, **changes: Any) -> "Declaration":
        return replace(self, **{key: new for key, new in changes.items() if new is not None})


@overload
def tool(
    function: F,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: Mapping[str, Any] | type | None = None,
    parse: Callable[[Any], object] | None = None,
    confirm: bool | None = None,
    read_only: bool | None = None,
) -> F: ...


@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: Mapping[str, Any] | type | None = None,
    parse: Callable[[Any], object] | None = None,
    confirm: bool | None = None,
    read_only: bool | None = None,
) -> Callable[[F], F]: ...


def tool(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: Mapping[str, Any] | type | None = None,
    parse: Callable[[Any], object] | None = None,
    confirm: bool | None = None,
    read_only: bool | None = None,
) -> F | Callable[[F], F]:
    """Change how a function appears as a tool. You can still call the function as before.

    Args:
        name: The tool's name. A program may still use the function's own name.
        description: What the model is told, in place of the docstring.
        parameters: A JSON schema or a pydantic model, in place of the signature.
        parse: Turns the JSON text of a call into its arguments, in place of validation.
        confirm: True asks before each call, as a command does. False never asks.
        read_only: True promises that a call changes nothing, so a fork may repeat the call
            without asking.
    """
    declaration = Declaration(name, description, parameters, parse, confirm, read_only)
    if function is None:
        return lambda function: _declare(function, declaration)
    return _declare(function, declaration)


def declaration_of(function: object) -> Declaration:
    """What `tool` recorded, on the function or on what it stands for. No user code is run."""
    if type(function) in (MethodType, staticmethod, classmethod):
        return declaration_of(cast(MethodType, function).__func__)
    found = inspect.getattr_static(function, _ATTRIBUTE, None)
    if isinstance(found, Declaration):
        return found
    if type(function) is partial:
        # It has other parameters and needs a name of its own, but is no safer to call.
        inner = declaration_of(function.func)
        return replace(inner, name=None, parameters=None, parse=None)
    method = inspect.getattr_static(type(function), "__call__", None)
    return declaration_of(method) if inspect.isfunction(method) else Declaration()


def _declare(function: F, declaration: Declaration) -> F:
    target = function.__func__ if isinstance(function, staticmethod | classmethod) else function
    if not callable(target):
        raise OptionError("gptmagic.tool takes a function. Give a name as tool(name=...).")
    try:
        setattr(target, _ATTRIBUTE, declaration)
    except (AttributeError, TypeError):  # a bound method or a built-in takes no attributes
        return _declare(cast(F, update_wrapper(partial(target), target, updated=())), declaration)
    return function
