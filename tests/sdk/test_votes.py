"""The most common of several samples is the answer, and its share is the confidence."""

from typing import Literal

import pytest

import gptmagic
from gptmagic import Agent, GPTScriptError
from gptmagic.errors import LimitError, OptionError
from tests.support import calling


def voter(program="Choose.", *functions, **options):
    return Agent(program, *functions, **{"schema": Literal["a", "b"], "votes": 3, **options})


def test_typed_values_are_counted_and_each_vote_is_cached_and_saved(scripted):
    model = scripted('"b"', "a", '```json\n"a"\n```', '"b"', '"b"')
    for _ in range(2):
        run = voter(save_state="run.jsonl").start("x")
        assert (run.answer, run.confidence, len(run.steps)) == ("a", 2 / 3, 3)
    assert [request["temperature"] for request in model.requests] == [1] * 3
    assert gptmagic.load_run("run.jsonl").confidence == 2 / 3
    assert voter(resume="run.jsonl", cache=False).start("x").confidence == 2 / 3
    tie = voter(votes=4).start("x")
    assert (tie.answer, tie.confidence, len(model.requests)) == ("b", 0.5, 4)


def test_equal_rows_share_no_vote(scripted):
    model = scripted(lambda _: "a")
    assert voter(force_sequential=True).each(["x", "x"]).answers == ["a", "a"]
    assert len(model.requests) == 6


def test_no_tool_or_context_runs_again_for_a_vote(scripted):
    ran = []

    def send() -> str:
        ran.append("send")
        return "sent"

    def clock() -> str:
        ran.append("clock")
        return "noon"

    model = scripted(calling(("send", {})), "a", calling(("send", {})), "a")
    run = voter("Tools: send\nContext: clock\nChoose.", send, clock).start("x")
    assert (run.answer, run.confidence) == ("a", 2 / 3)
    assert ran == ["clock", "send", "clock"]
    assert model.requests[1] == model.requests[2] == model.requests[3]


def test_a_vote_that_never_fits_counts_for_nothing(scripted):
    scripted("c", "c", "c", "b", "b", *["c"] * 6)
    run = voter().start("x")
    assert (run.answer, run.confidence) == ("b", 2 / 3)
    with pytest.raises(GPTScriptError, match="No vote fitted"):
        voter()("y")


def test_the_probabilities_are_those_of_the_winner(scripted):
    def saying(first, second, chance):
        return {"tokens": ['"', {first: chance, second: 1 - chance}, '"'], "deltas": []}

    scripted(
        saying("a", "b", 0.6), saying("a", "b", 0.6), saying("b", "a", 0.9), saying("a", "b", 0.7)
    )
    run = voter().start("x")
    assert run.probabilities == pytest.approx({"a": 0.6, "b": 0.4})
    single = voter(votes=1).start("y")
    assert single.confidence == pytest.approx(0.7)
    assert single.fork(0, output='"b"').confidence is None


def test_a_chat_goes_on_from_the_winner(scripted):
    model = scripted("No.", "Yes.", "Yes.", *["Good."] * 3)
    assert voter("Chat: true\nTalk.", schema=None).start("Well?").next_chat("So").text() == "Good."
    assert [m["content"] for m in model.requests[3]["messages"][1:]] == ["Well?", "Yes.", "So"]


def test_a_written_reply_is_the_answer_and_a_changed_request_starts_anew(scripted):
    scripted(lambda request: "b" if request["messages"][-1]["content"] == "y" else "a")
    run = voter().start("x")
    run.wait()
    for step in range(3):
        written, changed = run.fork(step, output='"b"'), run.fork(step, input="y")
        assert (written.answer, written.confidence) == ("b", None)
        assert (changed.answer, changed.confidence) == ("b", 1)


def test_a_limit_stops_a_vote_and_a_resumed_run_takes_the_rest(scripted):
    model = scripted("a", "b", "b")
    run = voter(max_requests=2).start("x")
    run.wait()
    assert isinstance(run.error, LimitError)
    assert run.confidence is None
    assert (voter(resume=run, cache=False)("x"), len(model.requests)) == ("b", 3)


def test_the_temperature_outranks_the_line_and_zero_is_warned_of(scripted):
    model = scripted(lambda _: "a")
    agent = voter("Temperature: 0.4\nChoose.", votes=2)
    agent("x")
    run = agent.using(temperature=0).start("x")
    run.wait()
    assert [request["temperature"] for request in model.requests] == [0.4, 0.4, 0, 0]
    assert "temperature 0" in run.notices[0]


@pytest.mark.parametrize(
    "options", [{"votes": 0}, {"votes": 2.5}, {"temperature": -1}, {"shots": -1}, {"shots": "x"}]
)
def test_a_bad_number_is_refused(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        voter(**options)("x")
