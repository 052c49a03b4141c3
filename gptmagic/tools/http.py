"""HTTP requests on a tool's behalf, with bounded responses and readable failures."""

import codecs
import logging
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

from gptmagic.errors import AttachmentError, ToolError
from gptmagic.language.sources import is_url, public_url
from gptmagic.models.messages import Channel
from gptmagic.runtime.attachments import HEAD_SIZE, attachments_of, is_picture_or_pdf
from gptmagic.runtime.masking import Secrets, start_of
from gptmagic.tools.base import Invocation, JsonText
from gptmagic.tools.capture import Capture

if TYPE_CHECKING:
    import httpx2

_ERROR_EXCERPT = 2000
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")  # which no text has
_TEXT_TYPES = re.compile(r"text/|.*[/+](json|xml|yaml|javascript)\b")


@dataclass(frozen=True, repr=False)
class Keys:
    """The parts of a request that only its own origin may see, wherever it is redirected."""

    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)

    def attach(self, request: "httpx2.Request") -> None:
        request.headers.update(self.headers)
        if self.query:
            request.url = request.url.copy_merge_params(self.query)
        if self.cookies:
            pairs = [f"{name}={value}" for name, value in self.cookies.items()]
            request.headers["Cookie"] = "; ".join([*pairs, *request.headers.get_list("Cookie")])

    def detach(self, request: "httpx2.Request") -> None:
        """Remove the keys from a redirected request. The client has removed its cookies."""
        for name in self.headers:
            request.headers.pop(name, None)
        for name, value in self.query.items():
            if value in request.url.params.get_list(name):
                request.url = request.url.copy_remove_param(name)


class Web:
    """The connections that a client's tools share. It keeps no cookies between requests."""

    def __init__(self) -> None:
        self._secrets = Secrets()

    @cached_property
    def client(self) -> "httpx2.AsyncClient":
        from http.cookiejar import CookieJar, DefaultCookiePolicy

        import httpx2

        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        return httpx2.AsyncClient(
            cookies=no_cookies,
            # Many servers drop an idle connection after five seconds, perhaps just as it is used.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=4),
            mounts={"all://127.0.0.1": None},  # a proxy cannot reach a daemon
        )

    def keep_out_of_log(self, secrets: Secrets) -> None:
        """Mask the keys in the URLs that the HTTP library logs."""
        self._secrets = secrets
        logging.getLogger("httpx2").addFilter(self._mask)

    async def aclose(self) -> None:
        logging.getLogger("httpx2").removeFilter(self._mask)
        if "client" in vars(self):
            await self.client.aclose()

    def _mask(self, record: logging.LogRecord) -> bool:
        if self._secrets.found_in(message := record.getMessage()):
            record.msg, record.args = self._secrets.hide(message), ()
        return True


class StatusError(ToolError):
    """The server answered, but not with success."""

    status = 0


async def fetch(
    call: Invocation,
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    content: bytes | None = None,
    keys: Keys | None = None,
) -> str:
    """A successful response as text: its own, the URLs of an image or a PDF, or else a note."""
    async with request(call, method, url, headers, content, keys) as response:
        media_type = response.headers.get("Content-Type", "").partition(";")[0].strip()
        head, chunks = await _peek(response.aiter_bytes())
        if not is_json(media_type) and is_picture_or_pdf(head):
            return await _as_attachments(call, chunks)
        charset = response.encoding if response.charset_encoding else None
        if _is_binary(head, media_type, charset):
            return _left_out(call, f"{media_type or 'binary'} content, which cannot be shown")
        if charset and codecs.lookup(charset).name not in {"utf-8", "ascii"}:
            chunks = _as_utf8(chunks, charset)
        text = await Capture(call).read(chunks)
    return JsonText(text) if is_json(media_type) else text


async def _peek(chunks: AsyncIterator[bytes]) -> tuple[bytes, AsyncIterator[bytes]]:
    """The start of a stream, and the whole stream."""
    head = b""
    while len(head) < HEAD_SIZE and (chunk := await anext(chunks, None)) is not None:
        head += chunk

    async def whole() -> AsyncIterator[bytes]:
        yield head
        async for chunk in chunks:
            yield chunk

    return head[:HEAD_SIZE], whole()


