"""A folder of stored replies, with one readable JSON file for each request.

A file's name is `REQUEST-MODEL.json`, two digests. The first leaves the model out, so a recording
can be found by someone who has another model, or none. A file holds only what its request adds to
the one before it in the conversation. A reply needs no other file to be played.
"""

import hashlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gptmagic.models.messages import Json, Message, Reply, Request
from gptmagic.models.protocols.chat import canonical, canonical_message
from gptmagic.models.serialization import from_json, to_json
from gptmagic.runtime.files import replacing
from gptmagic.runtime.masking import Secrets, map_texts

VERSION = 2
ENTRY_PATTERN = f"{'[0-9a-f]' * 20}-{'[0-9a-f]' * 8}.json"
_DAMAGE = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


@dataclass(frozen=True, eq=False)
class Entry:
    """A `request`, the fields that were `adapted` before it was sent, and the `reply`."""

    path: Path
    request: Json
    adapted: Json
    reply: Reply
    version: int = VERSION

    @property
    def sent(self) -> Json:
        return {k: v for k, v in (self.request | self.adapted).items() if v is not None}

    @property
    def continued(self) -> Json:
        """The request with the reply added, which is where the next one starts."""
        answer = canonical_message(self.reply.as_message())
        return {**self.request, "messages": [*self.request["messages"], answer]}


@dataclass
class _Memo:
    """What is remembered of a message, so that later rounds neither hash nor store it again."""

    encoded: bytes
    before: bytes = b""  # the digest of the messages that it last followed
    hash: Any = None  # the state of the hash after those and this one
    entry: Entry | None = None  # of the request that ended with it


@dataclass(frozen=True)
class Places:
    """This machine's `paths`, longest first, each with the name under which it is stored."""

    paths: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, named: Mapping[str, Path]) -> "Places":
        paths = ((f"<gptmagic:{name}>", str(path)) for name, path in named.items() if path.name)
        return cls(tuple(sorted(paths, key=lambda place: -len(place[1]))))

    def __call__(self, message: Message) -> _Memo:
        """For `Message.derived`, which shares the result among all runs with equal places."""
        return _Memo(json.dumps(map_texts(message.derived(canonical_message), self.name)).encode())

    def name(self, text: str) -> str:
        for name, path in self.paths:
            if path in text:
                text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-])", name, text)
        return text

    def restore(self, text: str) -> str:
        for name, path in self.paths:
            text = text.replace(name, path)
        return text


class Key:
    """What identifies a request. Equal requests get replies of their own by their `sample`."""

    def __init__(self, request: Request, places: Places, sample: int = 0) -> None:
        self.request, self.places, self.sample = request, places, sample

    @cached_property
    def body(self) -> Json:
        return canonical(self.request)

    @cached_property
    def memos(self) -> list[_Memo]:
        return [message.derived(self.places) for message in self.request.messages]

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the body's JSON, as in version 1, but with each message hashed once."""
        hash = hashlib.sha256(b'{"messages": [')
        for position, memo in enumerate(self.memos):
            if memo.before != (before := hash.digest()):
                memo.before, memo.hash = before, hash.copy()
                memo.hash.update(b", " + memo.encoded if position else memo.encoded)
            hash = memo.hash
        settings = {name: value for name, value in self.body.items() if name != "messages"}
        end = f"], {json.dumps(map_texts(settings, self.places.name))[1:]}{self.sample or ''}"
        hash = hash.copy()
        hash.update(end.encode())
        return hash.hexdigest()[:20]

    @cached_property
    def previous(self) -> "Key | None":
        """The request that the conversation's latest reply answered, as far as this one tells."""
        messages = self.request.messages
        for count in range(len(messages) - 1, 0, -1):
            if messages[count].role == "assistant":
                earlier = replace(self.request, messages=messages[:count])
                return Key(earlier, self.places, self.sample)
        return None

    def remember(self, entry: Entry) -> Entry:
        if self.memos:
            self.memos[-1].entry = entry
        return entry

    @property
    def remembered(self) -> Entry | None:
        """The entry that was last played or stored for the request before this one."""
        previous = self.previous
        return previous.request.messages[-1].derived(self.places).entry if previous else None


