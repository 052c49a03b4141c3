"""The typed frame of a batch, and the file of its corrections."""

import csv
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Literal

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from gptmagic import Agent, GPTScriptError, GPTScriptWarning, compare
from gptmagic.sdk.sheet import as_cell, as_text, unguarded
from gptmagic.views.runs import render
from tests.evals.test_compare import asked

CODE = "Param: text: an answer\n\nWhat is it about?"
Theme = Literal["pay", "hours", "boss"]
FILE = Path("fixes.csv")


class Mood(Enum):
    GLAD = "glad"
    SAD = "sad"


class Coded(BaseModel):
    theme: Theme
    mood: Mood
    years: int | None = Field(alias="Years")
    urgent: bool
    source: str
    since: date
    wage: Decimal


@dataclass
class Note:
    theme: Theme
    remark: str | None


class Aliased(BaseModel):
    years: int = Field(alias="Years In")
    remark: str = "none"


class Partial(TypedDict, total=False):
    years: int | None
    remark: str


def reviewed(agent, rows):
    batch = agent.each(rows)
    batch.review(FILE)
    return batch, batch._review


def test_a_frame_has_a_typed_column_for_each_field_on_the_rows_index(scripted):
    fields = {"theme": "pay", "mood": "sad", "urgent": True, "source": "x", "since": "2026-01-02"}

    def reply(request):
        text = asked(request)["text"]
        answer = {**fields, "wage": "0.10", "Years": None if text == "b" else 3}
        return {"status": 400, "error": "no"} if text == "c" else json.dumps(answer)

    scripted(reply)
    rows = pd.DataFrame({"text": ["a", "b", "c"]}, index=[7, 7, 5])
    frame = Agent(CODE, schema=Coded).each(rows).to_frame()
    assert frame.index.equals(rows.index)
    assert [str(frame[name].dtype) for name in ("theme", "years", "urgent", "confidence")] == [
        *("category", "Int64", "boolean", "float64")
    ]
    assert list(frame.theme.cat.categories) == ["pay", "hours", "boss"]
    first = frame.iloc[0]
    assert (first.mood, first.since, first.wage) == (Mood.SAD, date(2026, 1, 2), Decimal("0.10"))
    assert frame.years.isna().tolist() == [False, True, True]
    assert (list(frame.source), first.answer_source) == (["model", "model", None], "x")


def test_the_least_sure_come_first_and_decisions_outlast_the_prompt_and_the_order(scripted):
    votes = {"a": ["pay"] * 3, "b": ["pay", "boss", "hours"], "c": ["boss", "boss", "pay"]}
    turns = {text: iter(answers * 2) for text, answers in votes.items()}
    scripted(lambda request: next(turns[next(iter(asked(request).values()))]))
    batch, review = reviewed(Agent(CODE, schema=Theme, votes=3), ["a", "b", "c"])
    assert review.order == [1, 2, 0]
    review.decide(1, {"answer": "hours"})
    review.decide(2, {})
    frame = batch.to_frame()
    assert batch.answers == list(frame.answer) == ["pay", "hours", "boss"]
    assert list(frame.source) == ["model", "user", "user"]
    assert frame.confidence.fillna(-1).tolist() == [1, -1, 2 / 3]
    with pytest.warns(GPTScriptWarning, match="1 decision on rows"):
        later, review = reviewed(Agent("Param: words: it\n\nCode it.", schema=Theme), ["b", "a"])
    assert (later.answers, review.order, review.elsewhere) == (["hours", "pay"], [1, 0], 1)


def test_the_file_keeps_text_as_text_and_serves_as_examples_and_as_rows(scripted):
    texts = ["=1+1", "007", "-5 degrees", "'quoted", "1/2", 'Åse, "x"\nsecond line', "TRUE"]
    model = scripted(lambda _: '"pay"')
    agent = Agent(CODE, schema=Theme)
    batch, review = reviewed(agent, texts)
    for position in range(len(texts)):
        review.decide(position, {"answer": "boss"})
    with FILE.open(encoding="utf-8-sig", newline="") as file:
        cells = [row["text"] for row in csv.DictReader(file)]
    assert cells == ["'=1+1", "'007", "'-5 degrees", "'quoted", "'1/2", texts[5], "'TRUE"]
    assert batch.answers == ["boss"] * 7
    model.requests.clear()
    assert compare(agent, FILE, expect="answer", cache=False).summary().n[0] == 7
    assert {asked(request)["text"] for request in model.requests} == set(texts)
    agent.using(examples=FILE, shots=1)("=1+1")
    assert [m["content"] for m in model.requests[-1]["messages"][1:3]] == [
        '{"text":"=1+1"}',
        '"boss"',
    ]


@given(st.text())
@example("''=x")
def test_any_text_comes_back_from_its_cell(text):
    cell = as_cell(text)
    assert unguarded({"": cell})[""] == as_text(text)
    assert not cell.startswith(("=", "+", "-", "@"))


