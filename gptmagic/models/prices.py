"""What a reply costs in US dollars, and what this process has spent."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.models.messages import Usage
from gptmagic.models.routing import Route
from gptmagic.options import Options

# Only their makers serve these, so behind any gateway the list price is the best estimate.
# The name of an open model says nothing of what the server at hand charges.
_CLOSED_MODEL = re.compile(
    r"(\w+/)?(?P<name>(gpt-\d|chatgpt|o\d|claude|gemini|grok|deepseek-(chat|reasoner))[\w.-]*)"
)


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


def priced(usage: Usage, route: Route, options: Options) -> Usage:
    """`usage` with its cost: the provider's own figure, else by `prices`, else by list price."""
    if route.is_local:
        return replace(usage, cost=0.0)
    if usage.cost is not None or not (usage.prompt_tokens or usage.completion_tokens):
        return usage
    # Servers differ in whether cached and reasoning tokens are among the other two counts.
    prompt = max(usage.prompt_tokens, usage.cache_read_tokens + usage.cache_write_tokens)
    completion = max(usage.completion_tokens, usage.total_tokens - prompt, usage.reasoning_tokens)
    counts = replace(usage, prompt_tokens=prompt, completion_tokens=completion)
    cost = _by_own_price(counts, route, options)
    return replace(usage, cost=_by_list_price(counts, route) if cost is None else cost)


def cost_of(usage: Usage, route: Route, options: Options) -> float | None:
    return priced(usage, route, options).cost


def require_price(route: Route, options: Options) -> None:
    """Raise unless the cost of a reply from `route` will be known."""
    if route.provider and route.provider.reports_cost:
        return
    if cost_of(Usage(1, 1, 2, cost=None), route, options) is None:
        raise OptionError(
            f"The price of {route.model} is unknown, so --cost-budget cannot be kept. Give its US "
            "dollars per million input and output tokens, as in "
            f"%config GPTMagic.prices = {{{route.model!r}: (0.5, 1.5)}}, or use --token-budget."
        )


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


def _by_list_price(usage: Usage, route: Route) -> float | None:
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
            return float(genai_prices.calc_price(counts, model, **seller).total_price)
        except (LookupError, ValueError):
            continue
    return None
