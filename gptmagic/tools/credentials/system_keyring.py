"""The credentials that the user chose to remember. Every function here may block."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from gptmagic.errors import GPTScriptError
from gptmagic.models.serialization import from_json
from gptmagic.tools.credentials.credential import Credential

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

VERSION = 1
_SERVICE = "gptmagic"
# A keyring cannot list its entries, so one more entry does.
_INDEX = ("gptmagic-index", "names")


def is_usable() -> bool:
    with suppress(GPTScriptError), _keyring() as keyring:
        return keyring.priority > 0
    return False


def names() -> list[str]:
    try:
        return from_json(list[str], _read(*_INDEX).get("names"))
    except ValueError:
        return []


def load(name: str) -> Credential | None:
    entry = _read(_SERVICE, name)
    try:
        return from_json(Credential, stored) if (stored := entry.get("credential")) else None
    except ValueError:
        return None


def save(name: str, credential: Credential) -> None:
    _write(*_INDEX, names=sorted({*names(), name}))
    _write(_SERVICE, name, credential=asdict(credential))


def delete(name: str) -> None:
    if _read(_SERVICE, name):
        with _keyring() as keyring:
            keyring.delete_password(_SERVICE, name)
    if name in (known := names()):
        _write(*_INDEX, names=[other for other in known if other != name])


def _read(service: str, name: str) -> dict[str, Any]:
    """An entry's fields. One that is missing, locked or of another version has none."""
    with suppress(GPTScriptError), _keyring() as keyring:
        entry: dict[str, Any] = json.loads(keyring.get_password(service, name) or "{}")
        if entry.get("version") == VERSION:
            return entry
    return {}


def _write(service: str, name: str, **fields: object) -> None:
    with _keyring() as keyring:
        keyring.set_password(service, name, json.dumps({"version": VERSION, **fields}))


@contextmanager
def _keyring() -> Iterator["KeyringBackend"]:
    try:
        import keyring

        yield keyring.get_keyring()
    except Exception as error:  # each backend has errors of its own
        raise GPTScriptError(f"The system keyring failed: {error}") from None
