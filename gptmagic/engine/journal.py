"""The record of a run's steps, from which a later run takes those that are unchanged."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from gptmagic.engine.state import Frame
from gptmagic.errors import ToolError
from gptmagic.language.reference import compact_json, json_fields
from gptmagic.models.messages import Json, Reply, Request
from gptmagic.tools.base import CallKind
from gptmagic.tools.namespace import Names

StepInput = str | Request
StepOutput = str | Reply | ToolError


@dataclass(frozen=True)
class Edit:
    """What the user put in place of a step's own `input` or `output`."""

    input: StepInput | None = None
    output: StepOutput | None = None


@dataclass(frozen=True)
class Change:
    """How a fork differs from its parent. An empty `edit` takes the step again as it was given.

    One that `asks_again` reuses no request from the step on. The rest is as in a `Journal`.
    """

    edit: Edit | None = None
    asks_again: bool = False
    instructions: dict[str, str] = field(default_factory=dict)
    on_default_model: frozenset[str] = frozenset()


@dataclass(eq=False, slots=True)
class Entry:
    """A call of a tool or, without a `kind`, a request to a model. A run has one for itself too.

    `place` is its path in the tree, which does not depend on timing. `definition` identifies the
    tool or the model. `input` is what it was given before any `edit`. An `error` ended the run.
    """

    place: str = ""
    name: str = ""
    kind: CallKind | None = None
    definition: str = ""
    input: StepInput = ""
    output: StepOutput | None = None
    error: str | None = None
    edit: Edit | None = None
    reused: bool = False
    under_way: bool = False  # it has been allowed to start, and has not ended
    must_retry: bool = False  # its output is what failed the run
    held_secret: bool = False  # it was saved with a secret masked
    started: float = field(default_factory=time.time)
    ended: float | None = None
    instructions: str = ""  # of a prompt
    sent: Json | None = None  # the body of a request, masked
    frame: Frame | None = None  # the chat that a run continues
    notes: list[Json] = field(default_factory=list)  # what a plan needs to take the same course
    names: Names | None = None  # what a model's code has left; no file holds it
    children: list["Entry"] = field(default_factory=list)
    # Each request of a prompt has a phase of its own, and so have the calls between two requests.
    phase: int = 0
    _phase_of_children: int = 0
    _namesakes: Counter[str] | None = None

    @property
    def is_request(self) -> bool:
        return isinstance(self.input, Request)

    @property
    def is_call_or_request(self) -> bool:
        return self.kind is not None or self.is_request

    @property
    def identity(self) -> str:
        """What all calls of one tool share. Names alone repeat among the agents of a run."""
        return f"{self.name} {self.definition}"

    @property
    def edited_input(self) -> StepInput:
        return self.input if self.edit is None or self.edit.input is None else self.edit.input

    def child(self, name: str, key: str = "") -> "Entry":
        """A new entry below this one. `key` tells apart namesakes that start in any order."""
        label = digest(f"{name}\n{_normalized(key)}")[:8]
        namesakes = self._namesakes = self._namesakes or Counter()
        place = f"{self.place}/{self._phase_of_children}.{label}.{namesakes[label]}"
        namesakes[label] += 1
        self.children.append(entry := Entry(place, name, phase=self._phase_of_children))
        return entry

    def request(self) -> "Entry":
        """A new entry for this prompt's next request."""
        self._phase_of_children, self._namesakes = self._phase_of_children + 1, None
        entry = self.child("")
        entry.name = self.name
        self._phase_of_children, self._namesakes = self._phase_of_children + 1, None
        return entry

    def as_reused(self) -> "Entry":
        return replace(self, reused=True, children=[child.as_reused() for child in self.children])

    def walk(self) -> Iterator["Entry"]:
        """This entry and all below it, in tree order."""
        stack = [self]
        while stack:
            yield (entry := stack.pop())
            stack += reversed(entry.children)

    def path_to(self, place: str) -> list["Entry"]:
        """The entries from this one down to the one at `place`, or none if there is no such."""
        if place == self.place:
            return [self]
        inner = next((c for c in self.children if f"{place}/".startswith(f"{c.place}/")), None)
        rest = inner.path_to(place) if inner else []
        return rest and [self, *rest]


