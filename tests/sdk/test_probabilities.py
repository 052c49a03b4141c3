"""`run.probabilities`, from a server's logprobs to the bars of the trace."""

import json
import math
from dataclasses import dataclass
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel

from gptmagic import Agent, Retry, load_run
from gptmagic.models.choices import Choice
from gptmagic.models.messages import Request
from gptmagic.models.protocols import responses
from gptmagic.models.protocols.base import Attempt
from gptmagic.models.protocols.logprobs import probabilities_in
from gptmagic.sdk.probabilities import probability_of_answer
from gptmagic.views.turn import TurnView

LOGPROBS = {"logprobs": True}
Label = Literal["bug", "billing", "card_lost", "card_fee"]
BUG = {"tokens": ['"', {"bug": 0.7, "bill": 0.2}, '"']}
BILLING = {"tokens": ['"', {"billing": 0.6, "bug": 0.4}, '"']}


class Team(Enum):
    BUG = "bug"
    BILLING = "billing"


class Ticket(BaseModel):
    note: str
    team: Team | None = Field(alias="Team")
    urgent: bool


class Plain(BaseModel):
    model_config = ConfigDict(use_enum_values=True)
    team: Team


@dataclass
class Sorted:
    team: Team


def start(schema, source="Sort.", *functions, **options):
    return Agent(source, *functions, schema=schema, request=LOGPROBS, **options).start("A ticket")


@pytest.mark.parametrize(
    ("schema", "tokens", "expected"),
    [
        (
            Label,
            [{'"b': 0.9, '"c': 0.1}, {"ug": 0.5, "ill": 0.4}, '"'],
            {"bug": 0.45, "billing": 0.36},
        ),
        (
            Label,
            ['"', {"card": 0.8, "bug": 0.2}, "_", {"fee": 0.75, "l": 0.25}, '"'],
            {"card_fee": 0.6, "bug": 0.2, "card_lost": 0.2},
        ),
        (Label, [{"bug": 0.5, '"bill': 0.3, "bu": 0.1}], {"bug": 0.6, "billing": 0.3}),
        (Label, ['"', {"bug": 0.5, "b": 0.3, "billing": 0.2}, '"'], None),
        (Label, ['"', {"bug": 0, "billing": 0.9, "card_fee": 0}, '"'], {"billing": 0.9}),
        (
            Label,
            ['<think>"billing"</think>```json\n', *BUG["tokens"], "\n```"],
            {"bug": 0.7, "billing": 0.2},
        ),
        (
            Literal[1, 10, 2],
            [{"1": 0.8, "2": 0.2}, {"0": 0.75, "\n": 0.25}],
            {10: 0.6, 1: 0.2, 2: 0.2},
        ),
        (Literal["a", "ab"], ['"a', {'"': 0.7, "b": 0.3}], {"a": 0.7, "ab": 0.3}),
        (RootModel[Team], BUG["tokens"], {Team.BUG: 0.7, Team.BILLING: 0.2}),
        (
            Sorted,
            ['{"team', {'":"bug': 0.7, '": "bi': 0.3}, '"}'],
            {Team.BUG: 0.7, Team.BILLING: 0.3},
        ),
        (Plain, ['{"team":', *BUG["tokens"], "}"], {"bug": 0.7, "billing": 0.2}),
        (Label, None, None),
    ],
)
def test_a_choice_has_the_probability_that_the_tokens_tell(scripted, schema, tokens, expected):
    scripted({"tokens": tokens} if tokens else '"bug"')
    run = start(schema)

    assert run.probabilities == (expected and pytest.approx(expected))
    assert run.error is None


def test_a_record_has_a_dict_for_each_field_with_the_likeliest_first(scripted):
    note = '{"note": "é \\"urgent\\": false", "Team":'
    team, urgent = [{' "': 0.9, " null": 0.1}, "bug"], {" false": 0.25, " true": 0.75}
    model = scripted({"tokens": [note, *team, '", "urgent":', urgent, "}"]})
    run = start(Ticket)

    assert run.probabilities["team"] == pytest.approx({Team.BUG: 0.9, None: 0.1})
    assert list(run.probabilities["urgent"]) == [True, False]
    assert probability_of_answer(run.lifecycle) == pytest.approx(0.9 * 0.25)
    assert model.requests[0]["top_logprobs"] == 5


