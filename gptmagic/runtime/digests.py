"""Digests of the user's values, which are equal in every process and hold no secret.

No code of the user's runs here. So a value's class is found with `type`, since `isinstance` may
read a property, and its content is read with the methods of the built-in base class.
"""

import re
import sys
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from hashlib import sha256
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, GetSetDescriptorType, MappingProxyType
from types import MemberDescriptorType as Slot
from typing import Any
from uuid import UUID

from gptmagic.runtime.masking import is_secret_name, masked
from gptmagic.runtime.ownership import class_name, is_own_class

_MOST_ITEMS = 200_000
_SAMPLE_SIZES = (sys.maxsize, 2_000, 40, 4)  # of each container, tried until the value fits
_NUMBERS_PER_ITEM = 20  # an array's numbers are that much quicker to read than Python's objects
_DEEPEST = 60
_ATOMS = frozenset({type(None), bool, int, float, complex, str})
_AS_TEXT: dict[type, Callable[[Any], object]] = {
    **{kind: kind.__repr__ for kind in (int, float, complex, range, timedelta)},
    **{kind: kind.isoformat for kind in (datetime, date, time)},
    **{kind: kind.__str__ for kind in (str, Decimal, Fraction, UUID, PurePath)},
    re.Pattern: lambda pattern: (pattern.pattern, pattern.flags),
}
_RECORDS = {
    "argparse": ("Namespace",),
    "collections": ("ChainMap", "UserDict", "UserList", "UserString"),
    "pydantic": ("BaseModel",),
    "string": ("Template",),
    "types": ("SimpleNamespace",),
}
# Under a name such as KEY_FACTS or SORT_KEY, neither prose nor a short word is a key.
_KEY = re.compile(r"\s*((Bearer |Basic )?\S{8,}\s*|-----BEGIN.*)", re.DOTALL)
_PASSWORD_NAME = re.compile(r"pass(word|wd|phrase)$|_pwd$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(://[^/:@\s']*:)[^/\s']+@")

Describe = Callable[[Any], object | None]


def digest_of(
    value: object, *, whole: bool = False, name: str = "", describe: Describe | None = None
) -> str:
    """A digest of the data in `value`. An object that is not data counts by its type alone.

    A large value counts by its shape, its types and an even sample, unless `whole` is true.
    `name` is that of its variable, which may mark it as a secret. `describe` may give the data
    that stands for an object within it, such as a function.
    """
    for size in _SAMPLE_SIZES:
        with suppress(_TooLarge):
            reader = _Reader(size, sys.maxsize if whole else _MOST_ITEMS, describe)
            return _hash(reader.text(value, _secret_name(name)))
    return _hash(_type_name(type(value)))


def attributes_of(value: object) -> dict[str, Any]:
    """What an object holds in its `__dict__` and its slots."""
    found: dict[str, Any] = {}
    for kind in reversed(type(value).__mro__):
        for name, member in list(vars(kind).items()):
            with suppress(AttributeError):  # an empty slot
                if name == "__dict__" and type(member) in (GetSetDescriptorType, Slot):
                    found |= member.__get__(value)
                elif type(member) is Slot and "__slots__" in vars(kind):
                    found[name] = member.__get__(value)
    return found


def is_record(kind: type) -> bool:
    """Whether the attributes of such an object are data."""
    return (
        is_own_class(kind)
        or any("__dataclass_fields__" in vars(base) for base in kind.__mro__)
        or any(_is_from(kind, module, *names) for module, names in _RECORDS.items())
    )


class _TooLarge(Exception):
    pass


