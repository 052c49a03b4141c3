"""`compare`: checks what it is given, and starts the comparison."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from operator import index
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.evals.comparison import Comparison, Experiment, Variant
from gptmagic.evals.report import Report
from gptmagic.evals.scoring import wanted_arguments
from gptmagic.language.sources import public_url
from gptmagic.options import combine
from gptmagic.runtime.aborting import starts_runs
from gptmagic.runtime.masking import masked
from gptmagic.runtime.values import fields_of, unwrap
from gptmagic.sdk.agent import Agent
from gptmagic.sdk.current import current_session
from gptmagic.sdk.each_row import Group
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.session import Session
from gptmagic.sdk.spec import AgentSpec
from gptmagic.wording import one_line, suggestion

Scorer = Callable[..., object]

_SHARED = ("quiet", "step", "force_sequential", "workspace", "resume", "save_state")
_LIMITS = ("token_budget", "cost_budget", "max_parallel_requests")
_FOR_A_JUDGE = ("cache", "cache_dir", "recording", "replay", "confirm", "prices", "cost_budget")


@starts_runs
def compare(
    agents: Agent | Mapping[str, Agent] | Sequence[Agent],
    rows: object,
    expect: str | None = None,
    score: Scorer | None = None,
    models: str | Iterable[str] | None = None,
    repeat: int = 1,
    **options: Any,
) -> Report:
    """Run each agent on each model and row, score the answers, and wait for the report.

    Args:
        agents: One agent, or several by name.
        rows: A frame or a list, as for `Agent.each`.
        expect: The column with the right answers. No agent sees it.
        score: A function or an agent that takes any of `answer`, `expected`, `row` and `run`, and
            gives a bool or a number from 0 to 1. Without one, an answer must equal the expected.
        models: The models to try. Without them, each agent keeps its own.
        repeat: How many samples to take of each row.
        options: Those of a run, for all agents. A budget covers the whole comparison.
    """
    session, specs = current_session(), {n: agent.spec for n, agent in _by_name(agents).items()}
    rows = Rows.of(rows, "rows")
    report = start(
        session, experiment_of(session, specs, rows, expect, score, models, repeat, options)
    )
    session.watch(report, {n: a for spec in specs.values() for n, a in spec.values.answers.items()})
    report.text()
    return report


def experiment_of(
    session: Session,
    specs: Mapping[str, AgentSpec],
    rows: Rows,
    expect: str | None,
    score: Scorer | None,
    models: str | Iterable[str] | None,
    repeat: int,
    options: Mapping[str, Any],
) -> Experiment:
    """The comparison of these agents. `options` override their own."""
    groups = {name: spec.group(session, rows) for name, spec in specs.items()}
    if expect is None and score is None:
        raise OptionError("Name the column of right answers with expect, or give a score function.")
    if not rows.items:
        raise OptionError("There are no rows to compare on.")
    repeat = _checked_repeat(repeat)
    shown, expected = (rows, [None] * len(rows.items)) if expect is None else _split(rows, expect)
    if expect is not None and score is None:
        _check_fields(groups, expect, expected)
    arguments = () if score is None else wanted_arguments(score, has_expected=expect is not None)
    variants = _variants(groups, _checked_models(models), shown, repeat, expect, options)
    if not isinstance(score, Agent):
        return Experiment(variants, rows, repeat, expect, expected, score, arguments)
    # A judge keeps its own model, but caches, asks and pays as the agents do.
    shared = _first_given([variant.group.options for variant in variants], _FOR_A_JUDGE)
    judge = replace(score.spec, options=combine(shared, score.spec.options))
    judging = judge.group(session, Rows.of(()))
    return Experiment(variants, rows, repeat, expect, expected, judging, arguments)


def start(session: Session, experiment: Experiment) -> Report:
    whole = _of_the_whole(session, [variant.group.options for variant in experiment.variants])
    return Report(session, Comparison(experiment), session.prepare(whole), "compare")


def _by_name(agents: object) -> dict[str, Agent]:
    if isinstance(agents, Mapping):
        pairs = [(str(name), agent) for name, agent in agents.items()]
    else:
        listed = agents if isinstance(agents, list | tuple) else [agents]
        pairs = [(getattr(agent, "__name__", ""), agent) for agent in listed]
    if not (pairs and all(isinstance(agent, Agent) for _, agent in pairs)):
        raise OptionError('compare takes an Agent, or several as {"old": agent, "new": other}.')
    if len(named := dict(pairs)) < len(pairs):
        raise OptionError('Two agents have one name. Give them as {"old": agent, "new": other}.')
    return named


def _checked_repeat(repeat: Any) -> int:
    if not hasattr(repeat, "__index__") or index(repeat) < 1:
        raise OptionError(f"repeat must be a whole number from 1 up, not {repeat!r}.")
    return index(repeat)


def _checked_models(models: str | Iterable[str] | None) -> list[str]:
    """An empty name stands for each agent's own model."""
    if models is None:
        return [""]
    listed = models if isinstance(models, Iterable) and not isinstance(models, str) else [models]
    names = [name.strip() if isinstance(name, str) else "" for name in listed]
    if not (names and all(names)) or len(set(names)) < len(names):
        raise OptionError('models takes different names, as in ["local", "gpt-4o from openai"].')
    return names


