"""An agent's options as they may leave the process: with no key, and with no way to leak one."""

import re
from collections.abc import Mapping
from typing import Any

from gptmagic.errors import warn
from gptmagic.language.sources import public_url
from gptmagic.models.providers import PROVIDERS
from gptmagic.models.routing import route_to
from gptmagic.runtime.masking import is_secret_name, masked
from gptmagic.sdk.session import Session

_KEYS = ("api_key", "logins", "credential_override")
_WITH_URLS = {"base_url", "default_model", "default_model_provider"}


def without_keys(given: Mapping[str, Any], session: Session) -> dict[str, Any]:
    """The worker's own keys take their place, but never at a server that had another key."""
    resolved = session.options(given)
    options = {name: value for name, value in given.items() if name not in _KEYS}
    own = given["env"]
    env = options["env"] = {
        n: v for n, v in own.items() if not is_secret_name(n) and masked(v) == v
    }
    route = route_to("", resolved)
    has_own_key = route.api_key != session.options({}).env.get("OPENAI_API_KEY", "").strip()
    if has_own_key and not route.provider and (given.get("base_url") or "OPENAI_BASE_URL" in own):
        # A server that is named in this way has a variable of its own for its key.
        options.pop("base_url", None)
        env.pop("OPENAI_BASE_URL", None)
        options.setdefault("default_model_provider", route.base_url)
    for provider in PROVIDERS.values():
        if env.keys() & {*provider.url_variables} and own.keys() & {*provider.key_variables}:
            env |= dict.fromkeys(provider.key_variables, "")
    for name in options.keys() & _WITH_URLS:  # one may hold a password, or a key in its query
        options[name] = re.sub(r"https?://\S+", lambda url: public_url(url[0]), options[name])
    if resolved.request:
        options["request"] = _public_fields(resolved.request)
    return options


def _public_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    public = {}
    for name, value in fields.items():
        if isinstance(value, Mapping):
            public[name] = _public_fields(value)
        elif masked(text := str(value)) != text:
            warn(f"The pickled agent lacks the field {name!r} of request, which holds a secret.")
        else:
            public[name] = value
    return public
