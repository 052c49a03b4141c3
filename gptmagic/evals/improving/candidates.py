"""The versions of an agent that the search tries, none of which knows a row that is set aside."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gptmagic.errors import OptionError
from gptmagic.evals.improving.pairs import as_examples, inputs_of, likeness, own_pairs, pairs_of
from gptmagic.evals.improving.split import covering, split
from gptmagic.evals.improving.texts import Texts
from gptmagic.evals.labelled import Labelled
from gptmagic.options import Options
from gptmagic.runtime.values import fields_of_row
from gptmagic.sdk.example_rows import INPUT, ExampleRow, ExampleRows
from gptmagic.sdk.inputs import select
from gptmagic.sdk.spec import AgentSpec
from gptmagic.sdk.task import Turn
from gptmagic.wording import count

_MOST_FIXED = 12
_FEWEST_TO_CHOOSE_ON, _MOST_TO_CHOOSE_ON = 30, 100
_MOST_TO_LEARN_FROM = 100


@dataclass(frozen=True, eq=False)
class Version:
    """`spec` is scored. Once it has passed the test, it gets the `final_examples`, if any."""

    name: str
    spec: AgentSpec
    final_examples: ExampleRows | None = None
    texts: Texts = field(default_factory=dict)

    def for_use(self) -> AgentSpec:
        examples = self.final_examples
        return self.spec.updated({"examples": examples}) if examples else self.spec


class Candidates:
    """The split of the `rows`, and the versions of `spec` that differ in their examples.

    Versions are scored on the rows `to_choose_on`, and a teacher reads those `to_learn_from`.
    If the rows cannot be examples, `refusal` says why, and there are no `challengers`.
    """

    def __init__(self, spec: AgentSpec, loaded: Turn, rows: Labelled, seed: int) -> None:
        self._spec, self._parameters = spec, loaded.definition.parameters
        self._inputs = list(map(likeness, inputs_of(rows, loaded.definition)))
        self._labels = [likeness(list(expected.values())) for expected in rows.expected]
        self.split = split(self._inputs, self._labels, seed)
        search = self.split.search
        size = min(max(len(search) // 3, _FEWEST_TO_CHOOSE_ON), _MOST_TO_CHOOSE_ON)
        self.to_choose_on = search[:size]
        self.to_learn_from = search[size:][:_MOST_TO_LEARN_FROM]
        self.notes: list[str] = []
        if copies := len(self._inputs) - len(search) - len(self.split.test):
            self.notes.append(
                f"Left out {count(copies, 'row')} with the same input as a later row."
            )
        self._own = own_pairs(spec.options.get("examples"), loaded)
        self.original = self._original()
        self.refusal: OptionError | None = None
        self.challengers: list[Version] = []
        self.learned = as_examples(())  # the search's rows
        try:
            self.challengers = self._challengers(pairs_of(rows, loaded).rows)
        except OptionError as error:
            self.refusal = error
            self.notes.append(f"No examples were tried. {error}")

    def _original(self) -> Version:
        allowed = self._own_without(self.split.test)
        if not (hidden := len(self._own) - len(allowed)):
            return Version("the original", self._spec)
        self.notes.append(
            f"The original was scored without {hidden:,} of its examples, because those rows "
            "are set aside for the test."
        )
        spec = self._spec.updated({"examples": as_examples(allowed)})
        return Version("the original", spec, as_examples(self._own))

    def _challengers(self, pairs: Sequence[ExampleRow]) -> list[Version]:
        """The versions to try, with the one that is likeliest to help first."""
        search, spec = self.split.search, self._spec
        labelled = sorted([*search, *self.split.test])
        self.learned = as_examples(pairs[at] for at in sorted(search))
        others, shots = self._own_without(labelled), spec.options.get("shots") or Options.shots
        near = {"examples": as_examples([*others, *self.learned.rows]), "shots": shots}
        # From the end, since a row that is scored does not get itself as an example.
        chosen = covering(search[::-1], self._labels, int(shots), _MOST_FIXED)
        fixed = {"examples": as_examples(pairs[at] for at in chosen), "shots": len(chosen)}
        versions = [
            Version(
                f"the {count(int(shots), 'nearest example')}",
                spec.updated(near),
                as_examples([*others, *(pairs[at] for at in labelled)]),
            ),
            Version(count(len(chosen), "fixed example"), spec.updated(fixed)),
        ]
        if self._own:
            bare = {n: value for n, value in spec.options.items() if n not in ("examples", "shots")}
            versions.append(Version("no examples", replace(spec, options=bare)))
        return versions

    def _own_without(self, positions: Sequence[int]) -> list[ExampleRow]:
        inputs = {self._inputs[at] for at in positions}
        return [pair for pair in self._own if self._likeness(pair) not in inputs]

    def _likeness(self, pair: ExampleRow) -> str:
        """As in a row, a field such as an id does not reach the program."""
        input = pair.cells[INPUT]
        return likeness(select(fields_of_row(input), self._parameters) or input)