def _split(rows: Rows, column: str) -> tuple[Rows, list[object]]:
    """The rows without `column`, and its values."""
    rest, expected = [], []
    for label, row in zip(rows.labels, rows.beside or rows.items, strict=True):
        fields = dict(fields_of(row) or {})
        if column not in fields:
            names = list(map(str, fields))
            has = f"It has {one_line(', '.join(names), 200)}." if names else "Use a frame or dicts."
            raise OptionError(
                f"Row {one_line(str(label))} has no column {column!r} to expect. {has}"
                + suggestion(str(column), names)
            )
        if len(fields) == 1 or (rows.beside and list(fields)[-1] == column):
            raise OptionError(f"The rows need another column than {column!r}, for the agent.")
        value = fields.pop(column)
        expected.append(None if unwrap(value) is None else value)
        rest.append(fields)
    return replace(rows, beside=rest) if rows.beside else replace(rows, items=rest), expected


def _check_fields(groups: Mapping[str, Group], column: str, expected: Sequence[object]) -> None:
    """Refuse a schema whose every answer would be wrong for want of the field `column`."""
    for name, group in groups.items():
        if (schema := group.turn.schema) and not any(map(fields_of, expected)):
            fields = getattr(schema.kind, "model_fields", None) or schema.schema.get("properties")
            if fields and str(column).casefold() not in map(str.casefold, fields):
                raise OptionError(
                    f"The answer of {name} has no field {column!r} to compare, only "
                    f"{', '.join(fields)}. Rename the column, or give a score function."
                )


def _variants(
    groups: Mapping[str, Group],
    models: Sequence[str],
    rows: Rows,
    repeat: int,
    expect: str | None,
    options: Mapping[str, Any],
) -> list[Variant]:
    variants = []
    for (agent, group), model in product(groups.items(), models):
        shown = masked(" ".join(public_url(w) if "://" in w else w for w in model.split(" ")))
        name = agent if len(models) == 1 else shown if len(groups) == 1 else f"{agent} on {shown}"
        # A variable of the notebook that is named like the column may hold its values.
        hidden = str(expect).lower()
        variables = {n: v for n, v in group.values.variables.items() if n.lower() != hidden}
        own = combine(group.options, options) | ({"default_model": model} if model else {})
        values = replace(group.values, variables=variables)
        repeated = _repeated(rows, repeat, name if len(groups) * len(models) > 1 else "")
        variants.append(Variant(name, agent, shown, Group(group.turn, repeated, values, own)))
    return variants


def _repeated(rows: Rows, repeat: int, variant: str) -> Rows:
    """Each row `repeat` times, with labels that tell all runs apart."""
    if repeat == 1 and not variant:
        return rows
    labels = [
        " · ".join(filter(None, [str(label), variant, f"repeat {number}" * (repeat > 1)]))
        for label, number in product(rows.labels, range(repeat))
    ]
    items = [item for item in rows.items for _ in range(repeat)]
    return Rows(items, labels, beside=[fields for fields in rows.beside for _ in range(repeat)])


def _of_the_whole(session: Session, own: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The options that cannot differ between variants. Of their limits, the lowest holds."""
    shared = _first_given(own, _SHARED)
    resolved = [session.options(options) for options in own]
    for name in _LIMITS:
        limits = (getattr(r, name) for r, o in zip(resolved, own, strict=True) if o.get(name))
        shared[name] = min(limits, default=None)
    return shared


def _first_given(own: Sequence[Mapping[str, Any]], names: Iterable[str]) -> dict[str, Any]:
    return {name: next((o[name] for o in own if o.get(name) is not None), None) for name in names}
