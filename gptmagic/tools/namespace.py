"""The namespace in which a model's Python code runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from gptmagic.runtime.digests import digest_of
from gptmagic.runtime.parcels import Parcel
from gptmagic.runtime.snapshots import Snapshot


@dataclass(frozen=True, eq=False, repr=False)
class Names:
    """All variables at one point of a run, from which a fork, a row or a chat can go on.

    They all share one `scope`, since a function looks its names up in the dict that it was made in.
    Confined code leaves a `parcel`, which lacks the names `left_out`. The `snapshot` then has only
    the variables that were given since.
    """

    snapshot: Snapshot
    scope: dict[str, Any] = field(default_factory=dict)
    parcel: Parcel | None = None
    left_out: Sequence[str] = ()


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
        self.is_of_a_row = False  # so its code starts with the row's parameters too
        self.parameters: Mapping[str, object] | None = None  # which the first code got
        self._first: Names | None = None  # as before any code ran
        self._latest: Names | None = None
        self._live: dict[str, object] | None = dict(variables)  # unless they are yet to be copied
        self._digests: dict[str, str] | None = None

    @property
    def digests(self) -> dict[str, str]:
        """Of each variable as the run got it. They are first read before any code runs."""
        if self._digests is None:
            has_copies = self._first and self._live is None
            now = self._first.snapshot.restore() if self._first and has_copies else self.variables
            if self._first and self._first.parcel:
                now = {**self.variables, **now}
            self._digests = {n: _digest(n, now[n]) for n in self.variables if n in now}
        return self._digests

    @property
    def shared(self) -> list[str]:
        """The variables that the next code should get a copy of, and cannot."""
        return list(self._latest.snapshot.shared) if self._latest and self._live is None else []

    def start_row(self, snapshot: Snapshot) -> None:
        self._start_at(Names(snapshot), {})
        self.is_of_a_row = True

    def start_fork(self, parent: "Namespace") -> None:
        """Start as `parent` started, apart from any variables that the fork is given anew."""
        new = self._new_since(parent)
        self._start_at(parent._first or Names(Snapshot.of(parent.variables)), new)
        self._digests = None if new else parent._digests
        self.is_of_a_row, self.parameters = parent.is_of_a_row, parent.parameters

    def start_next_turn(self, earlier: "Namespace") -> None:
        """The first turn to go on from `earlier` takes over its objects. Any other gets copies."""
        if earlier._latest:
            self._start_at(earlier._latest, new := self._new_since(earlier))
            if earlier._live is not None:
                self._live, earlier._live = {**earlier._live, **new}, None

    def resume(self, earlier: "Namespace") -> None:
        """A variable that only the code of `earlier` has changed counts as unchanged."""
        if not (earlier._first and earlier._latest):
            return
        old, now, left = earlier.digests, self.digests, earlier._latest.snapshot.restore()
        changed = [n for n in now if now[n] != old.get(n) and now[n] != _digest(n, left.get(n))]
        self._start_at(earlier._first, {name: self.variables[name] for name in changed})
        self._digests = {n: now[n] if n in changed else old.get(n, "") for n in now}

    def reuse(self, call_id: str, names: Names | None) -> None:
        """Go on from the `names` that the same call left in an earlier run."""
        if names:
            self._latest = self.after[call_id] = names
            self._live = None
        else:
            self.has_lost_names = True

    def release(self) -> None:
        """No turn will follow, so the snapshots are all that is still needed."""
        if self._latest:
            self._live = None

    @property
    def latest(self) -> Names:
        """The names from which the next code goes on."""
        if self._latest is None:
            self._first = self._latest = Names(Snapshot.of(self._live or {}))
        return self._latest

    def variables_to_copy(self, parameters: Mapping[str, object]) -> dict[str, object]:
        """What a new confined process needs besides the parcel of the `latest` names."""
        variables = self.latest.snapshot.restore() if self._live is None else self._live
        return self._with_parameters(variables, parameters)

    def keep(self, call_id: str, parcel: Parcel, left_out: Sequence[str]) -> Names:
        """Go on from what a call's confined code has left."""
        self._latest = self.after[call_id] = Names(Snapshot(), {}, parcel, left_out)
        self._live = None
        return self._latest

    def leave_sandbox(self) -> bool:
        """Start afresh if the latest names are in a parcel, which unconfined code must not open."""
        if not (self._latest and self._latest.parcel):
            return False
        self._latest, self._live = Names(Snapshot.of(self.variables)), None
        return True

    @contextmanager
    def opened(self, call_id: str, parameters: Mapping[str, object]) -> Iterator[dict[str, Any]]:
        """The globals for one call's code."""
        latest = self.latest
        if self._live is None:
            self._live = latest.snapshot.restore()
        self._live = self._with_parameters(self._live, parameters)
        scope = latest.scope
        scope.clear()
        scope.update({"__name__": "__main__", **self._live})
        try:
            yield scope
        finally:
            self._live = {name: value for name, value in scope.items() if name[:2] != "__"}
            snapshot = Snapshot.of(self._live, latest.snapshot)
            self._latest = self.after[call_id] = replace(latest, snapshot=snapshot)

    @property
    def names(self) -> list[str]:
        return list(self._live or ())

    def _with_parameters(
        self, variables: dict[str, object], parameters: Mapping[str, object]
    ) -> dict[str, object]:
        if self._latest is not self._first:
            return variables
        self.parameters = deepcopy(parameters)
        return {**parameters, **variables}

    def _start_at(self, names: Names, new: Mapping[str, object]) -> None:
        if new:
            old = names.snapshot
            names = replace(names, snapshot=Snapshot.of({**old.restore(), **new}, old))
        self._first = self._latest = names
        self._live = None

    def _new_since(self, earlier: "Namespace") -> dict[str, object]:
        given = earlier.variables
        return {n: v for n, v in self.variables.items() if n not in given or given[n] is not v}


def _digest(name: str, value: object) -> str:
    return digest_of(value, whole=True, name=name)
