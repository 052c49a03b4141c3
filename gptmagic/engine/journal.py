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
from gptmagic.models.messages import Json, Reply, Request
from gptmagic.tools.base import CallKind
from gptmagic.tools.namespace import Names

Input = str | Request
Output = str | Reply | ToolError


@dataclass(frozen=True)
class Edit:
    """What the user put in place of a step's own `input` or `output`."""

    input: Input | None = None
    output: Output | None = None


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
    input: Input = ""
    output: Output | None = None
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
    def edited_input(self) -> Input:
        return self.input if self.edit is None or self.edit.input is None else self.edit.input

    def child(self, name: str, key: str = "") -> "Entry":
        """A new entry below this one. `key` tells apart namesakes that start in any order."""
        label = digest(f"{name}\n{key}")[:8]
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

    A place in `trusted` is reused even if its definition or input has changed. `instructions`
    replace those of prompts, by their `identity`. `on_record` is told of each change to an entry.
    """

    root: Entry = field(default_factory=Entry)
    earlier: dict[str, Entry] = field(default_factory=dict)
    trusted: set[str] = field(default_factory=set)
    instructions: dict[str, str] = field(default_factory=dict)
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
        is_same = (earlier.definition, earlier.input) == (entry.definition, entry.input)
        return earlier if is_same else None

    def known(self, root: Entry) -> dict[str, Entry]:
        """What a later run can draw on, by place.

        A run that has not completed also hands on the earlier steps that it did not reach.
        """
        known = dict(self.earlier) if root.output is None else {}
        for entry in root.walk():
            has_news = entry.output is not None or entry.error or entry.under_way or entry.notes
            if has_news or entry is root or entry.place not in known:
                known[entry.place] = entry
        return known

    def resumed(self, root: Entry) -> "Journal":
        """The journal of a run that goes over the one of `root` again."""
        return Journal(Entry(root.place), self.known(root), is_from_file=self.is_from_file)

    def forked(
        self,
        path: list[Entry],
        edit: Edit | None,
        instructions: dict[str, str],
        *,
        has_new_model: bool,
    ) -> "Journal":
        """The journal of a run that parts from the one of `path[0]` at the step `path[-1]`.

        Requests that the step cannot have influenced stand, whatever the fork's model and
        instructions. So does the run's own input.
        """
        root, step = path[0], path[-1]
        earlier, trusted = self.known(root), {root.place}
        is_changed = edit or instructions or has_new_model
        for parent, branch in pairwise(path):
            before = parent.children[: parent.children.index(branch)]
            beside = [c for c in parent.children if c.phase == branch.phase and c is not branch]
            for other in before + beside if parent.kind is CallKind.PROMPT else before:
                trusted.update(entry.place for entry in other.walk() if entry.is_request)
            # A function that started a run has to start it again. A filter is outside its call.
            if parent.is_call_or_request and branch.kind is not CallKind.FILTER and is_changed:
                earlier[parent.place] = replace(parent, output=None)
        if has_new_model:
            earlier = {p: e for p, e in earlier.items() if p in trusted or not e.is_request}
        if instructions and step.is_request:
            edit = edit or Edit()  # an earlier edit of the request would hide them
        if edit:
            changes = edit if edit != Edit() else None
            earlier[step.place] = replace(step, edit=changes, output=None, under_way=False)
            if changes:
                trusted.add(step.place)
        return Journal(Entry(root.place), earlier, trusted, self.instructions | instructions)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
