"""Reads what any kind of callable says about itself: its parameters, hints and docstring."""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from inspect import Parameter
from itertools import groupby
from types import CodeType, SimpleNamespace
from typing import Any, get_type_hints

import docstring_parser

_PLAIN_TYPES = {kind.__name__: kind for kind in (bool, int, float, str, list, dict)}


class Signature:
    """`parameters` have their hints resolved. `notes` are the docstring's words on each."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._origin = _origin(function)
        docstring = docstring_parser.parse(_docstring(self._origin))
        parts = [(docstring.description or "").strip(), *_remarks(docstring)]
        self.description = "\n\n".join(filter(None, parts))
        self.notes = {p.arg_name.lstrip("*\\"): p.description for p in docstring.params}
        self._documented_types = {p.arg_name: p.type_name or "" for p in docstring.params}
        self.parameters = [p.replace(annotation=self._hint(p)) for p in _open_parameters(function)]
        self.result_note = docstring.returns and docstring.returns.description
        self._function = function

    @property
    def code(self) -> CodeType | None:
        """The function's own code, beneath any decorator. A class and a built-in have none."""
        function = self._origin if inspect.isroutine(self._origin) else type(self._origin).__call__
        code = getattr(function, "__code__", None)
        return code if isinstance(code, CodeType) else None

    @property
    def result_hint(self) -> Any:
        if inspect.isclass(self._origin):
            return self._origin
        try:
            hint = inspect.signature(self._function).return_annotation
        except (TypeError, ValueError):
            return Any
        return Any if hint is inspect.Signature.empty else self._resolved(hint)

    def _hint(self, parameter: Parameter) -> object:
        if parameter.annotation is Parameter.empty:
            name = self._documented_types.get(parameter.name) or type(parameter.default).__name__
            return _PLAIN_TYPES.get(name, Any)
        return self._resolved(parameter.annotation)

    def _resolved(self, annotation: object) -> object:
        module = sys.modules.get(getattr(self._origin, "__module__", ""))
        names = getattr(self._origin, "__globals__", vars(module) if module else {})
        # One at a time, so that a name which only a type checker knows costs only its own hint.
        holder = SimpleNamespace(__annotations__={"hint": annotation})
        try:
            return get_type_hints(holder, names, include_extras=True)["hint"]
        except Exception:
            return Any


def _remarks(docstring: docstring_parser.Docstring) -> Iterator[str]:
    """The sections on how to use a function, which the parser takes out of the description."""
    for title, sections in groupby(docstring.meta, key=lambda section: section.args[0].lower()):
        if title.removesuffix("s") in {"example", "note", "warning"}:
            texts = (t for s in sections for t in (getattr(s, "snippet", None), s.description))
            yield "\n".join([f"{title.capitalize()}:", *filter(None, texts)])


def _open_parameters(function: Callable[..., object]) -> list[Parameter]:
    """The parameters that a `partial` has not fixed. The model sees only these."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # some built-ins have no signature
        return [Parameter("args", Parameter.VAR_POSITIONAL)]
    return [p for p in parameters.values() if p.name not in fixed_keywords(function)]


def fixed_keywords(function: object) -> set[str]:
    if isinstance(function, partial):
        return {*function.keywords, *fixed_keywords(function.func)}
    return set()


def _origin(function: Callable[..., object]) -> object:
    """The function or class in which the hints and the docstring were written."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _origin(function.func)
    if inspect.isroutine(function) or inspect.isclass(function):
        return function
    method = type(function).__call__
    return inspect.unwrap(method) if inspect.isfunction(method) and method.__doc__ else function


def _docstring(origin: object) -> str:
    # A class would inherit its base's, such as the whole manual of pydantic's BaseModel.
    return (origin.__doc__ if inspect.isclass(origin) else inspect.getdoc(origin)) or ""