class Cache:
    """The entries in `folder`. With a `limit` in bytes, the oldest go when it is passed."""

    def __init__(self, folder: Path, places: Places, limit: int | None = None) -> None:
        self.folder = folder
        self._places = places
        self._limit = limit

    def path(self, key: Key, model_id: str) -> Path:
        return self.folder / f"{key.digest}-{short_digest(model_id, 8)}.json"

    def get(self, key: Key, model_id: str) -> Entry | None:
        return self._read(self.path(key, model_id), key)

    def from_any_model(self, key: Key) -> list[Entry]:
        paths = sorted(self.folder.glob(f"{key.digest}-*.json"))
        return [entry for path in paths if (entry := self._read(path, key))]

    def entries(self) -> Iterator[Entry]:
        """All entries whose whole request can be read."""
        known: dict[Path, Entry] = {}
        for path in sorted(self.folder.glob(ENTRY_PATTERN)):
            with suppress(*_DAMAGE):
                yield self._rebuild(path, known)

    def put(self, key: Key, model_id: str, sent: Json, reply: Reply, secrets: Secrets) -> None:
        """Store the exchange, unless it holds a secret. Raises `OSError`."""
        path, body = self.path(key, model_id), key.body
        # None marks a field that was left out.
        adapted = {name: sent.get(name) for name in body | sent if sent.get(name) != body.get(name)}
        earlier = key.remembered or (key.previous and self.get(key.previous, model_id))
        if earlier and not (earlier.path.parent == self.folder and earlier.path.exists()):
            earlier = None
        changes = _abridge(adapted, earlier.adapted) if earlier else adapted
        names = {text: name for name, text in _quotable(body).items()}
        stored = {
            "version": VERSION,
            **({"sample": key.sample} if key.sample else {}),
            **({"after": earlier.path.stem} if earlier else {}),
            "request": _abridge(body, earlier.continued) if earlier else body,
            "adapted": map_texts(changes, lambda text: names.get(text, text)),
            "reply": to_json(reply),
        }
        if secrets.found_in(json.dumps(stored)):
            return
        text = json.dumps(map_texts(stored, self._places.name), indent=1, ensure_ascii=False)
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_text(f"{text}\n", "utf-8", errors="backslashreplace", newline="\n")
        key.remember(Entry(path, body, adapted, reply))
        # Listing a large folder is slow. With the digest as a die, it is done about once for each
        # fiftieth of the limit that is written, by however many processes.
        if self._limit and int(key.digest, 16) % (self._limit // 50 + 1) < len(text):
            shrink(self.folder, self._limit * 9 // 10)

    def _read(self, path: Path, key: Key) -> Entry | None:
        try:
            stored = self._load(path)
            reply = replace(from_json(Reply, stored["reply"]), cached=True)
        except _DAMAGE:
            return None
        adapted: Json = {}  # without the earlier files, the trace shows the request unadapted
        with suppress(*_DAMAGE):
            known = {earlier.path: earlier} if (earlier := key.remembered) else {}
            adapted = self._rebuild(path, known, stored).adapted
        return Entry(path, key.body, adapted, reply, stored["version"])

    def _rebuild(self, path: Path, known: dict[Path, Entry], stored: Json | None = None) -> Entry:
        """The whole entry at `path`. It and those before it are added to `known`."""
        chain = {path: stored or self._load(path)}
        while (after := chain[path].get("after")) and path.with_stem(after) not in known:
            if (path := path.with_stem(after)) in chain:
                raise ValueError("the entries follow each other in a circle")
            chain[path] = self._load(path)
        earlier = known[path.with_stem(after)] if after else None
        for path, stored in reversed(chain.items()):
            request, adapted = dict(stored["request"]), dict(stored["adapted"])
            if earlier:
                request = _expand(request, earlier.continued)
            texts = _quotable(request)
            adapted = map_texts(adapted, lambda text: texts.get(text, text))  # noqa: B023
            if earlier:
                adapted = _expand(adapted, earlier.adapted)
            reply = from_json(Reply, stored["reply"])
            earlier = known[path] = Entry(path, request, adapted, reply, stored["version"])
        return known[path]

    def _load(self, path: Path) -> Json:
        stored: Json = map_texts(json.loads(path.read_bytes()), self._places.restore)
        if stored["version"] not in {1, VERSION} or "model" not in stored["reply"]:
            raise ValueError("not an entry that this version reads")
        return stored


def _quotable(request: Json) -> dict[str, str]:
    """The longer texts of `request`, by the names that stand for them in its adapted form."""
    texts = enumerate(message["content"] for message in request["messages"])
    return {f"<gptmagic:message {n}>": t for n, t in texts if isinstance(t, str) and len(t) > 40}


def _abridge(body: Json, earlier: Json) -> Json:
    """`body` with `{"same": N}` for each N list items in a row that are as in `earlier`."""

    def abridged(items: list[Any], old: list[Any]) -> Iterator[Any]:
        pairs = zip(items, itertools.chain(old, itertools.repeat(object())), strict=False)
        for is_same, group in itertools.groupby(pairs, lambda p: p[0] is p[1] or p[0] == p[1]):
            run = [item for item, _ in group]
            yield from [{"same": len(run)}] if is_same else run

    return body | {
        name: list(abridged(body[name], earlier[name])) for name in _lists(body, earlier)
    }


def _expand(body: Json, earlier: Json) -> Json:
    expanded: Json = {name: [] for name in _lists(body, earlier)}
    for name, items in expanded.items():
        for item in body[name]:
            if isinstance(item, dict) and item.keys() == {"same"}:
                items += earlier[name][len(items) : len(items) + item["same"]]
            else:
                items.append(item)
    return body | expanded


def _lists(body: Json, earlier: Json) -> list[str]:
    return [n for n in body if isinstance(body[n], list) and isinstance(earlier.get(n), list)]


def sizes(folder: Path) -> dict[Path, int]:
    """The bytes of each entry in `folder`, newest first."""
    found = {}
    for path in folder.glob(ENTRY_PATTERN):
        with suppress(OSError):  # another process has just removed it
            found[path] = path.stat()
    return {p: found[p].st_size for p in sorted(found, key=lambda p: -found[p].st_mtime_ns)}


def shrink(folder: Path, size: int) -> None:
    """Remove the oldest entries, until the rest take at most `size` bytes."""
    entries = sizes(folder)
    for path, total in zip(entries, itertools.accumulate(entries.values()), strict=True):
        if total > size or not size:
            path.unlink(missing_ok=True)


def entries_by_request(folder: Path) -> dict[str, list[Path]]:
    """The entries' files, under the digest of their request."""
    files = defaultdict(list)
    for path in sorted(folder.glob(ENTRY_PATTERN)):
        files[path.name.partition("-")[0]].append(path)
    return dict(files)


def short_digest(text: str, length: int = 20) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]
