"""Holds each attachment in memory once, however many inputs, events and messages have it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from gptmagic.runtime.attachments import URL

C = TypeVar("C", bound=type)


@dataclass(frozen=True)
class _Url:
    """A URL with no name, as a message has it. A plain string cannot be weakly referenced."""

    text: str


_urls = WeakValueDictionary[int, _Url]()


def interned(url: str) -> str:
    """`url`, as the very object that an interned field holds, if one does."""
    return _intern(url).text


def interning(*names: str) -> Callable[[C], C]:
    """Have these fields of a dataclass share the attachments in their text. They read as before."""

    def decorate(kind: C) -> C:
        for name in names:
            setattr(kind, name, _InternedField(name, vars(kind).get(name)))
        return kind

    return decorate


def _intern(url: str) -> _Url:
    found = _urls.setdefault(hash(url), new := _Url(url))
    return found if found == new else new


class _Pieces:
    """A text, cut at the data of each attachment."""

    def __init__(self, text: str) -> None:
        self._pieces: list[tuple[str, _Url]] = []
        end = 0
        for found in URL.finditer(text):
            url = _intern(f"data:{found['type']};base64,{found['data']}")
            self._pieces.append((text[end : found.start("data")], url))
            end = found.end()
        self._rest = text[end:]

    def __str__(self) -> str:
        pieces = (before + url.text.partition(",")[2] for before, url in self._pieces)
        return "".join([*pieces, self._rest])


class _InternedField:
    """A descriptor that stores in the `slot` which it replaces, or else in the instance's dict."""

    def __init__(self, name: str, slot: Any) -> None:
        self._name = name
        self._slot = slot if hasattr(slot, "__set__") else None

    def __get__(self, owner: object, kind: type | None = None) -> object:
        if owner is None:
            return self
        value = self._slot.__get__(owner) if self._slot else vars(owner)[self._name]
        return str(value) if type(value) is _Pieces else value

    def __set__(self, owner: object, value: object) -> None:
        if type(value) is str and ";base64," in value:
            value = _Pieces(value)
        if self._slot:
            self._slot.__set__(owner, value)
        else:
            vars(owner)[self._name] = value
