"""The record of a run's steps, from which a later run takes those that are unchanged."""

import hashlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, count, pairwise, takewhile
from operator import add, sub
from types import MappingProxyType
from typing import Any, NamedTuple

from gptmagic.engine.state import Frame
from gptmagic.engine.workspace import TEMPORARY_NAME, Changes
from gptmagic.errors import ToolError
from gptmagic.language.reference import compact_json, json_fields
from gptmagic.models.messages import Json, Reply, Request
from gptmagic.runtime.interning import interning
from gptmagic.tools.base import CallKind
from gptmagic.tools.namespace import Names

StepInput = str | Request
StepOutput = str | Reply | ToolError
UNKNOWN_PAST = -1
THIS_RUN = sys.maxsize
_NOTHING: Mapping[str, str] = MappingProxyType({})


class Past(NamedTuple):
    """The tools with effects that a step follows: how recent the newest is, and which they all are.

    `generation` is that of the newest, and `THIS_RUN` if it has run anew. `effects` is a sum of
    their marks, so that the order of parallel steps does not count. `files` sums those that changed
    the temporary workspace, and `code` those that ran a model's Python.
    """

    generation: int = 0
    effects: int = 0
    files: int = 0
    code: int = 0

    def plus(self, other: "Past") -> "Past":
        if not any(other):
            return self
        return Past(max(self.generation, other.generation), *map(add, self[1:], other[1:]))

    def since(self, earlier: "Past") -> "Past":
        return Past(self.generation, *map(sub, self[1:], earlier[1:]))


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


