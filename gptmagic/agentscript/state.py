"""Where a program stands: all that is needed to go through it again without its tools."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gptmagic.agentscript.conversion import Encoder, Json, NotDataError, decode
from gptmagic.agentscript.limits import DEFAULT_LIMITS, Limits, Measured
from gptmagic.errors import OptionError

VERSION = 1
_IN_MEMORY_ONLY = ("order", "warnings")


@dataclass(frozen=True)
class FinishedCall(Measured):
    """A tool call that has ended. `number` counts calls in the order that they started."""

    number: int
    tool: str
    args: Json
    result: Json = None
    error: str | None = None


@dataclass
class PlanState:
    """A program, its input, and everything that has reached it from outside.

    `calls` are in the order that they ended. `draws` are the readings of the clock and of
    `Math.random`. A run adds to both as it goes, so a state can be saved at any moment.
    `plan` is what the program is meant to do, if a model has said so. A saved state
    `is_masked` if a secret was taken out of it. `order` has the numbers of calls in the order in
    which an earlier run saw them end, and is not saved.
    """

    code: str
    variables: dict[str, Json]
    calls: list[FinishedCall] = field(default_factory=list)
    draws: list[float] = field(default_factory=list)
    plan: str = ""
    is_masked: bool = False
    order: list[int] = field(default_factory=list)
    warnings: tuple[str, ...] = ()  # on what the variables lost; they are not saved

    @classmethod
    def begin(
        cls, code: str, variables: Mapping[str, object], limits: Limits = DEFAULT_LIMITS
    ) -> Self:
        """The state of a run that has not started, with a copy of its variables."""
        encoder, encoded, warnings = Encoder(limits), {}, []
        for name, value in variables.items():
            try:
                encoded[name] = encoder.encode(value)
            except NotDataError as error:
                raise OptionError(f"The variable `{name}` holds {error}.") from None
            warnings += [f"The variable {name}: {warning}" for warning in encoder.warnings]
            encoder.warnings.clear()
        return cls(code, encoded, warnings=tuple(warnings))

    def copy(self) -> Self:
        return replace(self, calls=[*self.calls], draws=[*self.draws], order=[*self.order])

    def to_dict(self) -> Json:
        saved = {name: value for name, value in vars(self).items() if name not in _IN_MEMORY_ONLY}
        return {"version": VERSION, **saved, "calls": [vars(call) for call in self.calls]}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Raises OptionError for anything that `to_json` of this version did not write."""
        try:
            saved = json.loads(text)
            if (version := saved.pop("version")) != VERSION:
                raise OptionError(
                    f"The saved run has version {version}, and this gptmagic reads version "
                    f"{VERSION}. Resume it with the gptmagic that saved it."
                )
            return cls._checked(**saved)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise OptionError(f"This is not a saved AgentScript run: {error!r}") from None

    @classmethod
    def _checked(
        cls, code: Any, variables: Any, calls: Any, draws: Any, plan: Any, is_masked: Any
    ) -> Self:
        finished = [FinishedCall(**call) for call in calls]
        decode([*variables.values(), *(call.result for call in finished)])
        if not (isinstance(code, str) and isinstance(plan, str)) or not all(
            isinstance(call.number, int) and isinstance(call.error, str | None) for call in finished
        ):
            raise TypeError("a field has the wrong type")
        return cls(
            code, variables, finished, [float(draw) for draw in draws], plan, bool(is_masked)
        )
