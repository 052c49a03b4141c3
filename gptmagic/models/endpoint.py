"""A model's server: sends it requests in its protocol, and learns from what it refuses."""

import asyncio
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import httpx2
import openai

from gptmagic.errors import (
    GPTScriptError,
    ModelError,
    UnansweredError,
    UnavailableError,
    UnreachableError,
)
from gptmagic.language.sources import public_url
from gptmagic.models import network
from gptmagic.models.failures import HTTPFailure, requested_wait
from gptmagic.models.messages import Channel, Json, Listener, Reply, Request
from gptmagic.models.negotiation import negotiate
from gptmagic.models.protocols import chat, responses
from gptmagic.models.protocols.base import (
    RETRIES,
    Attempt,
    ReplyFailure,
    encode,
    server_error,
)
from gptmagic.models.protocols.chat_stream import ChatAssembler
from gptmagic.models.quirks import Quirk, first_attempt, origin_of
from gptmagic.models.reading import cut_long_error, read_body, read_reply, time_limits
from gptmagic.models.replies import MOST_TOOLS, reviewed
from gptmagic.models.routing import Route
from gptmagic.models.throttle import Throttle
from gptmagic.options import Options
from gptmagic.runtime.forking import close_in_forked_child

if TYPE_CHECKING:
    from gptmagic.models.protocols.bridge import Bridge

_UNAVAILABLE = {401, 403, 404}
_SPENT = "A short wait will not help. Check your account's credit and quota, or use another model."
_ANTHROPIC_VERSION = "2023-06-01"
_MOST_PER_CLIENT = 32