def test_what_a_spreadsheet_saved_is_read_and_kept(scripted):
    scripted(lambda _: '{"theme": "pay", "remark": null}')
    saved = "Text;THEME;remark;notes\r\n007 ;Boss;;=B2\r\nother;hours;late;\r\nc;pay;;\r\n;;;\r\n"
    FILE.write_bytes(saved.encode())
    with pytest.warns(GPTScriptWarning, match="2 decisions on rows that this batch lacks"):
        batch, review = reviewed(Agent(CODE, schema=Note), ["007", "b"])
    review.decide(1, {"remark": "+1"})
    assert batch.answers == [Note("boss", None), Note("pay", "+1")]
    assert FILE.read_text("utf-8-sig").splitlines() == [
        *("Text;theme;remark;notes", "007;Boss;;=B2", "other;hours;late;", "c;pay;;", "b;pay;'+1;")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,answer\na,money\n", "row 1 below the header"),
        ("text,answer\na,boss\nb,pay\na,pay\n", "row 3 .* Row 1 has another answer"),
        ("name,age\nAda,3\n", "no column 'answer'"),
        ("a line of notes", "no column 'answer'"),
        ("one,two,answer\nx,y,pay\n", "no column for text"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_left_alone(scripted, text, message):
    scripted(lambda _: '"pay"')
    FILE.write_text(text)
    with pytest.raises(GPTScriptError, match=message):
        reviewed(Agent(CODE, schema=Theme), ["a"])
    assert FILE.read_text() == text


@pytest.mark.parametrize(
    ("schema", "data"),
    [
        (str, ""),
        (date | None, None),
        (Aliased, {"Years In": 3, "remark": ""}),
        (Partial, {"years": 3}),
        (Partial, {"years": None}),
    ],
)
def test_an_accepted_answer_is_unchanged_and_serves_as_an_example(scripted, schema, data):
    model = scripted(lambda _: json.dumps(data))
    batch, review = reviewed(agent := Agent(CODE, schema=schema), ["a"])
    review.decide(0, {})
    assert review.decided == {0: batch.runs[0].answer}
    agent.using(examples=FILE)("b")
    assert json.loads(model.requests[-1]["messages"][2]["content"]) == data


@pytest.mark.parametrize(
    ("schema", "reply", "text"),
    [
        (Note, '{"theme": "pay", "remark": "x"}', "text,theme,remark\na,,\n"),
        (str | None, '"x"', "text,answer\na,\n"),
        (Theme, '"pay"', "text;answer\n;\n;\n"),
    ],
)
def test_a_blank_row_decides_nothing(scripted, schema, reply, text):
    scripted(lambda _: reply)
    FILE.write_text(text)
    assert reviewed(Agent(CODE, schema=schema), ["a"])[1].decided == {}


def test_a_field_is_found_by_its_alias_and_saved_by_the_name_that_compare_takes(scripted):
    scripted(lambda _: '{"Years In": 3}')
    FILE.write_text("text,years in,remark\na,4,\n")
    batch, review = reviewed(agent := Agent(CODE, schema=Aliased), ["a", "b"])
    review.decide(1, {})
    assert list(batch.to_frame().years) == [4, 3]
    assert compare(agent, FILE, ["years", "remark"]).results[0].without_least_sure(0)[0] == 0.5


def test_only_a_number_is_the_same_without_its_last_zero(scripted):
    scripted(lambda _: '"pay"')
    FILE.write_text("text,answer\nWeb 2.0,boss\n3.0,hours\n")
    batch, _ = reviewed(Agent(CODE, schema=Theme), ["Web 2.0", "Web 2", 3])
    assert batch.answers == ["boss", "pay", "hours"]


def test_a_row_is_not_its_own_example_in_another_form(scripted):
    model = scripted(lambda _: '"pay"')
    FILE.write_text("text,new,answer\na,True,boss\nb,True,pay\n")
    rows = [{"text": "a", "new": True, "answer": "boss"}]
    compare(Agent(f"Param: new: if so\n{CODE}", schema=Theme, examples=FILE), rows, "answer")
    compare(Agent("Code it.", schema=Theme, examples=[("a", "boss"), ("b", "pay")]), rows, "answer")
    shown = [[m["content"] for m in request["messages"][2::2]] for request in model.requests]
    assert shown == [['"pay"']] * 2


def test_a_failed_row_can_be_answered_and_no_secret_is_written(scripted, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "sk-shop-0123456789abcdef")
    scripted(lambda r: {"status": 400, "error": "no"} if "key" in asked(r)["text"] else "fine")
    batch, review = reviewed(Agent(CODE), ["a", f"my key is {secret}"])
    assert review.order == [1, 0]
    with pytest.raises(GPTScriptError, match="stands for a secret"):
        review.decide(0, {"answer": secret})
    review.decide(1, {"answer": "a leak"})
    assert batch.answers == ["fine", "a leak"]
    assert "0123456789" not in FILE.read_text()


def test_a_report_shows_its_score_without_the_least_sure_rows(scripted):
    turns = {n: iter(["pay", "pay", "pay" if n < 6 else "boss"]) for n in range(10)}
    scripted(lambda request: next(turns[asked(request)["text"]]))
    rows = [{"text": n, "theme": "pay" if n < 8 else "boss"} for n in range(10)]
    report = compare(Agent(CODE, schema=Theme, votes=3), rows, "theme")
    (result,) = report.results
    figures = [result.without_least_sure(share) for share in (0, 0.2, 0.4)]
    assert figures == [(0.8, 2 / 3), (7 / 8, 2 / 3), (1, 1)]
    assert "without its least sure rows" in render(report, repeatable=True)[0]


@pytest.mark.parametrize(("schema", "reply"), [(Theme | None, "null"), (str | None, '""')])
def test_an_accepted_none_or_empty_text_is_the_right_answer_in_compare(scripted, schema, reply):
    scripted(lambda _: reply)
    agent = Agent(CODE, schema=schema)
    reviewed(agent, ["a"])[1].decide(0, {})
    compare(agent, FILE, expect="answer").require(1)
