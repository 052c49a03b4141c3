import itertools
import json
import threading
from collections import namedtuple
from dataclasses import make_dataclass
from types import SimpleNamespace

import attrs
import pandas as pd
import polars as pl
import pydantic
import pytest

from gptmagic import Agent, Batch, GPTScriptError, RunState
from gptmagic.models.endpoint import Endpoint
from tests.support import calling, eventually

REVIEW = {"text": "good", "email": "private"}
MOOD = "Param: text: a review\nJSON Response: true\n\nJudge ${text}."


class Aliased(pydantic.BaseModel):
    body: str = pydantic.Field(alias="text")
    email: str


def echo(request):
    text = request["messages"][-1]["content"]
    return {"status": 400, "error": "spoilt"} if "bad" in text else text


@pytest.mark.parametrize(
    "rows",
    [
        [REVIEW],
        [make_dataclass("Review", REVIEW)(**REVIEW)],
        [namedtuple("Review", REVIEW)(**REVIEW)],
        [pydantic.create_model("Review", text=(str, ...), email=(str, ...))(**REVIEW)],
        pd.DataFrame([REVIEW]).set_index("text"),
        pd.DataFrame([REVIEW]).set_index("email").text,
        pd.DataFrame([REVIEW]).iterrows(),
        [pd.Series(REVIEW)],
        pd.DataFrame([REVIEW]).to_records(),
        [SimpleNamespace(**REVIEW)],
        [attrs.make_class("Review", list(REVIEW), slots=True)(**REVIEW)],
        [Aliased(**REVIEW)],
        pl.DataFrame([REVIEW]),
        pl.DataFrame([REVIEW])["text"],
    ],
)
def test_only_declared_fields_leave_a_row(scripted, rows):
    scripted(echo)
    assert list(Agent(MOOD).each(rows).answers) == [{"text": "good"}]


def test_with_no_parameter_a_row_has_its_named_index_and_no_other(scripted):
    scripted(echo)
    frame, agent = pd.DataFrame({"n": [1, None]}, index=[7, 9]), Agent("JSON Response: true\nGo.")
    assert list(agent.each(frame).answers) == [{"n": 1}, {"n": None}]
    assert agent.each(frame.rename_axis("id")).answers[7] == {"id": 7, "n": 1}


def test_a_parameter_with_no_column_is_an_error_if_used_and_else_a_warning(scripted):
    model = scripted(echo)
    rows = [{"text": "a", "stars": 1}, {"stars": 2}]
    with pytest.raises(GPTScriptError, match="row 1 has no field 'text'"):
        Agent(f"Param: stars: a rating\n{MOOD}").each(rows).text()
    assert not model.requests
    batch = Agent("Param: stars: a rating\nParam: text: a review\nGo.").each(rows)
    assert "row 1: Warning: nothing supplies the parameter 'text'" in batch.text()


def test_rows_and_the_frame_tell_the_same(scripted):
    def gauge():
        raise OSError("adrift")

    def reply(request):
        match request["messages"][-1]["content"]:
            case "tool":
                return calling(("gauge", {}))
            case "long":
                return {"text": "cut", "finish": "length"}
        return echo(request)

    scripted(reply)
    rows = pd.Series(["fine", "bad", "tool", "long"], index=list("abcd"))
    batch = Agent("Tools: gauge\nGo.", gauge).each(rows)
    frame = batch.to_frame()
    assert isinstance(batch, Batch)
    assert list(frame.state) == ["finished", "error", "finished", "finished"]
    assert list(frame.answer) == list(batch.answers)
    assert frame.error["b"] == str(batch.rows["b"].error)
    assert frame.tool_errors["c"] == batch.rows["c"].tool_errors == ["gauge: OSError: adrift"]
    assert "cut short" in frame.notices["d"][0]
    assert [line.partition(":")[0] for line in batch.text().split("\n")[1:-1]] == [
        '- row "b"',
        '! row "c"',
        '! row "d"',
    ]
    assert [call.name for call in batch.rows["c"].calls] == ["main", "gauge"]
    assert batch.usage.total_tokens == sum(run.usage.total_tokens for run in batch.runs) == 72


