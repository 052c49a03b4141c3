"""Answers with one of a fixed set of values by weighing them, where a small model would guess."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

from gptmagic.models.choices import resolved
from gptmagic.models.local.adaptation import adapt
from gptmagic.models.local.questions import Question, questions_for
from gptmagic.models.local.reader import Reader
from gptmagic.models.local.weighing import normalized, weigh
from gptmagic.models.messages import Probability, Reply, Request, Scalar, Usage


def first_request(request: Request) -> Request:
    """What a local model reads first, as a trace or a dry run shows it."""
    if not (questions := questions_for(request)):
        return adapt(request)
    shown = questions[0].prompts[-1].messages
    weighed = [
        ({"field": question.choice.field} if question.choice.field else {})
        | {"labels": list(question.labels), "after": [cue.text for cue in prompt.cues]}
        | ({} if prompt.messages is shown else {"prompt": prompt.messages[-1].text})
        for question in questions
        for prompt in question.prompts
    ]
    return Request(shown, temperature=request.temperature, extra={"weigh": weighed})


async def choose(
    reader: Reader, questions: Sequence[Question], request: Request, model: str
) -> Reply:
    """A reply whose text has a value for each question: alone, or as the fields of a record."""
    temperature = request.extra.get("temperature", request.temperature)
    random = Random(request.extra.get("seed"))
    probabilities: list[Probability] = []
    chosen, tokens = {}, 0
    for question in questions:
        field, values = question.choice.field, question.choice.values
        weighed = await weigh(reader, question)
        chosen[field] = _pick(values, weighed.probabilities, temperature, random)
        pairs = zip(values, weighed.probabilities, strict=True)
        probabilities += (Probability(field, value, float(f"{p:.6g}")) for value, p in pairs)
        tokens += weighed.prompt_tokens
    text = json.dumps(chosen.get("", chosen), ensure_ascii=False)
    usage = Usage(tokens, len(questions), tokens + len(questions))
    return Reply(model, text, usage=usage, probabilities=tuple(probabilities))


def request_for_the_rest(request: Request, chosen: Reply) -> Request | None:
    """The request that writes a record's other fields around those `chosen`, if it has any."""
    assert request.schema
    record = dict(resolved(request.schema, request.schema))
    fixed: Mapping[str, Scalar] = json.loads(chosen.text)
    if "properties" not in record or record["properties"].keys() == fixed.keys():
        return None
    record.pop("$ref", None)
    # They come first, so that the model has read them when it writes the rest.
    known = {name: {"const": value} for name, value in fixed.items()}
    record["properties"] = known | record["properties"] | known
    record["required"] = list(dict.fromkeys([*fixed, *record.get("required", ())]))
    return adapt(replace(request, schema=record))


def _pick(
    values: Sequence[Scalar], odds: Sequence[float], temperature: float | None, random: Random
) -> Scalar:
    if not temperature or temperature < 0:
        return values[odds.index(max(odds))]
    logs = [math.log(p) / temperature if p else -math.inf for p in odds]
    return random.choices(values, normalized(logs))[0]
