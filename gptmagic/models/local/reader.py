"""Reads a local model's odds for given next tokens, through llama.cpp's own routes."""

import math
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from gptmagic.errors import ModelError
from gptmagic.models.messages import Json, Message
from gptmagic.models.protocols.chat import canonical_message

T = TypeVar("T")
Tokens = tuple[int, ...]
Post = Callable[[str, Json], Awaitable[Json]]

_BIAS = 100  # lifts the wanted tokens above all others, and keeps their order
_DECOY_BIASES = range(_BIAS + 20, _BIAS + 120, 20)  # in steps, lest the others be rounded to 0
_LEAST_PROBABILITY = 1e-30
_MOST_REMEMBERED = 5_000


class Reader:
    """One request's use of a server. `memory` has what has been worked out with that server."""

    def __init__(self, post: Post, memory: dict[Hashable, Any]) -> None:
        self._post = post
        self._memory = memory

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        results = self._memory
        if key not in results:
            result = await work()
            if len(results) >= _MOST_REMEMBERED:
                results.clear()
            results[key] = result
        value: T = results[key]
        return value

    async def tokens(self, text: str) -> Tokens:
        """The tokens of a short text. Nothing in the text counts as a special token."""
        return await self.once(text, lambda: self._tokenize(content=text, parse_special=False))

    async def prompt(self, messages: Sequence[Message]) -> Tokens:
        """The conversation up to where the model's reply begins."""
        body = {"messages": list(map(canonical_message, messages))}
        text = (await self._post("/apply-template", body))["prompt"]
        return await self._tokenize(content=text, add_special=True)

    async def odds(self, prompt: Tokens, among: Collection[int]) -> dict[int, float]:
        """The log probability of each of these tokens after `prompt`, if one of them comes next."""
        biases = dict.fromkeys(among, _BIAS)
        found = await self._probabilities(prompt, biases)
        # The server tells nothing if it draws a token that ends within a character. So a line
        # break, which is in no label's JSON, joins the tokens and is lifted until it is drawn.
        for bias in _DECOY_BIASES:
            if found:
                break
            decoy = (await self.tokens("\n"))[-1]
            found = await self._probabilities(prompt, biases | {decoy: bias})
        if not (total := sum(found.get(token, 0) for token in among)):
            raise ModelError("The local model gave no probabilities for the answer's choices.")
        return {t: math.log(max(found.get(t, 0) / total, _LEAST_PROBABILITY)) for t in among}

    async def _probabilities(self, prompt: Tokens, biases: Mapping[int, int]) -> dict[int, float]:
        body = {
            "prompt": prompt,
            "n_predict": 1,
            "logit_bias": list(biases.items()),
            "samplers": ["top_k"],
            "top_k": len(biases),
            "n_probs": len(biases),
            "post_sampling_probs": True,
            "seed": 0,
        }
        steps = (await self._post("/completion", body)).get("completion_probabilities", ())
        return {token["id"]: token["prob"] for step in steps for token in step["top_probs"]}

    async def _tokenize(self, **body: object) -> Tokens:
        return tuple((await self._post("/tokenize", body))["tokens"])
