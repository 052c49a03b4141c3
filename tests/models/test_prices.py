import json

import pytest

from gptmagic import GPTScriptError
from gptmagic.models import prices
from gptmagic.models.messages import Usage
from gptmagic.models.routing import choose_route
from gptmagic.options import Options
from gptmagic.wording import dollars
from tests.faults.unruly import event

# A dollar for each token in and two for each token out: 25 for a scripted reply of 11 and 7.
DEAR = {"scripted": (1e6, 2e6)}
MILLION = Usage(1_000_000, 1_000_000, 2_000_000, cost=None)


def cost(model, usage=MILLION, **given):
    options = Options.resolve(given, {})
    return prices.priced(usage, choose_route(model, options), options).cost


def counted(**usage):
    """A scripted reply with this usage."""
    return {
        "raw": f"{event('stop', content='ok').decode()}data: {json.dumps({'usage': usage})}\n\n"
    }


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("gpt-4o-2024-08-06 from openai", 2.5 + 10),
        ("gpt-4o-2024-08-06 from https://api.openai.com/v1", 2.5 + 10),
        ("openai/gpt-4o-2024-08-06 from http://gateway/v1", 2.5 + 10),
        ("no-such-model from openai", None),
        ("deepseek-r1:8b from http://localhost:11434/v1", None),
        ("gpt-4o from ollama", None),
        ("local", 0),
    ],
)
def test_a_list_price_applies_only_where_it_is_charged(model, expected):
    assert cost(model) == expected


@pytest.mark.parametrize(
    ("model", "asked", "served", "expected"),
    [
        ("gpt-4o from openai", {"service_tier": "priority"}, {}, 4.25 + 17),
        ("gpt-4o from openai", {}, {"service_tier": "priority"}, 4.25 + 17),
        ("gpt-4o from openai", {"service_tier": "priority"}, {"service_tier": "default"}, 12.5),
        ("gpt-5 from openai", {"service_tier": "flex"}, {}, (1.25 + 10) / 2),
        ("gpt-4o from openai", {}, {"service_tier": "scale"}, None),
        ("claude-opus-4-8 from anthropic", {"speed": "fast"}, {}, (5 + 25) * 2),
        ("gemini-2.5-flash from google", {"serviceTier": "PRIORITY"}, {}, None),
    ],
)
def test_a_list_price_is_that_of_the_tier(model, asked, served, expected):
    options = Options.resolve({"request": asked}, {})
    assert prices.priced(MILLION, choose_route(model, options), options, served).cost == expected


def test_a_budget_refuses_a_tier_with_no_price():
    options = Options.resolve({"request": {"service_tier": "scale"}}, {})
    with pytest.raises(GPTScriptError, match="gpt-4o in the tier 'scale' is unknown"):
        prices.require_price(choose_route("gpt-4o from openai", options), options)


@pytest.mark.parametrize(
    ("is_byok", "upstream", "expected"), [(True, 0.5, 0.75), (False, 0.5, 0.25), (True, None, None)]
)
def test_with_the_users_own_key_the_upstream_bill_counts(
    client, scripted, is_byok, upstream, expected
):
    details = {"upstream_inference_cost": upstream}
    scripted(counted(cost=0.25, is_byok=is_byok, cost_details=details))
    run = client.evaluate("Go.")
    assert (run.text(), run.cost) == ("ok", expected)


def test_cached_and_reasoning_tokens_have_their_prices():
    usage = Usage(100_000, 10_000, 110_000, 60_000, 20_000, 4_000, cost=None)
    listed = (20_000 * 3 + 60_000 * 0.3 + 20_000 * 3.75 + 10_000 * 15) / 1e6
    assert cost("claude-sonnet-4-5 from anthropic", usage) == pytest.approx(listed)
    own = {"m": {"input": 10, "output": 100, "cache_read": 1}}
    assert cost("m", usage, prices=own) == pytest.approx(0.4 + 0.06 + 1)
    apart = Usage(0, 6_000, 10_000, reasoning_tokens=4_000, cost=None)
    assert cost("m", apart, prices=own) == pytest.approx(1)


