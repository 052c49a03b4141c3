"""Test cases as the rows of a comparison, and how a run differs from its case."""

import json
from collections import Counter
from contextlib import suppress

from gptmagic.engine.case import Case, portable, result_text
from gptmagic.engine.stand_in import StandIn
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.evals.equality import is_equal
from gptmagic.models.answers import parse_answer
from gptmagic.options import Location
from gptmagic.sdk.case_file import load_cases
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Turn
from gptmagic.wording import one_line

__all__ = ["Case", "answer_mismatch", "call_mismatch", "read_cases"]


def read_cases(file: Location) -> Rows:
    """A row for each case in `file`, labelled by the case's name or line. Nothing is run."""
    if not (cases := load_cases(file)):
        raise OptionError(f"{file} holds no test case. Add one with run.save_case.")
    names = Counter(case.name for _, case in cases)
    labels = [
        case.name if case.name and names[case.name] == 1 else f"{case.name} line {line}".lstrip()
        for line, case in cases
    ]
    return Rows([case for _, case in cases], labels)


def call_mismatch(case: Case, run: Run) -> str | None:
    """How the calls of `run`, which has tested `case`, differ from those of the case."""
    stand_in = run.lifecycle.context.stand_in
    return (stand_in or StandIn(case)).mismatch


def answer_mismatch(case: Case, run: Run) -> str | None:
    """How a typed answer differs from that of `case`. Text is not compared."""
    turn = run.lifecycle.task
    if run.error or not (case.has_answer and isinstance(turn, Turn)):
        return None
    is_typed = turn.schema.kind is not str if turn.schema else turn.definition.json_response
    if not is_typed and isinstance(case.answer, str):
        return None
    text, secrets = run.lifecycle.outcome.text, run.lifecycle.context.secrets
    answer = portable(turn.answer_as_data(text), secrets)
    if is_equal(answer, case.answer):
        return None
    with suppress(GPTScriptError):  # the type may say more, such as that a list is a set
        read = turn.value if is_typed else parse_answer
        if is_equal(read(text), read(result_text(case.answer))):
            return None
    return f"The agent answered {_shown(answer)}, but the case has {_shown(case.answer)}."


def _shown(answer: object) -> str:
    return one_line(json.dumps(answer, ensure_ascii=False), 500)
