"""Reads a local model's odds for given next tokens, through llama.cpp's own routes."""

import math
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gptmagic.models.messages import Json, Message
from gptmagic.models.protocols.chat import canonical_message

T = TypeVar("T")
Tokens = tuple[int, ...]
Post = Callable[[str, Json], Awaitable[Json]]

_BIAS = 100  # lifts the wanted tokens above all others, and keeps their order
_LEAST_PROBABILITY = 1e-30
_MOST_REMEMBERED = 5_000


@dataclass
class Memory:
    """What has been worked out with one server, and the `prefix` that it last read afresh."""

    results: dict[Hashable, Any] = field(default_factory=dict)
    prefix: Tokens = ()


class Reader:
    """One request's use of a server. Nothing else may use the server meanwhile."""

    def __init__(self, post: Post, memory: Memory) -> None:
        self._post = post
        self._memory = memory

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        results = self._memory.results
        if key not in results:
            result = await work()
            if len(results) >= _MOST_REMEMBERED:
                results.clear()
            results[key] = result
        value: T = results[key]
        return value

    async def tokens(self, text: str) -> Tokens:
        """Those of a short text, in which nothing counts as one of the model's special tokens."""
        return await self.once(text, lambda: self._tokenize(content=text, parse_special=False))

    async def prompt(self, messages: Sequence[Message]) -> Tokens:
        """The conversation up to where the model's reply begins."""
        body = {"messages": list(map(canonical_message, messages))}
        text = (await self._post("/apply-template", body))["prompt"]
        return await self._tokenize(content=text, add_special=True)

    async def start_from(self, prefix: Tokens) -> None:
        """Have the server hold `prefix` and no more, as it reads that from nothing.

        llama.cpp rounds differently as a prompt is cut into batches differently. If it reused as
        much of the row before as it could, a close call would depend on that row.
        """
        if prefix == self._memory.prefix:
            reply = await self._complete((*prefix, 0))
            if reply["timings"]["cache_n"] >= len(prefix):
                return
        self._memory.prefix = ()
        await self._complete((*prefix, 0), cache_prompt=False)
        self._memory.prefix = prefix

    async def odds(self, prompt: Tokens, among: Collection[int]) -> dict[int, float]:
        """The log probability of each of these tokens after `prompt`, if one of them comes next."""
        reply = await self._complete(
            prompt,
            logit_bias=[[token, _BIAS] for token in among],
            samplers=["top_k"],
            top_k=len(among),
            n_probs=len(among),
            post_sampling_probs=True,
        )
        found = {t["id"]: t["prob"] for t in reply["completion_probabilities"][0]["top_probs"]}
        return {token: math.log(max(found.get(token, 0), _LEAST_PROBABILITY)) for token in among}

    async def _complete(self, prompt: Tokens, **settings: object) -> Json:
        return await self._post("/completion", {"prompt": prompt, "n_predict": 1, **settings})

    async def _tokenize(self, **body: object) -> Tokens:
        return tuple((await self._post("/tokenize", body))["tokens"])
