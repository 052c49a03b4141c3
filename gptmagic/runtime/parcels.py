"""Variables on their way to a confined process, or from one such process to the next.

A parcel is a pickle. One that a confined process made can run any code as it is opened, so
`unpack` is for confined processes alone, and to everyone else a parcel is opaque bytes.
"""

import base64
import hashlib
import io
import pickle
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

_CHUNK = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class _Part:
    digest: str
    data: bytes


# The steps of a run and the rows of a batch mostly hold the same data, which is kept once.
_parts = weakref.WeakValueDictionary[str, _Part]()


def _part(data: bytes) -> _Part:
    digest = hashlib.sha256(data).hexdigest()
    return _parts.setdefault(digest, _Part(digest, data))


@dataclass(frozen=True, eq=False, repr=False)
class Parcel:
    chunks: tuple[_Part, ...]
    buffers: tuple[_Part, ...]

    def edited(self, edit: Callable[[bytes], bytes]) -> "Parcel":
        """With an `edit` made to the pickle's bytes, which does not open it."""
        old = b"".join(part.data for part in self.chunks)
        return self if (new := edit(old)) == old else Parcel((_part(new),), self.buffers)


class Courier:
    """Turns parcels into JSON data and back, at one end of a pipe.

    What the last parcel held is not sent again, in either direction.
    """

    def __init__(self) -> None:
        self._known: dict[str, _Part] = {}

    def encode(self, parcel: Parcel) -> dict[str, list[str]]:
        old, self._known = self._known, _by_digest((*parcel.chunks, *parcel.buffers))
        new = (part.data for digest, part in self._known.items() if digest not in old)
        return {
            "new": [base64.b64encode(data).decode() for data in new],
            "chunks": [part.digest for part in parcel.chunks],
            "buffers": [part.digest for part in parcel.buffers],
        }

    def decode(self, data: Mapping[str, list[str]]) -> Parcel:
        """Data that `encode` did not make raises `KeyError` or `ValueError`."""
        known = self._known | _by_digest(_part(base64.b64decode(text)) for text in data["new"])
        chunks, buffers = (tuple(known[d] for d in data[key]) for key in ("chunks", "buffers"))
        self._known = _by_digest((*chunks, *buffers))
        return Parcel(chunks, buffers)


class UnpackError(Exception):
    """A variable that failed to unpack. Earlier variables are `opened`, and the rest `lost`."""

    def __init__(self, cause: Exception, opened: dict[str, Any], lost: list[str]) -> None:
        super().__init__(f"{lost[0]} ({type(cause).__name__}: {cause})")
        self.opened = opened
        self.lost = lost


def pack(
    variables: Mapping[str, object], scope: object = None
) -> tuple[Parcel, dict[str, Exception]]:
    """A parcel, and why each variable that it leaves out cannot be copied.

    Functions whose globals are `scope` get those of `__main__` where the parcel is opened.
    """
    refused: dict[str, Exception] = {}
    while True:  # a failure spoils the pickler's memo, so the rest start afresh
        stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
        pickler = _pickler(stream, buffers, scope)
        try:
            pickler.dump(names := [name for name in variables if name not in refused])
            for name in names:
                pickler.dump(variables[name])
        except Exception as error:  # whatever a value's own methods raise
            refused[name] = error
            continue
        stream.seek(0)
        chunks = tuple(map(_part, iter(lambda: stream.read(_CHUNK), b"")))  # noqa: B023
        return Parcel(chunks, tuple(_part(bytes(each.raw())) for each in buffers)), refused


def unpack(parcel: Parcel) -> dict[str, Any]:
    """Only in a confined process. Variables that were one object still are."""
    stream = io.BytesIO(b"".join(part.data for part in parcel.chunks))
    reader = pickle.Unpickler(stream, buffers=(bytearray(part.data) for part in parcel.buffers))
    variables: dict[str, Any] = {}
    for position, name in enumerate(names := reader.load()):
        try:
            variables[name] = reader.load()
        except Exception as error:  # the later ones may refer to what this one held
            raise UnpackError(error, variables, names[position:]) from None
    return variables


def _pickler(stream: io.BytesIO, buffers: list[pickle.PickleBuffer], scope: object) -> Any:
    import cloudpickle  # an extra

    pickler = cloudpickle.Pickler(stream, protocol=5, buffer_callback=buffers.append)
    pickler.globals_ref[id(scope)] = _MainScope()
    return pickler


class _MainScope:
    def __reduce__(self) -> tuple[object, tuple[()]]:
        return _main_scope, ()


def _main_scope() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _by_digest(parts: Iterable[_Part]) -> dict[str, _Part]:
    return {part.digest: part for part in parts}
