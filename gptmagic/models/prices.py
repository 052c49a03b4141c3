"""What a reply costs in US dollars, and what this process has spent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.models.messages import Usage, tier_in
from gptmagic.models.routing import Route
from gptmagic.options import Options

# Only their makers serve these, so behind any gateway the list price is the best estimate.
# The name of an open model says nothing of what the server at hand charges.
_CLOSED_MODEL = re.compile(
    r"(\w+/)?(?P<name>(gpt-\d|chatgpt|o\d|claude|gemini|grok|deepseek-(chat|reasoner))[\w.-]*)"
)
# What OpenAI, Anthropic, Google and Groq call the tier that has the ordinary price.
_STANDARD_TIERS = {"auto", "default", "standard", "standard_only", "unspecified", "on_demand"}


@dataclass
class Spending:
    """The requests that models have answered. `unpriced` names the models not in `dollars`."""

    requests: int = 0
    dollars: float = 0.0
    unpriced: set[str] = field(default_factory=set)

    def add(self, model: str, usage: Usage) -> None:
        self.requests += 1
        if usage.cost is None:
            self.unpriced.add(model)
        else:
            self.dollars += usage.cost


spending = Spending()


def priced(
    usage: Usage, route: Route, options: Options, tier: Mapping[str, str] | None = None
) -> Usage:
    """`usage` with its cost: the provider's own figure, else by `prices`, else by list price.

    The `tier` that a reply names outranks the one that was asked for.
    """
    if route.is_local:
        return replace(usage, cost=0.0)
    if usage.cost is not None or not (usage.prompt_tokens or usage.completion_tokens):
        return usage
    # Servers differ in whether cached and reasoning tokens are among the other two counts.
    prompt = max(usage.prompt_tokens, usage.cache_read_tokens + usage.cache_write_tokens)
    completion = max(usage.completion_tokens, usage.total_tokens - prompt, usage.reasoning_tokens)
    counts = replace(usage, prompt_tokens=prompt, completion_tokens=completion)
    cost = _by_own_price(counts, route, options)
    if cost is None:
        cost = _by_list_price(counts, route, _special_tier(options, tier or {}))
    return replace(usage, cost=cost)


def cost_of(usage: Usage, route: Route, options: Options) -> float | None:
    return priced(usage, route, options).cost


def require_price(route: Route, options: Options) -> None:
    """Raise unless the cost of a reply from `route` will be known."""
    if route.provider and route.provider.reports_cost:
        return
    if cost_of(Usage(1, 1, 2, cost=None), route, options) is None:
        tier = "".join(f" in the tier {name!r}" for name in _special_tier(options, {}).values())
        raise OptionError(
            f"The price of {route.model}{tier} is unknown, so --cost-budget cannot be kept. "
            "Give its price in US dollars per million input and output tokens, as in "
            f"%config GPTMagic.prices = {{{route.model!r}: (0.5, 1.5)}}, or use --token-budget."
        )


def _special_tier(options: Options, served: Mapping[str, str]) -> dict[str, str]:
    tier = {**tier_in(options.request or {}), **served}
    return {name: value for name, value in tier.items() if value not in _STANDARD_TIERS}


def _by_own_price(usage: Usage, route: Route, options: Options) -> float | None:
    if not (price := (options.prices or {}).get(route.model)):
        return None
    tokens = {
        "input": usage.prompt_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "output": usage.completion_tokens,
        "cache_read": usage.cache_read_tokens,
        "cache_write": usage.cache_write_tokens,
    }
    return sum(number * price.get(kind, price["input"]) for kind, number in tokens.items()) / 1e6


def _by_list_price(usage: Usage, route: Route, tier: dict[str, str]) -> float | None:
    if route.provider and not route.provider.is_hosted:
        return None
    sellers: list[tuple[str, dict[str, Any]]] = []
    if route.base_url.startswith("https:"):
        sellers.append((route.model, {"provider_api_url": route.base_url}))
    if route.provider:
        sellers.append((route.model, {"provider_id": route.provider.name}))
    elif closed := _CLOSED_MODEL.fullmatch(route.model.lower()):
        sellers.append((closed["name"], {}))
    for model, seller in sellers:
        import genai_prices  # its data is slow to load

        counts = genai_prices.Usage(
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_reasoning_tokens=usage.reasoning_tokens,
        )
        try:
            price = genai_prices.calc_price(counts, model, price_context=tier, **seller)
        except (LookupError, ValueError):
            continue
        # For a tier that it does not list, genai-prices gives the ordinary price.
        listed = {item for each in price.model.price_variants or () for item in each.when.items()}
        return float(price.total_price) if tier.items() <= listed else None
    return None
