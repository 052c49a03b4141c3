"""Ways to answer that ask no model, which show what a score is worth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.evals.comparison import Candidate
from gptmagic.language.program import Tool
from gptmagic.sdk.each_row import Group
from gptmagic.sdk.examples import Examples
from gptmagic.sdk.inputs import Input
from gptmagic.sdk.task import Turn


class _Echo(Turn):
    """A turn that answers with its own input."""

    async def run(self, run_context: RunContext) -> Outcome:
        assert self.opening
        return Outcome(self.opening.text)


@dataclass(frozen=True, eq=False)
class _Answers(Group):
    answers: Sequence[str] = ()

    def inputs(self, entry: Tool, text: str) -> list[Input]:
        return list(map(Input, self.answers))


def references(group: Group, loaded: Turn, examples: Examples) -> Iterator[Candidate]:
    """Candidates that answer `group`'s rows from `examples` alone. `loaded` is its program."""
    assert loaded.entry
    inputs = group.inputs(loaded.entry, "")
    ways = {
        "the most common label": [examples.commonest_answer()] * len(inputs),
        "the nearest example": [examples.nearest_answer(input.text) or "" for input in inputs],
    }
    echo = _Echo(loaded.script, schema=loaded.schema, entry=loaded.entry)
    for name, answers in ways.items():
        yield Candidate(name, name, "", _Answers(echo, group.rows, answers=answers), True)