@pytest.mark.parametrize(
    "price", [3, "12", (1,), (1, -1), (1, float("nan")), (1, 2, 3, 4, 5), {"in": 1, "out": 2}]
)
def test_a_price_that_is_none_is_explained(price):
    with pytest.raises(GPTScriptError, match="per million input and output tokens"):
        Options.resolve({"prices": {"m": price}}, {})


def test_a_run_adds_up_its_calls_and_pays_once(client, scripted):
    scripted({"calls": [("helper", {})]}, "Helped.", "Done.", "Done otherwise.")
    program = "Tools: helper\nGo.\n---\nName: helper\nHelp."
    first = client.evaluate(program, prices=DEAR)
    first.text()
    assert (first.cost, [call.usage.cost for call in first.calls]) == (75, [50, 25])
    cached = client.evaluate(program)
    cached.text()
    assert cached.cost == 0
    fork = first.fork(first.steps[1], output="Something else.")
    assert (fork.text(), fork.cost) == ("Done otherwise.", 25)


@pytest.mark.parametrize(
    ("reply", "given", "expected"),
    [
        ("ok", {}, None),
        (counted(prompt_tokens=11, completion_tokens=7, cost=0.5), DEAR, 0.5),
        (counted(prompt_tokens=11, completion_tokens=7, cost=-1), DEAR, 25),
        (counted(), DEAR, None),
    ],
)
def test_the_providers_figure_counts_and_the_unknown_is_none(
    client, scripted, reply, given, expected
):
    scripted(reply)
    run = client.evaluate("Go.", prices=given)
    run.text()
    assert run.cost == expected


def test_a_budget_stops_a_run(client, scripted):
    model = scripted(lambda _: {"calls": [("sys.time.now", {})]})
    run = client.evaluate("Tools: sys.time.now\nGo.", prices=DEAR, cost_budget=60)
    with pytest.raises(GPTScriptError, match=r"spent \$75.00.*--cost-budget"):
        run.text()
    assert len(model.requests) == 3


def test_a_budget_refuses_what_it_cannot_count(client, scripted):
    model = scripted(counted())
    with pytest.raises(GPTScriptError, match="price of scripted is unknown"):
        client.evaluate("Go.", cost_budget=1).text()
    assert model.requests == []
    twice = "Context: first\nGo.\n---\nName: first\nSay something."
    with pytest.raises(GPTScriptError, match="cost of a reply is unknown"):
        client.evaluate(twice, prices=DEAR, cost_budget=1).text()


def test_rows_share_a_budget(cell, shell, scripted):
    model = scripted(lambda _: "ok")
    shell.user_ns["rows"] = list("abcdef")
    flags = "--each rows --force-sequential --price scripted=[1e6,2e6] --cost-budget 40"
    shell.run_cell(f"%%gptscript {flags}\nGo.")
    assert len(model.requests) == 2


def test_a_cell_and_the_status_show_the_cost(cell, scripted, monkeypatch, capsys):
    monkeypatch.setattr(prices, "spending", prices.Spending())
    scripted("1", "2")
    cell("%config GPTMagic.prices = {'scripted': (1000, 2000)}")
    cell("%%gptscript\nOne.")
    assert "18 tokens · $0.025\n" in capsys.readouterr().out
    cell("%%gptscript\nOne.")
    cell("%gptmagic")
    assert "Spent:   $0.025 on 1 request\n" in capsys.readouterr().out
    cell("%%gptscript --model other\nTwo.")
    cell("%gptmagic")
    assert "at least $0.025 on 2 requests; there is no price for other" in capsys.readouterr().out


def test_small_sums_keep_their_digits():
    amounts = (0, 0.5, 0.99999, 0.0000123456, 1234.567)
    assert list(map(dollars, amounts)) == ["$0.00", "$0.50", "$1.00", "$0.0000123", "$1,234.57"]
