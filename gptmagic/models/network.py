"""The way to a model's server: its URL, a proxy, certificates, and what to do when they fail."""

import ipaddress
import os
import re
import ssl
from collections.abc import Awaitable, Callable, Iterator
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2
import openai

from gptmagic.errors import ModelError
from gptmagic.language.sources import public_url
from gptmagic.models.routing import LOGIN, Route

# Those of OpenSSL, requests and curl. The first that is set counts.
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
_VARIABLES = (*_BUNDLE_VARIABLES, "SSL_CERT_DIR", *_PROXY_VARIABLES)
# Google answers a wrong key with 400.
_WRONG_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|Incorrect API key")


def settings() -> tuple[str | None, ...]:
    """The variables that a client is built from. When they change, it takes a new client."""
    return tuple(map(os.environ.get, (*_VARIABLES, *map(str.lower, _PROXY_VARIABLES))))


def without_query(url: str) -> str:
    """The providers' clients add paths to the end of a base URL, so they get it without a query."""
    return url.partition("?")[0]


def http_client(
    url: str, on_response: Callable[[httpx2.Response], Awaitable[None]]
) -> httpx2.AsyncClient:
    """A client for the server at `url`, which adds that URL's query to each request."""
    base = httpx2.URL(url)

    async def add_query(request: httpx2.Request) -> None:
        if request.url.netloc == base.netloc:
            request.url = request.url.copy_merge_params(base.params)

    is_remote = not _is_loopback(base.host)
    # Loading certificates takes a while, and a plain loopback server needs none.
    is_secure = is_remote or base.scheme == "https"
    try:
        return openai.DefaultAsyncHttpx2Client(
            event_hooks={"request": [add_query] if base.query else [], "response": [on_response]},
            verify=_authorities() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=is_remote,
        )
    except ImportError:
        raise ModelError(
            f"A SOCKS proxy is set ({_set_proxy_variables()}), which needs one more package. "
            "Run: pip install socksio"
        ) from None
    except (ValueError, httpx2.InvalidURL):
        raise ModelError(
            f"The proxy settings cannot be read. Check {_set_proxy_variables()}: a proxy is "
            "written as http://HOST:PORT or socks5://HOST:PORT, and NO_PROXY lists hosts."
        ) from None


def connection_advice(route: Route, error: BaseException) -> str:
    """What to do about a failure to connect."""
    causes = list(_causes(error))
    if failure := next((e for e in causes if isinstance(e, ssl.SSLCertVerificationError)), None):
        if "mismatch" in failure.verify_message or "expired" in failure.verify_message:
            return "The server's certificate is out of date or for another name. Check the URL."
        return (
            "If your organisation has its own certificate authority, set SSL_CERT_FILE to a PEM "
            "file that holds its certificate."
        )
    if advice := _proxy_advice(route.base_url):
        return advice
    if any(isinstance(e, ssl.SSLError) and "VERSION_NUMBER" in str(e) for e in causes):
        return "The server does not speak HTTPS. Start its URL with http://."
    if not route.provider:
        return "Check the base URL, and that the server is running."
    variable = route.provider.url_variables[0]
    if route.provider.is_hosted:
        return f"Check your connection, and {variable} if it is set. A proxy goes in HTTPS_PROXY."
    return f"Start {route.provider.title}'s server, or set {variable} to where it runs."


def status_advice(route: Route, status: int, body: str) -> str:
    """What to do about an HTTP error that the set-up may have caused; otherwise empty."""
    # Over HTTPS a proxy only passes bytes on, so the answer is the server's own.
    is_plain = route.base_url.startswith("http:")
    if is_plain and status in {407, 502, 503, 504}:
        return _proxy_advice(route.base_url)
    if status in {401, 403} or _WRONG_KEY.search(body):
        return _key_advice(route)
    return _path_advice(route) if status in {404, 405} else ""


def reply_advice(route: Route, message: str) -> str:
    """Advice for an error within a 200, which is how LM Studio answers a wrong path."""
    return _path_advice(route) if "Unexpected endpoint" in message else ""


def _path_advice(route: Route) -> str:
    if "/deployments/" in route.base_url:
        return ""  # Azure's older URLs have their version in the query
    url = public_url(route.compatible_url).rstrip("/")
    shortened = re.sub(r"/(chat/completions|completions|responses|models)$", "", url)
    if not re.search(r"/v\d", urlsplit(url).path):
        return f"A base URL usually ends in /v1. Try {shortened}/v1."
    return f"A base URL stops before the operation. Try {shortened}." if shortened != url else ""


def _key_advice(route: Route) -> str:
    place = route.provider.name if route.provider else public_url(route.base_url)
    if route.key_source == LOGIN:
        return f"The key came from {LOGIN}. To enter another, run {LOGIN} {place}"
    if route.key_source:
        return f"Check the key in {route.key_source}."
    return f"No key was sent. Set {route.key_variable}, or run {LOGIN} {place}"


def _proxy_advice(url: str) -> str:
    parts, proxies = urlsplit(url), getproxies()
    host = parts.hostname or ""
    scheme = parts.scheme if parts.scheme in proxies else "all"
    if scheme not in proxies or _is_loopback(host) or proxy_bypass(host):
        return ""
    return (
        f"The request went through the proxy {public_url(proxies[scheme])}. Check "
        f"{scheme.upper()}_PROXY or, to connect directly, add {host} to NO_PROXY."
    )


def _set_proxy_variables() -> str:
    return ", ".join(name for name in os.environ if name.upper() in _PROXY_VARIABLES)


def _authorities() -> ssl.SSLContext:
    variable = next((name for name in _BUNDLE_VARIABLES if os.environ.get(name)), "")
    try:
        context = httpx2.create_ssl_context()  # it reads SSL_CERT_FILE itself
        if variable in _BUNDLE_VARIABLES[1:]:
            context.load_verify_locations(os.environ[variable])
    except OSError as error:
        raise ModelError(
            f"Cannot read the certificates that {variable or 'SSL_CERT_DIR'} names "
            f"({error.strerror}). It must be the path of a PEM file."
        ) from None
    return context


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
