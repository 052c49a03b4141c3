"""Decides which model answers, at which endpoint, and with which key."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from gptmagic.errors import OptionError
from gptmagic.language.sources import is_url, public_url
from gptmagic.models import local
from gptmagic.options import Options

OPENAI_MODEL = "gpt-6.2-sol"
OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Route:
    """Where a request goes. An empty `model` means the only one that the server lists."""

    model: str
    reason: str
    base_url: str = ""
    api_key: str = field(default="", repr=False)
    key_variable: str = "OPENAI_API_KEY"
    is_named: bool = False  # by the script or an option, as opposed to the machine's set-up
    is_fallback: bool = False

    @property
    def is_local(self) -> bool:
        return not self.base_url

    @property
    def is_default(self) -> bool:
        """Whether it leads to the endpoint that the `OPENAI_*` variables are meant for."""
        return self.key_variable == "OPENAI_API_KEY" and not local.is_local(self.model)

    @property
    def label(self) -> str:
        return local.label(self.model) if self.is_local else self.model


def choose_route(script_model: str, options: Options) -> Route:
    """The script's model, else the options', else the environment's, else the embedded one."""
    in_environment = options.env.get("GPTSCRIPT_DEFAULT_MODEL", "").strip()
    wanted, reason, is_named = options.default_model or "", "", False
    if script_model:
        wanted, reason, is_named = script_model, "the script names it", True
    elif wanted and wanted != in_environment:
        reason, is_named = "the option default_model names it", True
    elif wanted:
        reason = "GPTSCRIPT_DEFAULT_MODEL names it"
    model, provider = split_provider(wanted)

    if not provider and local.is_local(model):
        return Route(model, reason, is_named=is_named)
    reason_for_endpoint = reason or "it is the server's only model"
    if provider := provider or options.default_model_provider or "":
        url = _checked(provider)
        variable = _key_variable(url)
        if not urlsplit(url).path.strip("/"):
            url = f"{url.rstrip('/')}/v1"
        key = _checked_key(options.env.get(variable, ""), variable)
        return Route(model, reason_for_endpoint, url, key, variable, is_named)
    key = _checked_key(options.api_key or "", "OPENAI_API_KEY")
    if options.base_url:
        return Route(model, reason_for_endpoint, _checked(options.base_url), key, is_named=is_named)
    if key or model:
        reason = reason or "an API key is set, and no model"
        return Route(model or OPENAI_MODEL, reason, OPENAI_URL, key, is_named=is_named)
    return Route("local", "no API key, base URL or model is set", is_fallback=True)


def split_provider(name: str) -> tuple[str, str]:
    """The two parts of `MODEL [from URL]`."""
    model, _, provider = name.partition(" from ")
    return model.strip(), provider.strip()


def api_keys(options: Options) -> list[str]:
    """The keys that a run can see. Very short ones are stand-ins, such as "ollama"."""
    variable = re.compile(r"(OPENAI|GPTSCRIPT_PROVIDER_\w+)_API_KEY")
    named = (name for name in options.env if name.endswith("_API_KEY"))
    keys = [options.api_key or "", *(options.env[n] for n in named if variable.fullmatch(n))]
    return [key for key in keys if len(key) >= 8]


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        if is_url(url) and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise OptionError(
        f"{public_url(url)!r} is not the URL of an OpenAI-compatible endpoint. "
        "Write one such as http://localhost:11434/v1."
    )


def _checked_key(key: str, variable: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise OptionError(f"The key in {variable} has a character that no key has. Copy it again.")
    return key


def _key_variable(url: str) -> str:
    host = re.sub(r"\W", "_", urlsplit(url).hostname or "").upper()
    return f"GPTSCRIPT_PROVIDER_{host}_API_KEY"
