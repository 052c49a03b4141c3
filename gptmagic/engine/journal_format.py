"""The format of a saved run: a journal as JSON lines.

The first line names the format. Each other line updates the entry at its `place`. A request holds
only the messages that differ from its prompt's request before, so each message is stored once.
An image or a PDF is among the `attachments` of the first line that has it, and is named by digest.
"""

import json
from base64 import b64decode, b64encode
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal

from gptmagic.engine.journal import Edit, Entry, Journal, StepInput, StepOutput
from gptmagic.engine.state import dump_state, load_state
from gptmagic.engine.workspace import Changes, File
from gptmagic.errors import DeniedError, OptionError, Retry, ToolError
from gptmagic.models.messages import Json, Message, Reply, Request
from gptmagic.models.serialization import from_json, to_json
from gptmagic.runtime.attachments import pack, unpack
from gptmagic.runtime.masking import Secrets
from gptmagic.tools.base import CallKind, JsonText

VERSION = 3  # 1 is a plan's state alone, as one JSON object; 2 has rounds in its places
_FORMAT = "gptmagic run"
HEADER = f"{json.dumps({'format': _FORMAT, 'version': VERSION})}\n".encode()
_PLAIN_FIELDS = (
    *("name", "kind", "definition", "phase", "shortenings", "share", "started", "ended", "waited"),
    *("reused", "under_way", "must_retry", "held_secret"),
    *("uses", "variables_left", "past", "generation", "is_version_2"),
)
_Ending = Literal["text", "json", "failed", "denied", "retry"]
_ENDINGS: dict[_Ending, Any] = {
    "denied": DeniedError,
    "retry": Retry,
    "failed": ToolError,
    "json": JsonText,
    "text": str,
}


@dataclass
class _Request:
    settings: Json
    length: int
    changed: dict[int, Json]


@dataclass
class _Values:
    input: str | _Request | None = None
    output: tuple[_Ending, str] | Json | None = None


@dataclass
class _Start:
    """A plan's first note. Each later one is a `_Progress`."""

    start: Json


@dataclass
class _Progress:
    draws: tuple[int, list[float]]
    order: tuple[int, list[int]]


@dataclass
class _Changes:
    files: dict[str, tuple[int, str, int] | None] | None  # as a `File`, with the content in base64
    started: float
    ended: float
    mixed: bool


@dataclass(kw_only=True)
class _Line(_Values):
    place: str
    name: str = ""
    kind: CallKind | None = None
    definition: str = ""
    error: str | None = None
    reused: bool = False
    under_way: bool = False
    must_retry: bool = False
    held_secret: bool = False
    started: float = 0
    ended: float | None = None
    waited: float = 0
    instructions: str = ""
    phase: int = 0
    shortenings: int = 0
    share: float | None = None
    notes: tuple[Json, ...] = ()
    kept_notes: int = 0
    edit: _Values | None = None
    chat: Json | None = None
    uses: dict[str, str] = field(default_factory=dict)
    variables_left: dict[str, str] = field(default_factory=dict)
    past: int = 0
    generation: int = 0
    changes: _Changes | None = None
    is_version_2: bool = False
    state: tuple[str, ...] = ()


def is_journal(text: str) -> bool:
    return _FORMAT in text.lstrip()[:40]


def read_journal(text: str) -> Journal:
    """The journal of a run that goes on from the saved one, whose entries are `earlier`."""
    first, _, rest = text.lstrip().partition("\n")
    *lines, last = rest.split("\n")
    reader = _Reader()
    try:
        match json.loads(first if is_journal(text) else text):
            case {"version": int(version)} if version > VERSION:
                raise OptionError(
                    f"The saved run has version {version}, and this gptmagic reads up to version "
                    f"{VERSION}. Upgrade gptmagic to open it."
                )
            case {"version": 1, "code": str(), "calls": list()} as state:
                return _of_plan(state)
            case {"format": str(name), "version": 2 | 3 as version} if name == _FORMAT:
                pass
            case _:
                raise ValueError
        with suppress(ValueError):  # a kill may have cut the last line short
            json.loads(last)
            lines.append(last)
        stored = [dict(json.loads(line)) for line in lines if line.strip()]
        for line in _from_version_2(stored) if version == 2 else stored:
            reader.read(line)
        entries = reader.entries()
        return Journal(Entry(min(entries)), entries, state=reader.state, is_from_file=True)
    except (ValueError, TypeError, LookupError, RecursionError):
        raise OptionError(
            "This is not a saved run, or it is damaged. Save one with --save-state."
        ) from None


