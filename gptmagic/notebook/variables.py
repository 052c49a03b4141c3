"""Carries the notebook's variables into a program, and its answer back out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Turn


@dataclass
class CellTurn(Turn):
    given: Mapping[str, object] = field(default_factory=dict)

    def value_of(self, run: Run) -> object:
        return run.text()


def look_up(name: str, namespace: Mapping[str, object]) -> object:
    return namespace[name]


def schema_format(name: str, namespace: Mapping[str, object]) -> Any:
    raise NotImplementedError
