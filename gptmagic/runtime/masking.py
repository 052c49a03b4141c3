"""Keeps passwords, credentials and API keys out of everything that is shown or stored."""

import html
import json
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote

MASK = "••••••"
# The metadata of a dataclass field that `hide` leaves alone, such as an identifier.
VERBATIM = {"verbatim": True}
_SHORTEST = 4
# A variable with a shorter value holds a switch, or a stand-in such as "ollama".
_SHORTEST_KEY = 8
_SHORTEST_PASSWORD = 6
_SHORTEST_PIECE = 16  # many keys share a shorter start, such as sk-ant-api03-
_DEEPEST_JSON = 3  # a request that holds a filter's input, which holds a tool's arguments
_LARGEST_DOTENV = 100_000
_WITHOUT_TEXT = (int, float, bool, type(None))
T = TypeVar("T")
E = TypeVar("E", bound=Exception)

_SECRET_WORD = re.compile(
    r"(API|ACCESS|SECRET|PRIVATE|LICENSE|MASTER|APP)?KEYS?|PASS|PAT|CREDENTIALS?"
    r"|[A-Z]*(APIKEY|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE)"
)
# A name with one of these endings tells of a secret, and holds none.
_HARMLESS_ENDING = re.compile(
    r"_(FILE|PATH|DIR|NAME|URL|URI|ENDPOINT|TYPE|BUDGET|LIMIT|BACKEND|COLUMNS?|FIELDS?|ENCODING)$"
)
# With such a name and such a value, a variable names a column or an object.
_FIELD_KEY = re.compile(
    r"(^|_)(SORT|ORDER|GROUP|JOIN|MERGE|PRIMARY|FOREIGN|UNIQUE|PARTITION|SHARD|RANGE|INDEX|LOOKUP"
    r"|CACHE|ROUTING|ROW|ID|DATE|TIME|COLUMN|FIELD|LABEL|TARGET|PROJECT|OBJECT|S3)_?KEYS?$"
)
_CAMEL_CASE = r"[a-z]{1,15}([A-Z][a-z]{1,14})+"
_WORD = rf"({_CAMEL_CASE}|[a-z]{{1,15}}|[A-Z]{{1,15}}|[a-z]?\d{{1,4}})"
_FIELD_NAMES = re.compile(rf"{_WORD}([-_.,:/ ]+{_WORD})*")
_DOTENV_NAMES = (".env", ".env.local")
_DOTENV_SAMPLES = {".example", ".sample", ".template"}  # such a file holds no secret
_IN_A_PATH = r"""[^\s\0"'<>=;|&(]"""
# Trying only at the start of a word keeps the search linear.
_DOTENV_PATH = re.compile(rf"(?<!{_IN_A_PATH}){_IN_A_PATH}*\.env\b[\w.-]*")
_PASSWORD_IN_URL = re.compile(rf"://[^/:@\s]*:([^/\s]{{{_SHORTEST_PASSWORD},}})@")
_TOKEN_IN_URL = re.compile(rf"://([^/:@\s]{{{_SHORTEST_PIECE},}}):?@")
_QUERY_FIELD = re.compile(r"[?&]([\w-]+)=([^&#\s]+)")
_ASSIGNMENT = re.compile(r"""^\s*(?:export\s+)?(\w+)[ \t]*=[ \t]*("[^"]*"|'[^']*'|\S+)""", re.M)

_lock = threading.Lock()
_of_all_clients: "weakref.WeakSet[Secrets]" = weakref.WeakSet()


