"""How an answer gets its score: by equality, from a function, or from a judge's answer."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.evals.rubric import DECLARE_RANGE, rubric_of, scale_in_words
from gptmagic.evals.verdicts import final_text, own_verdict
from gptmagic.runtime.values import fields_of, unwrap
from gptmagic.sdk.run import Run
from gptmagic.sdk.schema import Schema
from gptmagic.wording import one_line, suggestion

ARGUMENTS = ("answer", "expected", "row", "run")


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
            raise OptionError(
                "The scorer takes `expected`. Name the column of right answers with expect."
            )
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
    return final_text(answer) if type(answer) is str else answer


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
    raise GPTScriptError(
        f"The scorer returned {one_line(repr(result))}, not a bool or a number from 0 to 1."
    )


def check_judge(schema: Schema | None) -> None:
    """Raise `OptionError` if a judge's `schema` cannot be read as a score in exactly one way."""
    rubric_of(schema)


def judged_score(judge: Run, schema: Schema | None) -> float:
    """The judge's own verdict, scaled to run from 0 to 1. Raises where it is not certain."""
    rubric, verdict = rubric_of(schema), own_verdict(judge, schema)
    if verdict.is_bare and verdict.value > 0:
        asked = "\n".join({step.instructions or "" for step in judge.steps} | {rubric.description})
        if scale := scale_in_words(asked):
            raise GPTScriptError(
                f"The judge gave {verdict.value:g}, but is asked for {scale!r}. {DECLARE_RANGE}"
            )
    return as_score(verdict.value)


def check_scale(judges: Iterable[Run], schema: Schema | None) -> None:
    """Raise if the `judges` of one comparison show a scale that `schema` does not declare.

    Where a judge gives 4 to one row, its 1 for another row is not full marks. Ratings above 1 count
    as slips only if more ratings lie between 0 and 1.
    """
    ratings = []
    for judge in judges if rubric_of(schema).scale is None else ():
        with suppress(GPTScriptError):
            if not judge.error and (verdict := own_verdict(judge, schema)).is_bare:
                ratings.append(verdict.value)
    above, within = sum(r > 1 for r in ratings), sum(0 < r < 1 for r in ratings)
    if above and above >= within and (within or 1 in ratings):
        raise GPTScriptError(
            f"The judge gave ratings of up to {max(ratings):g}, so its 1 is not full marks. "
            + DECLARE_RANGE
        )


def steps_for_a_judge(run: Run) -> list[dict[str, Any]]:
    """Each reply and each tool call. What a request sent would only repeat them."""
    steps = run.steps
    replies = [step.output for step in steps if step.kind == "request"]

    def shown(output: Any) -> object:
        if isinstance(output, dict):
            return output | {"text": final_text(output["text"])}
        # The result of a tool is a model's reply only if the tool is an agent.
        return final_text(output) if isinstance(output, str) and output in replies else output

    return [
        {"kind": step.kind, "name": step.name}
        | ({"input": step.input, "arguments": step.arguments} if step.kind == "tool" else {})
        | ({"output": shown(step.output)} if step.error is None else {"error": step.error})
        | ({"calls": step.calls} if step.calls else {})
        for step in steps
    ]
