"""Examples reach the model as earlier turns, and nothing else keeps them."""

import json
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd
import pydantic
import pytest
from PIL import Image

import gptmagic
from gptmagic import Agent
from gptmagic.errors import GPTScriptWarning, OptionError
from gptmagic.runtime.similarity import TextIndex
from gptmagic.sdk.current import current_session
from gptmagic.sdk.inputs import Rows
from gptmagic.views.exchanges import sections
from tests.support import calling

PROGRAM = "Param: text: an answer\n\nWhat is ${text} about?"
Theme = Literal["pay", "hours", "boss"]
ROWS = [
    {"text": "wages are low", "theme": "pay"},
    {"text": "long night shifts", "theme": "hours"},
    {"text": "a rude manager", "theme": "boss"},
]
TOO_LONG = {"status": 400, "error": {"message": "Too long.", "code": "context_length_exceeded"}}


@dataclass
class Review:
    stars: Literal[1, 2, 3]
    is_spam: bool
    tags: list[str] = field(default_factory=list)
    note: str | None = None


def coder(**options):
    return Agent(PROGRAM, **{"schema": Theme, "examples": ROWS, **options})


def turns(request):
    return [message["content"] for message in request["messages"][1:]]


def test_the_nearest_come_last_and_look_like_the_input_and_its_answer(scripted):
    model = scripted('"hours"')
    run = coder(shots=2).start("night shifts and wages")
    assert run.answer == "hours"
    assert turns(model.requests[0]) == [
        *('{"text":"wages are low"}', '"pay"', '{"text":"long night shifts"}', '"hours"'),
        '{"text":"night shifts and wages"}',
    ]
    shown = "".join(sections(run.calls[0], run.calls[0].exchanges[0]))
    assert "Example 2 · user" in shown
    assert "long night shifts" in shown
    assert "earlier turns" not in shown


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (["老板很凶", "工资太低了", "加班太多"], "我的工资不高"),
        (["начальник злой", "зарплата мала", "смены длинные"], "для ЗАРПЛАТЫ"),
        (["หัวหน้าดุมาก", "เงินเดือนน้อย", "ทำงานหนัก"], "อยากได้เงินเดือนเพิ่ม"),
        (["मालिक बुरा है", "वेतन कम है", "काम बहुत है"], "मेरा वेतन"),
        (["so 😀", "so 😡", "so 😴"], "😡😡"),
    ],
)
def test_similarity_works_in_any_script(texts, query):
    assert TextIndex(texts).nearest(query, 1) == [1]


def test_a_rare_word_of_a_large_vocabulary_is_found_whole_and_by_its_stem():
    index = TextIndex([*(f"order {number}" for number in range(6_000)), "order harbours"])
    found = [index.nearest(query, 1) for query in ("order 5999", "order harbour", "order 17")]
    assert found == [[5_999], [6_000], [17]]


@pytest.mark.parametrize(
    "examples",
    [
        [("wages are low", "pay")],
        [({"Text": "wages are low"}, "pay")],
        [{"id": 7, "TEXT": "wages are low", "whatever": "pay"}],
        [{"text": "wages are low", "answer": "pay", "was": "boss"}],
        [{"text": "wages are low", "coder": "Ann", "theme": "pay"}],
        pd.DataFrame(ROWS[:1], index=pd.Index(["x"], name="person")),
        pd.DataFrame(ROWS[:1]).set_index("text")["theme"],
        "rows.csv",
        Path("rows.jsonl"),
    ],
)
def test_each_form_gives_the_same_request(scripted, examples):
    Path("rows.csv").write_text("text;theme\nwages are low;pay\n")
    Path("rows.jsonl").write_text(json.dumps(ROWS[0]))
    model = scripted('"pay"')
    coder(examples=examples)("x")
    assert turns(model.requests[0]) == ['{"text":"wages are low"}', '"pay"', '{"text":"x"}']


@pytest.mark.parametrize(
    "examples", [[("hi", "hei")], [{"answer": "hei", "input": "hi"}], [{"en": "hi", "no": "hei"}]]
)
def test_a_program_without_parameters_gets_plain_text(scripted, examples):
    model = scripted("takk")
    Agent("Translate.", examples=examples)("thanks")
    assert turns(model.requests[0]) == ["hi", "hei", "thanks"]