def entry(data, probability, *others):
    own = {"token": "?", "bytes": list(data), "logprob": math.log(probability)}
    return own | {"top_logprobs": [own, *others]}


def test_a_token_may_hold_a_part_of_a_character():
    cat, dog = "猫".encode(), "狗".encode()
    logprobs = [entry(b'"' + cat[:1], 1), entry(cat[1:], 0.6, entry(dog[1:2], 0.4)), entry(b'"', 1)]
    found = probabilities_in(logprobs, '"猫"', [Choice("", ("猫", "狗"))])

    assert {each.value: each.probability for each in found} == pytest.approx({"猫": 0.6, "狗": 0.4})


@pytest.mark.parametrize("broken", [None, {"token": "true", "logprob": "x"}, {"token": "other"}])
def test_malformed_logprobs_tell_nothing(broken):
    assert probabilities_in([broken], "true", [Choice("", (True, False))]) == ()


def test_the_responses_protocol_asks_for_logprobs_and_reads_them():
    class Deaf:
        def report(self, *_):
            pass

    choices = (Choice("", (True, False)),)
    body = responses.body(
        Attempt(Request((), extra=LOGPROBS), "gpt-4.1", "responses", choices=choices)
    )
    part = {
        "type": "output_text",
        "text": "true",
        "logprobs": [entry(b"true", 0.8, entry(b"false", 0.2))],
    }
    assembler = responses.ResponsesAssembler("gpt-4.1", Deaf(), choices)
    assembler.feed(json.dumps({"output": [{"type": "message", "content": [part]}]}).encode())

    assert (body["include"], body["top_logprobs"]) == (["message.output_text.logprobs"], 5)
    assert "logprobs" not in body
    assert [each.probability for each in assembler.finish().probabilities] == pytest.approx(
        [0.8, 0.2]
    )


def test_they_last_in_the_cache_a_saved_run_and_a_row(scripted):
    model = scripted(BUG)
    first = start(Label, save_state="run.json").probabilities
    batch = Agent("Sort.", schema=Label, request=LOGPROBS).each(["A ticket"])

    assert first == pytest.approx({"bug": 0.7, "billing": 0.2})
    assert start(Label).probabilities == batch.runs[0].probabilities == first
    assert start(Label, resume="run.json", cache=False).probabilities == first
    assert load_run("run.json").probabilities == first
    assert batch.probabilities is None
    assert len(model.requests) == 1


def test_they_are_those_of_the_reply_that_became_the_answer(scripted):
    def check(output: str) -> str:
        if "bug" in output:
            raise Retry("No bugs.")
        return output

    scripted({"tokens": ['"', {"other": 0.9, "bug": 0.1}, '"']}, BUG, BILLING)
    run = start(Label, "Output Filters: check\n\nSort.", check)

    assert run.probabilities == pytest.approx({"billing": 0.6, "bug": 0.4})


def test_a_chat_has_those_of_its_turn_and_a_forwarded_call_those_of_its_target(scripted):
    scripted(BUG, BILLING, BUG)
    first = start(Label, "Chat: true\n\nSort.")

    assert next(iter(first.next_chat("Another").probabilities)) == "billing"
    assert next(iter(first.probabilities)) == "bug"
    forwarded = start(Label, "Tools: sort\n\n#!sys.call sort\n---\nName: sort\n\nSort it.")
    assert next(iter(forwarded.probabilities)) == "bug"


def test_an_answer_that_no_model_gave_has_none(scripted):
    def swap(output: str) -> str:
        return '"billing"'

    scripted(BUG, {"status": 400})

    assert start(Label).fork(0, output='"billing"').probabilities is None
    assert start(Label, "Output Filters: swap\n\nSort.", swap).probabilities is None
    assert start(Label, "Fail.").probabilities is None


def test_the_trace_shows_the_likeliest_as_bars_and_labels_as_text(scripted):
    chances = {"<b>": 0.7, **dict.fromkeys("uvwxyz", 0.05)}
    scripted({"tokens": ['"', chances, '"']})
    run = start(Literal[tuple(chances)])
    run.wait()
    view = TurnView.of(run, repeatable=True)

    assert "███████░░░  70% <b>" in view.text()
    assert "2 other choices: 10%" in view.text()
    assert '</details><div class="gm-chances"><div><span class="gm-choice">&lt;b&gt;' in view.html()