def _is_binary(head: bytes, media_type: str, charset: str | None) -> bool:
    """Servers send text under any type, so the content decides unless the type says text."""
    if _TEXT_TYPES.match(media_type.lower()) or (charset or "").startswith(("utf-16", "utf-32")):
        return False
    return bool(_CONTROL_BYTES.search(head))


async def _as_utf8(chunks: AsyncIterator[bytes], charset: str) -> AsyncIterator[bytes]:
    decoder = codecs.getincrementaldecoder(charset)("backslashreplace")
    async for chunk in chunks:
        yield decoder.decode(chunk).encode()
    yield decoder.decode(b"", final=True).encode()


async def _as_attachments(call: Invocation, chunks: AsyncIterator[bytes]) -> str:
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        if len(content) > call.options.max_attachment:
            return _left_out(
                call, f"a file too large to send. {call.options.limit('max_attachment')}"
            )
    try:
        return "\n".join(each.url for each in attachments_of(bytes(content)))
    except AttachmentError:
        return _left_out(call, "an image that cannot be read")


def _left_out(call: Invocation, what: str) -> str:
    """No error, since the request has had its effect and must not be tried again."""
    call.report(f"{call.tool.name} answered with {what.rstrip('.')}.", Channel.NOTICE)
    return f"[The request succeeded, with {what.rstrip('.')}.]"


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().endswith(("/json", "+json"))


@asynccontextmanager
async def request(
    call: Invocation,
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    content: bytes | None = None,
    keys: Keys | None = None,
) -> AsyncIterator["httpx2.Response"]:
    """A successful response whose body has not been read. Anything else raises `ToolError`."""
    import httpx2

    name = public_url(url)
    if not is_url(url):
        raise ToolError(f"{name!r} is not a URL. It must start with http:// or https://.")
    web = call.services.get(Web)
    web.keep_out_of_log(call.secrets)
    try:
        first = web.client.build_request(
            method,
            url,
            headers=httpx2.Headers(headers, encoding="utf-8"),
            content=content,
            timeout=call.options.service_timeout,
        )
        async with aclosing(await _follow(web.client, first, keys, call.secrets)) as response:
            if not response.is_success:
                raise await _refusal(name, response, call.secrets)
            yield response
    except httpx2.TimeoutException:
        limit = call.options.limit("service_timeout")
        raise ToolError(f"{name} stayed silent for too long. {limit}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        reason = str(error) or "the connection broke"
        raise ToolError(f"The request to {name} failed: {reason}") from None


async def _follow(
    client: "httpx2.AsyncClient", request: "httpx2.Request", keys: Keys | None, secrets: Secrets
) -> "httpx2.Response":
    """The response at the end of the redirects. Once they leave the origin, `keys` stay off."""
    import httpx2

    origin, has_left, cookies = request.url.origin, False, httpx2.Cookies()
    for _ in range(client.max_redirects + 1):
        cookies.set_cookie_header(request)
        if keys and not has_left:
            keys.attach(request)
        response = await client.send(request, stream=True)
        if response.next_request is None:
            return response
        await response.aclose()
        cookies.extract_cookies(response)
        request = response.next_request
        if keys and request.url.origin != origin:
            has_left = True
            keys.detach(request)
            if secrets.found_in(f"{request.url} {unquote(str(request.url))}"):
                raise httpx2.HTTPError(f"it redirects to {request.url.host} with a credential.")
    raise httpx2.TooManyRedirects("it redirects without end.")


async def _refusal(name: str, response: "httpx2.Response", secrets: Secrets) -> StatusError:
    excerpt = secrets.hide(await anext(response.aiter_text(2 * _ERROR_EXCERPT), ""))
    error = StatusError(
        f"{name} answered {response.status_code}.\n{start_of(excerpt, _ERROR_EXCERPT)}".strip()
    )
    error.status = response.status_code
    return error