def test_text_is_read_as_the_types_of_a_record(scripted):
    Path("r.csv").write_text("id,text,stars,is_spam,tags,note\n1,fine,3.0,FALSE,\"['a', 'b']\",\n")
    model = scripted('{"stars": 1, "is_spam": true}')
    coder(schema=Review, examples="r.csv")("x")
    written = {"stars": 3, "is_spam": False, "tags": ["a", "b"], "note": None}
    assert json.loads(turns(model.requests[0])[1]) == written


class Aliased(pydantic.BaseModel):
    theme: Theme = pydantic.Field(alias="Main theme")


@pytest.mark.parametrize("cells", [{"answer": Aliased(**{"Main theme": "pay"})}, {"theme": "pay"}])
def test_a_field_is_written_by_its_alias(scripted, cells):
    model = scripted('{"Main theme": "boss"}')
    coder(schema=Aliased, examples=[{"text": "wages", **cells}])("x")
    assert turns(model.requests[0])[1] == '{"Main theme": "pay"}'


@pytest.mark.parametrize(
    ("examples", "words"),
    [
        ([*ROWS, {"text": "x", "theme": "food"}], 'row 3 of the examples, "food", does not fit'),
        ([{"body": "x", "theme": "pay"}], r"No parameter \(text\)"),
        ([{"text": "x"}], "no column for the answer"),
        ([{"text": "x", "a": "pay", "b": "boss"}], "not clear which column"),
        ([{"text": "x", "theme": None}], "Every example has a blank"),
        (["x"], "Row 0 of the examples is a str"),
        ({"x": "pay"}, "takes a frame"),
        ("gone.csv", "Cannot read gone.csv"),
    ],
)
def test_bad_examples_are_refused_at_once(examples, words):
    with pytest.raises(OptionError, match=words):
        coder(examples=examples)


def test_blank_answers_are_left_out_and_later_changes_do_not_arrive(scripted):
    model = scripted('"pay"', '"pay"')
    frame = pd.DataFrame([ROWS[0], {"text": "unsure", "theme": None}])
    with pytest.warns(GPTScriptWarning, match="Left out 1 example .* row 1"):
        agent = coder(examples=frame)
    frame.loc[0, "theme"] = "boss"
    agent("x")
    agent.using(examples=None)("x")
    assert [turns(request)[1:-1] for request in model.requests] == [['"pay"'], []]


def test_a_pickled_agent_and_one_under_tools_keep_their_examples(scripted):
    model = scripted('"pay"', calling(("coder", {"text": "rude"})), '"boss"', "Done.")
    agent = coder(name="coder", shots=1)
    pickle.loads(pickle.dumps(agent))("wages")
    Agent("Tools: coder\nGo.", agent, examples=[("outer", "answer")], temperature=0.5)("now")
    assert turns(model.requests[0])[1] == '"pay"'
    assert turns(model.requests[2]) == ['{"text":"a rude manager"}', '"boss"', '{"text":"rude"}']
    assert [request["temperature"] for request in model.requests] == [0, 0.5, 0, 0.5]
    assert turns(model.requests[3])[:3] == ["outer", "answer", "now"]


def test_in_a_comparison_a_row_is_never_its_own_example(scripted):
    model = scripted(lambda request: turns(request)[-2])
    rows = [*ROWS, ROWS[0]]
    agent = coder(examples=rows)
    assert agent.each(rows).answers == [row["theme"] for row in rows]
    model.requests.clear()
    gptmagic.compare(Agent(PROGRAM, schema=Theme), rows, expect="theme", examples=rows)
    assert len(model.requests) == 4
    for *examples, asked in map(turns, model.requests):
        assert examples
        assert asked not in examples
    assert agent.spec.nearest_answers(current_session(), Rows.of(["the manager"])) == ["boss"]


def test_images_go_with_their_examples_and_are_passed_over_in_a_comparison(scripted):
    model = scripted(lambda _: "dark")
    for colour in ("black", "white"):
        Image.new("RGB", (2, 2), colour).save(f"{colour}.png")
    rows = [{"photo": Path(f"{colour}.png"), "shade": colour} for colour in ("black", "white")]
    agent = Agent("Param: photo: p\nDescribe ${photo}.", examples=rows)
    gptmagic.compare(agent, rows[:1], expect="shade")
    example, answer, asked = turns(model.requests[0])
    assert answer == "white"
    assert [part["type"] for part in example] == [part["type"] for part in asked]
    assert example[1]["image_url"] != asked[1]["image_url"]


