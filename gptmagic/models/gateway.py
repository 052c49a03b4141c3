"""The one way to a model: through the cache, to an endpoint or the embedded model."""

import asyncio
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from gptmagic.errors import ModelError
from gptmagic.language.sources import public_url
from gptmagic.models import local
from gptmagic.models.cache import Cache, Draft, Entry
from gptmagic.models.messages import Channel, Json, Listener, Reply, Request
from gptmagic.models.protocols.chat import canonical
from gptmagic.models.replay import replay_miss
from gptmagic.models.routing import OPENAI_URL, Route, choose_route
from gptmagic.options import Options
from gptmagic.runtime.masking import Secrets

if TYPE_CHECKING:
    from gptmagic.models.endpoint import Endpoint


class Connections:
    """The endpoints that a client has used."""

    def __init__(self) -> None:
        self._endpoints: dict[tuple[str, str], Endpoint] = {}

    def endpoint(self, route: Route) -> "Endpoint":
        from gptmagic.models.endpoint import Endpoint  # openai is slow to import

        if route.base_url == OPENAI_URL and not route.api_key:
            raise ModelError(
                f"No endpoint is set for the model {route.model!r}. Set {route.key_variable} for "
                "OpenAI, or OPENAI_BASE_URL for another server, or name the model 'local'."
            )
        key = (route.base_url, route.api_key)
        if key not in self._endpoints:
            self._endpoints[key] = Endpoint(route)
        return self._endpoints[key]

    async def aclose(self) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.aclose()


@dataclass
class _Witness:
    """Passes everything on to `listener`, and keeps the request as it was last sent."""

    listener: Listener
    sent: Json

    def announce(self, request: Json, body: str, model: str) -> None:
        # The fields are put in the cache's order, so that a replay shows the very same trace.
        self.sent = {name: request[name] for name in self.sent | request if name in request}
        self.listener.announce(self.sent, body, model)

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        self.listener.report(text, channel)


class Gateway:
    """The models of one run. `places` are the paths that must stay out of the cache."""

    def __init__(
        self,
        options: Options,
        connections: Connections,
        slots: asyncio.Semaphore,
        secrets: Secrets,
        places: Mapping[str, Path],
    ) -> None:
        self._options = options
        self._connections = connections
        self._slots = slots
        self._secrets = secrets
        self._folder = folder = cache_folder(options)
        self._draft = Draft(Path(root)) if (root := os.environ.get(Draft.VARIABLE)) else None
        if self._draft and not options.replay:
            folder = self._draft.stand_in(folder)
        self._cache = Cache(folder, places)
        self._routes: dict[str, Route] = {}
        self._cache_is_writable = True

    async def complete(
        self, request: Request, script_model: str, listener: Listener, *, cache: bool = True
    ) -> Reply:
        """The reply to `request`, which does not yet name a model."""
        key = canonical(request)
        if self._draft:
            self._draft.note(self._folder, self._cache.request_digest(key))
        if self._options.replay:
            route = choose_route(script_model, self._options)
            if entry := self._recorded(key, route, any_model=True):
                return _play(entry, listener)
            raise replay_miss(self._cache, key, route.label if route.is_named else None)
        route = await self.route(script_model)
        cache = cache and self._options.cache
        if cache and (entry := self._recorded(key, route, any_model=route.is_fallback)):
            return _play(entry, listener)
        witness = _Witness(listener, key)
        async with self._slots:
            reply = await self._ask(request, route, witness)
        if cache and not reply.is_faulty:
            self._store(Entry(key, witness.sent, reply), route, listener)
        return reply

    def forget(self, request: Request, script_model: str) -> None:
        """Remove the reply to `request` from the cache, so that the next run asks again."""
        route = self._routes.get(script_model)
        if route and self._options.cache and not self._draft:
            self._cache.remove(canonical(request), _model_id(route))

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

    async def _only_model(self, route: Route) -> str:
        models = await self._connections.endpoint(route).list_models(self._options)
        if len(models) == 1:
            return models[0]
        raise ModelError(
            f"{public_url(route.base_url)} offers {', '.join(models) or 'no models'}. "
            "Name one with 'Model:', --model or GPTSCRIPT_DEFAULT_MODEL."
        )

    async def _ask(self, request: Request, route: Route, listener: Listener) -> Reply:
        label = route.label
        if not route.is_local:
            endpoint = self._connections.endpoint(route)
            return await endpoint.complete(request, label, listener, self._options)
        address = await local.serve(route.model, lambda text: listener.report(text, Channel.STATUS))
        served = replace(route, base_url=address.base_url, api_key=address.api_key)
        endpoint = self._connections.endpoint(served)
        async with endpoint.turn:  # waiting in the server's own queue would count as silence
            reply = await endpoint.complete(local.adapt(request), label, listener, self._options)
        # Its call ids are random. Without them the engine numbers the calls, the same each time.
        return replace(reply, calls=tuple(replace(call, id="") for call in reply.calls))

    def _recorded(self, request: Json, route: Route, *, any_model: bool) -> Entry | None:
        entry = self._cache.get(request, _model_id(route))
        if entry or not any_model:
            return entry
        others = self._cache.from_any_model(request)
        same = [entry for entry in others if entry.reply.model == route.label]
        return next(iter(same if same or route.is_named else others), None)

    def _store(self, entry: Entry, route: Route, listener: Listener) -> None:
        reply = entry.reply
        said = [reply.text, reply.reasoning, *(call.arguments for call in reply.calls)]
        if not self._cache_is_writable or self._secrets.found_in(json.dumps([entry.request, said])):
            return
        try:
            self._cache.put(entry, _model_id(route))
        except OSError as error:
            self._cache_is_writable = False
            listener.report(
                f"Replies are not cached: {error.strerror}. Choose a folder with --cache-dir.",
                Channel.NOTICE,
            )


def cache_folder(options: Options) -> Path:
    if options.cache_dir:
        return Path(options.cache_dir).expanduser().absolute()
    return platformdirs.user_cache_path("gptmagic") / "replies"


def _model_id(route: Route) -> str:
    return f"{route.model} {public_url(route.base_url).rstrip('/')}"


def _play(entry: Entry, listener: Listener) -> Reply:
    listener.announce(entry.sent, json.dumps(entry.sent), entry.reply.model)
    listener.report(entry.reply.reasoning, Channel.REASONING)
    listener.report(entry.reply.text)
    return entry.reply
