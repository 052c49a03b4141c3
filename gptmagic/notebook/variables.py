"""Finds what a cell's flags name in the notebook."""

import ast
import builtins
import typing
from argparse import Namespace
from collections import ChainMap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.wording import suggestion


def listed(flags: Iterable[str] | None) -> list[str]:
    """The names in repeated flags such as `--vars X,Y`."""
    names = (name.strip() for flag in flags or () for name in flag.split(","))
    return list(filter(None, names))


def object_options(flags: Namespace, namespace: Mapping[str, object]) -> dict[str, object]:
    """The options whose flags name variables. For `--vars`, `boat.crew` becomes `crew`."""
    paths: dict[str, str] = {}
    for path in listed(getattr(flags, "vars", None)):
        name = path.rpartition(".")[2]
        if paths.setdefault(name, path) != path:
            raise OptionError(f"{paths[name]} and {path} would both be {name}. Rename one.")
    found = {
        "vars": {name: look_up(path, namespace) for name, path in paths.items()},
        "attach": [
            _variable_or_file(name, namespace) for name in getattr(flags, "attach", None) or ()
        ],
    }
    options: dict[str, object] = {option: value for option, value in found.items() if value}
    if examples := getattr(flags, "examples", None):
        options["examples"] = _variable_or_file(examples, namespace)
    return options


def _variable_or_file(name: str, namespace: Mapping[str, object]) -> object:
    """`photo.png` is a file, even beside a variable `photo`, unless that has such an attribute."""
    try:
        return look_up(name, namespace)
    except OptionError as error:
        if name.isidentifier() and not Path(name).exists():
            raise OptionError(f"There is no file {name}. {error}") from None
        return name


def look_up(name: str, namespace: Mapping[str, object]) -> object:
    """The variable `name`, which may be dotted. Nothing is evaluated."""
    first, *attributes = name.split(".")
    if first not in namespace:
        raise OptionError(f"The notebook has no variable {first!r}.{suggestion(first, namespace)}")
    value = namespace[first]
    for attribute in attributes:
        if not hasattr(value, attribute):
            hint = suggestion(attribute, dir(value))
            raise OptionError(f"{name}: there is no attribute {attribute!r}.{hint}")
        value = getattr(value, attribute)
    return value


def look_up_type(text: str, namespace: dict[str, Any]) -> object:
    """The type that `text` spells, such as `list[Verdict]`. No function is called."""
    names = _type_names(namespace)

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Name() | ast.Attribute():
                return look_up(ast.unparse(node), names)
            case ast.Subscript():
                return read(node.value)[read(node.slice)]
            case ast.Tuple():
                return tuple(map(read, node.elts))
            case ast.BinOp(op=ast.BitOr()):
                return read(node.left) | read(node.right)
        return ast.literal_eval(node)

    try:
        return read(type_expression(text, namespace))
    except (SyntaxError, TypeError, ValueError, LookupError):
        raise OptionError(
            f"--schema {text} is not a type. Put one with spaces in quotes, as in "
            """--schema "dict[str, int]", or give it a name in an earlier cell."""
        ) from None


def type_expression(text: str, namespace: dict[str, Any]) -> ast.expr:
    """`text` as Python, with the quotes that the magic's line has taken from a `Literal`."""
    expression, names = ast.parse(text, mode="eval").body, _type_names(namespace)
    for node in ast.walk(expression):
        match node:
            case ast.Subscript(ast.Name() | ast.Attribute() as outer):
                if look_up(ast.unparse(outer), names) is typing.Literal:
                    node.slice = _quoted(node.slice)
    return expression


def _quoted(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Tuple):
        return ast.Tuple([*map(_quoted, node.elts)], ast.Load())
    return ast.Constant(node.id) if isinstance(node, ast.Name) else node


def _type_names(namespace: dict[str, Any]) -> Mapping[str, object]:
    return ChainMap(namespace, vars(builtins), {n: getattr(typing, n) for n in typing.__all__})
