"""A folder of stored replies, with one readable JSON file for each request.

A file's name is `REQUEST-MODEL.json`, two digests. The first leaves the model out, so a recording
can be found by someone who has another model, or none. A file holds only what its request adds to
the one before it in the conversation, and only the digest of an image or a document. A reply needs
no other file to be played.
"""

import hashlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Final, Literal

from gptmagic.models.messages import File, Image, Json, Message, Reply, Request
from gptmagic.models.protocols.chat import canonical, canonical_message
from gptmagic.models.serialization import from_json, to_json
from gptmagic.runtime.files import replacing
from gptmagic.runtime.masking import Secrets, map_texts

VERSION: Final = 2
ENTRY_PATTERN = f"{'[0-9a-f]' * 20}-{'[0-9a-f]' * 8}.json"
_SHORTEST_QUOTED = 40
_DAMAGE = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


@dataclass(frozen=True)
class _StoredEntry:
    """An entry's file. With `after`, its lists are abridged against the entry of that name."""

    version: Literal[1, 2]
    sample: int = field(default=0, kw_only=True, repr=False)
    after: str = field(default="", kw_only=True, repr=False)
    request: Json
    adapted: Json
    reply: Reply


@dataclass(frozen=True, eq=False)
class CacheEntry:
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
    attachments: dict[str, str]  # the data of its images and documents, by a short name
    before: bytes = b""  # the digest of the messages that it last followed
    hash: Any = None  # the state of the hash after those and this one
    entry: CacheEntry | None = None  # of the request that ended with it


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
        encoded = json.dumps(map_texts(message.derived(canonical_message), self.name)).encode()
        return _Memo(encoded, dict(_attachments(message)))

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
        end += f" vote {self.request.vote}" if self.request.vote else ""
        hash = hash.copy()
        hash.update(end.encode())
        return hash.hexdigest()[:20]

    @cached_property
    def attachments(self) -> dict[str, str]:
        return {name: data for memo in self.memos for name, data in memo.attachments.items()}

    def restore(self, text: str) -> str:
        """A stored `text` with this request's paths and attachments in place of their names."""
        return self.attachments.get(text) or self.places.restore(text)

    @cached_property
    def previous(self) -> "Key | None":
        """The request that the conversation's latest reply answered, as far as this one tells."""
        messages = self.request.messages
        last_example = max(self.request.example_span.stop - 1, 0)
        for count in range(len(messages) - 1, last_example, -1):
            if messages[count].role == "assistant":
                earlier = replace(self.request, messages=messages[:count], vote=0)
                return Key(earlier, self.places, self.sample)
        return None

    def remember(self, entry: CacheEntry) -> CacheEntry:
        if self.memos:
            self.memos[-1].entry = entry
        return entry

    @property
    def remembered(self) -> CacheEntry | None:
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

    def get(self, key: Key, model_id: str) -> CacheEntry | None:
        return self._read(self.path(key, model_id), key)

    def from_any_model(self, key: Key) -> list[CacheEntry]:
        paths = sorted(self.folder.glob(f"{key.digest}-*.json"))
        return [entry for path in paths if (entry := self._read(path, key))]

    def entries(self) -> Iterator[CacheEntry]:
        """All entries whose whole request can be read."""
        known: dict[Path, CacheEntry] = {}
        restore = self._places.restore
        for path in sorted(self.folder.glob(ENTRY_PATTERN)):
            with suppress(*_DAMAGE):
                yield _rebuild(path, _load(path, restore), known, restore)

    def put(self, key: Key, model_id: str, sent: Json, reply: Reply, secrets: Secrets) -> None:
        """Store the exchange, unless it holds a secret. Raises `OSError`."""
        path, body = self.path(key, model_id), key.body
        # None marks a field that was left out.
        adapted = {name: sent.get(name) for name in body | sent if sent.get(name) != body.get(name)}
        earlier = key.remembered or (key.previous and self.get(key.previous, model_id))
        if earlier and not (earlier.path.parent == self.folder and earlier.path.exists()):
            earlier = None
        request = _abridge(body, earlier.continued) if earlier else body
        changes = _abridge(adapted, earlier.adapted) if earlier else adapted
        entry = _StoredEntry(
            VERSION,
            with_names(request, key.attachments),
            with_names(changes, key.attachments | _quotable(body)),
            reply,
            sample=key.sample,
            after=earlier.path.stem if earlier else "",
        )
        stored = to_json(entry)
        if secrets.found_in(json.dumps(stored)):
            return
        text = json.dumps(map_texts(stored, self._places.name), indent=1, ensure_ascii=False)
        # The general cache, which alone has a limit, is private: on a hub, others can read a home.
        self.folder.mkdir(0o777 if self._limit is None else 0o700, parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_text(f"{text}\n", "utf-8", errors="backslashreplace", newline="\n")
        key.remember(CacheEntry(path, body, adapted, reply))
        # Listing a large folder is slow. The digest serves as a random number, so that it is listed
        # about once for each fiftieth of the limit that is written, by however many processes.
        if self._limit and int(key.digest, 16) % (self._limit // 50 + 1) < len(text):
            shrink(self.folder, self._limit * 9 // 10)

    def _read(self, path: Path, key: Key) -> CacheEntry | None:
        try:
            stored = _load(path, key.restore)
        except _DAMAGE:
            return None
        adapted: Json = {}  # without the earlier files, the trace shows the request unadapted
        with suppress(*_DAMAGE):
            known = {earlier.path: earlier} if (earlier := key.remembered) else {}
            adapted = _rebuild(path, stored, known, key.restore).adapted
        return CacheEntry(
            path, key.body, adapted, replace(stored.reply, cached=True), stored.version
        )


def _load(path: Path, restore: Callable[[str], str]) -> _StoredEntry:
    return from_json(_StoredEntry, map_texts(json.loads(path.read_bytes()), restore))


def _rebuild(
    path: Path, stored: _StoredEntry, known: dict[Path, CacheEntry], restore: Callable[[str], str]
) -> CacheEntry:
    """The whole entry that is `stored` at `path`. It and those before it are added to `known`."""
    chain = {path: stored}
    while (after := chain[path].after) and path.with_stem(after) not in known:
        if (path := path.with_stem(after)) in chain:
            raise ValueError("the entries follow each other in a circle")
        chain[path] = _load(path, restore)
    earlier = known[path.with_stem(after)] if after else None
    for path, link in reversed(chain.items()):
        request = _expand(link.request, earlier.continued) if earlier else link.request
        changes = _substitute(link.adapted, _quotable(request))
        adapted = _expand(changes, earlier.adapted) if earlier else changes
        earlier = known[path] = CacheEntry(path, request, adapted, link.reply, link.version)
    return known[path]


def with_names(body: Json, texts: Mapping[str, str]) -> Json:
    """`body` with each of the `texts` replaced by its name."""
    return _substitute(body, {text: name for name, text in texts.items()})


def _substitute(body: Json, replacements: Mapping[str, str]) -> Json:
    substituted: Json = map_texts(body, lambda text: replacements.get(text, text))
    return substituted


def _attachments(message: Message) -> Iterator[tuple[str, str]]:
    """A name for each attachment, in each form in which a protocol sends it."""
    for part in message.content:
        if isinstance(part, Image | File):
            digest, data = short_digest(part.url), part.url.partition(",")[2]
            yield f"<gptmagic:base64url {digest}>", data.replace("+", "-").replace("/", "_")
            yield f"<gptmagic:base64 {digest}>", data
            yield f"<gptmagic:attachment {digest}>", part.url


def _quotable(request: Json) -> dict[str, str]:
    """The longest text of each message, by the name that stands for it in the adapted request."""
    texts = {}
    for number, message in enumerate(request["messages"]):
        content = message["content"]
        parts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
        texts[f"<gptmagic:message {number}>"] = max(parts, key=len)
    return {name: text for name, text in texts.items() if len(text) > _SHORTEST_QUOTED}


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