@interning("input", "output")
@dataclass(eq=False, slots=True)
class Entry:
    """A call of a tool or, without a `kind`, a request to a model. A run has one for itself too.

    `place` is its path in the tree, which depends neither on timing nor on the round in which the
    model asked for it. `definition` identifies the model or the tool, together with what the tool
    `uses`. `input` is what it was given before any `edit`. An `error` ended the run.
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
    waited: float = 0  # seconds, for the user
    instructions: str = ""  # of a prompt
    shortenings: int = 0  # how often a request's history had to be shortened for it
    share: float | None = None  # of the votes, which a prompt's answer won
    sent: Json | None = None  # the body of a request, masked
    frame: Frame | None = None  # the chat that a run continues
    notes: list[Json] = field(default_factory=list)  # what a plan needs to take the same course
    names: Names | None = None  # what a model's code left, or a run's began with; no file holds it
    variables_left: Mapping[str, str] = field(default_factory=lambda: _NOTHING)  # a run's digests
    uses: Mapping[str, str] = field(default_factory=lambda: _NOTHING)
    past: int = 0  # the part of its `Past` on which its result depends
    generation: int = 0  # of the run in which it last ran, or was reused by the user's choice
    changes: Changes | None = None  # to the workspace; for a run, what that held at the start
    has_effects: bool = False  # its tool has, so that a test case holds its result
    is_chosen: bool = False  # a model or a plan began the call, so that a test case expects it
    part: CallKind | None = None  # the context or filter that it is, or is within
    is_from_case: bool = False  # a test case gave its result, and its tool did not run
    has_outer_effect: bool = False  # which no fork can undo
    is_version_2: bool = False  # from a file that knows no `uses`, `past` or `changes`
    children: list["Entry"] = field(default_factory=list)
    # Each request of a prompt has a phase of its own, and so have the calls between two requests.
    phase: int = 0
    _phase_of_children: int = 0
    _namesakes: Counter[str] | None = None
    _out_of_turn: frozenset[str] = frozenset()

    @property
    def is_request(self) -> bool:
        return isinstance(self.input, Request)

    @property
    def is_call_or_request(self) -> bool:
        return self.kind is not None or self.is_request

    @property
    def has_acted(self) -> bool:
        """Whether a call within has had an outer effect. Contexts and filters do not count."""
        return any(entry.has_outer_effect and not entry.part for entry in self.walk())

    @property
    def identity(self) -> str:
        """What all calls of one tool share. Names alone repeat among the agents of a run."""
        return f"{self.name} {self.definition}"

    @property
    def edited_input(self) -> StepInput:
        return self.input if self.edit is None or self.edit.input is None else self.edit.input

    def child(self, name: str, key: str = "", place: str = "") -> "Entry":
        """A new entry below this one, at the given `place` or the first of its `free_places`."""
        if place:
            self._out_of_turn |= {place}
        else:
            place = next(self.free_places(name, key))
            label, _, number = place.rpartition("/")[2].partition(".")
            self._namesakes = self._namesakes or Counter()
            self._namesakes[label] = int(number) + 1
        entry = Entry(place, name, part=self.part, phase=self._phase_of_children)
        self.children.append(entry)
        return entry

    def adopt(self, entry: "Entry", key: str) -> None:
        """Take an `entry` of an earlier run as the next child, as it is."""
        self.child(entry.name, key)
        self.children[-1] = entry

    def free_places(self, name: str, key: str = "") -> Iterator[str]:
        """A call is known by its tool, its `key`, and how often such a call has been made here."""
        label = digest(f"{name}\n{_normalized(key)}")[:8]
        numbers = count(self._namesakes[label] if self._namesakes else 0)
        places = (f"{self.place}/{label}.{number}" for number in numbers)
        return (place for place in places if place not in self._out_of_turn)

    def request(self) -> "Entry":
        """A new entry for this prompt's next request."""
        self._phase_of_children += 1
        entry = self.child("")
        entry.name = self.name
        self._phase_of_children += 1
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

    The places in `trusted` came before a fork's step, so its model and instructions do not count
    there. `state` names the values that tools change as they run. `on_record` is told of each
    change to an entry. Forks change prompts by their `identity`: `instructions` replace their own,
    and those `on_default_model` have their `Model:` line set aside.
    """

    root: Entry = field(default_factory=Entry)
    earlier: dict[str, Entry] = field(default_factory=dict)
    trusted: set[str] = field(default_factory=set)
    instructions: dict[str, str] = field(default_factory=dict)
    on_default_model: frozenset[str] = frozenset()
    state: set[str] = field(default_factory=set)
    edited: str = ""  # the place of a fork's own edit
    is_retry: bool = False
    is_from_file: bool = False
    on_record: Callable[[Entry], None] | None = None

    @cached_property
    def generation(self) -> int:
        """A number above every earlier run's, since a stop may leave their steps side by side."""
        return 1 + max((entry.generation for entry in self.earlier.values()), default=-1)

    def record(self, entry: Entry, **changes: Any) -> None:
        for name, value in changes.items():
            setattr(entry, name, value)
        if self.on_record:
            self.on_record(entry)

    def enter_prompt(self, caller: Entry, name: str, input: str) -> Entry:
        """A prompt keeps its place when its input changes, so that steps within it can be reused.

        If an earlier run gave this very input to a namesake, the prompt takes that one's place.
        """
        places = takewhile(self.earlier.__contains__, caller.free_places(name))
        same = (p for p in enumerate(places) if self.earlier[p[1]].input == input)
        position, place = next(same, (0, ""))
        return caller.child(name, place=place if position else "")

    def known(self, root: Entry) -> dict[str, Entry]:
        """What a later run can draw on, by place.

        A run or a row that has not completed also hands on the earlier steps that it did not reach.
        """
        entries = list(root.walk())
        unfinished = {e.place for e in entries if e.output is None and not e.is_call_or_request}
        unreached = self.earlier if unfinished else {}
        known = {p: e for p, e in unreached.items() if not unfinished.isdisjoint(_lineage(p))}
        for entry in entries:
            has_news = entry.output is not None or entry.error or entry.under_way or entry.notes
            if has_news or entry is root or entry.place not in known:
                known[entry.place] = entry
        return known

    def resumed(self, root: Entry) -> "Journal":
        """The journal of a run that goes over the one of `root` again."""
        earlier = self.known(root)
        return Journal(Entry(root.place), earlier, state=self.state, is_from_file=self.is_from_file)

    def retried(self, root: Entry) -> "Journal":
        """Like `resumed`, but what forks have changed still holds."""
        earlier = self.known(root)
        return replace(self, root=Entry(root.place), earlier=earlier, is_retry=True, on_record=None)

    def next_turn(self) -> "Journal":
        """The journal of a chat's next turn, in which what forks have changed still holds."""
        return Journal(Entry(), {}, set(), self.instructions, self.on_default_model, self.state)

    def forked(self, path: list[Entry], change: Change) -> "Journal":
        """The journal of a run that parts from the one of `path[0]` at the step `path[-1]`.

        Steps that this one cannot have influenced stand, whatever the fork's model and
        instructions. So does the run's own input.
        """
        root, step, edit = path[0], path[-1], change.edit
        earlier = self.known(root)
        trusted = {root.place, *(entry.place for entry in _untouched(path))}
        if change == Change():  # the steps that a fork took over stand in its own forks too
            trusted.update(e.place for e in root.walk() if e.reused and not e.must_retry)
        else:
            for parent, branch in pairwise(path):
                # A function that started a run has to start it again. A filter is outside its call.
                if parent.is_call_or_request and branch.kind is not CallKind.FILTER:
                    earlier[parent.place] = replace(parent, output=None)
            for entry in _mixed_up_with(step, earlier.values()):
                earlier[entry.place] = replace(entry, past=UNKNOWN_PAST)
        for place, entry in list(earlier.items()) if change.asks_again else ():
            if place not in trusted and entry.is_request:
                del earlier[place]
            elif place not in trusted and any(inner.is_request for inner in entry.walk()):
                earlier[place] = replace(entry, output=None)
        if change.instructions and step.is_request:
            edit = edit or Edit()  # an earlier edit of the request would hide them
        if edit:
            changes = edit if edit != Edit() else None
            earlier[step.place] = replace(
                step, edit=changes, output=None, error=None, under_way=False, children=[]
            )
            if changes:
                trusted.add(step.place)
        return Journal(
            Entry(root.place),
            earlier,
            trusted,
            self.instructions | change.instructions,
            self.on_default_model | change.on_default_model,
            self.state,
            step.place if edit and edit != Edit() else "",
        )


