"""The namespace in which a model's Python code runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from gptmagic.runtime.digests import digest_of
from gptmagic.runtime.parcels import Parcel
from gptmagic.runtime.snapshots import Snapshot


class AgentVariables(dict[str, object]):
    """The variables of an agent made outside any tool, which all rows and forks may call."""


@dataclass(frozen=True, eq=False, repr=False)
class Names:
    """All variables at one point of a run, from which a fork, a row or a chat can go on.

    They all share one `scope`, since a function looks its names up in the dict that it was made in.
    Confined code leaves a `parcel`, which lacks the names `left_out`. The `snapshot` then has only
    the variables that were given since. The code that left them went on from the names `before`, if
    it was not a run's first. `digests` are those of the user's variables among them.
    """

    snapshot: Snapshot
    scope: dict[str, Any] = field(default_factory=dict)
    parcel: Parcel | None = None
    left_out: Sequence[str] = ()
    before: "Names | None" = None
    digests: Mapping[str, str] = field(default_factory=dict)
    given: Mapping[str, object] | None = None  # the variables that a run's first names come from


class Namespace:
    """The user's `variables`, and the names that one run's code has added to them.

    A run works on the user's own objects until it takes `Names` from elsewhere, and from then on it
    works on copies. `after` has the names as each call left them, by its id.
    """

    def __init__(self, variables: Mapping[str, object]) -> None:
        self.variables = variables
        self.after: dict[str, Names] = {}
        self.has_new_code = False  # some of it was not reused from an earlier run
        self.has_lost_names = False  # some was reused from a file, which holds no objects
        self.lost_variables: Sequence[str] = ()  # which that code had changed
        self.is_of_a_row = False  # so its code starts with the row's parameters too
        self.parameters: Mapping[str, object] | None = None  # which the first code got
        self.first: Names | None = None  # as before any code ran
        self._latest: Names | None = None
        self._live: dict[str, object] | None = dict(variables)  # unless they are yet to be copied
        self._digests: dict[str, str] | None = None
        self._copies: dict[int, object] | None = None  # for the runs within a row or a fork

    @property
    def digests(self) -> dict[str, str]:
        """The digest of each variable as the run got it, first read before any code runs."""
        if self._digests is None:
            has_copies = self.first and self._live is None
            now = self.first.snapshot.restore() if self.first and has_copies else self.variables
            if self.first and self.first.parcel:
                now = {**self.variables, **now}
            self._digests = {n: _digest(n, now[n]) for n in self.variables if n in now}
        return self._digests

    @property
    def shared(self) -> list[str]:
        """The variables that the next code should get a copy of, and cannot."""
        return list(self._latest.snapshot.shared) if self._latest and self._live is None else []

    def start_row(self, snapshot: Snapshot) -> None:
        self._start_at(Names(snapshot), {})
        self.is_of_a_row, self._copies = True, {}

    def start_within(self, outer: "Namespace", earlier: Names | None) -> None:
        """Within a row or a fork, work on its copies, or start as this run did `earlier`."""
        self._copies = copies = outer._copies
        if copies is None or not isinstance(self.variables, AgentVariables):
            return
        if earlier and earlier.given is self.variables:
            self._start_at(earlier, {})
            return
        new = {name: value for name, value in self.variables.items() if id(value) not in copies}
        for name, copy in Snapshot.of(new).restore().items():
            copies[id(new[name])] = copy
        self._live = {name: copies[id(value)] for name, value in self.variables.items()}

    def start_fork(self, parent: "Namespace") -> None:
        """Start as `parent` started, apart from any variables that the fork is given anew."""
        new = self._new_since(parent)
        self._start_at(parent.first or Names(Snapshot.of(parent.variables)), new)
        self._digests = None if new else parent._digests
        self.is_of_a_row, self.parameters = parent.is_of_a_row, parent.parameters
        self._copies = {}

    def start_next_turn(self, earlier: "Namespace") -> None:
        """The first turn to go on from `earlier` takes over its objects. Any other gets copies."""
        if earlier._latest:
            self._start_at(earlier._latest, new := self._new_since(earlier))
            if earlier._live is not None:
                self._live, earlier._live = {**earlier._live, **new}, None

    def resume(self, earlier: "Namespace") -> None:
        """A variable that only the code of `earlier` has changed counts as unchanged."""
        if not (earlier.first and earlier._latest):
            return
        old, now, left = earlier.digests, self.digests, earlier._latest.digests
        changed = [n for n in now if now[n] not in (old.get(n), left.get(n))]
        self._start_at(earlier.first, {name: self.variables[name] for name in changed})
        self._digests = {n: now[n] if n in changed else old.get(n, "") for n in now}

    def leads_to(self, names: Names | None) -> bool:
        """Whether the code that left `names` in an earlier run began with the latest ones."""
        if names is None:
            return not self.has_new_code
        return names is self._latest or names.before is self._before

    def reuse(self, call_id: str, names: Names | None, lost_variables: Sequence[str]) -> None:
        """Go on from the `names` that the same call left in an earlier run."""
        if names:
            self._latest = self.after[call_id] = names
            self._live = None
        else:
            self.has_lost_names, self.lost_variables = True, lost_variables

    def release(self) -> None:
        """No turn will follow, so the snapshots are all that is still needed."""
        if self._latest:
            self._live = None

    @property
    def latest(self) -> Names:
        """The names from which the next code goes on."""
        if self._latest is None:
            self.first = self._latest = Names(Snapshot.of(self._live or {}), given=self.variables)
        return self._latest

    def variables_to_copy(self, parameters: Mapping[str, object]) -> dict[str, object]:
        """What a new confined process needs besides the parcel of the `latest` names."""
        variables = self.latest.snapshot.restore() if self._live is None else self._live
        return self._with_parameters(variables, parameters)

    def keep(self, call_id: str, parcel: Parcel, left_out: Sequence[str]) -> Names:
        """Go on from what a call's confined code has left."""
        unknown = dict.fromkeys(self.variables, "")
        names = Names(Snapshot(), {}, parcel, left_out, self._before, unknown)
        self._latest = self.after[call_id] = names
        self._live = None
        return self._latest

    def leave_sandbox(self) -> bool:
        """Start afresh if the latest names are in a parcel, which unconfined code must not open."""
        if not (self._latest and self._latest.parcel):
            return False
        self._latest, self._live = Names(Snapshot.of(self.variables)), None
        return True

    @contextmanager
    def opened(
        self, call_id: str, parameters: Mapping[str, object], relocate: Callable[[bytes], bytes]
    ) -> Iterator[dict[str, Any]]:
        """The globals for one call's code. `relocate` leads their paths to this run's workspace."""
        latest = self.latest
        if self._live is None:
            self._live = latest.snapshot.restore(relocate)
        self._live = self._with_parameters(self._live, parameters)
        scope = latest.scope
        scope.clear()
        scope.update({"__name__": "__main__", **self._live})
        try:
            yield scope
        finally:
            self._live = {name: value for name, value in scope.items() if not name.endswith("__")}
            snapshot = Snapshot.of(self._live, latest.snapshot, scope)
            digests = {name: _digest(name, self._live.get(name)) for name in self.variables}
            names = Names(snapshot, scope, before=self._before, digests=digests)
            self._latest = self.after[call_id] = names

    @property
    def names(self) -> list[str]:
        return list(self._live or ())

    @property
    def _before(self) -> Names | None:
        return None if self._latest is self.first else self._latest

    def _with_parameters(
        self, variables: dict[str, object], parameters: Mapping[str, object]
    ) -> dict[str, object]:
        if self._latest is not self.first:
            return variables
        self.parameters = deepcopy(parameters)
        return {**parameters, **variables}

    def _start_at(self, names: Names, new: Mapping[str, object]) -> None:
        if new:
            old = names.snapshot
            names = replace(names, snapshot=Snapshot.of({**old.restore(), **new}, old, names.scope))
        self.first = self._latest = names
        self._live = None

    def _new_since(self, earlier: "Namespace") -> dict[str, object]:
        given = earlier.variables
        return {n: v for n, v in self.variables.items() if n not in given or given[n] is not v}


def _digest(name: str, value: object) -> str:
    return digest_of(value, whole=True, name=name)
