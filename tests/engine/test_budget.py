"""Budgets hold however many requests want to go at once, and cost little when they are generous."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from gptmagic import Agent, GPTScriptError, ToolDef, compare
from gptmagic.errors import LimitError
from tests.support import calling, eventually

PRICES = {"scripted": (0, 1e6 / 7)}  # a dollar for each scripted reply, which has 18 tokens
FIVE_REPLIES = [
    {"token_budget": 5 * 18},
    {"cost_budget": 4.5, "prices": PRICES},
    {"cost_budget": 4.5, "prices": {"scripted": (1e6 / 11, 0)}},
]
ROWS = [f"row {number}" for number in range(10, 50)]
SLOW = {"text": "Done.", "delay": 0.05}
PARTS = "Tools: part\n\nGo.\n---\nName: part\nParam: n: a number\n\nDo part ${n}."


def costing(tokens):
    choice = {"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": tokens - 1, "total_tokens": tokens}
    return {"raw": f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\n", "delay": 0.05}


def fan_out(request):
    return calling(*[("part", {"n": row}) for row in ROWS]) if "tools" in request else None


def in_a_batch(_, budget):
    Agent("Answer.", **budget).each(ROWS).wait()


def in_a_queue(_, budget):
    Agent(PARTS, max_parallel_requests=2, **budget)()


def in_sub_agents(_, budget):
    Agent(PARTS, **budget)()


def in_a_comparison(_, budget):
    rows = [{"text": row, "right": "Done."} for row in ROWS]
    compare({name: Agent(f"Answer as {name}.") for name in "abc"}, rows, "right", **budget)


def in_a_plan(client, budget):
    part = ToolDef(name="part", instructions="Do a part.")
    code = f"await Promise.all({json.dumps(ROWS)}.map(row => part()))"
    client.plan(tools=[part], code=code, cache=False, **budget).text()


def in_nested_runs(_, budget):
    def spread():
        with ThreadPoolExecutor(len(ROWS)) as pool:
            for row in ROWS:
                pool.submit(Agent(f"Answer {row}."))

    Agent("Tools: spread\n#!sys.call spread", spread, **budget)()


@pytest.mark.parametrize("budget", FIVE_REPLIES, ids=["tokens", "output", "input"])
@pytest.mark.parametrize(
    "spend", [in_a_batch, in_a_queue, in_sub_agents, in_a_comparison, in_a_plan, in_nested_runs]
)
def test_equal_requests_use_up_a_budget_and_no_more(client, scripted, spend, budget):
    model = scripted(lambda request: fan_out(request) or SLOW)
    with suppress(GPTScriptError):
        spend(client, budget)
    assert len(model.requests) in {5, 6}


def test_a_cheap_request_does_not_vouch_for_dear_ones_of_another_prompt(scripted):
    model = scripted(lambda request: fan_out(request) or costing(1000))
    with pytest.raises(LimitError, match="spent 3,018 tokens"):
        Agent(PARTS, token_budget=3000)()
    assert len(model.requests) == 1 + 3


def test_a_request_that_a_rate_limit_held_back_is_checked_again(scripted):
    refused = []

    def answer(request):
        if request["messages"][-1]["content"] == ROWS[0]:
            eventually(lambda: len(refused) >= 3)
            return costing(10**6)
        refused.append(request)
        return {"status": 429, "headers": {"Retry-After": "0.2"}}

    scripted(answer)
    batch = Agent("Max Tokens: 5\n\nAnswer.", token_budget=10**6).each(ROWS[:4])
    assert batch.answers == ["Done.", None, None, None]
    assert {type(row.error) for row in batch.runs[1:]} == {LimitError}


def test_every_row_that_a_budget_stops_has_the_same_error(scripted):
    scripted(lambda r: costing(10 * int(r["messages"][-1]["content"].split()[1]) ** 2))
    batch = Agent("Answer.", token_budget=20_000).each(ROWS)
    errors = [str(row.error) for row in batch.runs if row.error]
    assert len(errors) > 10
    assert len(set(errors)) == 1
    assert batch.text().count("token_budget") == 1


def test_a_budget_that_just_suffices_fails_no_row(scripted):
    scripted(lambda _: SLOW)
    assert Agent("Answer.", token_budget=18 * len(ROWS)).each(ROWS).answers == ["Done."] * len(ROWS)


@pytest.mark.parametrize(("budget", "alone"), [(10**7, 0), (2000, 1)])
def test_a_generous_budget_lets_all_go_at_once_or_all_but_the_first(scripted, budget, alone):
    together = threading.Barrier(len(ROWS) - alone, timeout=20)

    def answer(_):
        if len(model.requests) > alone:
            together.wait()
        return "Done."

    model = scripted(answer)
    assert Agent("Answer.", token_budget=budget).each(ROWS).answers == ["Done."] * len(ROWS)


def test_a_request_that_waits_holds_up_neither_the_cache_nor_another_run(scripted):
    go_on = threading.Event()
    model = scripted(lambda r: ("row" not in json.dumps(r) or go_on.wait(20)) and "Done.")
    agent = Agent("Answer.", max_parallel_requests=3)
    agent("cached")
    batch = agent.using(token_budget=1).each([*ROWS[:2], "cached", *ROWS[2:5]])
    eventually(lambda: len(batch.progress.started) == 4 and len(model.requests) == 2)
    assert agent("another run") == "Done."
    assert batch.progress.ended == [2]
    go_on.set()
    assert batch.answers == ["Done.", None, "Done.", None, None, None]


def test_a_failed_request_gives_its_share_back(scripted):
    scripted({"status": 400}, "Done.", "Done.")
    batch = Agent("Answer.", token_budget=2 * 18).each(ROWS[:4])
    assert batch.answers == [None, "Done.", "Done.", None]


def test_a_nested_run_keeps_its_own_lower_budget(scripted):
    model = scripted(lambda _: SLOW)

    def spread():
        return Agent("Answer.", token_budget=2 * 18).each(ROWS).answers.count("Done.")

    assert Agent("Tools: spread\n#!sys.call spread", spread, token_budget=10**6)() == "2"
    assert len(model.requests) == 2
