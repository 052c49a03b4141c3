"""What a request will probably cost, judged by the replies to requests like it."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from gptmagic.models.messages import Message, Request, Text, Usage

CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 8
TOKENS_PER_ATTACHMENT = 1_000
_LONG_REPLY_TOKENS = 32_000
_DECAY = 0.1  # the share by which a forecast moves toward a cheaper reply


@dataclass(frozen=True)
class Cost:
    """An amount in both units that a budget can have."""

    tokens: float = 0
    dollars: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.dollars + other.dollars)

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(self.tokens - other.tokens, self.dollars - other.dollars)


@dataclass(frozen=True, eq=False)
class Quote:
    """What is known of a request before it is sent: its prompt's rough cost, and a high guess.

    Requests of one `kind` go to the same model, from the same round of the same instructions.
    """

    model: str
    kind: Hashable
    prompt: Cost
    ceiling: Cost

    @classmethod
    def of(
        cls, request: Request, instructions: str, model: str, price: Callable[[Usage], float | None]
    ) -> "Quote":
        def cost(prompt: int, reply: int, *, if_unpriced: float) -> Cost:
            dollars = price(Usage(prompt, reply, prompt + reply, cost=None))
            return Cost(prompt + reply, if_unpriced if dollars is None else dollars)

        tokens = prompt_tokens(request)
        longest = request.max_tokens or _LONG_REPLY_TOKENS
        return cls(
            model,
            (model, instructions, sum(message.role == "assistant" for message in request.messages)),
            cost(tokens, 0, if_unpriced=0),
            # In some scripts each character is a token.
            cost(tokens * CHARACTERS_PER_TOKEN, longest, if_unpriced=math.inf),
        )


class Forecast:
    """Learns what requests cost beyond their prompts, for each kind and for each model."""

    def __init__(self) -> None:
        self._surplus: dict[Hashable, Cost] = {}

    def learn(self, quote: Quote, cost: Cost) -> None:
        new = cost - quote.prompt
        for key in (quote.kind, quote.model):
            old = self._surplus.get(key, new)
            self._surplus[key] = Cost(
                _follow(old.tokens, new.tokens), _follow(old.dollars, new.dollars)
            )

    def likely(self, quote: Quote, *, cautious: bool) -> Cost:
        """Until its kind has had a reply, only a `cautious` forecast disregards other kinds."""
        surplus = self._surplus.get(quote.kind)
        if surplus is None and not cautious:
            surplus = self._surplus.get(quote.model)
        if surplus is None:
            return quote.ceiling
        cost = quote.prompt + surplus
        return Cost(max(cost.tokens, 0), max(cost.dollars, 0))


def prompt_tokens(request: Request) -> int:
    """A rough count that needs no tokenizer."""
    return sum(map(_tokens, request.messages)) + text_tokens(str(request.tools))


def text_tokens(text: str) -> int:
    """Bytes are counted, since a character outside ASCII takes a larger part of a token."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size // CHARACTERS_PER_TOKEN


def _follow(old: float, new: float) -> float:
    """Rise at once, and fall slowly."""
    return max(new, old + _DECAY * (new - old))


def _tokens(message: Message) -> int:
    text = "".join([message.text, *(call.arguments for call in message.calls)])
    attachments = sum(not isinstance(part, Text) for part in message.content)
    fixed = _TOKENS_PER_MESSAGE + attachments * TOKENS_PER_ATTACHMENT
    return fixed + text_tokens(text)
