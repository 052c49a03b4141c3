"""A judge is read by its schema and on its own verdict, and no thought is scored."""

import json
from dataclasses import dataclass, make_dataclass
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Any, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, RootModel
from typing_extensions import TypedDict

from gptmagic import Agent, GPTScriptError, compare
from gptmagic.errors import OptionError
from gptmagic.evals.scoring import (
    check_judge,
    check_scale,
    judged_score,
    scored_answer,
    steps_for_a_judge,
)
from gptmagic.sdk.schema import Schema
from tests.support import calling

Stars = IntEnum("Stars", "ONE TWO THREE FOUR FIVE")
Outcome = Enum("Outcome", {"GOOD": "pass", "BAD": "fail"})
OneToFive = Annotated[int, Field(ge=1, le=5)]
RATINGS = [
    OneToFive,
    OneToFive | None,
    Annotated[int | None, Field(ge=1, le=5)],
    Annotated[int, Field(gt=0, lt=6)],
    Annotated[float, Field(ge=1, le=5)],
    Annotated[Decimal, Field(ge=1, le=5)],
    Annotated[int, AfterValidator(abs), Field(ge=1, le=5)],
    Literal[1, 2, 3, 4, 5],
    Literal[1, 2] | Literal[4, 5],
    Stars,
    RootModel[OneToFive],
]
ANSWER = '{"reason": "The review praises the soup", "score": 1}'
OWN = '{"reason": "Misread", "score": 0}'


@dataclass
class Grade:
    reason: str
    score: float


class Aliased(BaseModel):
    words: int
    stars: OneToFive = Field(validation_alias="score", serialization_alias="rating")


class AsDict(TypedDict):
    stars: OneToFive


def record(**fields):
    return make_dataclass("Record", fields.items())


@pytest.fixture
def judging(scripted):
    """Gives the run of a judge that replies as it is told, and its schema."""
    replies = []
    scripted(lambda _: replies[-1])

    def run(reply, kind=None, answer="Fine.", prompt="Judge it."):
        replies.append(reply)
        judge = Agent(f"Param: answer: a reply\n\n{prompt}", schema=kind, cache=False)
        (started := judge.start(answer=answer)).wait()
        return started, kind and Schema(kind)

    return run


@pytest.mark.parametrize("kind", RATINGS)
def test_a_rating_is_scaled_by_its_range_bare_or_in_a_record(judging, kind):
    for rating, score in [(1, 0), (4, 0.75), (5, 1)]:
        assert judged_score(*judging(str(rating), kind)) == score
        reply = json.dumps({"reason": "So", "stars": rating})
        assert judged_score(*judging(reply, record(reason=str, stars=kind))) == score


@pytest.mark.parametrize(
    ("reply", "kind", "score"),
    [
        ("NO", None, 0),
        ("**Yes.**", None, 1),
        (".25", None, 0.25),
        ("1", None, 1),
        ("4/5", None, 0.8),
        ("1 out of 10", None, 0.1),
        ("80%", str, 0.8),
        ("<think>No.</think>\n\nyes", None, 1),
        ('<think>{"score": 1}</think>{"score": 0}', None, 0),
        ('{"score": 0.5, "words": 9}', None, 0.5),
        ('{"reason": "So", "right": false}', dict[str, Any], 0),
        ("true", bool, 1),
        ("It is right.\n```json\ntrue\n```", bool, 1),
        ("0.25", float, 0.25),
        ("fail", Outcome, 0),
        ('"2"', Literal["1", "2", "3"], 0.5),
        ("0", Literal[-1, 0, 1], 0.5),
        ('{"words": 9, "score": 2}', Aliased, 0.25),
        ('{"stars": 2}', AsDict | None, 0.25),
        ('{"score": "yes"}', record(score=str), 1),
        ('{"topic": "a", "right": true}', record(topic=Literal["a", "b"], right=bool), 1),
        ('{"right": true, "score": 0.5}', record(right=bool, score=float), 0.5),
    ],
)
def test_what_a_judge_may_answer(judging, reply, kind, score):
    check_judge(kind and Schema(kind))
    assert judged_score(*judging(reply, kind)) == score


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("Perhaps", None),
        ("4", None),
        ("6/5", None),
        ("1/0", None),
        ("<think>yes", None),
        ("null", OneToFive | None),
        ('{"right": false, "tone": 1}', None),
        ('{"verdict": "bad", "confidence": 1}', None),
        ("unsure", Literal["yes", "no", "unsure"]),
    ],
)
def test_any_other_answer_has_no_score(judging, reply, kind):
    with pytest.raises(GPTScriptError):
        judged_score(*judging(reply, kind))


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (int, "without both bounds"),
        (record(score=int), "'score' .* without both bounds"),
        (Annotated[int, Field(le=5)], "without both bounds"),
        (Annotated[float, Field(ge=1)], "without both bounds"),
        (Literal[1], "no lowest and highest"),
        (record(right=bool, tone=float), "'right' or 'tone'. Name exactly one field `score`"),
        (record(verdict=Outcome, weight=float), "'verdict' or 'weight'"),
        (record(verdict=Literal["good", "bad"], weight=float), "'verdict' or 'weight'"),
        (record(reason=str), "no field for a verdict"),
        (record(verdict=str, confidence=float), "no field for a verdict"),
        (record(score=Grade), "is no verdict"),
        (Literal["good", "bad"], "is no verdict"),
        (list[float], "is no verdict"),
        (Grade | Aliased, "several types"),
    ],
)
def test_a_schema_that_cannot_be_read_in_one_way_is_refused(kind, message):
    with pytest.raises(OptionError, match=message):
        check_judge(Schema(kind))