class Endpoint:
    """One server and key. It remembers what each of its models has refused."""

    def __init__(self, route: Route, throttle: Throttle) -> None:
        self.turn = asyncio.Lock()  # for a server that takes one request at a time
        self._route = route
        self._throttle = throttle
        self._name = public_url(route.base_url)
        self._quirks: defaultdict[str, list[Quirk]] = defaultdict(list)
        self._http = network.http_client(route.base_url, _on_response)
        # The client would fall back on the environment's key if it were given none.
        key = route.api_key or "none"
        self._client = openai.AsyncOpenAI(
            base_url=network.without_query(route.compatible_url),
            api_key=key,
            default_headers=None if route.is_default else _only_authorization(key),
            http_client=self._http,
            max_retries=RETRIES,
        )
        self._loads = {self._client: 0}

    async def complete(
        self,
        request: Request,
        model: str,
        listener: Listener,
        options: Options,
        sending: Callable[[], AbstractAsyncContextManager[None]],
    ) -> Reply:
        """Stream the reply to `request`, and label it `model`. Each try is a `sending` block."""
        attempt = first_attempt(request, self._route, model)
        if len(request.tools) > MOST_TOOLS and not any(m.calls for m in request.messages):
            listener.report(
                f"{len(request.tools)} tools are offered, and many servers take {MOST_TOOLS} at "
                "most. Name only those that the prompt needs.",
                Channel.NOTICE,
            )

        async def send_once(attempt: Attempt) -> Reply:
            async with sending():
                return await self._send(attempt, listener, options)

        async def send(attempt: Attempt) -> Reply:
            return await self._throttle.send(partial(send_once, attempt), listener, options.timeout)

        with self._translated_errors(options.limit("timeout")):
            reply = await negotiate(attempt, self._quirks[model], send)
        if reply.opaque or any(call.extra for call in reply.calls):
            reply = replace(reply, origin=origin_of(self._route, model))
        return reviewed(reply, request)

    async def post(self, path: str, body: Json, options: Options) -> Json:
        """The reply of one of the server's own routes, whose `path` starts at its root."""
        url = str(httpx2.URL(self._route.base_url).join(path))
        how: openai.RequestOptions = {"timeout": time_limits(options)}
        with self._translated_errors(options.limit("timeout")), _http_failures():
            response = await self._client.post(
                url, cast_to=httpx2.Response, content=json.dumps(body).encode(), options=how
            )
            return dict(response.json())

    async def list_models(self, options: Options) -> list[str]:
        names, page = set[str](), {"has_more": True}
        try:
            # Only Anthropic's list has pages. A page with nothing new ends any list.
            while page.get("has_more"):
                page = json.loads(await self._models_after(page.get("last_id"), options))
                if not (new := {str(model["id"]) for model in page["data"] or ()} - names):
                    break
                names |= new
        except (ValueError, TypeError, LookupError):
            raise ModelError(
                f"{self._name} does not list its models. Check the base URL, which usually "
                "ends in /v1, or name a model with --model."
            ) from None
        return sorted(names)

    async def _models_after(self, last: object, options: Options) -> bytes:
        how: openai.RequestOptions = {"timeout": options.service_timeout}
        if self._route.protocol == "anthropic":
            how["headers"] = {"anthropic-version": _ANTHROPIC_VERSION}
        if last:
            how["params"] = {"after_id": last}
        with self._translated_errors(options.limit("service_timeout")), _http_failures():
            response = await self._client.get(
                "/models", cast_to=httpx2.Response, options=how, stream=True
            )
            return await read_body(response, options)

    async def aclose(self) -> None:
        for client in self._loads:
            await client.close()

    @contextmanager
    def _free_client(self) -> Iterator[openai.AsyncOpenAI]:
        """A client looks over all its connections at each request, so each gets only some."""
        client = next((c for c, load in self._loads.items() if load < _MOST_PER_CLIENT), None)
        if client is None:
            http = network.http_client(self._route.base_url, _on_response)
            self._loads[client := self._client.copy(http_client=http)] = 0
        self._loads[client] += 1
        try:
            yield client
        finally:
            self._loads[client] -= 1

    async def _send(self, attempt: Attempt, listener: Listener, options: Options) -> Reply:
        """One request and its whole reply, in any protocol. An error status is an `HTTPFailure`."""
        if attempt.protocol in {"anthropic", "google"}:
            return await self._bridge.send(attempt, listener, options)
        is_chat = attempt.protocol == "chat"
        protocol: Any = chat if is_chat else responses
        body = protocol.body(attempt)
        text = encode(body, protocol.HISTORY)
        listener.announce(body, text, attempt.model)
        assembler = ChatAssembler if is_chat else responses.ResponsesAssembler
        with _http_failures(), self._free_client() as client:
            # Bytes in and out spare the client its walk of the history and a model per chunk.
            response = await client.post(
                protocol.PATH,
                cast_to=httpx2.Response,
                content=text.encode(),
                options={"timeout": time_limits(options)},
                stream=True,
            )
            reader = assembler(attempt.model, listener, attempt.choices)
            return await read_reply(response, reader, options)

    @cached_property
    def _bridge(self) -> "Bridge":
        try:
            from gptmagic.models.protocols.bridge import Bridge

            return Bridge(self._route, self._http)
        except ImportError as error:
            raise ModelError(
                f"Models from {self._route.protocol} need the extra 'providers' ({error}). "
                "In a clone of gptmagic, run: pip install '.[providers]'"
            ) from None

    @contextmanager
    def _translated_errors(self, time_limit: str) -> Iterator[None]:
        try:
            yield
        except HTTPFailure as failure:
            raise self._explained(failure) from None
        except ReplyFailure as failure:
            advice = network.reply_advice(self._route, str(failure))
            raise UnansweredError(f"{failure}\n{advice}".rstrip()) from None
        except (openai.APITimeoutError, httpx2.TimeoutException):
            raise UnansweredError(
                f"{self._name} stayed silent for too long. {time_limit}"
            ) from None
        except (openai.APIConnectionError, httpx2.ConnectError, httpx2.ProxyError) as error:
            advice = network.connection_advice(self._route, error)
            cause = error.__cause__ or error
            raise UnreachableError(f"Cannot connect to {self._name} ({cause}). {advice}") from None
        except httpx2.HTTPError as error:
            raise UnansweredError(f"The reply from {self._name} broke off ({error}).") from None

    def _explained(self, failure: HTTPFailure) -> GPTScriptError:
        status, prefix = failure.status, f"{self._name} answered {failure.status}"
        if failure.is_about_the_input:
            return server_error(failure.body, prefix)
        kind = UnansweredError if status >= 500 or status == 408 else ModelError
        wait = requested_wait(failure)
        advice = failure.advice or (
            f"The server asks you to try again in {wait:.0f} s." * (wait >= 1)
        )
        set_up = network.status_advice(self._route, status, failure.body)
        if failure.is_spent:
            advice, set_up = _SPENT, ""
        if set_up or failure.is_spent or failure.is_busy or status in _UNAVAILABLE:
            kind = UnavailableError
        error = server_error(failure.body, prefix, kind)
        return type(error)("\n".join(filter(None, (str(error), advice, set_up))))


async def _on_response(response: httpx2.Response) -> None:
    stream = response.extensions.get("network_stream")
    if stream and (socket := stream.get_extra_info("socket")):
        close_in_forked_child(stream, socket)  # or the model would not notice a stop
    await cut_long_error(response)
    is_busy = HTTPFailure(response.status_code, response.headers, "").is_busy
    if is_busy and response.request.method == "POST":
        response.headers["X-Should-Retry"] = "false"  # the throttle does, for all requests together


@contextmanager
def _http_failures() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        raise HTTPFailure(error.status_code, error.response.headers, error.response.text) from None


def _only_authorization(key: str) -> dict[str, Any]:
    """Headers that cancel those which the client takes from the environment, for any server."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in custom]
    names += ["OpenAI-Organization", "OpenAI-Project"]
    omitted = {name: openai.omit for name in names if name.lower() != "authorization"}
    return {**omitted, "Authorization": f"Bearer {key}"}
