"""Tells the user's own code from the standard library and installed packages."""

import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

_LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])
_INSTALLED = {"site-packages", "dist-packages"}
# Their values are read as data, even where `pip install --target` has put them in a plain folder.
_DATA_LIBRARIES = {"numpy", "pandas", "polars", "pyarrow", "pydantic"}


@cache
def is_own_file(file: str) -> bool:
    path = Path(file).resolve()
    return _INSTALLED.isdisjoint(path.parts) and not any(map(path.is_relative_to, _LIBRARIES))


def is_own_module(namespace: Mapping[str, object]) -> bool:
    """Whether these are the globals of a notebook, a script or a local module."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if name == "__main__":
        return True
    if type(name) is str and name.partition(".")[0] in _DATA_LIBRARIES:
        return False
    return is_own_file(file) if type(file) is str else name not in sys.stdlib_module_names


def own_modules_with(function: str) -> list[str]:
    """The file names of the user's scripts and modules that have a `function` of that name."""
    loaded = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    having = (names for names in loaded if _may_be_own(names.get(function)))
    files = (names.get("__file__") for names in having if is_own_module(names))
    return sorted({Path(file).name for file in files if file})


def _may_be_own(value: object) -> bool:
    """A launcher, such as the command's own, only imports a library's function."""
    return is_own_module(value.__globals__) if type(value) is FunctionType else callable(value)


def is_own_class(kind: type) -> bool:
    name = class_name(kind)[0]
    module = sys.modules.get(name) or sys.modules.get(name.partition(".")[0])
    return module is None or is_own_module(object.__getattribute__(module, "__dict__"))


def class_name(kind: type) -> tuple[str, str]:
    """The module and the qualified name of `kind`, read without the help of its metaclass."""
    module, name = (vars(type)[key].__get__(kind) for key in ("__module__", "__qualname__"))
    return module if type(module) is str else "builtins", name