@pytest.mark.parametrize("kind", [Grade, None])
@pytest.mark.parametrize("answer", [ANSWER, f"Here:\n```json\n{ANSWER}\n```", json.loads(ANSWER)])
@pytest.mark.parametrize(
    "reply",
    [
        f"It replied {ANSWER}, which is wrong.\n{OWN}",
        f"{OWN}\nIt had replied:\n{ANSWER}",
        f"Verdict: {OWN} for\n```json\n{json.dumps(json.loads(ANSWER), indent=2)}\n```",
        f'{OWN} as it said {{"reason": "The review...", "score": 1.0}} of sarcasm.',
    ],
)
def test_a_quotation_is_not_the_verdict(judging, reply, answer, kind):
    assert judged_score(*judging(reply, kind, answer)) == 0


@pytest.mark.parametrize(
    ("reply", "answer", "kind"),
    [
        (ANSWER, ANSWER, Grade),
        (f"It replied {ANSWER}, which is wrong.", ANSWER, Grade),
        (f"{OWN}\n{ANSWER}", "Fine.", Grade),
        ('A right one gets {"score": 1}.\n{"score": 0}', '{"score": 0}', record(score=float)),
        ("It said:\n```\ntrue\n```\nThat is wrong.", "true", bool),
    ],
)
def test_a_verdict_that_cannot_be_told_from_a_quotation_has_no_score(judging, reply, answer, kind):
    with pytest.raises(GPTScriptError, match="the verdict alone"):
        judged_score(*judging(reply, kind, answer))


def test_a_short_verdict_may_equal_the_answer_or_follow_its_quotation(judging):
    assert judged_score(*judging('{"score": 1}', record(score=float), '{"score": 1}')) == 1
    assert judged_score(*judging("It said:\n```\ntrue\n```\nfalse", bool, "true")) == 0


@pytest.mark.parametrize(
    "prompt",
    [
        "Rate it from 1, useless, to 5, excellent.",
        "Rate it 1-5.",
        "Use a scale of 1 (bad) to 10 (good).",
        "Give 1 to 5 stars.",
        "Give a number between 0 and 100.",
        "Mark it out of 10.",
        "Use a 5-point scale.",
    ],
)
def test_a_bare_1_is_not_full_marks_where_the_prompt_has_a_wider_scale(judging, prompt):
    for kind in (None, float):
        with pytest.raises(GPTScriptError, match="Declare the range"):
            judged_score(*judging("1", kind, prompt=prompt))
    assert judged_score(*judging("1/5", prompt=prompt)) == 0.2
    assert judged_score(*judging("1", Annotated[float, Field(ge=0, le=1)], prompt=prompt)) == 1


@pytest.mark.parametrize(
    "prompt",
    [
        "Give 1 if it has 1 to 3 sentences.",
        "It rates a film from 1 to 5. Grade that from 0 to 1.",
        "Give 1 if it names 2026-01-05.",
        "Give 1 if ${answer} is right.",
    ],
)
def test_other_numbers_in_a_prompt_are_no_scale(judging, prompt):
    assert judged_score(*judging("1", answer="Rated 1 to 5.", prompt=prompt)) == 1


def test_other_ratings_show_a_wider_scale(judging):
    def check(*replies):
        check_scale([judging(reply)[0] for reply in replies], None)

    check("1", "0", "yes", "Perhaps", "4/5")
    check("1", "0.5", "0.2", "7")
    with pytest.raises(GPTScriptError, match="up to 4, so its 1 is not full marks"):
        check("1", "1", "4")


def test_a_judge_in_a_comparison_is_told_from_the_answer_that_it_quotes(scripted):
    scripted(lambda request: f"{OWN}\n{ANSWER}" if "Judge" in str(request) else ANSWER)
    judge = Agent("Param: answer: it\n\nJudge ${answer}.", schema=Grade)
    report = compare(Agent("Rate it.", schema=Grade), [{"text": "Soup"}], score=judge)
    assert report.results[0].score.mean == 0


@pytest.mark.parametrize(
    ("reply", "kind", "answer"),
    [
        ("<think>bug?</think>\n\nbilling", None, "billing"),
        ("bug?</think>\nbilling", None, "billing"),
        ("<think>a</think><think>b</think> billing", str, "billing"),
        ("<think>billing", None, ""),
        ('{"tag": "</think>"}', None, '{"tag": "</think>"}'),
        ("<think>3</think>4", int, 4),
    ],
)
def test_a_scorer_sees_no_thought(judging, reply, kind, answer):
    assert scored_answer(judging(reply, kind)[0]) == answer


def read() -> str:
    """Read the file."""
    return "a</think>b"


def test_a_judge_sees_no_thought_in_the_steps(scripted):
    scripted(
        calling(("read", {})) | {"text": "<think>hush</think>Reading."},
        calling(("helper", {})),
        "<think>hush</think>Helped.",
        "<think>hush</think>Done.",
    )
    script = "Tools: read, helper\n\nDo it.\n---\nName: helper\nDescription: Helps\n\nHelp."
    (run := Agent(script, read).start()).text()
    outputs = [step["output"] for step in steps_for_a_judge(run)]
    assert "hush" not in str(outputs)
    assert (outputs[0]["text"], outputs[1], outputs[-1]) == ("Reading.", "a</think>b", "Done.")
    assert outputs.count("Helped.") == 2
