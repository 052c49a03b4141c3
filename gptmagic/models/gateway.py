"""The one way to a model: through the cache, to an endpoint or the embedded model."""

import asyncio
import time
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from gptmagic.errors import ModelError, UnavailableError, UnreachableError
from gptmagic.language.sources import public_url
from gptmagic.models import local, prices
from gptmagic.models.cache import CacheEntry
from gptmagic.models.messages import Channel, Json, Listener, Reply, Request, Usage
from gptmagic.models.protocols.base import encode
from gptmagic.models.replay import StoredReplies
from gptmagic.models.routing import Route, choose_route
from gptmagic.models.throttle import Throttle
from gptmagic.options import Options
from gptmagic.runtime.masking import Secrets

if TYPE_CHECKING:
    from gptmagic.models.endpoint import Endpoint

Listings = dict[Route, asyncio.Task[list[str]]]


class Permit(Protocol):
    """A budget's say on one request that the cache cannot answer. Each block may wait, or raise."""

    def to_queue(
        self, model: str, price: Callable[[Usage], float | None]
    ) -> AbstractAsyncContextManager[None]:
        """The block from before the request waits for its turn until it has its reply."""

    def to_send(self) -> AbstractAsyncContextManager[None]:
        """The block of each attempt, after all waiting."""


class Connections:
    """The endpoints that a client has used."""

    def __init__(self) -> None:
        self._endpoints: dict[Hashable, Endpoint] = {}
        self._throttles: dict[tuple[str, str], Throttle] = {}

    def endpoint(self, route: Route) -> "Endpoint":
        # Both import openai, which is slow.
        from gptmagic.models import network
        from gptmagic.models.endpoint import Endpoint

        route.require_set_up()
        # The key's source counts too, since an error names it.
        account = (route.base_url, route.api_key)
        key = (account, route.provider, route.key_variable, route.key_source, network.settings())
        if key not in self._endpoints:
            throttle = self._throttles.setdefault(account, Throttle(public_url(route.base_url)))
            self._endpoints[key] = Endpoint(route, throttle)
        return self._endpoints[key]

    async def aclose(self) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.aclose()


@dataclass
class _Witness:
    """Passes everything on to `listener`, and keeps the request as it was last sent."""

    listener: Listener
    sent: Json
    sent_at: float = 0.0

    def announce(self, request: Json, body: str, model: str) -> None:
        # The fields are put in the cache's order, so that a replay shows the very same trace.
        self.sent = {name: request[name] for name in self.sent | request if name in request}
        self.sent_at = time.perf_counter()
        self.listener.announce(self.sent, body, model)

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        self.listener.report(text, channel)