def test_a_row_is_forked_alone(scripted):
    model = scripted(echo)
    row = Agent(MOOD).each(["a", "b"]).rows[1]
    assert row.fork(0, output='{"text": "edited"}').answer == {"text": "edited"}
    assert (row.answer, len(model.requests)) == ({"text": "b"}, 2)


def test_equal_rows_are_samples_of_their_own_and_a_rerun_has_the_same(scripted):
    numbers = itertools.count()
    scripted(lambda _: str(next(numbers)))
    first, second = (Agent("Guess.").each(["q"] * 4).answers for _ in range(2))
    assert (sorted(first), second) == (list("0123"), first)


def test_only_a_row_that_failed_its_schema_is_asked_again(scripted):
    model = scripted(lambda r: "?" if "stuck" in str(r) and len(model.requests) < 4 else "1")
    agent = Agent("Rate.", schema=int)
    assert agent.each(["a", "stuck"]).answers == [1, None]
    assert (agent.each(["a", "stuck"]).answers, len(model.requests)) == ([1, 1], 4)


def test_a_row_that_the_recording_lacks_fails_the_batch(scripted):
    scripted(echo)
    Agent("Go.").each(["a"]).wait()
    with pytest.raises(GPTScriptError, match="recording has no reply"):
        Agent("Go.", replay=True).each(["a", "new"]).text()


def test_a_wrong_key_is_not_tried_on_every_row_but_bad_rows_stop_nothing(scripted):
    model = scripted(lambda r: {"status": 401, "error": "No"} if r["model"] == "shut" else echo(r))
    agent = Agent("Go.", force_sequential=True)
    batch = agent.using(model="shut").each(range(100))
    with pytest.raises(GPTScriptError, match=r"100 of 100 rows failed.*401"):
        batch.text()
    assert (len(model.requests), len(batch.rows)) == (10, 100)
    batch = agent.each([*(f"bad {n}" for n in range(12)), "ok"])
    assert batch.answers[-1] == "ok"
    assert "rows 0 to 11: " in batch.text()


def test_requests_count_for_each_row_and_tokens_for_all(scripted):
    scripted(echo)
    agent = Agent("Go.", max_requests=1, token_budget=30, force_sequential=True)
    assert agent.each(list("abc")).answers == ["a", "b", None]


def test_a_stopped_batch_keeps_its_finished_rows(scripted):
    is_over = threading.Event()
    model = scripted(lambda request: (echo(request) == "a" or is_over.wait(20)) and "ok")
    batch = Agent("Go.", force_sequential=True).each(list("abc"))
    eventually(lambda: len(model.requests) == 2)
    batch.abort()
    is_over.set()
    assert [run.state for run in batch.runs] == [RunState.FINISHED, *[RunState.ERROR] * 2]
    assert list(batch.to_frame().error) == [None, *["The run was stopped."] * 2]


def test_what_a_value_loses_on_its_way_is_said(scripted):
    model = scripted("ok")
    row = {"text": {"table": pd.DataFrame({"n": range(10_000)}), "blob": b"\xff"}}
    notices = Agent("Param: text: data\nGo.").each([row]).rows[0].notices
    assert ["summary" in notices[0], "bytes" in notices[1]] == [True, True]
    assert len(json.dumps(model.requests)) < 5_000


def test_rows_ask_a_server_only_once_which_model_it_has(scripted, monkeypatch):
    def counted(*arguments):
        listings.append(arguments)
        return list_models(*arguments)

    scripted(echo)
    monkeypatch.delenv("GPTSCRIPT_DEFAULT_MODEL")
    listings, list_models = [], Endpoint.list_models
    monkeypatch.setattr(Endpoint, "list_models", counted)
    assert Agent("Go.", max_parallel_requests=2).each([*"aaabb"]).answers == [*"aaabb"]
    assert len(listings) == 1


def test_a_row_whose_answer_was_not_json_is_asked_again(scripted):
    scripted("1", "No idea.", "2")
    agent = Agent(MOOD, force_sequential=True)
    assert [agent.each(["a", "b"]).answers for _ in range(2)] == [[1, None], [1, 2]]