class Secrets:
    """The secret values that a client has seen."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        with _lock:
            _of_all_clients.add(self)

    def add(self, secret: str) -> None:
        """Remember `secret`, as it reads in plain text, a `repr`, HTML, a URL and JSON."""
        secret = secret.strip()
        if not secret or secret in self._masks:
            return
        # Masking every "a" would wreck all text, so a tiny secret counts only in quotes.
        plain, mask = (secret, MASK) if len(secret) >= _SHORTEST else (f'"{secret}"', f'"{MASK}"')
        forms = {plain, repr(f'{plain}"')[1:-2]}  # beside a ", a repr escapes each '
        if len(secret) >= _SHORTEST:
            forms.update(_encoded(secret))
        masks = dict.fromkeys(forms, mask)
        for _ in range(_DEEPEST_JSON):
            forms = {_escape(form, ascii_only) for form in forms for ascii_only in (False, True)}
            mask = _escape(mask, ascii_only=False)
            masks |= dict.fromkeys(forms, mask)
        with _lock:
            masks = self._masks | masks
            self._masks = dict(sorted(masks.items(), key=lambda item: -len(item[0])))

    @property
    def count(self) -> int:
        """A number that grows with each new secret."""
        return len(self._masks)

    def include(self, other: "Secrets") -> None:
        for secret in other._masks.keys() - self._masks.keys():
            self.add(secret)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Remember the values that are named like a secret, and the secrets in URLs."""
        for name in variables:
            if is_secret_name(name):
                value = variables.get(name, "").strip()
                shortest = _SHORTEST_PASSWORD if "PASS" in name.upper() else _SHORTEST_KEY
                is_a_field = _FIELD_KEY.search(name.upper()) and _FIELD_NAMES.fullmatch(value)
                if len(value) >= shortest and not (is_a_field or _is_path(value)):
                    self.add(value)
            elif "://" in (url := variables.get(name, "")):
                for password in (*_PASSWORD_IN_URL.findall(url), *_TOKEN_IN_URL.findall(url)):
                    self.add(password)
                    self.add(unquote(password))
                self.add_variables(dict(_QUERY_FIELD.findall(url)))

    def add_dotenv(self, text: str) -> None:
        """Remember the secrets among the variables that the text of a `.env` file sets."""
        for name, value in _ASSIGNMENT.findall(text):
            self.add_variables({name: value.strip("\"'")})

    def add_dotenv_files(self, folder: Path, code: str = "") -> None:
        """Add the secrets of `.env` files in `folder`, above `folder`, or named in `code`."""
        paths = [place / name for place in (folder, *folder.parents) for name in _DOTENV_NAMES]
        if code:
            named = _DOTENV_PATH.findall(code) if ".env" in code else []
            paths += [*folder.glob(".env*"), *(folder / os.path.expanduser(n) for n in named)]  # noqa: PTH111
        for path in paths:
            with suppress(OSError, ValueError):
                if (
                    path.suffix not in _DOTENV_SAMPLES
                    and path.is_file()
                    and path.stat().st_size <= _LARGEST_DOTENV
                ):
                    self.add_dotenv(path.read_text("utf-8-sig", errors="replace"))

    def add_fields(self, value: object, name: str = "") -> None:
        """Remember the texts in JSON data that are named like a secret, at any depth."""
        match value:
            case str():
                self.add_variables({"TOKEN" if name.lower() == "authorization" else name: value})
            case Mapping():
                for key, item in value.items():
                    self.add_fields(item, str(key))
            case list() | tuple():
                for item in value:
                    self.add_fields(item, name)

    def found_in(self, text: str) -> bool:
        return self._hide_text(text) != text

    def hide(self, value: T) -> T:
        """`value` with the secrets in all of its texts masked."""
        return map_texts(value, self._hide_text) if self._masks else value

    def hide_in_error(self, error: E) -> E:
        # Its context is not masked, and a task group's error there makes IPython print it all.
        error.__context__ = None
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
        if self._masks and ("..." in text or "…" in text or r"\u2026" in text):
            for secret in self._masks:
                text = _hide_pieces(secret, text)
        return text


