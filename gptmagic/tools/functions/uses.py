"""Follows a function to the code and the values that it uses, and runs none of them."""

import builtins
import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial, partialmethod, singledispatchmethod
from importlib.util import resolve_name
from pathlib import Path
from types import (
    BuiltinMethodType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

from gptmagic.runtime.digests import attributes_of, digest_of, is_record
from gptmagic.runtime.masking import is_secret_name
from gptmagic.runtime.ownership import class_name, is_own_class, is_own_file, is_own_module
from gptmagic.tools.functions.code import Code, read_code
from gptmagic.tools.functions.declaration import Declaration
from gptmagic.tools.scripts import Scripts

# Past either limit, an object gets one digest for all of its parts.
_DEEPEST = 4
_MOST_NAMES = 2_000
_MOST_KEYS = 200  # of a dict whose keys may count one by one
_DICTS = (dict, defaultdict, OrderedDict, Counter)
_LITERAL = re.compile(r"""(?<=['"])[\w-]+(?=['"])""")
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__qualname__", "__self__"),
    MethodDescriptorType: ("__qualname__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    singledispatchmethod: ("dispatcher",),
}
_TYPE_PARTS = ("__origin__", "__args__", "__metadata__")
_FIELD_CLASSES = {("dataclasses", "Field"), ("pydantic.fields", "FieldInfo")}
_FIELD_PARTS = ("default", "default_factory", "annotation", "metadata", "alias", "description")
_MEMBER_TABLES = {"__dataclass_fields__", "__pydantic_fields__", "_member_map_"}
_GENERATED = ("__create_fn__", "__annotate__")  # by `dataclass`, and by Python 3.14
_FOLDER_DIGEST = re.compile(r"_[0-9a-f]{8}$")  # which `import_file` adds to a module's name


class Composite:
    """A callable of gptmagic's own that holds the user's code, as an agent does."""

    def parts(self) -> Mapping[str, object]:
        """The values and functions that decide what it does, by name. It runs none of them."""
        return {}


def uses_of(values: Mapping[str, object]) -> dict[str, str]:
    """A digest of each of `values`, of each of their parts, and of each global that they use."""
    search = _Search()
    for name, value in values.items():
        search.add(name, value)
    return search.finish()


class _Outline(NamedTuple):
    """An object as what it is by `itself`, and its `parts`, each of which may change alone."""

    itself: object
    parts: Mapping[str, object] = {}


class _Search:
    def __init__(self) -> None:
        self._values: dict[str, object] = {}
        self._queue: deque[tuple[str, object, int]] = deque()
        self._dicts: deque[tuple[str, object, int]] = deque()  # these wait until the code is read
        self._literals: set[str] = set()
        self._digests: dict[tuple[int, str], str] = {}
        self._modules: set[str] = set()  # those of which it is known what is used
        self._imports: dict[str, None] = {}

    def add(self, name: str, value: object, depth: int = 0) -> None:
        """Namesakes are numbered, such as a class and the one that a cell has replaced it with."""
        unique, number = name, 1
        while unique in self._values:
            if self._values[unique] is value:
                return
            number += 1
            unique = f"{name} ({number})"
        self._values[unique] = value
        (self._dicts if type(value) in _DICTS else self._queue).append((unique, value, depth))

    def finish(self) -> dict[str, str]:
        found = {}
        while queue := self._queue or self._dicts:
            name, value, depth = queue.popleft()
            with suppress(Exception):  # another thread may be changing the value
                found[name] = self._digest(name, value, depth)
        with suppress(OSError):  # the working folder may be gone
            found |= _files_of(list(self._imports))
        return found

    def _digest(self, name: str, value: object, depth: int) -> str:
        variable = name.rpartition(".")[2].partition(" (")[0]
        if depth < _DEEPEST and len(self._values) < _MOST_NAMES:
            outline = self._outline(value)
            if outline is None and _is_only_attributes(value) and not is_secret_name(variable):
                outline = _Outline(class_name(type(value))[1], _attributes(value))
            if type(value) in _DICTS and not is_secret_name(variable):
                outline = self._dict(value)
            if outline:
                for part, item in outline.parts.items():
                    self.add(f"{name}.{part}", item, depth + 1)
                return digest_of([outline.itself, sorted(outline.parts)])
        key = id(value), variable if is_secret_name(variable) else ""
        if key not in self._digests:
            self._digests[key] = digest_of(value, name=variable, describe=self._outline)
        return self._digests[key]

    def _outline(self, value: Any) -> _Outline | None:
        """The outline of code, or `None` for data. The globals that the code uses are added."""
        kind = type(value)
        if kind in (list, dict, tuple, _Outline):
            return None
        if kind is FunctionType:
            return self._function(value)
        if issubclass(kind, type):
            return self._class(value)
        if issubclass(kind, ModuleType):
            namespace = attributes_of(value)
            if namespace["__name__"] not in self._modules:
                self._add_members(namespace, None)
            return _Outline(_qualified(namespace["__name__"], ""))
        if kind is MethodType and _is_only_attributes(value.__self__):
            return self._method(value.__func__, value.__self__)
        self._add_class(kind)
        if issubclass(kind, Composite):
            return _Outline(class_name(kind)[1], value.parts())
        if kind in (partial, partialmethod):
            numbered = {f"args[{number}]": item for number, item in enumerate(value.args)}
            return _Outline("partial", _joined({"func": value.func}, numbered, value.keywords))
        if names := _parts_of_library_class(kind):
            parts = {name.strip("_"): getattr(value, name, None) for name in names}
            return _Outline("", parts)
        if callable(value) and not is_record(kind):  # such as a cache around a function
            held = attributes_of(value)
            label = held.get("__qualname__") or held.get("_name") or class_name(kind)[1]
            return _Outline(label, _wrapped(held))
        return None

    def _dict(self, value: Any) -> _Outline | None:
        """A key that the code spells out is a part, so that a counter hides no setting beside it.

        The other keys stay together, since a run that changes one of them may change any.
        """
        if len(value) > _MOST_KEYS:
            return None
        parts = {k: v for k, v in value.items() if type(k) is str and k in self._literals}
        rest = [{k: None if type(k) is str and k in parts else v} for k, v in value.items()]
        return _Outline(digest_of(rest, describe=self._outline), parts) if parts else None

    def _function(self, function: FunctionType) -> _Outline:
        code, namespace = function.__code__, function.__globals__
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                cells[name] = cell.cell_contents
        attributes = _attributes(function)
        if not is_own_module(namespace):
            registry = {"registry": attributes["registry"]} if "dispatch" in attributes else {}
            label = [namespace.get("__name__"), code.co_qualname]
            return _Outline(label, _wrapped(cells | attributes) | registry)
        read = read_code(code)
        self._literals.update(_LITERAL.findall(read.source))
        self._add_globals(read, namespace, list(cells.values()))
        parameters = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
        for name, value in cells.items():  # under names that the functions beside this one share
            if not _is_special(name):
                self.add(f"{code.co_qualname.rpartition('.<locals>')[0]}.{name}", value)
        parts = _joined(defaults, function.__kwdefaults__ or {}, attributes)
        return _Outline(read.source, {n: v for n, v in parts.items() if not _is_special(n)})

    def _method(self, function: object, owner: object) -> _Outline:
        """Only what it reaches of its `owner` counts, under names that all methods share."""
        kind = type(owner)
        members = {n: m for base in reversed(kind.__mro__) for n, m in vars(base).items()}
        members |= _attributes(owner)
        names = _names_on_self(function, members)
        if names is None:
            self._add_class(kind)
            names = set(_attributes(owner))
        for name in sorted(names & members.keys()):
            self.add(f"{class_name(kind)[1]}().{name}", members[name])
        return _Outline(class_name(kind)[1], {"func": function})

    def _add_globals(self, code: Code, namespace: Mapping[str, Any], cells: list[object]) -> None:
        used = cells
        for name in sorted(code.globals):
            if not _is_special(name) and (name in namespace or name not in vars(builtins)):
                used.append(namespace.get(name, NameError))
                self.add(_qualified(namespace.get("__name__"), name), used[-1])
        for name in code.imports:
            with suppress(ImportError):
                absolute = resolve_name(name, namespace.get("__package__"))
                self._imports[absolute] = None
                used.append(sys.modules.get(absolute))
        for value in used:
            if issubclass(type(value), ModuleType):
                is_dynamic = not code.names.isdisjoint({"getattr", "vars", "__dict__"})
                self._add_members(attributes_of(value), None if is_dynamic else code.names)

    def _add_members(
        self, module: Mapping[str, Any], names: set[str] | None, outer: tuple[str, ...] = ()
    ) -> None:
        """Add those of a module's globals that have one of the `names`, or else all of them."""
        if module["__name__"] in outer or not is_own_module(module):
            return
        self._modules.add(module["__name__"])
        public = sorted(name for name in module if not _is_special(name))
        for name in [name for name in public if names and name in names] or public:
            self.add(_qualified(module["__name__"], name), module[name])
            if names and issubclass(type(module[name]), ModuleType):
                self._add_members(attributes_of(module[name]), names, (*outer, module["__name__"]))

    def _class(self, kind: type) -> _Outline:
        if not is_own_class(kind):
            return _Outline(class_name(kind)[1])
        bases = vars(type)["__bases__"].__get__(kind)
        for base in (*bases, type(kind)):
            self._add_class(base)
        members = dict(vars(type)["__dict__"].__get__(kind))
        parts = {name: member for name, member in members.items() if _is_written(name, member)}
        return _Outline([class_name(each)[1] for each in (kind, *bases)], parts)

    def _add_class(self, kind: type) -> None:
        if is_own_class(kind):
            self.add(_qualified(*class_name(kind)), kind)


def _names_on_self(method: object, members: Mapping[str, object]) -> set[str] | None:
    """What it reads as `self.NAME`, also through other methods. `None` if that cannot be told."""
    found: set[str] = set()
    waiting = [method]
    while waiting:
        function = waiting.pop()
        if type(function) is not FunctionType or not is_own_module(function.__globals__):
            return None
        if (names := read_code(function.__code__).names_on_self) is None:
            return None
        for name in names - found:
            found.add(name)
            member = members.get(name)
            if type(member) is not staticmethod and hasattr(type(member), "__get__"):
                waiting.append(member.fget if type(member) is property else member)
    return found


def _files_of(modules: list[str]) -> dict[str, str]:
    """A module that a function imports counts by its file, since a new process lacks it yet."""
    if not modules:
        return {}
    folders = [Path(entry).absolute() for entry in sys.path if type(entry) is str]
    scripts = Scripts([folder for folder in folders if is_own_file(str(folder))])
    for name in modules:
        scripts.add_module(name)
    return scripts.digests


def _parts_of_library_class(kind: type) -> tuple[str, ...]:
    module, name = class_name(kind)
    if (module, name) in _FIELD_CLASSES:
        return _FIELD_PARTS
    if module in {"typing", "types"} and name.endswith(
        ("GenericAlias", "AnnotatedAlias", "Union", "UnionType")
    ):
        return _TYPE_PARTS
    return _WRAPPERS.get(kind, ())


def _wrapped(held: Mapping[str, Any]) -> dict[str, object]:
    """The user's code among what a library's wrapper holds. The rest is the library's state."""
    return {
        name.strip("_"): value
        for name, value in held.items()
        if name == "__wrapped__"
        or (type(value) is FunctionType and is_own_module(value.__globals__))
    }


def _is_written(name: str, member: Any) -> bool:
    """Whether the user wrote this member of a class, as opposed to Python or a library."""
    if name in _MEMBER_TABLES or not (name.startswith("_") and name.endswith("_")):
        return type(member) is not Declaration
    member = member.__func__ if type(member) in (staticmethod, classmethod) else member
    if type(member) is not FunctionType:
        return "__wrapped__" in attributes_of(member)
    is_generated = any(maker in member.__code__.co_qualname for maker in _GENERATED)
    return not is_generated and (is_own_module(member.__globals__) or name == "__call__")


def _is_only_attributes(value: object) -> bool:
    """Whether `value` is a record, and no dict, number or the like besides."""
    kind = type(value)
    is_bare = not any("__new__" in vars(base) for base in kind.__mro__[:-1])
    return kind is SimpleNamespace or (is_bare and is_record(kind))


def _attributes(value: object) -> dict[str, Any]:
    return {n: v for n, v in attributes_of(value).items() if type(v) is not Declaration}


def _joined(*groups: Mapping[str, object]) -> dict[str, object]:
    joined: dict[str, object] = {}
    for group in groups:
        joined |= {f"{name}'" if name in joined else name: item for name, item in group.items()}
    return joined


def _qualified(module: object, name: str) -> str:
    is_main = module == "__main__" or type(module) is not str
    return name if is_main else f"{_FOLDER_DIGEST.sub('', str(module))}.{name}"


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
