"""Anthropic's and Google's own protocols, through the model layer of pydantic-ai.

Their clients send through `_Relay`, so that the trace, the limits and the errors are those of
the other protocols.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from gptmagic.errors import LimitError, OptionError
from gptmagic.models.failures import HTTPFailure, failure_within_a_reply
from gptmagic.models.messages import (
    Json,
    Listener,
    Reply,
)
from gptmagic.models.network import without_query
from gptmagic.models.protocols.base import (
    NO_LEVELS,
    NO_TEMPERATURE,
    RETRIES,
    Attempt,
    ReplyFailure,
    server_error,
    with_extra,
)
from gptmagic.models.protocols.bridge_messages import history_of, reply_of, said_in
from gptmagic.models.protocols.strict_schemas import can_enforce
from gptmagic.models.reading import bounded, time_limits
from gptmagic.models.routing import Route
from gptmagic.options import Options

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_THINKING_FIELD = re.compile(r'"thinking(Config)?": {')
# From this version on, Anthropic's API refuses a temperature for every model:
# https://platform.claude.com/docs/en/api/migration-2026-10-21
_NO_TEMPERATURE_SINCE = "2026-10-21"


@dataclass
class _Exchange:
    """The request under way in one task. `failure` is kept since the clients wrap or drop it.

    `responses` closes each response, since Google's client leaves one open if it stops reading.
    """

    attempt: Attempt
    listener: Listener
    options: Options
    sent: str = ""
    progress: int = 0
    has_spoken: bool = False
    failure: Exception | None = None
    responses: AsyncExitStack = field(default_factory=AsyncExitStack)


_current: ContextVar[_Exchange] = ContextVar("exchange")


class Bridge:
    """The models of one server and key."""

    def __init__(self, route: Route, http: httpx2.AsyncClient) -> None:
        self._route = route
        self._http = httpx2.AsyncClient(transport=_Relay(http), timeout=None, trust_env=False)
        self._models: dict[str, Model] = {}
        self._connecting = asyncio.Lock()

    async def send(self, attempt: Attempt, listener: Listener, options: Options) -> Reply:
        async with self._connecting:
            if attempt.model not in self._models:
                # A client takes seconds to import, in which other runs and Stop must go on.
                self._models[attempt.model] = await asyncio.to_thread(self._connect, attempt.model)
        model, exchange = self._models[attempt.model], _Exchange(attempt, listener, options)
        settings = _settings(attempt, model)
        token = _current.set(exchange)
        try:
            async with (
                exchange.responses,
                model_request_stream(
                    model,
                    history_of(attempt.request.messages, model.system),
                    model_settings=settings,
                    model_request_parameters=_parameters(attempt, model),
                    instrument=False,
                ) as stream,
            ):
                async for event in stream:
                    exchange.progress += 1
                    if said := said_in(event):
                        exchange.has_spoken = True
                        listener.report(*said)
                response = stream.get()
        except Exception as error:
            raise exchange.failure or _translated(error, exchange) from None
        finally:
            _current.reset(token)
        return replace(reply_of(response, attempt.model), notices=tuple(_left_out(exchange)))

    def _connect(self, name: str) -> Model:
        # The clients would fall back on the environment's key if they were given none.
        key, url = self._route.api_key or "none", without_query(self._route.base_url)
        if self._route.protocol == "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            anthropic = AnthropicProvider(api_key=key, base_url=url, http_client=self._http)
            return AnthropicModel(name, provider=anthropic)
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        google = GoogleProvider(api_key=key, base_url=url, http_client=self._http)
        return GoogleModel(name, provider=google)


def _own_fields(attempt: Attempt) -> Json:
    """The user's fields, with OpenAI's `stop` and `seed` where this provider wants them."""
    fields = dict(attempt.request.extra)
    stop = fields.pop("stop", None)
    stop = [stop] if isinstance(stop, str) else stop
    if attempt.protocol == "anthropic":
        return {"stop_sequences": stop, **fields} if stop else fields
    moved = {"stopSequences": stop, "seed": fields.pop("seed", None)}
    config = {name: value for name, value in moved.items() if value is not None}
    own = fields.get("generationConfig", {})
    if config and isinstance(own, dict):
        fields["generationConfig"] = config | own
    return fields


class _Relay(httpx2.AsyncBaseTransport):
    """Announces each request, and passes it on to the endpoint's own HTTP client."""

    def __init__(self, http: httpx2.AsyncClient) -> None:
        self._http = http

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = _current.get()
        body = with_extra(json.loads(await request.aread()), _own_fields(exchange.attempt))
        exchange.sent, exchange.failure = json.dumps(body), None
        exchange.listener.announce(body, exchange.sent, exchange.attempt.model)
        del request.headers["Content-Length"]
        outgoing = self._http.build_request(
            request.method,
            request.url,
            content=exchange.sent,
            headers=request.headers,
            timeout=time_limits(exchange.options),
        )
        try:
            # A redirect would carry the key, which is not in `Authorization`, to another host.
            response = await self._http.send(outgoing, stream=True, follow_redirects=False)
            exchange.responses.push_async_callback(response.aclose)
            if not response.is_success:
                await response.aread()
                exchange.failure = HTTPFailure(
                    response.status_code, response.headers, response.text
                )
        except httpx2.HTTPError as error:
            exchange.failure = error
            raise
        headers = httpx2.Headers(response.headers)
        for name in ("Content-Encoding", "Content-Length"):  # the body is passed on decompressed
            headers.pop(name, None)
        # The clients would repeat a request to a busy server, and that is the throttle's job.
        is_busy = isinstance(exchange.failure, HTTPFailure) and exchange.failure.is_busy
        status = 400 if is_busy else response.status_code
        return httpx2.Response(status, headers=headers, stream=_Body(response, exchange))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, exchange: _Exchange) -> None:
        self._response = response
        self._exchange = exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        try:
            async for data in bounded(self._response, exchange.options, lambda: exchange.progress):
                yield data
        except (LimitError, httpx2.HTTPError) as error:
            exchange.failure = error
            raise