def _from_version_2(lines: list[Json]) -> list[Json]:
    """There a part of a place is PHASE.LABEL.NUMBER, and the numbers start anew in each phase."""
    if not all(isinstance(line["place"], str) for line in lines):
        raise ValueError("a place is no text")
    paths = {tuple(line["place"].split("/")[1:]) for line in lines}
    paths |= {path[:length] for path in paths for length in range(len(path))}
    parts = {path: path[-1].split(".") for path in paths if path}
    places: dict[tuple[str, ...], str] = {(): ""}
    counts, starts = Counter[tuple[str, str]](), dict[tuple[str, str, str], int]()
    for path in sorted(parts, key=lambda p: (len(p), int(parts[p][0]), int(parts[p][2]))):
        parent, (phase, label, number) = places[path[:-1]], parts[path]
        new_number = starts.setdefault((parent, label, phase), counts[parent, label]) + int(number)
        counts[parent, label] = new_number + 1
        places[path] = f"{parent}/{label}.{new_number}"
    return [
        {**line, "place": places[tuple(line["place"].split("/")[1:])], "is_version_2": True}
        for line in lines
    ]


def _of_plan(state: Json) -> Journal:
    """A file of version 1 is where a plan starts from."""
    root = Entry()
    plan = root.child("plan")
    plan.kind, plan.notes = CallKind.PLAN, [{"start": state}]
    return Journal(earlier={root.place: root, plan.place: plan}, is_from_file=True)


class LineWriter:
    """Makes the lines of one file, each of which leaves out what earlier lines hold."""

    def __init__(self, secrets: Secrets, state: set[str]) -> None:
        self._state, self._written_state = state, set[str]()
        self.places: set[str] = set()
        self._secrets = secrets
        self._messages: dict[str, tuple[Message, ...]] = {}
        self._notes: dict[str, list[Json]] = {}
        self._attachments: dict[str, str] = {}
        self._with_secret: set[str] = set()  # a later line may leave out what held it

    def line(self, entry: Entry) -> bytes:
        self.places.add(entry.place)
        written = self._notes.get(entry.place, [])
        kept = len(written) if entry.notes[: len(written)] == written else 0
        self._notes[entry.place] = list(entry.notes)
        said = {
            **self._values(entry, entry.input, entry.output),
            "edit": entry.edit and self._values(entry, entry.edit.input, entry.edit.output),
            "chat": entry.frame and dump_state(entry.frame),
            "notes": entry.notes[kept:],
            "error": entry.error,
            "instructions": entry.instructions,
        }
        masked = json.loads(self._secrets.hide(json.dumps(self._secrets.hide(said))))
        fields = {name: getattr(entry, name) for name in _PLAIN_FIELDS} | {"kept_notes": kept}
        if self._secrets.found_in(json.dumps(said)):
            self._with_secret.add(entry.place)
        fields["held_secret"] |= entry.place in self._with_secret
        state = sorted(self._state - self._written_state)
        self._written_state.update(state)
        changes = entry.changes and self._changes(entry.changes)
        fields |= {"state": state, "changes": changes}
        fields |= {"uses": dict(entry.uses), "variables_left": dict(entry.variables_left)}
        given = {name: value for name, value in (fields | masked).items() if value}
        line = _encode({"place": entry.place, **given})
        return self._packed({"place": entry.place, **given}) if b";base64," in line else line

    def _changes(self, changes: Changes) -> Json:
        """A file cannot be masked and stay the same file, so one with a secret is not kept."""
        files, stored = changes.files, None
        texts = (
            n + (f.content.decode(errors="replace") if f else "") for n, f in (files or {}).items()
        )
        if files is not None and not any(map(self._secrets.found_in, texts)):
            stored = {
                name: file and (file.mode, b64encode(file.content).decode(), file.modified)
                for name, file in files.items()
            }
        return vars(_Changes(stored, changes.started, changes.ended, changes.mixed))

    def _packed(self, line: Json) -> bytes:
        known = len(self._attachments)
        line = pack(line, self._attachments)
        new = dict(islice(self._attachments.items(), known, None))
        return _encode({**line, "attachments": new} if new else line)

    def _values(self, entry: Entry, input: StepInput | None, output: StepOutput | None) -> Json:
        values: Json = {"input": input, "output": None}
        if isinstance(input, Request):
            before = self._messages.get(prompt := _parent_of(entry.place), ())
            now = self._messages[prompt] = input.messages
            changed = {at: to_json(m) for at, m in enumerate(now) if before[at : at + 1] != (m,)}
            settings = to_json(replace(input, messages=(), context=()))
            values["input"] = {"settings": settings, "length": len(now), "changed": changed}
        if isinstance(output, Reply):
            values["output"] = to_json(output)
        elif output is not None:
            ending = next(name for name, kind in _ENDINGS.items() if isinstance(output, kind))
            values["output"] = [ending, str(output)]
        return values


