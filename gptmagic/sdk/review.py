"""The answers of a batch, with what its user has decided about them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gptmagic.engine.journal import digest
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import Json
from gptmagic.runtime.attachments import URL
from gptmagic.runtime.masking import map_texts, masked
from gptmagic.sdk.corrections import Corrections
from gptmagic.sdk.example_rows import INPUT
from gptmagic.sdk.inputs import Input
from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Turn


@dataclass(frozen=True)
class Decision:
    """A row's final `answer`, and its `source`: "model", "user", or `None` if there is none."""

    answer: object
    source: str | None
    confidence: float | None

    @classmethod
    def of(cls, run: Run, *corrected: object) -> "Decision":
        """The model's confidence is not that of an answer which the user has put in its place."""
        if run.error:
            return cls(corrected[0], "user", None) if corrected else cls(None, None, None)
        if not corrected:
            return cls(run.answer, "model", run.confidence)
        return cls(corrected[0], "user", run.confidence if corrected[0] == run.answer else None)


class Review:
    """`order` has a position for each distinct input: the open rows first, the least sure leading.

    `decided` has the user's answers by position, and `elsewhere` counts those for other rows.
    """

    def __init__(
        self, file: str, turn: Turn, runs: Sequence[Run], inputs: Sequence[Input], shared: set[str]
    ) -> None:
        self.runs = runs
        self.inputs = [_own_fields(input, shared) for input in inputs]
        self.corrections = Corrections(file, turn, self.inputs)
        self.decided, self.elsewhere = self.corrections.read()
        self.confidences = [run.confidence for run in runs]
        ranked = sorted(range(len(runs)), key=self._rank)
        self.order = list({repr(self.inputs[at]): at for at in reversed(ranked)}.values())
        self.order.sort(key=self._rank)

    def cells(self, position: int) -> Mapping[str, object]:
        """The answer as it stands, by column. A failed row has none."""
        run, columns = self.runs[position], self.corrections.columns
        if position in self.decided:
            return columns.cells(self.decided[position])
        return {} if run.error else columns.cells(run.answer)

    def decide(self, position: int, cells: Mapping[str, object]) -> None:
        """Write the answer with these `cells` changed. Raises `OptionError` if it does not fit."""
        answer = self.corrections.columns.answer({**self.cells(position), **cells})
        self.corrections.write(position, answer)
        self.refresh()

    def refresh(self) -> None:
        self.decided, self.elsewhere = self.corrections.read()

    def _rank(self, position: int) -> tuple[bool, bool, float, int]:
        is_answered = self.runs[position].error is None
        return position in self.decided, is_answered, self.confidences[position] or 0, position


def _own_fields(input: Input, shared: set[str]) -> Json:
    """Without what all rows were given, without secrets, and with a digest for each picture."""

    def storable(text: str) -> str:
        return URL.sub(_named, masked(text))

    fields = json_fields(input.text) or {INPUT: input.text}
    own = {name: value for name, value in fields.items() if name.lower() not in shared} or fields
    own |= {"turns": [later.text for later in input.later]} if input.later else {}
    kept: Json = map_texts(own, storable)
    return kept


def _named(url: re.Match[str]) -> str:
    return f"[attachment {digest(url[0])[:12]}]"
