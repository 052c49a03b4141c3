"""`compare`: checks what it is given, and starts the comparison."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from operator import index
from pathlib import Path
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.evals.baseline import with_baseline
from gptmagic.evals.cases import read_cases
from gptmagic.evals.comparison import Candidate, Comparison, Experiment
from gptmagic.evals.criteria import (
    Criterion,
    Scorer,
    case_criteria,
    check_field,
    columns_of,
    criteria_of,
    may_be_none,
)
from gptmagic.evals.findings import Findings
from gptmagic.evals.labelled import Labelled
from gptmagic.evals.report import Report
from gptmagic.evals.report_file import read_findings
from gptmagic.evals.scoring import check_judge
from gptmagic.language.sources import public_url
from gptmagic.options import Location, combine
from gptmagic.runtime.aborting import starts_runs
from gptmagic.runtime.masking import masked
from gptmagic.sdk.agent import Agent
from gptmagic.sdk.current import current_session
from gptmagic.sdk.each_row import Group
from gptmagic.sdk.example_rows import ExampleRows
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.session import Session
from gptmagic.sdk.sheet import read_sheet_rows
from gptmagic.sdk.spec import AgentSpec

_SHARED = ("quiet", "step", "force_sequential", "workspace", "resume", "save_state")
_LIMITS = ("token_budget", "cost_budget", "max_parallel_requests")
_FOR_A_JUDGE = ("cache", "cache_dir", "recording", "replay", "confirm", "prices", "cost_budget")


@dataclass(frozen=True)
class Design:
    """The arguments of `compare`, apart from the agents and the rows."""

    expect: str | Iterable[str] | None = None
    score: Scorer | Mapping[str, Scorer | None] | None = None
    models: str | Iterable[str] | None = None
    repeat: int = 1
    baseline: Report | Location | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


@starts_runs
def compare(
    agents: Agent | Mapping[str, Agent] | Sequence[Agent],
    rows: object,
    expect: str | Iterable[str] | None = None,
    score: Scorer | Mapping[str, Scorer | None] | None = None,
    models: str | Iterable[str] | None = None,
    repeat: int = 1,
    baseline: Report | Location | None = None,
    **options: Any,
) -> Report:
    """Run each agent on each model and row, score the answers, and wait for the report.

    Args:
        agents: One agent, or a dict of agents by name.
        rows: A frame or a list, as for `Agent.each`, a file of rows, or a file of test cases.
        expect: The column with the right answers, or a list of columns. The agents never see
            these columns.
        score: A function or an agent that takes any of `answer`, `expected`, `row` and `run`, and
            returns a bool or a number from 0 to 1. For several scores, pass a dict of scorers by
            name. By default, an answer must equal the expected value.
        models: The models to try. By default, each agent uses its own model.
        repeat: How many samples to take of each row.
        baseline: An earlier report, or its file. Its results are compared with today's, and its
            agents are not run again.
        options: Run options, which apply to all agents. A budget covers the whole comparison.
    """
    session, specs = current_session(), {n: agent.spec for n, agent in _by_name(agents).items()}
    design = Design(expect, score, models, repeat, baseline, options)
    report = start(session, experiment_of(session, specs, rows, design))
    session.watch(report, {n: a for spec in specs.values() for n, a in spec.values.answers.items()})
    report.text()
    return report


def experiment_of(
    session: Session, specs: Mapping[str, AgentSpec], rows: object, design: Design
) -> Experiment:
    """The comparison of these agents. The design's options override their own."""
    if "examples" in (options := dict(design.options)):  # which are read once, for all agents
        given = options.pop("examples")
        shared_examples = {"examples": ExampleRows.of(() if given is None else given)}
        specs = {name: spec.updated(shared_examples) for name, spec in specs.items()}
    groups = {name: spec.group(session, Rows.of(())) for name, spec in specs.items()}
    labelled, criteria = _what_to_score(groups, rows, design)
    repeat = _checked_repeat(design.repeat)
    candidates = candidates_of(groups, _checked_models(design.models), labelled, repeat, options)
    # A judge keeps its own model, but caches, asks and pays as the agents do.
    shared = _first_given([candidate.group.options for candidate in candidates], _FOR_A_JUDGE)
    criteria = [_with_judge(session, criterion, shared) for criterion in criteria]
    measures = [criterion.measure for criterion in criteria]
    known = Findings(measures, labelled.scored_rows(), repeat, [], notes=labelled.notes)
    if design.baseline is not None:
        known = with_baseline(known, _findings_of(design.baseline))
    return Experiment(candidates, labelled, criteria, known)