class Gateway:
    """The models of one run. `places` are the paths that must stay out of the cache.

    Gateways that share their `listings` ask a server only once which models it has.
    """

    def __init__(
        self,
        options: Options,
        connections: Connections,
        slots: asyncio.Semaphore,
        secrets: Secrets,
        places: Mapping[str, Path],
        listings: Listings,
    ) -> None:
        self._listings = listings
        self._options = options
        self._connections = connections
        self._slots = slots
        self._stored = StoredReplies(options, secrets, places)
        self._routes: dict[str, Route] = {}

    async def complete(
        self,
        request: Request,
        script_model: str,
        listener: Listener,
        *,
        cache: bool = True,
        permit: Permit | None = None,
    ) -> Reply:
        stored, key = self._stored, self._stored.key(request)
        stored.note(key)
        cache = cache and self._options.cache
        route = self._routes.get(script_model) or choose_route(script_model, self._options)
        if self._options.replay:
            if entry := stored.find(key, route, no_model=True):
                return self._play(entry, route, listener)
            raise stored.miss(key, route, "To ask a model, drop --replay and GPTMAGIC_REPLAY.")
        if cache:
            stored.report_missing_recording(listener)
        try:
            route = await self.route(script_model)
            no_model = route.is_fallback or bool(route.missing)
            if cache and (entry := stored.find(key, route, no_model=no_model)):
                return self._play(entry, route, listener)
            route.require_set_up()
            if route.is_local and not local.is_installed():
                await local.serve(route.model, listener.report)  # which says how to install it
        except ModelError as error:
            if not (cache and stored.has_recording):
                raise self._unavailable(error) from None
            if entry := stored.find(key, route, no_model=True):
                return self._play(entry, route, listener)
            raise stored.miss(key, route, f"No model can be asked:\n{error}") from None
        if self._options.cost_budget:
            prices.require_price(route, self._options)
        witness = _Witness(listener, key.body)
        price = partial(prices.cost_of, route=route, options=self._options)
        async with permit.to_queue(route.label, price) if permit else nullcontext(), self._slots:
            try:
                reply = await self._ask(request, route, witness, permit)
            except UnreachableError as error:
                if cache and stored.has_recording and not stored.find(key, route, no_model=True):
                    miss = stored.miss(key, route, f"No model can be asked:\n{error}")
                    raise UnavailableError(*miss.args) from None
                raise self._unavailable(error) from None
        usage = prices.priced(reply.usage, route, self._options, reply.tier)
        seconds = round(time.perf_counter() - witness.sent_at, 4)
        reply = replace(reply, original_cost=usage.cost, original_seconds=seconds)
        if cache and not reply.is_faulty:
            stored.add(key, route, witness.sent, reply, listener)
        prices.spending.add(route.label, usage)
        return replace(reply, usage=usage)

    def has_reply(self, request: Request, script_model: str) -> bool:
        """Whether `request` can be answered with no model to ask."""
        route = self._routes.get(script_model) or choose_route(script_model, self._options)
        return bool(self._stored.find(self._stored.key(request), route, no_model=True))

    def forget(self, request: Request, script_model: str) -> None:
        """Remove the reply to `request` from the cache, so that the next run asks again."""
        if self._options.cache and (route := self._routes.get(script_model)):
            self._stored.remove(self._stored.key(request), route)

    async def route(self, script_model: str = "") -> Route:
        """Where requests go, with the server asked for its model if none is named."""
        if script_model not in self._routes:
            route = choose_route(script_model, self._options)
            if not route.model:
                route = replace(route, model=await self._only_model(route))
            self._routes[script_model] = route
        return self._routes[script_model]

    async def list_models(self) -> list[str]:
        route = choose_route("", self._options)
        if route.is_local:
            return [route.model]
        return await self._connections.endpoint(route).list_models(self._options)

    def drop_listings(self) -> None:
        """Stop asking servers for their models, which otherwise outlasts a cancelled `route`."""
        for listing in self._listings.values():
            listing.cancel()

    def _unavailable(self, error: ModelError) -> UnavailableError:
        """If the recording's folder is missing, that is why a model was needed at all."""
        return UnavailableError(f"{self._stored.missing_recording}\n{error}".lstrip())

    def _play(self, entry: CacheEntry, route: Route, listener: Listener) -> Reply:
        """The user may have given the model's price, or another one, since the reply was stored."""
        reply = entry.reply
        listener.announce(entry.sent, encode(entry.request, "messages"), reply.model)
        listener.report(reply.reasoning, Channel.REASONING)
        listener.report(reply.text)
        cost = reply.original_cost
        if route.model in (self._options.prices or ()):
            unpriced = replace(reply.usage, cost=reply.usage.cost or None)
            cost = prices.cost_of(unpriced, route, self._options)
        return replace(reply, usage=replace(reply.usage, cost=0.0), original_cost=cost)

    async def _only_model(self, route: Route) -> str:
        def forget_if_failed(listing: asyncio.Task[list[str]]) -> None:
            if listing.cancelled() or listing.exception():
                del self._listings[route]

        if route not in self._listings:
            listing = self._connections.endpoint(route).list_models(self._options)
            self._listings[route] = asyncio.create_task(listing)
            self._listings[route].add_done_callback(forget_if_failed)
        models = await asyncio.shield(self._listings[route])  # others may be waiting for it
        if len(models) == 1:
            return models[0]
        raise ModelError(
            f"{public_url(route.base_url)} offers {', '.join(models) or 'no models'}. "
            "Name one with 'Model:', --model or GPTSCRIPT_DEFAULT_MODEL."
        )

    async def _ask(
        self, request: Request, route: Route, listener: Listener, permit: Permit | None
    ) -> Reply:
        sending = permit.to_send if permit else nullcontext
        options, endpoint_for = self._options, self._connections.endpoint
        if not route.is_local:
            endpoint = endpoint_for(route)
            return await endpoint.complete(request, route.label, listener, options, sending)
        from gptmagic.models import embedded  # which imports openai

        return await embedded.complete(request, route, endpoint_for, listener, options, sending)
