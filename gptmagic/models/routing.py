"""Decides which model answers, at which endpoint, and with which key."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, urlsplit

from gptmagic.errors import ModelError, OptionError
from gptmagic.language.sources import is_url, public_url
from gptmagic.models import local
from gptmagic.models.providers import OPENAI, PROVIDERS, ProtocolName, Provider
from gptmagic.options import SPECS, Options
from gptmagic.wording import suggestion

OPENAI_URL = OPENAI.origin + OPENAI.path
LOGIN = "%gptmagic login"

_KEY_VARIABLES = {name for provider in PROVIDERS.values() for name in provider.key_variables}


@dataclass(frozen=True)
class Route:
    """Where a request goes. An empty `model` means the only one that the server lists."""

    model: str
    reason: str = ""
    base_url: str = ""  # for Anthropic and Google, without the version that their clients add
    provider: Provider | None = None  # None for a plain endpoint and the embedded model
    api_key: str = field(default="", repr=False)
    key_variable: str = "OPENAI_API_KEY"
    key_source: str = ""  # where the key really came from: a variable, an option or a login
    is_named: bool = False  # by the script or an option, as opposed to the machine's set-up
    is_fallback: bool = False  # nothing is set up, so a reply recorded elsewhere will do

    @property
    def is_local(self) -> bool:
        return not self.base_url and not self.provider

    @property
    def is_default(self) -> bool:
        """Whether the route leads to the endpoint that the `OPENAI_*` variables are meant for."""
        return self.key_variable == "OPENAI_API_KEY" and not local.is_local(self.model)

    @property
    def label(self) -> str:
        return local.label(self.model) if self.is_local else self.model

    @property
    def destination(self) -> str:
        """The route's server, in words that show no secret."""
        url = public_url(self.base_url)
        return f"{self.provider.title} at {url}" if self.provider else url

    @property
    def protocol(self) -> ProtocolName:
        return self.provider.protocol if self.provider else "chat"

    @property
    def needs_user_message(self) -> bool:
        return self.provider is not None

    @property
    def takes_default_temperature(self) -> bool:
        """Whether a request gets GPTScript's temperature of 0 when the program sets none."""
        return self.provider is None

    @property
    def compatible_url(self) -> str:
        """Where the same server speaks OpenAI's API."""
        if self.provider and self.protocol in {"anthropic", "google"}:
            parts = urlsplit(self.base_url)
            return parts._replace(path=parts.path + self.provider.path).geturl()
        return self.base_url

    @property
    def missing(self) -> str:
        """What must be set before a request can be sent, as advice; empty if nothing."""
        if not (provider := self.provider):
            return ""
        if not self.base_url:
            return f"Set {provider.url_variables[0]} to the address of your resource."
        # A gateway in the provider's place may hold the key itself.
        if self.api_key or not provider.is_hosted or not self.base_url.startswith(provider.origin):
            return ""
        if provider is OPENAI:
            return (
                f"Set OPENAI_API_KEY for OpenAI (or run {LOGIN}), or OPENAI_BASE_URL for another "
                "server, or write 'NAME from PROVIDER', or name the model 'local'."
            )
        return f"Set {self.key_variable}, or run {LOGIN} {provider.name}."

    def require_set_up(self) -> None:
        """Raise unless a request can be sent. The cache needs no key, so it is asked first."""
        if self.provider and self.missing:
            model = f" for the model {self.model!r}" if self.model else ""
            what = "key" if self.base_url and self.provider is not OPENAI else "endpoint"
            raise ModelError(f"No {what} is set{model}. {self.missing}")


def choose_route(script_model: str, options: Options) -> Route:
    """The route of a tool whose `Model:` line is `script_model`, which may be empty."""
    wanted, reason, is_named = _wanted_model(script_model, options)
    model, place = split_provider(wanted)
    if not place and local.is_local(model):
        return Route(model, reason, is_named=is_named)
    if not place:
        model, place = _split_prefix(model, options)
    route = route_to(place, options)
    if not (model or place or options.base_url or route.api_key):
        return Route("local", "no API key, base URL or model is set", is_fallback=True)
    if not model and route.provider and (model := route.provider.default_model):
        unnamed = f"it is the default for {route.provider.title}"
        reason = reason or (unnamed if place else "an API key is set, and no model")
    return replace(
        route,
        model=model,
        reason=reason or "it is the server's only model",
        is_named=is_named,
        is_fallback=is_named and bool(place and route.missing),
    )


def route_to(place: str, options: Options) -> Route:
    """The route, without a model, to a provider's name or a URL. Empty is the default endpoint."""
    provider = PROVIDERS.get(place.lower())
    if provider is OPENAI or not place:
        url = (
            _checked(options.base_url, "the base URL").geturl() if options.base_url else OPENAI_URL
        )
        is_openai = provider or url.rstrip("/") == OPENAI_URL
        route = Route("", base_url=url, provider=OPENAI if is_openai else None)
        return _with_key(route, OPENAI.key_variables, options)
    if provider:
        route = Route("", base_url=_provider_url(provider, options), provider=provider)
        return _with_key(route, provider.key_variables, options)
    if re.fullmatch(r"[\w -]+", place):
        raise OptionError(
            f"There is no provider {place!r}.{suggestion(place.lower(), PROVIDERS)} Name one of "
            f"{', '.join(PROVIDERS)}, or write a URL such as http://localhost:11434/v1."
        )
    parts = _with_default_path(_checked(place, "the provider"), "/v1")
    host = re.sub(r"\W", "_", parts.hostname or "").upper()
    route = Route("", base_url=parts.geturl())
    return _with_key(route, [f"GPTSCRIPT_PROVIDER_{host}_API_KEY"], options)


