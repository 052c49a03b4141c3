import itertools
import json
import math
import threading
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gptmagic import Agent, GPTScriptError, compare
from gptmagic.errors import AbortError, ReplayError
from gptmagic.evals.compare import Design, experiment_of, start
from gptmagic.evals.equality import is_equal
from gptmagic.sdk.current import current_session
from tests.support import calling, eventually

SORT = "Param: text: a ticket\n\nSort it."
ROWS = [{"text": f"ticket {n}", "team": ["Billing", "Tech"][n % 2]} for n in range(12)]


@dataclass
class Verdict:
    team: str
    urgent: bool = False


class Colour(Enum):
    RED = "red"


def asked(request):
    return json.loads(request["messages"][-1]["content"])


def sorter(request):
    """The model `good` is always right, `broken` refuses, and any other says billing."""
    if request["model"] == "broken":
        return {"status": 401, "error": "no such key"}
    is_tech = request["model"] == "good" and int(asked(request)["text"].split()[1]) % 2
    return " TECH\n" if is_tech else "billing"


def test_agents_by_models_by_rows_by_repeats(scripted):
    model = scripted(sorter)
    agents = {"old": Agent(SORT), "new": Agent(f"{SORT} Be brief.")}
    settings = {"models": ["good", "poor"], "repeat": 2, "prices": {"good": (1e6, 0)}}
    report = compare(agents, ROWS, expect="team", **settings)
    summary, frame = report.summary(), report.to_frame()
    columns = "agent model n score low high kappa errors tokens cost seconds spent"
    assert list(summary) == columns.split()
    assert summary[["agent", "model", "n", "score", "tokens"]].values.tolist() == [
        [agent, name, 12, score, 24 * 18]
        for agent in agents
        for name, score in [("good", 1), ("poor", 0.5)]
    ]
    assert summary.cost[0] == 24 * 11
    assert math.isnan(summary.cost[1])
    assert (summary.seconds > 0).all()
    assert list(zip(frame.agent, frame.model, frame.row, frame.repeat, strict=True)) == list(
        itertools.product(agents, ["good", "poor"], range(12), range(2))
    )
    assert [run.answer for run in report.runs] == list(frame.answer) == report.answers
    assert len(model.requests) == 96
    again = compare(agents, ROWS, expect="team", replay=True, **settings)
    assert (len(model.requests), str(again), again.cost) == (96, str(report), 0)
    for column in ("cost", "seconds"):  # what a variant takes to run, cached or not
        assert again.summary()[column][0] == summary[column][0]
    assert (summary.spent[0], again.summary().spent[0]) == (summary.cost[0], 0)
    assert report.runs[1].fork(0, output="tech").answer == "tech"


def test_each_repeat_is_a_sample_that_the_cache_keeps(scripted):
    numbers = itertools.count()
    scripted(lambda _: str(next(numbers)))
    first = compare(Agent(SORT), ROWS[:1], expect="team", repeat=3).answers
    assert sorted(first) == ["0", "1", "2"]
    assert compare(Agent(SORT), ROWS[:1], expect="team", repeat=4).answers == [*first, "3"]


