"""How likely a model found the choices of a run's answer."""

import json
import math
from typing import Any

from gptmagic.engine.trace import CallRecord, Exchange, Trace
from gptmagic.models.answers import find_json, is_json, without_thought
from gptmagic.models.choices import by_field, choices_in
from gptmagic.models.messages import Probability, Reply
from gptmagic.sdk.lifecycle import Lifecycle
from gptmagic.tools.base import CallKind


def probabilities_of(run: Lifecycle) -> dict[Any, Any] | None:
    """`Run.probabilities`. A loaded run has no types, so its names and choices are the JSON's."""
    if not (reply := _answering_reply(run)):
        return None
    schema, named = run.task.schema, {}
    for key, listed in _fields(run, reply).items():
        field = schema.field_of(key) if schema else None
        chances = {field.value(p.value) if field else p.value: p.probability for p in listed}
        named[field.name if field else key] = chances or None
    return named if len(named) > 1 else next(iter(named.values()))


def probability_of_answer(run: Lifecycle) -> float | None:
    """That of the choice which the model took, or the product of those of a record's fields."""
    if not (reply := _answering_reply(run)):
        return None
    text = run.task.schema.json_in(reply.text) if run.task.schema else find_json(reply.text)
    answer: Any = json.loads(text) if is_json(text) else without_thought(text).strip()
    factors = []
    for key, listed in _fields(run, reply).items():
        if key and not (isinstance(answer, dict) and key in answer):
            return None
        taken = repr(answer[key] if key else answer)  # in Python 1 equals True
        if not (own := [each.probability for each in listed if repr(each.value) == taken]):
            return None
        factors += own
    return math.prod(factors)


def _fields(run: Lifecycle, reply: Reply) -> dict[str, list[Probability]]:
    """Every field that is a choice, even one of which the reply tells nothing."""
    choices = choices_in(run.task.schema.schema if run.task.schema else None)
    return {choice.field: [] for choice in choices} | by_field(reply.probabilities)


def _answering_reply(run: Lifecycle) -> Reply | None:
    """The reply that became the answer as it was, if it has probabilities."""
    trace = Trace(run.log.events)
    if run.error or not (trace.finish and trace.roots):
        return None
    reply = _last_reply(trace.roots[-1])
    return reply if reply and reply.probabilities and reply.text == trace.finish.output else None


def _last_reply(call: CallRecord) -> Reply | None:
    """`sys.call` passes on the answer of the tool that it calls."""
    steps = (s for s in call.timeline if isinstance(s, Exchange) or s.kind is not CallKind.FILTER)
    match list(steps):
        case [*_, Exchange(reply=reply)]:
            return reply
        case [*_, CallRecord() as target] if call.kind is CallKind.BUILTIN:
            return _last_reply(target)
    return None
