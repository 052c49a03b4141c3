"""A report's figures as pandas frames. With several scores, a column `measure` tells them apart."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.evals.confusion import Confusion
from gptmagic.evals.findings import Findings
from gptmagic.evals.results import Difference, Result
from gptmagic.sdk.answer_frame import data_frame

Line = Mapping[str, object]
_DIFFERENCES = ("first", "second", "n", "difference", "low", "high", "p", "ahead", "behind")
_AS_THEY_ARE = re.compile("answer|error|label|(expected|score_error)(_.*)?", re.DOTALL)


def summary(results: Sequence[Result]) -> Any:
    return _frame(
        [
            _names(result)
            | {"n": len(result.rows), "score": result.score.mean}
            | {"low": result.score.low, "high": result.score.high}
            | {"kappa": result.confusion.kappa if result.confusion else math.nan}
            | {"errors": result.failed + result.unscored}
            | _floats(vars(result.expense))
            for result in results
        ]
    )


def differences(pairs: Sequence[Difference]) -> Any:
    def line(pair: Difference) -> Line:
        rows = pair.first.findings.rows
        ahead, behind = ([rows[row].label for row in side] for side in (pair.ahead, pair.behind))
        values = (
            pair.first.name,
            pair.second.name,
            len(pair.gaps),
            *pair.size,
            pair.p,
            ahead,
            behind,
        )
        return _measure(pair.first) | dict(zip(_DIFFERENCES, values, strict=True))

    return _frame(list(map(line, pairs)) or [dict.fromkeys(_DIFFERENCES)]).head(len(pairs))


def by_label(results: Sequence[Result]) -> Any:
    return _frame(
        [
            _names(result) | {"label": confusion.values[key]} | scores._asdict()
            for result, confusion in _with_labels(results)
            for key, scores in confusion.by_label().items()
        ]
    )


def confusion(results: Sequence[Result]) -> Any:
    found = _with_labels(results)
    values = {key: c.values[key] for _, c in found[::-1] for key in c.answered}
    columns = list(dict.fromkeys(key for _, c in found for key in c.answered))
    lines = [
        ({"variant": result.name} if len(result.findings.variants) > 1 else {})
        | _measure(result)
        | {"expected": _hashable(values[expected])}
        | {f"={key}": c.counts[expected, key] for key in columns}
        for result, c in found
        for expected in c.expected
    ]
    matrix = _frame(lines).set_index([name for name in lines[0] if not name.startswith("=")])
    labelled = matrix.set_axis([_hashable(values[key]) for key in columns], axis="columns")
    return labelled.rename_axis(columns="answered")


def trials(findings: Findings) -> Any:
    """With several columns or scores, each adds its name: `expected_team`, `score_team`."""

    def named(stem: str, values: Mapping[str, object]) -> dict[str, object]:
        if len(values) > 1:
            return {f"{stem}_{name}": value for name, value in values.items()}
        return {stem: next(iter(values.values()), None)}

    measures = findings.measures
    columns = [column for measure in measures for column in measure.columns]
    return _frame(
        [
            {"agent": variant.agent, "model": variant.model, "row": findings.rows[trial.row].label}
            | {"repeat": trial.repeat, "answer": trial.answer}
            | named("expected", {c: findings.rows[trial.row].expected.get(c) for c in columns})
            | named("score", _floats({m.name: trial.score(m).value for m in measures}))
            | _floats({"confidence": trial.confidence})
            | {"error": trial.error}
            | named("score_error", {m.name: trial.score(m).error for m in measures})
            | _floats(vars(trial.expense))
            for variant in findings.variants
            for trial in variant.trials
        ]
    )


def _frame(lines: Sequence[Line]) -> Any:
    columns = {name: [line[name] for line in lines] for name in (lines[0] if lines else ())}
    return data_frame(columns, list(filter(_AS_THEY_ARE.fullmatch, columns)))


def _names(result: Result) -> dict[str, object]:
    return {"agent": result.variant.agent, "model": result.variant.model, **_measure(result)}


def _measure(result: Result) -> dict[str, object]:
    return {"measure": result.measure.name} if result.on_measure else {}


def _floats(values: Mapping[str, float | None]) -> dict[str, object]:
    return {name: math.nan if value is None else value for name, value in values.items()}


def _with_labels(results: Sequence[Result]) -> list[tuple[Result, Confusion]]:
    if found := [(result, result.confusion) for result in results if result.confusion]:
        return found
    raise OptionError(
        "No answers were scored as labels. Name a column of labels with expect. If a scorer "
        "accepts free text, give the agent a schema, so that each answer is one of the labels."
    )


def _hashable(label: object) -> object:
    return str(label) if isinstance(label, list | tuple | dict) else label