class _Reader:
    def __init__(self) -> None:
        self.state: set[str] = set()
        self._entries: dict[str, Entry] = {}
        self._messages: dict[str, tuple[Message, ...]] = {}
        self._attachments: dict[str, str] = {}

    def read(self, stored: Json) -> None:
        self._attachments.update(dict(stored).get("attachments", {}))
        line = from_json(_Line, unpack(stored, self._attachments))
        entry = self._entries.setdefault(line.place, Entry(line.place))
        for name in _PLAIN_FIELDS:
            setattr(entry, name, getattr(line, name))
        input, entry.output = self._values(line.place, line)
        entry.input, entry.error, entry.instructions = input or "", line.error, line.instructions
        entry.edit = Edit(*self._values(line.place, line.edit)) if line.edit else None
        entry.frame = load_state(line.chat)
        entry.changes = _read_changes(line.changes) if line.changes else None
        self.state.update(line.state)
        entry.notes[line.kept_notes :] = line.notes
        for number, note in enumerate(line.notes, len(entry.notes) - len(line.notes)):
            from_json(_Progress if number else _Start, note)
        outputs = (entry.output, entry.edit and entry.edit.output)
        if any(isinstance(one, Reply) != entry.is_request for one in outputs if one):
            raise ValueError("only a request has a reply")

    def entries(self) -> dict[str, Entry]:
        """The first by place is the root, which for the fork of a batch's row is the row's."""
        if self._entries[min(self._entries)].is_call_or_request:
            raise ValueError("the run has no root")
        for entry in sorted(self._entries.values(), key=lambda entry: entry.phase):
            if entry.place and (parent := self._entries.get(_parent_of(entry.place))):
                parent.children.append(entry)
        return self._entries

    def _values(self, place: str, values: _Values) -> tuple[StepInput | None, StepOutput | None]:
        input = (
            self._request(place, given) if isinstance(given := values.input, _Request) else given
        )
        if isinstance(output := values.output, tuple):
            return input, _ENDINGS[output[0]](output[1])
        return input, None if output is None else from_json(Reply, output)

    def _request(self, place: str, saved: _Request) -> Request:
        before = self._messages.get(prompt := _parent_of(place), ())
        messages = self._messages[prompt] = tuple(
            from_json(Message, saved.changed[at]) if at in saved.changed else before[at]
            for at in range(saved.length)
        )
        return replace(from_json(Request, saved.settings), messages=messages)


def _read_changes(saved: _Changes) -> Changes:
    files = None
    if saved.files is not None:
        files = {name: f and File(f[0], b64decode(f[1]), f[2]) for name, f in saved.files.items()}
    return Changes(files, saved.started, saved.ended, saved.mixed)


def _parent_of(place: str) -> str:
    return place.rpartition("/")[0]


def _encode(line: Json) -> bytes:
    return f"{json.dumps(line, ensure_ascii=False)}\n".encode(errors="backslashreplace")
