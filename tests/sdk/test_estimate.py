"""An estimate counts what a batch would send, and runs nothing."""

import json
from typing import Literal

import pytest
from PIL import Image

from gptmagic import Agent

PROGRAM = "Param: text: t\nLabel ${text}."
ROWS = [f"answer number {number} " * (number % 7 + 1) for number in range(30)]


def test_it_is_near_to_what_is_then_sent(scripted):
    model = scripted(lambda _: "yes")
    examples = [(row * 3, "yes") for row in ROWS]
    agent = Agent(PROGRAM, schema=Literal["yes", "no"], examples=examples, votes=2)
    estimate = agent.using(prices={"scripted": (2, 10)}).estimate(ROWS)
    assert not model.requests
    agent.each(ROWS).wait()
    sent = sum(len(json.dumps(request["messages"])) for request in model.requests)
    assert estimate.requests == len(model.requests) == 60
    assert estimate.tokens == pytest.approx(sent / 4, rel=0.1)
    price = (2 * estimate.prompt_tokens + 10 * estimate.completion_tokens) / 1e6
    assert estimate.cost == pytest.approx(price, rel=0.01)
    assert agent.estimate(ROWS).cost is None
    assert agent.using(model="local").estimate(ROWS).cost == 0


def test_one_long_row_among_many_is_counted(scripted):
    scripted()
    agent, rows = Agent(PROGRAM), ["short"] * 1_000
    longer = agent.estimate([*rows[:-1], "x" * 400_000])
    assert longer.tokens - agent.estimate(rows).tokens == pytest.approx(100_000, abs=10)


def test_it_says_what_it_assumed_and_runs_no_tool(scripted):
    def look() -> str:
        raise AssertionError

    scripted()
    agent = Agent(f"Tools: look\nContext: look\n{PROGRAM}", look, votes=3)
    estimate = agent.estimate([Image.new("RGB", (2, 2))])
    assert estimate.requests == 4
    assert estimate.prompt_tokens > 4_000
    for words in ("200 tokens long", "one round of tools", "the context look", "An image"):
        assert words in str(estimate)


def test_each_turn_of_a_chat_is_a_request(scripted):
    scripted()
    assert Agent("Chat: true\nTalk.").estimate([{"turns": ["a", "b", "c"]}]).requests == 3
    assert Agent(PROGRAM).estimate([]).requests == 0
