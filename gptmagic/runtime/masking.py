"""Keeps passwords, credentials and API keys out of everything that is shown or stored."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import cache
from typing import Any, TypeVar

MASK = "••••••"
# The metadata of a dataclass field that `hide` leaves alone, such as an identifier.
VERBATIM = {"verbatim": True}
_SHORTEST = 4
_DEEPEST_JSON = 3  # a request that holds a filter's input, which holds a tool's arguments
T = TypeVar("T")
E = TypeVar("E", bound=Exception)


class Secrets:
    """The secret values that a client has seen."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}

    def add(self, secret: str) -> None:
        """Remember `secret`, as it reads in plain text, in a `repr` and inside JSON."""
        secret = secret.strip()
        if not secret or secret in self._masks:
            return
        # Masking every "a" would wreck all text, so a tiny secret counts only in quotes.
        plain, mask = (secret, MASK) if len(secret) >= _SHORTEST else (f'"{secret}"', f'"{MASK}"')
        forms = {plain, repr(f'{plain}"')[1:-2]}  # beside a ", a repr escapes each '
        masks = self._masks | dict.fromkeys(forms, mask)
        for _ in range(_DEEPEST_JSON):
            forms = {_escape(form, ascii_only) for form in forms for ascii_only in (False, True)}
            mask = _escape(mask, ascii_only=False)
            masks |= dict.fromkeys(forms, mask)
        self._masks = dict(sorted(masks.items(), key=lambda item: -len(item[0])))

    def found_in(self, text: str) -> bool:
        return any(secret in text for secret in self._masks)

    def hide(self, value: T) -> T:
        """`value` with the secrets in all of its texts masked."""
        return map_texts(value, self._hide_text) if self._masks else value

    def hide_in_error(self, error: E) -> E:
        error.args = self.hide(error.args)
        vars(error).update(self.hide(vars(error)))
        return error

    def split_safe(self, text: str) -> tuple[str, str]:
        """Split streamed text into what can be shown now and an end that may begin a secret."""
        text = self._hide_text(text)
        cut = len(text)
        for secret in self._masks:
            tail = max(len(text) - len(secret) + 1, 0)
            starts = (m.start() + tail for m in re.finditer(re.escape(secret[0]), text[tail:]))
            cut = min(cut, next((at for at in starts if secret.startswith(text[at:])), cut))
        return text[:cut], text[cut:]

    def _hide_text(self, text: str) -> str:
        for secret, mask in self._masks.items():
            text = text.replace(secret, mask)
        return text


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested containers and dataclasses, with `change` applied to each string."""
    if isinstance(value, str) and not isinstance(value, Enum):
        return change(value)
    kind: type = type(value)
    if names := _maskable_fields(kind):
        old = {name: getattr(value, name) for name in names}
        new = map_texts(old, change)
        return value if new == old else replace(value, **new)
    if isinstance(value, list | tuple):
        return kind(map_texts(item, change) for item in value)
    if isinstance(value, Mapping):
        return {key: map_texts(item, change) for key, item in value.items()}
    return value


@cache
def _maskable_fields(kind: type) -> list[str]:
    return [f.name for f in fields(kind) if f.metadata != VERBATIM] if is_dataclass(kind) else []


def _escape(text: str, ascii_only: bool) -> str:
    return json.dumps(text, ensure_ascii=ascii_only)[1:-1]
