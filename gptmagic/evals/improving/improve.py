"""`improve`: checks what it is given, and sees the search through."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from numbers import Integral
from typing import Any

from gptmagic.errors import AbortError, GPTScriptError, LimitError, OptionError, warn
from gptmagic.evals.compare import Design, experiment_of, options_of_the_whole
from gptmagic.evals.criteria import Scorer
from gptmagic.evals.improving.candidates import Candidates
from gptmagic.evals.improving.forecast import forecast
from gptmagic.evals.improving.improvement import Improvement
from gptmagic.evals.improving.search import Search
from gptmagic.evals.improving.teacher import teacher_of
from gptmagic.evals.improving.texts import Wording
from gptmagic.evals.improving.trials import Trials
from gptmagic.options import checked_options
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.runtime.progress import StatusLine
from gptmagic.sdk.agent import Agent
from gptmagic.sdk.current import current_session

# These decide an answer, so a better agent keeps them. The others, such as budgets, end here.
_OF_THE_AGENT = frozenset(
    {"model", "default_model", "default_model_provider", "base_url", "api_key", "env", "request"}
    | {"reasoning", "temperature", "votes", "examples", "shots", "schema", "name"}
    | {"sub_tool", "attach", "vars", "name_files"}
)


def improve(
    agent: Agent,
    rows: object,
    expect: str | Iterable[str] | None = None,
    score: Scorer | Mapping[str, Scorer | None] | None = None,
    teacher: str | Agent | None = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Improvement:
    """Search for a better agent on some of the rows, and test that agent on the other rows.

    After Stop, an interrupt or a spent budget, `improve` returns what it has found so far.

    Args:
        agent: The agent to start from. This agent is not changed.
        rows: The labelled rows, as for `compare`.
        expect: The column with the right answers, or several columns.
        score: How an answer is scored, as for `compare`.
        teacher: A model's name, or an agent, that rewrites the instructions and the tools'
            descriptions. Without a teacher, only examples are tried.
        seed: Decides which rows are set aside.
        options: Run options. A budget covers the whole improvement, including the teacher.
    """
    if not isinstance(agent, Agent):
        raise OptionError(f"improve takes an Agent, not a {type(agent).__name__}.")
    if not isinstance(seed, Integral):
        raise OptionError(f"seed must be a whole number, not {seed!r}.")
    session, seed = current_session(), int(seed)
    spec = agent.spec.updated({n: v for n, v in options.items() if n in _OF_THE_AGENT})
    options = checked_options({n: v for n, v in options.items() if n not in _OF_THE_AGENT})
    design = Design(expect, score, options=options)
    whole = experiment_of(session, {agent.__name__: spec}, rows, design)
    group = whole.candidates[0].group
    entry = session.wait_for(group.turn.load(session.options(group.options)))
    candidates = Candidates(spec, group.turn, whole.rows, seed)
    teaching = None
    if teacher is not None:
        teaching = teacher_of(teacher, group.options), Wording(spec, entry, group.turn.known_tools)
        _check_extra()
    elif candidates.refusal:
        raise OptionError(
            f"There is nothing to try, as the rows cannot be examples. {candidates.refusal} "
            "With teacher=MODEL, improve rewrites the instructions instead."
        )
    plan = forecast(session, whole, candidates, teaching)
    context = session.prepare(options_of_the_whole(session, [group.options]))
    is_silent = context.options.quiet or context.parent is not None or session.draws_progress
    # Unlike `starts_runs`, this stops the run without raising an interrupt that was caught.
    with ExitStack() as stack:
        with uninterrupted():
            improvement = Improvement(session, context, agent, plan)
            stack.callback(improvement.abort)
        improvement.notes += [*whole.rows.notes, *candidates.notes]
        session.watch(improvement, spec.values.answers)
        status = None if is_silent else stack.enter_context(StatusLine(sys.stderr))
        trials = Trials(session, improvement, whole, options, status)
        trials.tell("\n".join([plan, *improvement.notes]))
        is_complete = _see_through(Search(trials, candidates, group.turn, teaching, seed))
        trials.tell(improvement.verdict)
    if session.warns and not is_complete:
        warn(improvement.verdict)
    return improvement


def _see_through(search: Search) -> bool:
    """Whether the search came to its end. A failure is raised, and a stop is not."""
    improvement = search.trials.improvement
    try:
        search.run()
        improvement.close()
    except (KeyboardInterrupt, AbortError, LimitError) as stop:
        with uninterrupted():
            improvement.abort()
            if not improvement.verdict:
                search.stopped(str(stop) if isinstance(stop, LimitError) else "")
        return False
    except GPTScriptError as error:
        improvement.abort(error)
        raise
    return True


def _check_extra() -> None:
    if not find_spec("gepa"):
        raise OptionError(
            "A teacher needs gepa, which runs on Python 3.11 to 3.14. Install gptmagic with the "
            "extra `improve`, or leave out teacher to try examples alone."
        )