def test_a_chat_and_its_case_keep_no_example(scripted):
    model = scripted("One.", "Two.")
    agent = Agent("Chat: true\nTalk.", examples=[("wages", "PAY"), ("boss", "BOSS")], shots=1)
    run = agent.start("my wages").next_chat("my boss")
    run.save_case("cases.jsonl")
    assert turns(model.requests[1]) == ["boss", "BOSS", "my wages", "One.", "my boss"]
    for kept in (run.chat_state, Path("cases.jsonl").read_text()):
        assert "PAY" not in kept
        assert "BOSS" not in kept


def test_a_long_request_loses_its_examples_first_and_is_resumed(scripted):
    model = scripted(lambda request: TOO_LONG if len(request["messages"]) > 4 else '"pay"')
    run = coder().start("wages")
    run.wait()
    assert turns(model.requests[-1])[:2] == ['{"text":"wages are low"}', '"pay"']
    assert run.notices == ["The request outgrew the model: left out the farthest 2 of 3 examples."]
    again = coder(resume=run, cache=False).start("wages")
    again.wait()
    assert [step.reused for step in again.steps] == [True]


def test_an_edited_request_keeps_its_examples_out_of_the_history(scripted):
    model = scripted("One.", "Two.", "Three.")
    run = Agent("Chat: true\nTalk.", examples=[("wages", "PAY")]).start("hello")
    run.wait()
    assert "PAY" not in (fork := run.fork(0, input="goodbye")).text() + fork.chat_state
    messages = run.steps[0].input["messages"]
    messages[2] = {"role": "assistant", "content": "MONEY"}
    assert "MONEY" not in (fork := run.fork(0, input=messages)).text() + fork.chat_state
    assert turns(model.requests[1]) == ["wages", "PAY", "goodbye"]
    assert turns(model.requests[2]) == ["wages", "MONEY", "hello"]


def test_changed_examples_are_a_changed_definition(scripted):
    scripted('"pay"', '"boss"')

    assert coder(save_state="run.jsonl")("x") == "pay"
    assert coder(resume="run.jsonl", cache=False)("x") == "pay"
    assert coder(resume="run.jsonl", examples=ROWS[:1])("x") == "boss"
    assert coder().parts() == coder().parts() != coder(examples=ROWS[:1]).parts()


def test_an_input_filter_redacts_the_examples_too(scripted):
    def redact(input: str) -> str:
        return input.replace("Ann", "NAME")

    model = scripted("ok")
    Agent("Input Filter: redact\nGreet.", redact, examples=[("I am Ann", "Hi")])("Ann here")
    assert turns(model.requests[0]) == ["I am NAME", "Hi", "NAME here"]


def test_a_cell_and_the_command_take_examples(scripted, shell, cell, command, capsys):
    model = scripted(lambda _: "pay")
    shell.user_ns["rows"] = frame = pd.DataFrame(ROWS)
    frame.to_csv("rows.csv", index=False)
    Path("main.gpt").write_text(PROGRAM)
    cell(f"%%gptscript --examples rows --shots 1 --disable-cache -p text=rude\n{PROGRAM}")
    cell(f"%%gptscript --examples rows.csv --shots 1 --as coder\n{PROGRAM}")
    cell("coder('rude')")
    flags = ["--examples", "rows.csv", "--shots", "1", "--disable-cache"]
    assert command([*flags, "main.gpt", '{"text":"rude"}'])[0] == 0
    expected = ['{"text":"a rude manager"}', "boss", '{"text":"rude"}']
    assert list(map(turns, model.requests)) == [expected] * 3
    cell(f"%%gptscript --examples rows --each rows --votes 2 --dry-run\n{PROGRAM}")
    printed = capsys.readouterr().out
    assert "3 rows: about 6 requests" in printed
    assert "a rude manager" in printed
    assert "about 3 requests" in command([*flags, "--each", "rows.csv", "--dry-run", "main.gpt"])[1]
    assert len(model.requests) == 3
