"""How a local model is asked for one of a fixed set, and what the real one then chooses."""

import json
from enum import Enum
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from gptmagic import Agent, GPTScriptError, RunEventType
from gptmagic.errors import AbortError
from gptmagic.models.choices import choices_in
from gptmagic.models.local import adapt, is_installed
from gptmagic.models.local.questions import questions_for
from gptmagic.models.local.weights import locate
from gptmagic.models.messages import IN_SCHEMA, Message, Request, as_text
from tests.support import require

Team = Literal["billing", "shipping", "account", "bug"]
ROUTE = "Param: text: a ticket\n\nWhich team gets this ticket? ${text}"
TICKETS = {
    "I was charged twice on my invoice": "billing",
    "My parcel has not been delivered": "shipping",
    "Please reset the password of my profile": "account",
    "The app crashes with an error": "bug",
}


class Animal(Enum):
    CAT = "猫"
    OWL = "猫头鹰"
    DOG = "狗"


class Ticket(BaseModel):
    summary: str = Field(max_length=20)
    team: Team
    is_urgent: bool = False


class Mail(BaseModel):
    is_spam: bool


@pytest.fixture
def local():
    require(
        is_installed() and locate("local").is_present,
        "the embedded model is not prepared: run `python -m gptmagic.models.local`",
    )
    return lambda source, schema, **options: Agent(source, schema=schema, model="local", **options)


def request(instructions, given, kind):
    schema = TypeAdapter(kind).json_schema()
    system = Message("system", as_text(f"{instructions}\n{IN_SCHEMA}{json.dumps(schema)}"))
    return Request((system, Message("user", as_text(given))), schema=schema)


@pytest.mark.parametrize(
    ("kind", "found"),
    [
        (bool | None, {"": (True, False, None)}),
        (Animal, {"": ("猫", "猫头鹰", "狗")}),
        (Literal[1] | bool, {"": (1, True, False)}),
        (Ticket, {"team": Team.__args__, "is_urgent": (True, False)}),
        (Team | str, {}),
        (list[Team], {}),
        (Literal["only"], {}),
    ],
)
def test_which_schemas_have_choices(kind, found):
    assert {c.field: c.values for c in choices_in(TypeAdapter(kind).json_schema())} == found


@pytest.mark.parametrize(
    ("instructions", "given", "kind", "read"),
    [
        ("Sort ${t} now.", '{"t": "it"}', Team, ["Sort it now."]),
        ("Sort this.", "it", Team, ["Sort this.\n\nit"]),
        ("Sort.", '{"a": 1, "b": "x"}', Team, ['Sort.\n\nA: "1"\nB: "x"']),
        ("Is it late? ${t}", '{"t": "it"}', bool, ['T: "it"\n\nIs it late?']),
        (
            "Is ${t} late?\n\nBe fair.",
            '{"t": "it"}',
            bool,
            ['Be fair.\n\nT: "it"\n\nIs the t late?'],
        ),
        ("Look.", "it", Mail, ['Look.\n\nText: "it"\n\nIs spam?']),
        ("Is it junk?", "it", Mail, ['Text: "it"\n\nIs it junk?']),
        ("Sort.", "it", Ticket, ["Sort.\n\nit\n\nWhat is the team?", "Sort.\n\nit\n\nIs urgent?"]),
    ],
)
def test_what_the_model_reads(instructions, given, kind, read):
    questions = questions_for(request(instructions, given, kind))
    assert [question.prompts[0].messages[-1].text for question in questions] == read


def test_labels_that_would_read_alike_stay_apart():
    (question,) = questions_for(request("Sort.", "it", Literal["a_b", "a b", "none"] | None))
    assert len(set(question.labels)) == 4


def test_the_schema_comes_before_the_input_so_that_rows_share_it():
    task = adapt(request("List the words of ${t}", '{"t": "it"}', list[str])).messages[-1].text
    assert task.startswith(IN_SCHEMA)
    assert task.endswith("List the words of it")


def test_each_row_gets_its_label_in_one_step_that_is_cached_and_forked(local):
    agent = local(ROUTE, Team)
    batch = agent.each(TICKETS.keys())
    assert batch.answers == list(TICKETS.values())
    first = batch.runs[0]
    assert sum(first.probabilities.values()) == pytest.approx(1, abs=1e-4)
    assert [step.kind for step in first.steps] == ["request"]
    again = agent.using(replay=True).start(next(iter(TICKETS)))
    assert (again.answer, again.probabilities) == ("billing", first.probabilities)
    assert first.fork(0, input='{"text": "The courier lost my parcel"}').answer == "shipping"