class _Reader:
    """Reads at most `size` items of each container, and gives up after `room` items in all."""

    def __init__(self, size: int, room: int, describe: Describe | None) -> None:
        self._size = size
        self._room = room
        self._describe = describe
        self._depth = 0
        self._seen: dict[tuple[int, str], tuple[object, str]] = {}  # holding a value keeps its id

    def text(self, value: Any, secret_name: str = "") -> str:
        kind = type(value)
        if secret_name and kind in (str, bytes) and _is_secret(secret_name, value):
            return "secret"
        if kind in _ATOMS:
            return hex(value) if kind is int else repr(value)  # a huge int has no repr
        key = id(value), secret_name
        if key not in self._seen:
            self._seen[key] = value, "cycle"
            self._seen[key] = value, _hash(f"{_type_name(kind)} {self._inside(value, secret_name)}")
        return self._seen[key][1]

    def _inside(self, value: Any, secret_name: str) -> str:
        self._depth += 1
        try:
            if self._depth > _DEEPEST:
                return ""
            if type(value) in (dict, list, tuple):  # most values are, so this saves time
                return self._content(value, secret_name)
            if self._describe and (described := self._describe(value)) is not None:
                return self.text(described)
            content = self._content(value, secret_name)
            if is_record(type(value)) and not issubclass(type(value), type | Enum):
                content += self._pairs(sorted(attributes_of(value).items()), secret_name)
            return content
        except _TooLarge:
            raise
        except Exception:  # such as another thread's change, or a library's refusal
            return ""
        finally:
            self._depth -= 1

    def _content(self, value: Any, secret_name: str) -> str:
        kind = type(value)
        base: Any
        if issubclass(kind, dict):
            return self._pairs(list(dict.items(value)), secret_name)
        for base in (list, tuple, deque, array):
            if issubclass(kind, base):
                items = value if kind in (list, tuple) else list(base.__iter__(value))
                return self._items(items, secret_name)
        for base in (set, frozenset):
            if issubclass(kind, base):  # which has no order to take an even sample in
                return ",".join(sorted(self.text(v, secret_name) for v in [*base.__iter__(value)]))
        if issubclass(kind, Enum):
            member = attributes_of(value)
            return self._items([member["_name_"], member["_value_"]])
        if issubclass(kind, bytes | bytearray):
            return sha256(value).hexdigest()
        if kind is MappingProxyType:
            return self.text(value.copy(), secret_name)
        if kind in (FunctionType, BuiltinFunctionType):
            return f"{value.__module__}.{value.__qualname__}"
        if issubclass(kind, type):
            return _type_name(value)
        if base := next((base for base in kind.__mro__ if base in _AS_TEXT), None):
            return self.text(_AS_TEXT[base](value), secret_name if base is str else "")
        return "" if is_own_class(kind) else self._table(value)

    def _table(self, value: Any) -> str:
        kind = type(value)
        if _is_from(kind, "numpy.ma", "MaskedArray"):
            return self._items([value.data, value.mask])
        if _is_from(kind, "numpy", "ndarray", "generic"):
            return f"{value.dtype} {value.shape} {self._array(value)}"
        if _is_from(kind, "pandas", "DataFrame"):
            columns = [value.iloc[:, n].array for n in self._sample(range(value.shape[1]))]
            return self._items([value.columns, value.index, *columns])
        if _is_from(kind, "pandas", "Series"):
            return self._items([value.name, value.index, value.array])
        if _is_from(kind, "pandas", "RangeIndex"):
            return self._items([value.name, value.start, value.stop, value.step])
        if _is_from(kind, "pandas", "Index") or _is_from(
            kind, "pandas.api.extensions", "ExtensionArray"
        ):
            step = self._step(len(value), _NUMBERS_PER_ITEM if value.dtype.kind in "biuf" else 1)
            names = list(getattr(value, "names", ()))
            return self._items([names, str(value.dtype), len(value), value[::step].to_numpy()])
        if _is_from(kind, "pandas", "Period", "Interval"):
            return repr(value)
        if _is_from(kind, "polars", "DataFrame"):
            return self._items(value.get_columns())
        if _is_from(kind, "polars", "Series"):
            cells = value.gather_every(self._step(len(value))).to_list()
            return self._items([value.name, str(value.dtype), len(value), cells])
        if _is_from(kind, "pyarrow", "Table", "RecordBatch"):
            return self._items([value.schema.names, *value.columns])
        if _is_from(kind, "pyarrow", "Array", "ChunkedArray"):
            cells = value[:: self._step(len(value))].to_pylist()
            return self._items([str(value.type), len(value), cells])
        return ""

    def _array(self, values: Any) -> str:
        if values.dtype.char in "gG":  # the padding of a long double holds anything
            values = values.astype(complex)
        is_raw = values.dtype.kind in "biufcmM"
        weight = _NUMBERS_PER_ITEM if is_raw else 1
        step = self._step(values.size, weight)
        sample = values.ravel() if step == 1 else values.flat[::step]
        if not is_raw:
            return self._items(sample.tolist())
        self._room -= sample.size // weight
        return sha256(sample.tobytes()).hexdigest()

    def _items(self, items: Sequence[Any], secret_name: str = "") -> str:
        return ",".join(
            [str(len(items)), *(self.text(v, secret_name) for v in self._sample(items))]
        )

    def _pairs(self, pairs: Sequence[tuple[Any, Any]], secret_name: str) -> str:
        texts = [
            self.text(key) + ":" + self.text(item, _secret_name(key) or secret_name)
            for key, item in self._sample(pairs)
        ]
        return ",".join([str(len(pairs)), *texts])

    def _sample(self, items: Sequence[Any]) -> Sequence[Any]:
        sample = items[:: self._step(len(items))]
        self._room -= len(sample)
        return sample

    def _step(self, length: int, weight: int = 1) -> int:
        step = max(1, -(-length // (self._size * weight)))
        if length // (step * weight) > self._room:
            raise _TooLarge
        return step


def _hash(text: str) -> str:
    text = _PASSWORD_IN_URL.sub(r"\1@", masked(text))
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _type_name(kind: type) -> str:
    """Without the module, which for a library's class may differ between its versions."""
    return class_name(kind)[1]


def _is_from(kind: type, module: str, *names: str) -> bool:
    """`issubclass`, without importing a library that the user has not."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(getattr(loaded, name, None) in kind.__mro__ for name in names)


def _secret_name(name: object) -> str:
    """`name` if it is that of a secret, and otherwise empty."""
    return name if type(name) is str and _names_a_secret(name) else ""


@lru_cache(1024)  # the keys of a large dict must not stay in the cache of `is_secret_name`
def _names_a_secret(name: str) -> bool:
    return " " not in name and (name.lower() == "authorization" or is_secret_name.__wrapped__(name))


def _is_secret(name: str, value: str | bytes) -> bool:
    return isinstance(value, bytes) or bool(_PASSWORD_NAME.search(name) or _KEY.fullmatch(value))