@cache
def is_secret_name(name: str) -> bool:
    """Whether a variable is named as `STRIPE_KEY`, `GITHUB_TOKEN_RO` or `PGPASSWORD` is."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()
    words = re.findall(r"[A-Z]+", name)
    is_named_so = any(map(_SECRET_WORD.fullmatch, words)) or name.endswith("_PWD")
    return is_named_so and not _HARMLESS_ENDING.search(name)


# Half a secret would not be recognised, so text is cut only through the next three functions.
# They go by the secrets of every client, so that code which cuts need not know whose text it is.
def start_of(text: str, length: int) -> str:
    """The first `length` characters, or fewer if that would cut through a secret."""
    while span := _secret_across(text, length):
        length = span.start
    return text[:length]


def end_of(text: str, length: int) -> str:
    """The last `length` characters, or fewer if that would cut through a secret."""
    cut = max(len(text) - length, 0)
    while span := _secret_across(text, cut):
        cut = span.stop
    return text[cut:]


def masked(text: str) -> str:
    """`text` with its secrets masked, after which it is safe to cut or reshape in any way."""
    for secrets in _all_secrets():
        text = secrets.hide(text)
    return text


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested containers and dataclasses, with `change` applied to each string."""
    kind: type = type(value)
    if kind in _WITHOUT_TEXT:
        return value
    if isinstance(value, str):
        return change(value) if value and (kind is str or not isinstance(value, Enum)) else value
    if names := _maskable_fields(kind):
        changed = {}
        for name in names:
            old = getattr(value, name)
            is_blank = old is None or (type(old) in (str, tuple, dict) and not old)  # as most are
            if not is_blank and (new := map_texts(old, change)) is not old and new != old:
                changed[name] = new
        return replace(value, **changed) if changed else value
    if isinstance(value, list | tuple):
        return kind(map_texts(item, change) for item in value)
    if isinstance(value, Mapping):
        return {key: map_texts(item, change) for key, item in value.items()}
    return value


@cache
def _maskable_fields(kind: type) -> list[str]:
    known = fields(kind) if is_dataclass(kind) else ()
    return [f.name for f in known if f.metadata != VERBATIM and f.type not in _WITHOUT_TEXT]


def _is_path(value: str) -> bool:
    """Whether `value` is where a key is kept, as that of GOOGLE_APPLICATION_CREDENTIALS is."""
    return Path(value).is_absolute() and os.access(value, os.F_OK)


def _all_secrets() -> list[Secrets]:
    with _lock:
        return list(_of_all_clients)


def _secret_across(text: str, cut: int) -> range | None:
    for secret in (secret for secrets in _all_secrets() for secret in secrets._masks):
        start = text.find(secret, max(cut - len(secret) + 1, 0), cut + len(secret) - 1)
        if start >= 0:
            return range(start, start + len(secret))
    return None


def _hide_pieces(secret: str, text: str) -> str:
    """Mask the start or end of `secret` beside an ellipsis, as pandas and pydantic leave them."""
    first, last = secret[:_SHORTEST_PIECE], secret[-_SHORTEST_PIECE:]
    if not (first in text or last in text):
        return text
    more = rf"\S{{0,{len(secret)}}}?"
    start = rf"{re.escape(first)}{more}(?=\.\.\.|…|\\u2026)"
    end = rf"(?:(?<=\.\.\.)|(?<=…)){more}{re.escape(last)}"
    return re.sub(f"{start}|{end}", lambda piece: MASK if piece[0] in secret else piece[0], text)


def _encoded(secret: str) -> Iterator[str]:
    """`secret` as the html module, pandas and Jinja escape it, and as a URL holds it."""
    tags_escaped = html.escape(secret, quote=False)
    yield from (html.escape(secret), tags_escaped, tags_escaped.replace("  ", "&nbsp;&nbsp;"))
    yield tags_escaped.replace('"', "&#34;").replace("'", "&#39;")
    data = secret.encode(errors="replace")
    yield from (quote(data), quote(data, safe=""), quote_plus(data))


def _escape(text: str, ascii_only: bool) -> str:
    return json.dumps(text, ensure_ascii=ascii_only)[1:-1]
