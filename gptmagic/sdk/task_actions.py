"""Makes tools of what a task runner's `create_actions` returns."""

from collections.abc import Iterable, Mapping
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.language.program import Tool
from gptmagic.tools.functions.body import Function
from gptmagic.tools.functions.declaration import declaration_of
from gptmagic.tools.functions.lookup import name_of
from gptmagic.wording import one_line, suggestion

_FIELDS = ("fn", "name", "description", "parameters", "parse", "confirm")


def tools_of(actions: object) -> list[Tool]:
    """`actions` is `None`, a list, or a mapping by name, of functions or named actions."""
    if actions is None:
        return []
    if isinstance(actions, Mapping):
        tools = [_tool(action, name) for name, action in actions.items()]
    elif isinstance(actions, Iterable) and not isinstance(actions, str):
        tools = [_tool(action) for action in actions]
    else:
        raise OptionError(
            f"create_actions must return a list, a dict or None, not {one_line(repr(actions))}."
        )
    names = [tool.name for tool in tools]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise OptionError(f"Two actions are named {repeated!r}. Rename one.")
    return tools


def _tool(action: object, name: str | None = None) -> Tool:
    fields = _fields(action)
    function = fields.pop("fn", None)
    if not callable(function):
        raise OptionError(
            f"The action {one_line(repr(name or action))} is not a function, "
            "and has no function as its fn."
        )
    declaration = declaration_of(function).overridden(**fields).overridden(name=name)
    return Function(function, declaration.name or name_of(function), declaration).as_tool()


def _fields(action: object) -> dict[str, Any]:
    if isinstance(action, Mapping):
        for key in action:
            if key not in _FIELDS:
                raise OptionError(f"An action has no {key!r}.{suggestion(str(key), _FIELDS)}")
        return dict(action)
    if hasattr(action, "fn"):
        return {key: getattr(action, key, None) for key in _FIELDS}
    return {"fn": action}