def _left_out(exchange: _Exchange) -> Iterator[str]:
    """A notice for each setting that was not sent, since the model does not take it."""
    request, model = exchange.attempt.request, exchange.attempt.model
    if request.temperature is not None and '"temperature":' not in exchange.sent:
        yield NO_TEMPERATURE.format(model=model)
    if request.reasoning not in (None, "none") and not _THINKING_FIELD.search(exchange.sent):
        yield NO_LEVELS.format(model=model)


def _takes_temperature(model: Any) -> bool:
    """pydantic-ai would drop a temperature too, but with a warning beside our notice."""
    if model.system != "anthropic":
        return True
    version: str = model.client.default_headers.get("anthropic-version", "")
    is_refused = model.profile.get("anthropic_disallows_sampling_settings")
    return version < _NO_TEMPERATURE_SINCE and not is_refused


def _settings(attempt: Attempt, model: Model) -> Any:
    request = attempt.request
    settings: Json = {"max_retries": RETRIES, "thinking_summary": True}
    if attempt.protocol == "anthropic" and "cache_control" not in attempt.omitted:
        settings |= {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}
    if request.temperature is not None and _takes_temperature(model):
        settings["temperature"] = request.temperature
    if request.max_tokens:
        settings["max_tokens"] = request.max_tokens
    if request.reasoning:
        if request.reasoning not in _EFFORTS:
            raise OptionError(f"For {attempt.model}, reasoning is one of {', '.join(_EFFORTS)}.")
        settings["thinking"] = request.reasoning != "none" and request.reasoning
    return settings


def _parameters(attempt: Attempt, model: Model) -> ModelRequestParameters:
    """Where a model cannot enforce JSON, the system message still asks for it."""
    request = attempt.request
    parameters = ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=dict(tool.parameters),
                strict=False,
            )
            for tool in request.tools
        ]
    )
    takes_schemas = model.profile.get("supports_json_schema_output")
    if request.schema and takes_schemas and can_enforce(request.schema, attempt.protocol):
        answer = OutputObjectDefinition(json_schema=dict(request.schema), name="answer")
        return replace(parameters, output_mode="native", output_object=answer)
    if request.json_mode and model.profile.get("supports_json_object_output"):
        return replace(parameters, output_mode="prompted", prompted_output_template=False)
    return parameters


def _translated(error: Exception, exchange: _Exchange) -> Exception:
    body = error.body if isinstance(error, exceptions.ModelHTTPError) else None
    cause = json.dumps(body, default=str) if isinstance(body, dict) else str(body or error)
    if not exchange.has_spoken and (failure := failure_within_a_reply(cause)):
        return failure
    return server_error(cause or repr(error), f"{exchange.attempt.model} failed", ReplyFailure)
