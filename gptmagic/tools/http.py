"""HTTP requests on a tool's behalf, with bounded responses and readable failures."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from gptmagic.errors import ToolError
from gptmagic.language.sources import is_url, public_url
from gptmagic.tools.base import Invocation
from gptmagic.tools.capture import Capture

if TYPE_CHECKING:
    import httpx2

_ERROR_EXCERPT = 2000


async def fetch(
    call: Invocation,
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    content: bytes | None = None,
) -> str:
    """The text of a successful response."""
    async with request(call, method, url, headers, content) as response:
        return await Capture(call).read(text.encode() async for text in response.aiter_text())


@asynccontextmanager
async def request(
    call: Invocation,
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    content: bytes | None = None,
) -> AsyncIterator["httpx2.Response"]:
    """A successful response whose body has not been read. Anything else raises `ToolError`."""
    import httpx2

    name = public_url(url)
    if not is_url(url):
        raise ToolError(f"{name!r} is not a URL. It must start with http:// or https://.")
    try:
        async with (
            httpx2.AsyncClient(follow_redirects=True, timeout=call.options.service_timeout) as http,
            http.stream(method, url, headers=headers, content=content) as response,
        ):
            if not response.is_success:
                excerpt = await anext(response.aiter_text(_ERROR_EXCERPT), "")
                raise ToolError(f"{name} answered {response.status_code}.\n{excerpt}".strip())
            yield response
    except httpx2.TimeoutException:
        limit = call.options.limit("service_timeout")
        raise ToolError(f"{name} stayed silent for too long. {limit}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ToolError(f"The request to {name} failed: {error}") from None