def start(session: Session, experiment: Experiment) -> Report:
    whole = options_of_the_whole(session, [each.group.options for each in experiment.candidates])
    return Report(session, Comparison(experiment), session.prepare(whole), "compare")


def _what_to_score(
    groups: Mapping[str, Group], source: object, design: Design
) -> tuple[Labelled, list[Criterion]]:
    columns = columns_of(design.expect)
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if not (columns or name.lower().endswith((".csv", ".tsv"))):
            return Labelled.of_cases(read_cases(name)), case_criteria(design.score)
        source = read_sheet_rows(name)
    rows, criteria = Rows.of(source, "rows"), criteria_of(columns, design.score)
    if not rows.items:
        raise OptionError("There are no rows to compare on.")
    optional = [c for c in columns if all(may_be_none(group.turn, c) for group in groups.values())]
    labelled = Labelled.of(rows, columns, optional)
    by_equality = [each.measure.columns[0] for each in criteria if each.scorer is None]
    for (name, group), column in product(groups.items(), by_equality):
        check_field(name, group.turn, column, (row.get(column) for row in labelled.expected))
    return labelled, criteria


def _with_judge(session: Session, criterion: Criterion, shared: Mapping[str, Any]) -> Criterion:
    if not isinstance(judge := criterion.scorer, Agent):
        return criterion
    check_judge(judge.spec.schema)
    spec = replace(judge.spec, options=combine(shared, judge.spec.options))
    return replace(criterion, scorer=spec.group(session, Rows.of(())))


def _findings_of(baseline: object) -> Findings:
    if isinstance(baseline, Report):
        return baseline.findings
    if isinstance(baseline, str | os.PathLike):
        return read_findings(Path(baseline))
    raise OptionError("baseline takes a Report, or the file that its save(FILE) wrote.")


def _by_name(agents: object) -> dict[str, Agent]:
    if isinstance(agents, Mapping):
        pairs = [(str(name), agent) for name, agent in agents.items()]
    else:
        listed = agents if isinstance(agents, list | tuple) else [agents]
        pairs = [(getattr(agent, "__name__", ""), agent) for agent in listed]
    if not (pairs and all(isinstance(agent, Agent) for _, agent in pairs)):
        raise OptionError('compare takes an Agent, or several as {"old": agent, "new": other}.')
    if len(named := dict(pairs)) < len(pairs):
        raise OptionError('Two agents share a name. Give them as {"old": agent, "new": other}.')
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
        raise OptionError(
            'models takes model names with no repeats, as in ["local", "gpt-4o from openai"].'
        )
    return names


def candidates_of(
    groups: Mapping[str, Group],
    models: Sequence[str],
    rows: Labelled,
    repeat: int,
    options: Mapping[str, Any],
) -> list[Candidate]:
    candidates = []
    # A variable of the notebook that is named like an expected column may hold its values.
    hidden = {column.lower() for column in rows.hidden}
    for (agent, group), model in product(groups.items(), models):
        shown = masked(" ".join(public_url(w) if "://" in w else w for w in model.split(" ")))
        name = agent if len(models) == 1 else shown if len(groups) == 1 else f"{agent} on {shown}"
        variables = {n: v for n, v in group.values.variables.items() if n.lower() not in hidden}
        own = combine(group.options, options, {"leave_one_out": True})
        own |= {"default_model": model} if model else {}
        values = replace(group.values, variables=variables)
        repeated = _repeated(rows.shown, repeat, name if len(groups) * len(models) > 1 else "")
        candidates.append(Candidate(name, agent, shown, Group(group.turn, repeated, values, own)))
    return candidates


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


def options_of_the_whole(session: Session, own: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The options that all variants share. If their limits differ, the lowest applies."""
    shared = _first_given(own, _SHARED)
    resolved = [session.options(options) for options in own]
    for name in _LIMITS:
        limits = (getattr(r, name) for r, o in zip(resolved, own, strict=True) if o.get(name))
        shared[name] = min(limits, default=None)
    return shared


def _first_given(own: Sequence[Mapping[str, Any]], names: Iterable[str]) -> dict[str, Any]:
    return {name: next((o[name] for o in own if o.get(name) is not None), None) for name in names}
