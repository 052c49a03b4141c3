"""How likely a model found the choices of a run's answer, and how sure it was of that answer."""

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
    """The probability of the model's choice. For a record, the product over its fields."""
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


def confidence_of(run: Lifecycle) -> float | None:
    """`Run.confidence`."""
    trace = Trace(run.log.events)
    if run.error or not trace.roots:
        return None
    chain = _answering_calls(trace.roots[-1])
    filters = (c for call in chain for c in call.children if c.kind is CallKind.FILTER)
    if any(call.edited and "output" in call.arguments for call in filters):
        return None
    return probability_of_answer(run) if chain[-1].share is None else chain[-1].share


def _fields(run: Lifecycle, reply: Reply) -> dict[str, list[Probability]]:
    """Every field that is a choice, even one of which the reply tells nothing."""
    choices = choices_in(run.task.schema.schema if run.task.schema else None)
    return {choice.field: [] for choice in choices} | by_field(reply.probabilities)


def _answering_reply(run: Lifecycle) -> Reply | None:
    """The reply that became the answer as it was, if it has probabilities."""
    trace = Trace(run.log.events)
    if run.error or not (trace.finish and trace.roots):
        return None
    call = _answering_calls(trace.roots[-1])[-1]
    # Any sample of a vote may have won. The first that is no further sample began the vote.
    first = max((at for at, each in enumerate(call.exchanges) if not each.vote), default=0)
    candidates = call.exchanges[-1:] if call.share is None else call.exchanges[first:]
    replies = (each.reply for each in candidates if each.reply and each.reply.probabilities)
    return next((reply for reply in replies if reply.text == trace.finish.output), None)


def _answering_calls(call: CallRecord) -> list[CallRecord]:
    """`sys.call` passes on the answer of the tool that it calls."""
    steps = (s for s in call.timeline if isinstance(s, Exchange) or s.kind is not CallKind.FILTER)
    match list(steps):
        case [*_, CallRecord() as target] if call.kind is CallKind.BUILTIN:
            return [call, *_answering_calls(target)]
    return [call]
