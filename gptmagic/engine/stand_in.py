"""Answers the calls of an agent under test from its case, so that no tool runs."""

import json
from contextlib import suppress
from typing import Any

from gptmagic.engine.case import Case, CaseCall, portable
from gptmagic.engine.journal import Entry
from gptmagic.engine.request import arguments_of
from gptmagic.errors import CaseError, ToolError
from gptmagic.language.reference import compact_json
from gptmagic.models.messages import Channel, Json
from gptmagic.tools.base import CallKind, Invocation
from gptmagic.tools.bodies import body_of

_MOST_SHOWN = 5
_JSON_TYPES = {"integer", "number", "boolean", "array", "object"}
_FREE_TEXT = {"input", "return"}  # a sub-agent's task, and the last words of a chat


class StandIn:
    """Each call of the `case` answers one equal call of its own `turn`, in any order.

    Equal calls get their results in the order of the case. Contexts and filters may be called more
    or less often than the case has them. A read-only filter always runs, so that a test notices
    when that filter changes.
    """

    def __init__(self, case: Case) -> None:
        self.turn = 1
        self._case = case
        self._unused = list(case.calls)
        self._lacking: str | None = None

    def result(self, call: Invocation, entry: Entry) -> str | ToolError | None:
        """What the case has for `call`, or `None` if the call has no effects and is to run."""
        is_read_only = (body := body_of(call.tool)) and body.is_read_only
        if entry.part is CallKind.FILTER and is_read_only:
            return None
        arguments = portable(arguments_of(str(entry.edited_input)), call.secrets)
        made = CaseCall(entry.name, arguments, turn=self.turn, part=entry.part)
        schema = call.tool.definition.args or {}
        namesakes = [c for c in self._case.calls if (c.name, c.part) == (made.name, made.part)]
        if entry.has_effects or not entry.is_chosen:
            namesakes = [c for c in namesakes if c.result is not None]
        equal = [c for c in namesakes if _has_arguments(c, arguments, schema)]
        for position, known in enumerate(self._unused):
            if known.turn == self.turn and any(known is one for one in equal):
                return self._unused.pop(position).result
        if not (entry.has_effects or entry.is_chosen):
            return None
        if made.part and equal:
            return self._latest(equal).result
        if made.part and is_read_only:
            return None
        if made.part is CallKind.CONTEXT and namesakes:  # as of a sub-agent, whose task varies
            return self._latest(namesakes).result
        if call.part is CallKind.FILTER and namesakes:
            return _unfiltered(call, made.name, namesakes)
        self._lacking = self._lacking or self._describe_lacking(made, equal, entry.has_effects)
        raise CaseError(self._lacking)

    @property
    def mismatch(self) -> str | None:
        """How the calls so far differ from those of the whole case."""
        if self._lacking:
            return self._lacking
        if not (missing := [call for call in self._unused if not call.part]):
            return None
        used = [c for c in self._case.calls if not (c.part or any(c is m for m in missing))]
        made = f"It called only {self._listed(used)}." if used else "It made no call."
        return f"The agent did not call {self._listed(missing)}. {made}"

    def _latest(self, calls: list[CaseCall]) -> CaseCall:
        return next((call for call in reversed(calls) if call.turn <= self.turn), calls[0])

    def _describe_lacking(self, made: CaseCall, equal: list[CaseCall], has_effects: bool) -> str:
        if made.part:
            return (
                f"The {made.part} {made} is not in the case, and was not run. Save the case "
                "again or, if it is a function without effects, declare it @tool(read_only=True)."
            )
        called = f"The agent called {self._listed([made])}"
        waiting = [call for call in self._unused if not call.part]
        if has_effects and any(c.name == made.name and c.result is None for c in waiting):
            return f"{called}, which may have effects, but the case has no result for it."
        if any(call.turn == self.turn for call in equal):
            called += " once more than the case does"
        likeliest = (
            [call for call in waiting if (call.name, call.turn) == (made.name, self.turn)]
            or [call for call in waiting if call.name == made.name]
            or [call for call in waiting if call.turn == self.turn]
        )
        if likeliest:
            return f"{called}, but the case has {self._listed(likeliest)}."
        if others := [call for call in self._case.calls if not call.part]:
            return f"{called}. The case has only {self._listed(others)}."
        return f"{called}, but the case has no call."

    def _listed(self, calls: list[CaseCall]) -> str:
        shown = [f"{c} in turn {c.turn}" if self._case.turns else str(c) for c in calls]
        rest = len(shown) - _MOST_SHOWN
        return ", ".join(shown[:_MOST_SHOWN]) + f" and {rest:,} more" * (rest > 0)


def _unfiltered(call: Invocation, name: str, known: list[CaseCall]) -> str:
    """A model words its text anew each time, and a filter that may have effects cannot run."""
    field = "output" if "output" in call.given else "input"
    if any(one.result != one.arguments.get(field) for one in known):
        notice = (
            f"The filter {name} was not run, and the case has no result for this text, which is "
            "therefore unchanged. To run a filter in tests, declare it @tool(read_only=True)."
        )
        call.report(notice, Channel.NOTICE)
    return str(call.arguments[field])


def _has_arguments(known: CaseCall, arguments: Json, schema: Json) -> bool:
    """Whether `arguments` mean the same as those of `known`, to a tool with this schema."""
    both = [known.arguments, arguments]
    if known.result is None:
        if not known.arguments:
            return True
        both = [{n: v for n, v in fields.items() if n not in _FREE_TEXT} for fields in both]
    one, other = (compact_json(_as_received(fields, schema)) for fields in both)
    return one == other


def _as_received(value: Any, schema: object) -> Any:
    """`value` in the type that the tool gets, without the fields that only state a default."""
    schema = _only_choice(schema)
    kind = schema.get("type")
    if isinstance(value, str) and isinstance(kind, str) and kind in _JSON_TYPES:
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list):
        items = [_as_received(item, schema.get("items")) for item in value]
        return sorted(items, key=compact_json) if schema.get("uniqueItems") else items
    if isinstance(value, dict):
        return _without_defaults(value, schema)
    if kind == "string" and type(value) in (int, float):
        return str(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_defaults(fields: Json, schema: Json) -> Json:
    declared, kept = schema.get("properties") or {}, {}
    for name, value in fields.items():
        about = declared.get(name)
        kept[name] = _as_received(value, about)
        if isinstance(about, dict) and name not in schema.get("required", ()):
            default = _as_received(about.get("default"), about)
            if compact_json(kept[name]) == compact_json(default):
                del kept[name]
    return kept


def _only_choice(schema: object) -> Json:
    """The schema of a value that is not null, if there is just one."""
    if not isinstance(schema, dict):
        return {}
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    return _only_choice(choices[0]) if len(choices) == 1 else schema
