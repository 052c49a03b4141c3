"""How an answer gets its score: by equality, from a function, or from a judge's answer."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.evals.equality import as_label
from gptmagic.models.answers import without_thought
from gptmagic.runtime.values import fields_of, unwrap
from gptmagic.sdk.run import Run
from gptmagic.sdk.schema import Schema
from gptmagic.wording import one_line, suggestion

ARGUMENTS = ("answer", "expected", "row", "run")
_VERDICTS = {
    **dict.fromkeys(["true", "yes", "pass", "correct"], True),
    **dict.fromkeys(["false", "no", "fail", "incorrect"], False),
}


def wanted_arguments(scorer: Callable[..., object], *, has_expected: bool) -> list[str]:
    """Which of `ARGUMENTS` the scorer takes. Any other that it requires is an error."""
    try:
        parameters = inspect.signature(scorer).parameters.values()
    except (TypeError, ValueError):
        raise OptionError(
            f"score takes a function or an Agent, not {one_line(repr(scorer))}."
        ) from None
    offered = [name for name in ARGUMENTS if has_expected or name != "expected"]
    wanted = []
    for parameter in parameters:
        name = parameter.name
        is_required = parameter.default is parameter.empty
        if parameter.kind is parameter.VAR_KEYWORD:
            return offered
        if name in offered and parameter.kind is not parameter.POSITIONAL_ONLY:
            wanted.append(name)
        elif is_required and name == "expected" and not has_expected:
            raise OptionError("The scorer takes `expected`. Name its column with expect.")
        elif is_required:
            raise OptionError(
                f"The scorer takes {name!r}, but gets only these, by name: "
                f"{', '.join(ARGUMENTS)}.{suggestion(name, set(ARGUMENTS) - {name})}"
            )
    if not wanted:
        raise OptionError(f"The scorer needs a parameter: any of {', '.join(ARGUMENTS)}.")
    return wanted


def scored_answer(run: Run) -> object:
    """The answer of `run` as a scorer sees it, which is without the model's thinking."""
    answer = run.answer
    return without_thought(answer).strip() if answer is run.text() else answer


def compared_part(answer: object, column: str, expected: object) -> object:
    """A typed answer's field of the `column`'s name. Any other answer is compared whole."""
    fields = fields_of(answer) or {}
    folded = {str(name).casefold(): value for name, value in fields.items()}
    if fields_of(expected) is not None and column not in fields:
        return answer
    return fields.get(column, folded.get(column.casefold(), answer))


def as_score(result: object) -> float:
    """What a scorer gave, which must be a bool or a number from 0 to 1."""
    number = unwrap(result)
    if isinstance(number, Real | Decimal) and 0 <= float(number) <= 1:
        return float(number)
    raise GPTScriptError(f"It gave {one_line(repr(result))}, not a bool or a number from 0 to 1.")


def check_judge(schema: Schema | None) -> None:
    """Refuse a judge's `schema` that cannot be read in exactly one way."""
    fields = schema.schema.get("properties", {}) if schema else {}
    numbers = [n for n, f in fields.items() if f.get("type") in ("integer", "number", "boolean")]
    if fields and "score" not in fields and len(numbers) != 1:
        raise OptionError("The judge's schema needs one verdict. Name that field `score`.")


def judged_score(judge: Run, schema: Schema | None) -> float:
    """A judge's answer: a word, a number, or a record with a `score` or one such field."""
    answer = scored_answer(judge)
    if fields := fields_of(answer):
        numbers = [value for value in fields.values() if isinstance(value, Real)]
        answer = fields.get("score", numbers[0] if len(numbers) == 1 else answer)
    if isinstance(word := unwrap(answer), str):
        word = as_label(word).removesuffix(".")
        with suppress(ValueError):
            answer = _VERDICTS[word] if word in _VERDICTS else float(word)
    return as_score(answer)


def steps_for_a_judge(run: Run) -> list[dict[str, Any]]:
    """Each reply and each tool call. What a request sent would only repeat them."""
    return [
        {"kind": step.kind, "name": step.name}
        | ({"input": step.input, "arguments": step.arguments} if step.kind == "tool" else {})
        | ({"output": step.output} if step.error is None else {"error": step.error})
        | ({"calls": step.calls} if step.calls else {})
        for step in run.steps
    ]