def test_a_row_s_probabilities_do_not_depend_on_the_rows_before(local):
    """The rows share their start and are long, where flash attention would round differently."""
    rows = ["Hello there, " * 8 + text + " Thank you." * 20 for text in list(TICKETS)[:2]]
    agent = local(ROUTE, Team, cache=False)
    forwards, backwards = (agent.each(order).runs for order in (rows, rows[::-1]))
    assert [run.probabilities for run in forwards] == [run.probabilities for run in backwards[::-1]]


@pytest.mark.parametrize(
    ("source", "kind", "text", "answer"),
    [
        ("这句话是关于什么动物的?", Animal, "我的狗喜欢骨头", Animal.DOG),
        ("Which emoji fits?", Literal["😀", "😢", "🦩", "🦚"], "I am so sad", "😢"),
        ("What is the capital of Italy?", Literal["Paris", "Rome"] | None, "", "Rome"),
        ("Is the customer unhappy?", bool, "Awful, it broke in a day", True),
        ("Is the customer unhappy?", bool, "Lovely, it works very well", False),
        ("Rate it from 1, awful, to 5, great.", Literal[1, 2, 3, 4, 5], "Awful, it broke", 1),
        (
            "What is wanted?",
            Literal["card", "card_lost", "card_fee"],
            "I lost my card",
            "card_lost",
        ),
    ],
)
def test_labels_of_every_kind(local, source, kind, text, answer):
    assert local(source, kind)(text) == answer


def test_a_judge_tells_a_match_from_a_mismatch(local):
    judge = local("Param: answer: it\nParam: expected: it\n\nIs the answer correct?", bool)
    pairs = [("It is Paris.", "Paris"), ("Rome", "Paris"), ("12", "12"), ("It is 15.", "12")]
    assert [judge(*pair) for pair in pairs] == [True, False, True, False]


def test_examples_teach_labels_that_mean_nothing_to_the_model(local):
    examples = [("my parcel is late", "Q7"), ("the parcel never came", "Q7")]
    examples += [("I was charged twice", "Z2"), ("why was I charged a fee", "Z2")]
    agent = local(ROUTE, Literal["Q7", "Z2"], examples=examples)
    assert agent.each(["where is my parcel", "you charged me too much"]).answers == ["Q7", "Z2"]


def test_only_the_first_example_has_all_the_instructions():
    said = ["Be brief.\nTranslate ${t} now.", '{"t": "one"}', "un", '{"t": "two"}']
    roles = ["system", "user", "assistant", "user"]
    adapted = adapt(Request(tuple(map(Message, roles, map(as_text, said))), shots=1))
    texts = [message.text for message in adapted.messages[1:]]
    assert texts == ["Be brief.\nTranslate one now.", "un", "Translate two now."]


def test_the_rest_of_a_record_is_written_around_its_choices(local):
    run = local("Sort the ticket.", Ticket).start("I was charged twice on my invoice")
    assert (run.answer.team, len(run.steps)) == ("billing", 1)
    assert run.answer.summary
    assert set(run.probabilities) == {"team", "is_urgent"}


def test_a_temperature_samples_from_the_probabilities(local):
    agent = local("Temperature: 1\n\nPick a side.", Literal["left", "right"], cache=False)
    runs = [agent.using(request={"seed": seed}).start("Any") for seed in range(8)]
    assert {run.answer for run in runs} == {"left", "right"}
    assert len({str(run.probabilities) for run in runs}) == 1


def test_a_guess_that_an_earlier_release_cached_is_asked_again(local, tmp_path, monkeypatch):
    monkeypatch.setenv("GPTMAGIC_CACHE_DIR", str(tmp_path))
    agent, text = local(ROUTE, Team), next(iter(TICKETS))
    agent(text)
    (file,) = Path(tmp_path).glob("*.json")
    entry = json.loads(file.read_text())
    del entry["reply"]["probabilities"]
    entry["reply"]["text"] = '"bug"'
    file.write_text(json.dumps(entry))
    assert agent.using(replay=True)(text) == "bug"
    assert agent(text) == "billing"


def test_an_input_that_is_too_long_is_refused_and_stop_ends_a_choice(local):
    agent = local(ROUTE, Team)
    with pytest.raises(GPTScriptError, match="longer than the model can read"):
        agent("word " * 9000)
    run = agent.start("word " * 300)
    next(event for event in run if event.type == RunEventType.CALL_CHAT)
    run.abort()
    assert isinstance(run.error, AbortError)
    assert agent(next(iter(TICKETS))) == "billing"
