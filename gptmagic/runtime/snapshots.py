"""Variables as they were at one moment, from which any number of copies can be made.

They are pickled, which is many times faster than `copy.deepcopy`, and are never read by another
process. So code, which a pickle would look up by its name, is simply shared. Only a model's own
functions are copied, for the sake of what their closures and defaults hold.
"""

import io
import pickle
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import WRAPPER_ASSIGNMENTS
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any, Self

from gptmagic.runtime.tables import is_instance


@dataclass
class _Original:
    """Carries a function through a pickle unchanged, so that a copy can be made from it."""

    function: FunctionType


_CODE = (type, FunctionType, BuiltinFunctionType, ModuleType)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))  # which hold no data
_SHARED = (*_CODE, *_LOCKS, _Original)
_FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__", *WRAPPER_ASSIGNMENTS)


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """`shared` are the variables that cannot be copied, such as a connection or a generator."""

    shared: Mapping[str, object] = field(default_factory=dict)
    _chunks: tuple[bytes, ...] = ()
    _buffers: tuple[bytes, ...] = ()
    _references: tuple[object, ...] = ()

    @classmethod
    def of(
        cls,
        variables: Mapping[str, object],
        earlier: "Snapshot | None" = None,
        scope: object = None,
    ) -> Self:
        """What is unchanged since an `earlier` snapshot, such as a column, takes no more memory.

        A function is copied if `scope` is its globals.
        """
        known = (*earlier._chunks, *earlier._buffers) if earlier else ()
        try:
            return cls({}, *_Writer(known, scope).parts(dict(variables)))
        except Exception:  # whatever a value's own methods raise
            shared = {n: value for n, value in variables.items() if not _can_copy(value, scope)}
            rest = {name: value for name, value in variables.items() if name not in shared}
            return cls(shared, *_Writer(known, scope).parts(rest))

    def restore(self, edit: Callable[[bytes], bytes] = bytes) -> dict[str, Any]:
        """New copies of the variables. Those that were one object still are."""
        if not self._chunks:
            return dict(self.shared)
        buffers = map(bytearray, self._buffers)
        reader = _Reader(io.BytesIO(edit(b"".join(self._chunks))), buffers=buffers)
        reader.references = self._references
        return {**reader.load(), **self.shared}


class _Writer(pickle.Pickler):
    def __init__(self, known: Iterable[bytes], scope: object) -> None:
        self._scope = scope
        self._known = {part: part for part in known}
        self._chunks: list[bytes] = []
        self._buffers: list[bytes] = []
        self._references: list[object] = []
        super().__init__(self, protocol=5, buffer_callback=self._take_buffer)

    def parts(self, value: object) -> tuple[tuple[bytes, ...], tuple[bytes, ...], tuple[Any, ...]]:
        self.dump(value)
        return tuple(self._chunks), tuple(self._buffers), tuple(self._references)

    def write(self, chunk: bytes) -> None:
        self._chunks.append(self._known.get(data := bytes(chunk), data))

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, FunctionType) and value.__globals__ is self._scope:
            state = {name: getattr(value, name) for name in _FUNCTION_STATE}
            return _function, (_Original(value), value.__closure__), (None, state)
        if isinstance(value, CellType):
            return CellType, (), (None, _contents(value))
        # A copy of a figure would be one more figure for pyplot to show.
        is_shared = isinstance(value, _SHARED) or is_instance(value, "matplotlib.artist", "Artist")
        if not is_shared or value is _reference or _is_pickles_own(value):
            return NotImplemented
        self._references.append(value)
        return _reference, (len(self._references) - 1,)

    def _take_buffer(self, buffer: pickle.PickleBuffer) -> None:
        self._buffers.append(self._known.get(data := bytes(buffer.raw()), data))


class _Reader(pickle.Unpickler):
    references: tuple[object, ...] = ()

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _reference.__name__):
            return self.references.__getitem__
        return super().find_class(module, name)


def _function(like: _Original, closure: tuple[CellType, ...] | None) -> FunctionType:
    code, scope = like.function.__code__, like.function.__globals__
    return FunctionType(code, scope, closure=closure)


def _contents(cell: CellType) -> dict[str, object]:
    try:
        return {"cell_contents": cell.cell_contents}
    except ValueError:  # the variable has no value yet
        return {}


def _reference(position: int) -> object:
    """Stands in a pickle for a shared value, until `_Reader` puts the value back."""
    raise NotImplementedError


def _is_pickles_own(value: object) -> bool:
    return getattr(value, "__module__", None) == "copyreg"


def _can_copy(value: object, scope: object) -> bool:
    try:
        _Writer((), scope).parts(value)
    except Exception:
        return False
    return True
