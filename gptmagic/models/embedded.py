"""Asks a local model: starts its server, and shapes the request and the reply for it."""

from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from gptmagic.models import local
from gptmagic.models.endpoint import Endpoint
from gptmagic.models.local.choosing import choose, request_for_the_rest
from gptmagic.models.local.questions import questions_for
from gptmagic.models.local.reader import Reader
from gptmagic.models.messages import Channel, Listener, Reply, Request
from gptmagic.models.protocols.base import check_extra, encode
from gptmagic.models.protocols.chat import canonical
from gptmagic.models.routing import Route
from gptmagic.options import Options


async def complete(
    request: Request,
    route: Route,
    endpoint_for: Callable[[Route], Endpoint],
    listener: Listener,
    options: Options,
    sending: Callable[[], AbstractAsyncContextManager[None]],
) -> Reply:
    label = route.label
    address = await local.serve(route.model, lambda text: listener.report(text, Channel.STATUS))
    endpoint = endpoint_for(replace(route, base_url=address.base_url, api_key=address.api_key))

    async def write(adapted: Request) -> Reply:
        return await endpoint.complete(adapted, label, listener, options, sending)

    async def weigh() -> Reply:
        check_extra(request.extra)
        shown = canonical(first := local.first_request(request))
        body = {"model": label, "messages": shown["messages"], **first.extra}
        async with sending():
            listener.announce(body, encode(body, "messages"), label)
            reader = Reader(partial(endpoint.post, options=options), _memory_of(address))
            chosen = await choose(reader, questions, request, label)
        if not (rest := request_for_the_rest(request, chosen)):
            listener.report(chosen.text)
            return chosen
        reply = await write(rest)
        return replace(reply, usage=reply.usage + chosen.usage, probabilities=chosen.probabilities)

    questions = questions_for(request)
    async with endpoint.turn:  # waiting in the server's own queue would count as silence
        reply = await (weigh() if questions else write(local.adapt(request)))
    # Its server may name the model by a path on this machine.
    return local.adapt_reply(replace(reply, response_model=label), request)


@lru_cache(4)
def _memory_of(address: local.Address) -> dict[Hashable, Any]:
    return {}
