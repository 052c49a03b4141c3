"""Which stored reply answers a request, and where new replies go."""

import difflib
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from gptmagic.errors import OptionError, ReplayError
from gptmagic.language.sources import public_url
from gptmagic.models.cache import (
    Cache,
    CacheEntry,
    Key,
    Places,
    short_digest,
    shrink,
    sizes,
    with_names,
)
from gptmagic.models.choices import choices_in
from gptmagic.models.endings import is_proper_end
from gptmagic.models.local import is_installed
from gptmagic.models.messages import Channel, Json, Listener, Reply, Request
from gptmagic.models.protocols import chat
from gptmagic.models.routing import Route
from gptmagic.options import Location, Options
from gptmagic.runtime.masking import Secrets
from gptmagic.wording import count

_MOST_LINES = 30
_WIDEST_LINE = 300


class RecordingDraft:
    """Where a kernel under `gptmagic record` leaves its replies, until its notebook has run."""

    VARIABLE = "GPTMAGIC_RECORD_DRAFT"

    def __init__(self, root: Path) -> None:
        self.root = root
        self._log = root / "requests.jsonl"

    def stand_in(self, folder: Path) -> Path:
        """The folder that takes the place of the cache `folder`."""
        return self.root / short_digest(str(folder.resolve()))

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


class StoredReplies:
    """The cache and the recording of one run. `places` are the paths that stay out of them."""

    def __init__(self, options: Options, secrets: Secrets, places: Mapping[str, Path]) -> None:
        self._secrets = secrets
        self._places = Places.of(places)
        self._sample = options.sample
        self._is_replay = options.replay
        self._is_writable = True
        self._has_reported = False
        self._draft = (
            RecordingDraft(Path(root))
            if (root := os.environ.get(RecordingDraft.VARIABLE))
            else None
        )
        folder = cache_folder(options)
        recording = _absolute(options.recording) if options.recording else None
        self._recorded_in = recording or folder
        if self._draft and not options.replay:
            folder, recording = self._draft.stand_in(self._recorded_in), None
        elif recording and options.replay:
            folder = recording  # a reply in the cache must not hide a gap in the recording
        self._is_general = folder == general_folder(options.env) != recording
        limit = options.max_cache_size if self._is_general else None
        self._cache = Cache(folder, self._places, limit)
        self._recording = Cache(recording, self._places) if recording else None

    def key(self, request: Request) -> Key:
        return Key(request, self._places, self._sample)

    def note(self, key: Key) -> None:
        """Tell `gptmagic record`, if it is running this notebook, what was asked."""
        if self._draft:
            self._draft.note(self._recorded_in, key.digest)

    def find(self, key: Key, route: Route, *, no_model: bool) -> CacheEntry | None:
        """The reply of the route's model. With `no_model` to ask, one from elsewhere will do."""
        for store in filter(None, (self._recording, self._cache)):
            is_replayed = no_model or store is self._recording
            entry = store.get(key, _model_id(route))
            if entry and store is self._cache and self._is_outdated(entry, key, route):
                return None
            if entry and (is_replayed or is_proper_end(entry.reply.finish_reason)):
                return key.remember(entry)
            if is_replayed:
                entries = store.from_any_model(key)
                fitting = [entry for entry in entries if entry.reply.model == route.label]
                if no_model and not (route.is_named and route.model):
                    fitting += entries
                if fitting:
                    return key.remember(fitting[0])
        if key.sample and no_model:  # in version 1, equal requests shared one reply
            entry = self.find(Key(key.request, self._places), route, no_model=True)
            return entry if entry and entry.version == 1 else None
        return None

    def _is_outdated(self, entry: CacheEntry, key: Key, route: Route) -> bool:
        """Whether a local model guessed at a choice, as it did before it weighed them."""
        can_ask = self._is_general and not self._is_replay and route.is_local and is_installed()
        return can_ask and not entry.reply.probabilities and bool(choices_in(key.request.schema))

    def add(self, key: Key, route: Route, sent: Json, reply: Reply, listener: Listener) -> None:
        if reply.is_cut_short and self._is_general:
            return  # any other folder may be a recording, which must have no gap
        try:
            if self._is_writable:
                self._cache.put(key, _model_id(route), sent, reply, self._secrets)
        except OSError as error:
            self._is_writable = False
            notice = f"Replies are not cached: {error.strerror}. Choose a folder with --cache-dir."
            listener.report(notice, Channel.NOTICE)

    def remove(self, key: Key, route: Route) -> None:
        if not (self._draft or self._is_replay):
            with suppress(OSError):
                self._cache.path(key, _model_id(route)).unlink()

    @property
    def has_recording(self) -> bool:
        """Whether the run names a folder of its own that holds replies."""
        store = self._recording or (None if self._is_general else self._cache)
        return bool(store and any(store.entries()))

    @property
    def missing_recording(self) -> str:
        """What to say if the run names a recording whose folder does not exist; else nothing."""
        if not self._recording or self._recording.folder.is_dir():
            return ""
        return (
            f"The recording's folder {self._recording.folder} does not exist, so nothing is "
            "replayed. Copy it along with the notebook, or make it with gptmagic record."
        )

    def report_missing_recording(self, listener: Listener) -> None:
        if not self._has_reported and (notice := self.missing_recording):
            listener.report(notice, Channel.NOTICE)
        self._has_reported = True

    def miss(self, key: Key, route: Route, advice: str) -> ReplayError:
        """An error that shows how the request differs from the nearest recorded one."""
        if self.missing_recording:
            return ReplayError(f"{self.missing_recording} {advice}")
        store = self._recording or self._cache
        model = route.label if route.is_named else ""
        words = cache(lambda line: frozenset(line.split()))
        wanted = list(_outline(with_names(key.body, key.attachments), model))

        def distance(lines: list[str]) -> int:
            ours, theirs = set(wanted) - set(lines), set(lines) - set(wanted)
            return len(set().union(*map(words, ours)) ^ set().union(*map(words, theirs)))

        recorded = (list(_outline(e.request, model and e.reply.model)) for e in store.entries())
        if (nearest := min(recorded, key=distance, default=None)) is None:
            return ReplayError(
                f"There is no recording to replay in {store.folder}. Choose its folder with "
                f"--recording or --cache-dir. {advice}"
            )
        if nearest == wanted:
            return ReplayError(
                f"The recording has this request, but fewer times than this run makes it. {advice}"
            )
        diff = difflib.unified_diff(nearest, wanted, "recorded", "this request", n=1, lineterm="")
        changes = [line for line in diff if not line.startswith("@@")][:_MOST_LINES]
        shown = [line[:_WIDEST_LINE] for line in self._secrets.hide(changes)]
        heading = "The recording has no reply to this request. It differs from the nearest one:"
        return ReplayError("\n".join([heading, *shown, f"Undo the change to replay it. {advice}"]))