@pytest.mark.parametrize("source", ["Sort it.", SORT, f"Param: TEAM: unused\n{SORT}"])
@pytest.mark.parametrize(
    "shape",
    [
        list,
        pl.DataFrame,
        lambda rows: pd.DataFrame(rows).set_index("team"),
        lambda rows: pd.DataFrame(rows).set_index("team").text,
    ],
)
def test_the_expected_column_never_reaches_the_agent(scripted, source, shape):
    model = scripted("classified")
    report = compare(Agent(source), shape([{"text": "hello", "team": "Classified"}]), "team")
    assert "hello" in str(model.requests)
    assert "Classified" not in str(model.requests)
    report.require(1)


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        (SORT, {}, "Name the column of right answers"),
        (SORT, {"expect": "tean"}, "rows have no column 'tean'.*Did you mean 'team'"),
        (f"Param: team: it\n{SORT} ${{team}}", {"expect": "team"}, "no agent may see"),
        (f"Model: mine\n{SORT}", {"expect": "team", "models": ["a", "b"]}, "'Model: mine'"),
        (SORT, {"expect": "team", "models": ["a", "a"]}, "no repeats"),
        (SORT, {"expect": "team", "models": []}, "no repeats"),
        (SORT, {"expect": "team", "repeat": 0}, "from 1 up"),
        (SORT, {"expect": "text", "schema": Verdict}, "no field 'text' to compare"),
        (SORT, {"score": lambda anwser: 1}, "Did you mean 'answer'"),
        (SORT, {"score": lambda expected: 1}, "Name the column of right answers"),
        (SORT, {"score": "exact"}, "a function or an Agent"),
        (SORT, {"score": Agent("Judge it.")}, "needs a parameter"),
        (SORT, {"expect": "team", "rows": []}, "no rows"),
    ],
)
def test_a_mistake_is_refused_before_any_request(scripted, agent, settings, message):
    model, settings = scripted(sorter), {"rows": ROWS, **settings}
    with pytest.raises(GPTScriptError, match=message):
        compare(Agent(agent, schema=settings.pop("schema", None)), **settings)
    assert not model.requests


@pytest.mark.parametrize(
    ("answer", "expected", "is_right"),
    [
        (" Straße\n", "STRASSE", True),
        ("billing.", "billing", False),
        ("4", 4.0, True),
        ("0.1", 0.1, True),
        ("007", "7", False),
        ("True", np.True_, True),
        (Colour.RED, "Red", True),
        (["A", 1], ("a", 1.0), True),
        (["a"], ["a", "b"], False),
        (Verdict("Tech"), {"team": "tech", "urgent": False}, True),
    ],
)
def test_equality(answer, expected, is_right):
    assert is_equal(answer, expected) is is_right


def test_a_typed_answer_is_compared_on_the_field_of_the_columns_name(scripted):
    scripted(lambda _: '{"team": "billing", "urgent": true}')
    for agent in (Agent(SORT, schema=Verdict), Agent(f"JSON Response: true\n{SORT}")):
        assert list(compare(agent, ROWS[:2], expect="team").to_frame().score) == [1, 0]


def test_a_function_reads_the_run_and_the_row_on_the_callers_thread(scripted):
    def lookup():
        """Look it up."""

    def reply(request):
        is_first = request["messages"][-1]["role"] == "user"
        return calling(("lookup", {})) if is_first and "0" in asked(request)["text"] else "done"

    def looked_up(run, row, weight=1):
        assert (threading.current_thread(), row["team"]) == (threading.main_thread(), "Billing")
        return np.float32(weight * any(step.name == "lookup" for step in run.steps))

    async def later(**known):
        return set(known) == {"answer", "row", "run"}

    scripted(reply)
    agent = Agent(f"Tools: lookup\n{SORT}", lookup)
    assert list(compare(agent, ROWS[:4:2], score=looked_up).to_frame().score) == [1, 0]
    compare(agent, ROWS[:2], score=later).require(1)