def split_provider(name: str) -> tuple[str, str]:
    """The two parts of `[MODEL] [from PROVIDER_OR_URL]`."""
    model, _, provider = f" {name}".partition(" from ")
    return model.strip(), provider.strip()


def named_place(name: str, options: Options) -> str:
    """The provider or URL that a model's name picks, in either spelling; empty if none."""
    model, place = split_provider(name)
    unprefixed, prefix = _split_prefix(model, options)
    return place or (prefix if unprefixed != model else "")


def api_keys(options: Options) -> list[str]:
    """The keys that a run can see. Very short ones are stand-ins, such as "ollama"."""
    names = (name for name in options.env if name.endswith("_API_KEY"))
    in_environment = (
        options.env[name]
        for name in names
        if name in _KEY_VARIABLES or name.startswith("GPTSCRIPT_PROVIDER_")
    )
    keys = [options.api_key or "", *options.logins.keys.values(), *in_environment]
    return [key.strip() for key in keys if len(key.strip()) >= 8]


def checked_key(key: str, source: str) -> str:
    """`key` without the space around it, if a header can carry it."""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise OptionError(f"The key from {source} has a character that no key has. Copy it again.")
    return key


def _given(name: str, options: Options) -> str:
    """An option's value, unless it only repeats its environment variable."""
    value = getattr(options, name) or ""
    return "" if value == options.env.get(SPECS[name].variable or "", "").strip() else value


def _login_default(options: Options) -> str:
    """A login outranks the environment, and gives way to an option that names an endpoint."""
    is_outranked = _given("default_model_provider", options) or _given("base_url", options)
    return "" if is_outranked else options.logins.default


def _wanted_model(script_model: str, options: Options) -> tuple[str, str, bool]:
    """The model as it was written, the reason for it, and whether it counts as named."""
    if script_model:
        return script_model, "the script names it", True
    if given := _given("default_model", options):
        return given, "the option default_model names it", True
    if chosen := _login_default(options):
        return chosen, f"{LOGIN} chose it", False
    if options.default_model:
        return options.default_model, "GPTSCRIPT_DEFAULT_MODEL names it", False
    return "", "", False


def _split_prefix(name: str, options: Options) -> tuple[str, str]:
    """The model and place of a name without `from`, which may be `PROVIDER:MODEL`."""
    place = split_provider(_login_default(options))[1] or options.default_model_provider or ""
    prefix, _, model = name.partition(":")
    if prefix not in PROVIDERS:
        return name, place
    # On a server of the user's own, `mistral:7b` is the name of a model.
    if default := PROVIDERS.get(place.lower()):
        is_prefix = default.is_hosted or default.name == prefix
    else:
        is_prefix = not (place or options.base_url)
    return (model.strip(), prefix) if is_prefix else (name, place)


def _provider_url(provider: Provider, options: Options) -> str:
    variable, url = _first_set(provider.url_variables, options)
    if not (url or provider.origin):
        return ""
    if variable == "OLLAMA_HOST" and "://" not in url:
        host, slash, path = url.partition("/")
        port = "" if re.search(r":\d+$", host) else f":{urlsplit(provider.origin).port}"
        url = f"http://{'localhost' * host.startswith(':')}{host}{port}{slash}{path}"
    parts = _checked(url or provider.origin, variable)
    if provider.protocol in {"anthropic", "google"}:
        path = re.sub(r"/v1(beta)?(/openai|/messages)?$", "", parts.path.rstrip("/"))
        return parts._replace(path=path).geturl()
    return _with_default_path(parts, provider.path).geturl()


def _with_default_path(parts: SplitResult, path: str) -> SplitResult:
    return parts if parts.path.strip("/") else parts._replace(path=path)


def _with_key(route: Route, variables: Iterable[str], options: Options) -> Route:
    variables = list(variables)
    route = replace(route, key_variable=variables[0])
    logins = options.logins.keys
    candidates = [(LOGIN, logins.get(route.base_url.rstrip("/"))), _first_set(variables, options)]
    if route.is_default:
        candidates.insert(0, ("the option api_key", _given("api_key", options)))
        candidates.insert(2, (LOGIN, logins.get("")))
    source, key = next(((source, key) for source, key in candidates if key), ("", ""))
    return replace(route, api_key=checked_key(key, source), key_source=source)


def _first_set(variables: Iterable[str], options: Options) -> tuple[str, str]:
    values = ((name, options.env.get(name, "").strip()) for name in variables)
    return next(((name, value) for name, value in values if value), ("", ""))


def _checked(url: str, source: str) -> SplitResult:
    if len(url.split()) > 1:  # and the rest may be a key, which must not be repeated
        raise OptionError(f"There is more than a URL in {source}. Remove what follows the space.")
    try:
        parts = urlsplit(url)
        if is_url(url) and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise OptionError(
        f"{public_url(url)!r} ({source}) is not the URL of an endpoint. "
        "Write one such as http://localhost:11434/v1."
    )
