"""Rows without a label, several scores, and the figures by label."""

import json
import math
from dataclasses import dataclass
from decimal import Decimal
from random import Random
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gptmagic import Agent, GPTScriptError, compare
from tests.evals.test_compare import ROWS, SORT, Verdict, asked, sorter

TEAM = Literal["billing", "tech"]


@pytest.mark.parametrize("blank", [None, math.nan, np.float32("nan"), pd.NA, Decimal("nan"), " "])
@pytest.mark.parametrize("schema", [None, TEAM])
def test_a_row_with_no_label_is_not_run_and_is_counted(scripted, blank, schema):
    model = scripted(sorter)
    rows = [{"text": "ticket 1", "team": blank}, ROWS[0], {"text": "ticket 3"}]
    report = compare(Agent(SORT, schema=schema), rows, "team")
    assert [asked(request)["text"] for request in model.requests] == ["ticket 0"]
    assert report.summary().loc[0, ["n", "score", "errors"]].tolist() == [1, 1, 0]
    assert list(report.to_frame().row) == [1]
    assert "Left out 2 of 3 rows (rows 0, 2), with no label in 'team'." in str(report)
    report.require(1)


@pytest.mark.parametrize("shape", [pd.DataFrame, pl.DataFrame])
def test_a_scorer_gets_no_row_without_a_label(scripted, shape):
    scripted(sorter)
    rows = shape([ROWS[0], {"text": "ticket 1", "team": None}])
    compare(Agent(SORT), rows, "team", score=lambda expected: expected.istitle()).require(1)
    with pytest.raises(GPTScriptError, match="No row has a label in 'team'"):
        compare(Agent(SORT), rows[1:], "team")


def test_a_blank_is_a_label_where_the_answer_may_be_none(scripted):
    @dataclass
    class Invoice:
        due: int | None

    scripted(lambda _: '{"due": null}')
    rows = pd.DataFrame({"text": ["a", "b"], "due": [None, 3]})
    report = compare(Agent(SORT, schema=Invoice), rows, "due")
    assert list(report.to_frame().score) == [1, 0]
    assert "a blank 'due' expects None: 1 of 2 rows" in str(report)


@pytest.mark.parametrize("name", ["team", "Team"])
def test_an_index_named_like_the_column_is_hidden_and_the_column_counts(scripted, name):
    model = scripted("classified")
    rows = pd.DataFrame({"text": ["hello"], "team": ["Classified"]}, pd.Index(["Old"], name=name))
    compare(Agent("Sort it."), rows, "team").require(1)
    assert asked(model.requests[0]) == {"text": "hello"}


def test_the_index_of_itertuples_is_hidden_if_it_is_the_label(scripted):
    model = scripted("classified")
    frame = pd.DataFrame({"text": ["hello"], "team": ["Classified"]}).set_index("team", drop=False)
    compare(Agent("Sort it."), frame.itertuples(), "team").require(1)
    assert asked(model.requests[0]) == {"text": "hello"}


def test_several_columns_are_scored_from_one_set_of_runs(scripted):
    model = scripted(lambda _: '{"team": "billing", "urgent": true}')
    rows = [
        {**row, "urgent": urgent} for row, urgent in zip(ROWS, [True, True, None], strict=False)
    ]
    report = compare(Agent("Sort it.", schema=Verdict), rows, ["team", "urgent"])
    assert [list(asked(request)) for request in model.requests] == [["text"]] * 3
    summary, frame = report.summary(), report.to_frame()
    assert summary[["measure", "n", "score"]].values.tolist() == [
        ["team", 3, 2 / 3],
        ["urgent", 2, 1],
    ]
    assert frame.score_urgent.fillna(-1).tolist() == [1, 1, -1]
    assert list(frame.expected_team) == ["Billing", "Tech", "Billing"]
    assert report.confusion().loc["team", "Tech"].to_dict()["Billing"] == 1
    with pytest.raises(GPTScriptError, match=r"^agent scored 0.67 .* for team on 3 rows, below"):
        report.require(0.9)


def test_a_scorer_named_after_a_column_gets_that_column_and_any_other_gets_all(scripted):
    scripted(lambda _: '{"team": "billing", "urgent": true}')
    agent, rows = Agent(SORT, schema=Verdict), [{**ROWS[1], "urgent": True}]
    own = compare(agent, rows, ["team", "urgent"], {"team": lambda expected: expected == "Tech"})
    assert own.summary()[["measure", "score"]].values.tolist() == [["team", 1], ["urgent", 1]]
    scorers = {"both": lambda expected: expected == {"team": "Tech", "urgent": True}, "team": None}
    other = compare(agent, rows, ["team", "urgent"], scorers)
    assert other.summary()[["measure", "score"]].values.tolist() == [["both", 1], ["team", 0]]


def test_figures_by_label_agree_with_scikit_learn(scripted):
    from sklearn import metrics

    random = Random(0)
    truth = random.choices("abc", [6, 3, 1], k=60)
    said = [label if random.random() < 0.6 else random.choice("abd") for label in truth]
    scripted(lambda request: said[asked(request)["text"]].upper())
    report = compare(Agent(SORT), [{"text": n, "label": t} for n, t in enumerate(truth)], "label")
    figures = metrics.precision_recall_fscore_support(truth, said, zero_division=0)
    frame = report.by_label()
    assert list(frame) == ["agent", "model", "label", "n", "precision", "recall", "f1"]
    assert list(frame.label) == ["a", "b", "c", "D"]
    assert pytest.approx(np.array(figures)) == frame[["precision", "recall", "f1", "n"]].values.T
    assert report.confusion().values.tolist() == metrics.confusion_matrix(truth, said)[:3].tolist()
    assert report.summary().kappa[0] == pytest.approx(metrics.cohen_kappa_score(truth, said))


def test_each_of_several_labels_in_a_row_has_its_own_figures(scripted):
    scripted(lambda request: json.dumps(list(asked(request)["text"])))
    rows = [{"text": "ab", "tags": {"a"}}, {"text": "a", "tags": {"a", "b"}}]
    frame = compare(Agent(SORT, schema=set[str]), rows, "tags").by_label()
    assert frame[["label", "n", "precision", "recall"]].values.tolist() == [
        ["a", 2, 1, 1],
        ["b", 1, 0, 0],
    ]


def test_free_text_has_no_figures_by_label(scripted):
    scripted(sorter)
    report = compare(Agent(SORT), ["ticket 1"], score=lambda answer: 1)
    assert math.isnan(report.summary().kappa[0])
    with pytest.raises(GPTScriptError, match="Name a column of labels"):
        report.by_label()


def test_no_kappa_contradicts_a_scorer_that_accepts_free_text(scripted):
    scripted(lambda request: json.loads(request["messages"][-1]["content"])["text"])
    teams = {"billing": "billing", "It is for tech.": "tech", "That is billing.": "billing"}
    rows = [{"text": text, "team": team} for text, team in teams.items()]
    lenient = compare(Agent("Echo."), rows, "team", lambda answer, expected: expected in answer)
    assert lenient.summary().score[0] == 1
    assert math.isnan(lenient.summary().kappa[0])
    exact = compare(Agent("Echo."), rows, "team", lambda answer, expected: expected == answer)
    assert exact.by_label().recall[0] == 0.5