def same_input(one: StepInput, other: StepInput) -> bool:
    """Arguments are the same whatever their spacing and order, which models and editors vary."""
    if isinstance(one, str) and isinstance(other, str):
        return one == other or _normalized(one) == _normalized(other)
    return one == other


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def _normalized(input: str) -> str:
    input = TEMPORARY_NAME.sub("", input)  # each run has a workspace of its own
    return compact_json(fields) if input and (fields := json_fields(input)) else input


def _lineage(place: str) -> Iterator[str]:
    """The places from a journal's root down to `place`."""
    return accumulate(place.split("/"), "{}/{}".format)


def _mixed_up_with(step: Entry, entries: Iterable[Entry]) -> list[Entry]:
    """The steps whose changes to the workspace may hold those of `step`, or of a later one."""
    began = step.changes.started if step.changes else step.started
    mixed = (e for e in entries if e.changes and e.changes.mixed and not e.changes.are_empty)
    return [entry for entry in mixed if entry.changes and entry.changes.ended > began]


def _untouched(path: list[Entry]) -> Iterator[Entry]:
    """The entries that came before the step `path[-1]`, or ran in parallel with it."""
    for parent, branch in pairwise(path):
        at = parent.children.index(branch)
        others = parent.children[:at]
        if parent.kind is CallKind.PROMPT:
            others += (c for c in parent.children[at + 1 :] if c.phase == branch.phase)
        for other in others:
            yield from other.walk()