def general_folder(env: Mapping[str, str]) -> Path:
    """The cache of runs that name no folder. Only this one is ever cleared or kept to a size."""
    if named := env.get("GPTMAGIC_CACHE_DIR", "").strip():
        return _absolute(named)
    return platformdirs.user_cache_path("gptmagic") / "replies"


def describe_cache(options: Options) -> str:
    folder = general_folder(options.env)
    entries = sizes(folder)
    return (
        f"{folder} holds {count(len(entries), 'answered request')}: "
        f"{sum(entries.values()) / 1e6:,.1f} MB of at most {options.max_cache_size / 1e6:,g} MB."
    )


def clear_cache(options: Options) -> str:
    """Remove the replies of the general cache, and say what is left."""
    folder = general_folder(options.env)
    try:
        shrink(folder, 0)
    except OSError as error:
        raise OptionError(f"Cannot clear {folder}: {error.strerror}.") from None
    return f"{describe_cache(options)} Recordings were not touched."


def cache_folder(options: Options) -> Path:
    return _absolute(options.cache_dir) if options.cache_dir else general_folder({})


def _absolute(folder: Location) -> Path:
    return Path(folder).expanduser().absolute()


def _model_id(route: Route) -> str:
    return f"{route.model} {public_url(route.base_url).rstrip('/')}"


def _outline(request: Json, model: str) -> Iterator[str]:
    if model:
        yield f"model: {model}"
    yield from chat.as_lines(request)
