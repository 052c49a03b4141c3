"""Replaces attributes for as long as anyone needs that."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from gptmagic.runtime.forking import reset_in_forked_child

# An object, the name of its attribute, and what makes a stand-in for the attribute's value.
_Place = tuple[object, str, Callable[[Any], Any]]


class Patch:
    """Attributes that are replaced while anyone needs them, and then put back.

    A stand-in has the original as `__wrapped__`. If another library has wrapped or replaced the
    stand-in since, that library's value stays.
    """

    def __init__(self, places: Callable[[], Iterable[_Place]]) -> None:
        self._places = places
        self._holders: set[object] = set()  # an interrupt could leave a count wrong for good
        self._latest: dict[str, Any] = {}  # by name; reusing a stand-in is faster than wrapping
        self._lock = threading.Lock()
        reset_in_forked_child(self, Patch._forget_holders)

    @contextmanager
    def applied(self) -> Iterator[None]:
        holder = object()
        try:
            with self._lock:
                self._holders.add(holder)
                self._replace()
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                if not self._holders:
                    self._put_back()

    def _forget_holders(self) -> None:
        self._lock = threading.Lock()
        self._holders.clear()
        self._put_back()

    def _replace(self) -> None:
        for owner, name, wrap in self._places():
            value = getattr(owner, name, None)
            if value is None or _is_stand_in(value):
                continue
            latest = self._latest.get(name)
            stand_in = latest if latest is not None and latest.__wrapped__ is value else wrap(value)
            if stand_in is not value:
                self._latest[name] = stand_in
                setattr(owner, name, stand_in)

    def _put_back(self) -> None:
        for owner, name, _ in self._places():
            value: Any = getattr(owner, name, None)
            if _is_stand_in(value):
                setattr(owner, name, value.__wrapped__)


def _is_stand_in(value: object) -> bool:
    """Whether this package made it. Wrappers may copy the attributes and `__class__` of ours."""
    if type(value) is FunctionType:
        return value.__globals__.get("__package__") == __package__
    return type(value).__module__.startswith(f"{__package__}.")
