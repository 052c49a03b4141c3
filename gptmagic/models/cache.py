"""The response cache: one readable JSON file for each request.

A file's name is `REQUEST-MODEL.json`, two digests. The first leaves the model out, so a
recording can be found by someone who has another model, or none.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gptmagic.models.messages import Json, Reply
from gptmagic.models.serialization import from_json, to_json
from gptmagic.runtime.files import replacing
from gptmagic.runtime.masking import map_texts

VERSION = 1
ENTRY_PATTERN = f"{'[0-9a-f]' * 20}-{'[0-9a-f]' * 8}.json"


@dataclass(frozen=True)
class Entry:
    """A `request`, what was `sent` once it had been adapted to the model, and the `reply`."""

    request: Json
    sent: Json
    reply: Reply


class Cache:
    """The entries in `folder`. `places` are this machine's paths, which are stored by name."""

    def __init__(self, folder: Path, places: Mapping[str, Path]) -> None:
        self.folder = folder
        self._places = {
            f"<gptmagic:{name}>": str(path) for name, path in places.items() if path.name
        }

    def get(self, request: Json, model_id: str) -> Entry | None:
        return self._read(self._path(request, model_id))

    def from_any_model(self, request: Json) -> list[Entry]:
        return list(self._read_all(f"{self.request_digest(request)}-*.json"))

    def entries(self) -> Iterator[Entry]:
        return self._read_all(ENTRY_PATTERN)

    def put(self, entry: Entry, model_id: str) -> None:
        """Store `entry` so that no reader ever sees half of it. Raises `OSError`."""
        reply = to_json(entry.reply)
        del reply["cached"]
        # Only what differs is kept of `sent`; None marks a field that was left out.
        names = {**entry.request, **entry.sent}
        changes = {n: entry.sent.get(n) for n in names if entry.sent.get(n) != entry.request.get(n)}
        stored = {"version": VERSION, "request": entry.request, "adapted": changes, "reply": reply}
        text = json.dumps(self._portable(stored), indent=1, ensure_ascii=False) + "\n"
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(entry.request, model_id)) as partial:
            partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")

    def remove(self, request: Json, model_id: str) -> None:
        with suppress(OSError):
            self._path(request, model_id).unlink()

    def request_digest(self, request: Json) -> str:
        return _digest(json.dumps(self._portable(request)))[:20]

    def _path(self, request: Json, model_id: str) -> Path:
        return self.folder / f"{self.request_digest(request)}-{_digest(model_id)[:8]}.json"

    def _read_all(self, pattern: str) -> Iterator[Entry]:
        return filter(None, map(self._read, sorted(self.folder.glob(pattern))))

    def _read(self, path: Path) -> Entry | None:
        try:
            stored = map_texts(json.loads(path.read_bytes()), self._restore_places)
            if stored["version"] != VERSION:
                return None
            sent = {
                k: v for k, v in (stored["request"] | stored["adapted"]).items() if v is not None
            }
            reply = from_json(Reply, stored["reply"])
            return Entry(stored["request"], sent, replace(reply, cached=True))
        except (OSError, ValueError, TypeError, LookupError, RecursionError):
            return None

    def _portable(self, value: Json) -> Json:
        portable: Json = map_texts(value, self._name_places)
        return portable

    def _name_places(self, text: str) -> str:
        for name, path in sorted(self._places.items(), key=lambda place: -len(place[1])):
            if path in text:
                text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-])", name, text)
        return text

    def _restore_places(self, text: str) -> str:
        for name, path in self._places.items():
            text = text.replace(name, path)
        return text


class Draft:
    """Where a kernel under `gptmagic record` leaves its replies, until its notebook has run."""

    VARIABLE = "GPTMAGIC_RECORD_DRAFT"

    def __init__(self, root: Path) -> None:
        self.root = root
        self._log = root / "requests.jsonl"

    def stand_in(self, folder: Path) -> Path:
        """The folder that takes the place of the cache `folder`."""
        return self.root / _digest(str(folder.resolve()))[:20]

    def note(self, folder: Path, request_digest: str) -> None:
        with self._log.open("a", encoding="ascii") as log:
            log.write(json.dumps([str(folder.resolve()), request_digest]) + "\n")

    def take_notes(self) -> dict[Path, set[str]]:
        """The requests that were noted for each cache folder since the last call."""
        requests = defaultdict(set)
        if self._log.exists():
            for folder, digest in map(json.loads, self._log.read_bytes().splitlines()):
                requests[Path(folder)].add(digest)
            self._log.unlink()
        return dict(requests)


def entries_by_request(folder: Path) -> dict[str, list[Path]]:
    """The entries' files, under the digest of their request."""
    files = defaultdict(list)
    for path in sorted(folder.glob(ENTRY_PATTERN)):
        files[path.name.partition("-")[0]].append(path)
    return dict(files)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