def test_a_failed_run_scores_0_and_a_failed_scorer_gives_no_score(scripted):
    def score(row):
        return {"ticket 1": 7, "ticket 3": True}[row["text"]]

    scripted(
        lambda request: (
            {"status": 400, "error": "spoilt"} if "0" in asked(request)["text"] else "ok"
        )
    )
    report = compare(Agent(SORT, name="triage"), ROWS[:4], score=score)
    frame = report.to_frame()
    assert frame.score.fillna(-1).tolist() == [0, -1, -1, 1]
    assert "spoilt" in frame.error[0]
    assert list(frame.score_error) == [
        None,
        "The scorer returned 7, not a bool or a number from 0 to 1.",
        "KeyError('ticket 2')",
        None,
    ]
    assert report.summary().loc[0, ["n", "score", "errors"]].tolist() == [2, 0.5, 3]
    with pytest.raises(GPTScriptError, match="triage has 2 runs with no score"):
        report.require(0.1)
    with pytest.raises(GPTScriptError, match="scorer failed on every answer") as raised:
        compare(Agent(SORT), ROWS[1:3], score=lambda answer: 1 / 0)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_a_model_that_cannot_be_used_leaves_the_others_their_scores(scripted):
    model = scripted(sorter)
    report = compare(Agent(SORT), ROWS, "team", models=["broken", "good"], force_sequential=True)
    assert report.summary()[["score", "errors"]].fillna(-1).values.tolist() == [[-1, 12], [1, 0]]
    assert len(model.requests) == 22
    assert "broken has no score on rows 0 to 9, as no answer came" in str(report)


def test_a_judge_keeps_its_model_and_is_counted_apart(scripted):
    def reply(request):
        if request["model"] != "scripted":
            return sorter(request)
        assert asked(request)["run"] == [{"kind": "request", "name": "sort", "output": "billing"}]
        return "Yes." if asked(request)["expected"] == "Billing" else "Perhaps"

    model = scripted(reply)
    judge = Agent("Param: expected: it\nParam: run: its steps\n\nJudge.")
    report = compare(Agent(f"Name: sort\n{SORT}", model="poor"), ROWS[:4], "team", score=judge)
    assert report.to_frame().score.fillna(-1).tolist() == [1, -1, 1, -1]
    assert len(model.requests) == 6  # equal questions are judged once
    assert (report.summary().tokens[0], report.usage.total_tokens) == (4 * 18, 6 * 18)
    with pytest.raises(ReplayError):
        compare(Agent(SORT, model="poor"), ROWS[:1], "team", score=judge, replay=True)


def test_one_budget_covers_all_variants_evenly(scripted):
    model = scripted(sorter)
    agents = {"a": Agent(SORT, token_budget=4 * 18), "b": Agent(SORT, model="good")}
    report = compare(agents, ROWS, "team", force_sequential=True)
    assert [request["model"] for request in model.requests] == ["scripted", "good"] * 2
    assert list(report.summary().errors) == [10, 10]


def test_what_a_stop_cuts_off_has_no_score(scripted):
    model = scripted(lambda r: {"delay": 60} if "2" in asked(r)["text"] else sorter(r))
    session, specs = current_session(), {"triage": Agent(SORT, force_sequential=True).spec}
    report = start(session, experiment_of(session, specs, ROWS[:5], Design("team", models="good")))
    eventually(lambda: len(model.requests) == 3)
    report.abort()
    assert isinstance(report.error, AbortError)
    assert report.summary().loc[0, ["n", "score", "errors"]].tolist() == [2, 1, 3]
    with pytest.raises(GPTScriptError, match="stopped"):
        report.require(0.5)


def test_differences_in_words_and_what_fell_short(scripted):
    scripted(sorter)
    report = compare(Agent(SORT), ROWS, "team", models=["poor", "good"])
    assert "good is better than poor on these 12 rows. Difference +0.50" in str(report)
    assert report.differences().loc[0, ["first", "n", "p"]].tolist() == ["good", 12, 2 / 2**6]
    fewer = compare(Agent(SORT), ROWS[:10], "team", models=["poor", "good"])
    assert "good and poor cannot be told apart on 10 rows." in str(fewer)
    report.require(0.5)
    with pytest.raises(GPTScriptError) as raised:
        report.require(0.9)
    assert str(raised.value) == (
        "poor scored 0.50 (0.21 to 0.79) on 12 rows, below the required 0.9. "
        "It fell short on rows 1, 3, 5, 7, 9, 11."
    )
    with pytest.raises(GPTScriptError, match="from 0 to 1"):
        report.require(90)
