"""An OpenAI-compatible server, reached through the `openai` package."""

import asyncio
import json
import os
import ssl
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from gptmagic.errors import ContextOverflowError, ModelError
from gptmagic.language.sources import public_url
from gptmagic.models.messages import Json, Listener, Reply, Request
from gptmagic.models.protocols.chat import canonical, encode
from gptmagic.models.quirks import Quirk, quirk_for
from gptmagic.models.reading import cut_long_error, read_body, read_reply
from gptmagic.models.routing import Route
from gptmagic.models.stream import ReplyAssembler, server_error
from gptmagic.options import Options

_CONNECT_SECONDS = 10


class Endpoint:
    """One server and key. It remembers what each of its models has refused."""

    def __init__(self, route: Route) -> None:
        self.turn = asyncio.Lock()  # for a server that takes one request at a time
        self._route = route
        self._name = public_url(route.base_url)
        self._quirks: defaultdict[str, list[Quirk]] = defaultdict(list)
        # The client would fall back on the environment's key if it were given none.
        key = route.api_key or "none"
        self._client = openai.AsyncOpenAI(
            base_url=route.base_url,
            api_key=key,
            default_headers=None if route.is_default else _only_authorization(key),
            http_client=_http_client(route.base_url),
        )

    async def complete(
        self, request: Request, model: str, listener: Listener, options: Options
    ) -> Reply:
        """Stream the reply to `request`, and label it `model`."""
        with self._translated_errors(options.limit("timeout")):
            response = await self._send(
                {"model": model, **canonical(request)}, model, listener, options
            )
            return await read_reply(response, ReplyAssembler(model, listener), options)

    async def list_models(self, options: Options) -> list[str]:
        with self._translated_errors(options.limit("service_timeout")):
            response = await self._client.get(
                "/models",
                cast_to=httpx2.Response,
                options={"timeout": options.service_timeout},
                stream=True,
            )
            listing = await read_body(response, options)
        try:
            return sorted(str(model["id"]) for model in json.loads(listing)["data"] or ())
        except (ValueError, TypeError, LookupError):
            raise ModelError(
                f"{self._name} does not list its models. Check the base URL, which usually "
                "ends in /v1, or name a model with --model."
            ) from None

    async def aclose(self) -> None:
        await self._client.close()

    async def _send(
        self, request: Json, model: str, listener: Listener, options: Options
    ) -> httpx2.Response:
        request = {**request, "stream": True, "stream_options": {"include_usage": True}}
        timeout = httpx2.Timeout(options.timeout, connect=min(options.timeout, _CONNECT_SECONDS))
        quirks = self._quirks[model]
        for known in quirks:
            request = known.change(request)
        while True:
            body = encode(request)
            listener.announce(request, body, model)
            try:
                # Bytes in and out spare the client its walk of the history and a model per chunk.
                return await self._client.post(
                    "/chat/completions",
                    cast_to=httpx2.Response,
                    content=body.encode(),
                    options={"timeout": timeout},
                    stream=True,
                )
            except openai.APIStatusError as error:
                is_overflow = isinstance(server_error(error.body, ""), ContextOverflowError)
                quirk = None if is_overflow else quirk_for(str(error.body), request)
                if quirk is None:
                    raise
                if quirk not in quirks:
                    quirks.append(quirk)
                request = quirk.change(request)

    @contextmanager
    def _translated_errors(self, time_limit: str) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            failure = server_error(error.body, f"{self._name} answered {error.status_code}")
            if error.status_code in {401, 403}:
                failure = ModelError(f"{failure}\nCheck the key in {self._route.key_variable}.")
            elif (wait := error.response.headers.get("Retry-After", "")).isdecimal():
                failure = ModelError(f"{failure}\nIt asks you to try again in {wait[:12]} s.")
            raise failure from None
        except (openai.APITimeoutError, httpx2.TimeoutException):
            raise ModelError(f"{self._name} stayed silent for too long. {time_limit}") from None
        except openai.APIConnectionError as error:
            raise ModelError(
                f"Cannot connect to {self._name} ({error.__cause__}). "
                "Check the base URL, and that the server is running."
            ) from None
        except httpx2.HTTPError as error:
            raise ModelError(f"The reply from {self._name} broke off ({error}).") from None


def _only_authorization(key: str) -> dict[str, Any]:
    """Headers that cancel those which the client takes from the environment, for any server."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in custom]
    names += ["OpenAI-Organization", "OpenAI-Project"]
    omitted = {name: openai.omit for name in names if name.lower() != "authorization"}
    return {**omitted, "Authorization": f"Bearer {key}"}


def _is_plain_loopback(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "http" and parts.hostname in {"127.0.0.1", "::1", "localhost"}


def _http_client(url: str) -> httpx2.AsyncClient:
    hooks = {"response": [cut_long_error]}
    if not _is_plain_loopback(url):
        return openai.DefaultAsyncHttpxClient(event_hooks=hooks)
    # No proxy can intercept this one, and it spends no time loading certificates.
    no_authorities = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return openai.DefaultAsyncHttpxClient(event_hooks=hooks, trust_env=False, verify=no_authorities)