@dataclass(eq=False)
class Journal:
    """The entries of one run below `root`, and those of `earlier` runs by their place.

    A place in `trusted` is reused even if its definition or input has changed. `on_record` is told
    of each change to an entry. Forks change prompts by their `identity`: `instructions` replace
    their own, and those `on_default_model` have their `Model:` line set aside.
    """

    root: Entry = field(default_factory=Entry)
    earlier: dict[str, Entry] = field(default_factory=dict)
    trusted: set[str] = field(default_factory=set)
    instructions: dict[str, str] = field(default_factory=dict)
    on_default_model: frozenset[str] = frozenset()
    is_from_file: bool = False
    on_record: Callable[[Entry], None] | None = None

    def record(self, entry: Entry, **changes: Any) -> None:
        for name, value in changes.items():
            setattr(entry, name, value)
        if self.on_record:
            self.on_record(entry)

    def match(self, entry: Entry) -> Entry | None:
        """The earlier entry at the same place, if it had the same definition and input."""
        earlier = self.earlier.get(entry.place)
        if earlier is None or earlier.held_secret:
            return None
        if entry.place in self.trusted:
            return earlier
        is_same = earlier.definition == entry.definition and same_input(earlier.input, entry.input)
        return earlier if is_same else None

    def known(self, root: Entry) -> dict[str, Entry]:
        """What a later run can draw on, by place.

        A run that has not completed also hands on the earlier steps that it did not reach.
        """
        unreached = self.earlier if root.output is None else {}
        known = {p: e for p, e in unreached.items() if f"{p}/".startswith(f"{root.place}/")}
        for entry in root.walk():
            has_news = entry.output is not None or entry.error or entry.under_way or entry.notes
            if has_news or entry is root or entry.place not in known:
                known[entry.place] = entry
        return known

    def resumed(self, root: Entry) -> "Journal":
        """The journal of a run that goes over the one of `root` again."""
        return Journal(Entry(root.place), self.known(root), is_from_file=self.is_from_file)

    def next_turn(self) -> "Journal":
        """The journal of a chat's next turn, in which what forks have changed still holds."""
        return Journal(instructions=self.instructions, on_default_model=self.on_default_model)

    def forked(self, path: list[Entry], change: Change) -> "Journal":
        """The journal of a run that parts from the one of `path[0]` at the step `path[-1]`.

        Requests that the step cannot have influenced stand, whatever the fork's model and
        instructions. So does the run's own input.
        """
        root, step, edit = path[0], path[-1], change.edit
        earlier = self.known(root)
        trusted = {root.place, *(entry.place for entry in _untouched(path) if entry.is_request)}
        if change == Change():  # the requests that a fork took over stand in its own forks too
            trusted.update(e.place for e in root.walk() if e.reused and not e.must_retry)
        else:
            for parent, branch in pairwise(path):
                # A function that started a run has to start it again. A filter is outside its call.
                if parent.is_call_or_request and branch.kind is not CallKind.FILTER:
                    earlier[parent.place] = replace(parent, output=None)
        if change.asks_again:
            earlier = {p: e for p, e in earlier.items() if p in trusted or not e.is_request}
        if change.instructions and step.is_request:
            edit = edit or Edit()  # an earlier edit of the request would hide them
        if edit:
            changes = edit if edit != Edit() else None
            earlier[step.place] = replace(step, edit=changes, output=None, under_way=False)
            if changes:
                trusted.add(step.place)
        return Journal(
            Entry(root.place),
            earlier,
            trusted,
            self.instructions | change.instructions,
            self.on_default_model | change.on_default_model,
        )


def same_input(one: StepInput, other: StepInput) -> bool:
    """Arguments are the same whatever their spacing and order, which models and editors vary."""
    if isinstance(one, str) and isinstance(other, str):
        return one == other or _normalized(one) == _normalized(other)
    return one == other


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def _normalized(input: str) -> str:
    return compact_json(fields) if input and (fields := json_fields(input)) else input


def _untouched(path: list[Entry]) -> Iterator[Entry]:
    """The entries that came before the step `path[-1]`, or ran in parallel with it."""
    for parent, branch in pairwise(path):
        at = parent.children.index(branch)
        others = parent.children[:at]
        if parent.kind is CallKind.PROMPT:
            others += (c for c in parent.children[at + 1 :] if c.phase == branch.phase)
        for other in others:
            yield from other.walk()
