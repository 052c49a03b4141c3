"""The namespace in which a model's Python code runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Names:
    """What code had `defined` at one point of a run, from which a fork or a chat can go on.

    They all share one `scope`, since a function looks its names up in the dict that it was made in.
    """

    defined: Mapping[str, object] = field(default_factory=dict)
    scope: dict[str, Any] = field(default_factory=dict)


class Namespace:
    """The user's `variables`, and the `names` that one run's code has added to them.

    `after` has the names as each call left them, by its id.
    """

    def __init__(self, variables: Mapping[str, object]) -> None:
        self.variables = variables
        self.names = self.first_names = Names()
        self.after: dict[str, Names] = {}
        self.has_new_code = False  # some of it was not reused from an earlier run
        self.has_lost_names = False  # some was reused from a file, which holds no objects

    def isolate(self) -> None:
        """Work on copies of the variables, as each row of a batch does."""

    def go_on_from(self, earlier: "Namespace") -> None:
        """Start as `earlier` ended, as the next turn of a chat does."""
        self.names = self.first_names = earlier.names

    def start_as(self, earlier: "Namespace") -> None:
        """Start as `earlier` started, as its fork does."""
        self.names = self.first_names = earlier.first_names

    def resume(self, earlier: "Namespace") -> None:
        """Start with today's variables, and the names that a chat had defined before `earlier`."""
        self.names = self.first_names = earlier.first_names

    @contextmanager
    def opened(self, call_id: str) -> Iterator[dict[str, Any]]:
        """The globals for one call's code."""
        scope = self.names.scope
        scope.clear()
        scope.update({"__name__": "__main__", **self.variables, **self.names.defined})
        try:
            yield scope
        finally:
            given = self.variables
            defined = {n: v for n, v in scope.items() if n not in given or v is not given[n]}
            self.names = self.after[call_id] = Names(defined, scope)

    def reuse(self, call_id: str, names: Names | None) -> None:
        """Go on from the `names` that the same call left in an earlier run."""
        if names:
            self.names = self.after[call_id] = names
        else:
            self.has_lost_names = True
