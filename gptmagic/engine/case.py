"""A test case: what the user said, the calls that an agent should make, and its answer."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gptmagic.engine.workspace import TEMPORARY_NAME
from gptmagic.errors import DeniedError, Retry, ToolError
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import Json
from gptmagic.runtime.attachments import without_data
from gptmagic.runtime.masking import Secrets
from gptmagic.tools.base import CallKind, JsonText

FAILURES: dict[str, type[ToolError]] = {"denied": DeniedError, "retry": Retry, "error": ToolError}
# Each run has a temporary workspace of its own. In a case, they all have this name.
_WORKSPACE = f"gptmagic-{0:016}"


@dataclass(frozen=True)
class CaseCall:
    """A call of a tool, in the `turn` that counts from 1, and what came of the call.

    A call with a `part` belongs to a context or a filter, so no model has chosen to make it.
    A call with no `result` has no effects of its own, as with a sub-agent, and is run in a test.
    """

    name: str
    arguments: Json = field(default_factory=dict)
    result: str | ToolError | None = ""
    turn: int = 1
    part: CallKind | None = None

    def __str__(self) -> str:
        shown = (f"{n}={json.dumps(v, ensure_ascii=False)}" for n, v in self.arguments.items())
        return without_data(f"{self.name}({', '.join(shown)})")


@dataclass(frozen=True)
class Case:
    """The opening `input`, the user's later `turns`, the `calls` of all turns, and the `answer`.

    The answer is text, or a typed answer as data that JSON can hold. A case that is written by hand
    may leave the answer out, and then does not have `has_answer`.
    """

    input: str
    turns: tuple[str, ...] = ()
    calls: tuple[CaseCall, ...] = ()
    answer: Any = None
    has_answer: bool = True
    name: str = ""

    def as_row(self) -> Json:
        """The whole case but its name, as plain data. Here `turns` starts with the input."""
        row = {
            "turns": [_as_data(message) for message in (self.input, *self.turns)],
            "calls": [self._call_as_data(call) for call in self.calls],
        }
        return {**row, "answer": self.answer} if self.has_answer else row

    def after_its_end(self) -> "Case":
        """The case for a chat that goes on after a test, in which still no tool may run."""
        return Case("", calls=tuple(call for call in self.calls if call.part), has_answer=False)

    def _call_as_data(self, call: CaseCall) -> Json:
        data: Json = {"turn": call.turn} if self.turns else {}
        data |= {"name": call.name, "arguments": call.arguments}
        result = call.result
        if result is None:
            data["runs"] = True
        elif isinstance(result, ToolError):
            key = next(key for key, kind in FAILURES.items() if isinstance(result, kind))
            data[key] = str(result)
        else:
            data["result"] = _result_as_data(result)
        return {**data, "part": str(call.part)} if call.part else data


def portable(value: Any, secrets: Secrets) -> Any:
    """Text, data or a failure as a case holds it: with no secret, and no name of a workspace."""
    match value:
        case str():
            return type(value)(TEMPORARY_NAME.sub(_WORKSPACE, secrets.hide(value)))
        case ToolError():
            return type(value)(portable(str(value), secrets))
        case list() | tuple():
            return type(value)(portable(item, secrets) for item in value)
        case dict():
            return {portable(key, secrets): portable(item, secrets) for key, item in value.items()}
        case int() if secrets.found_in(str(value)):
            return secrets.hide(str(value))
    return value


def _as_data(message: str) -> Json | str:
    """The fields of an input, if they give the very same text again."""
    fields = json_fields(message)
    return fields if fields and message_text(fields) == message else message


def message_text(message: object) -> str:
    if isinstance(message, str):
        return message
    return json.dumps(message, ensure_ascii=False, separators=(",", ":"))


def _result_as_data(result: str) -> object:
    """The value that a result is the JSON of, if that value gives the very same text again."""
    with suppress(ValueError, RecursionError):
        value = json.loads(result)
        is_value = isinstance(value, dict | list) or isinstance(result, JsonText)
        if is_value and result_text(value) == result:
            return value
    return str(result)


def result_text(result: object) -> str:
    return result if isinstance(result, str) else JsonText(json.dumps(result, ensure_ascii=False))
