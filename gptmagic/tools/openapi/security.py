"""An operation's security schemes, and the credentials that satisfy them."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote, quote_plus, urlsplit

from gptmagic.errors import ToolError
from gptmagic.tools.base import Invocation, PromptField
from gptmagic.tools.credentials import CredentialStore, ask_for_credential
from gptmagic.tools.http import Keys
from gptmagic.tools.openapi.node import Node

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_FIELDS = {
    "apiKey": [PromptField("key", "The API key", sensitive=True)],
    "bearer": [PromptField("token", "The bearer token", sensitive=True)],
    "basic": [PromptField("username"), PromptField("password", sensitive=True)],
}


@dataclass(frozen=True)
class Scheme:
    """A way to prove who is calling, whose value is sent as `key` in `place`."""

    name: str
    kind: str
    place: str = "header"
    key: str = "Authorization"


def read_security(root: Node, operation: Node) -> list[list[Scheme]]:
    """The choices that can be made, leaving out those with a scheme such as mutual TLS."""
    defined = root["components"]["securitySchemes"] or root["securityDefinitions"]
    wanted = operation["security"] if "security" in operation.names() else root["security"]
    choices = [[_scheme(name, defined[name]) for name in choice.names()] for choice in wanted]
    return [choice for choice in choices if all(scheme.kind in _FIELDS for scheme in choice)]


def _scheme(name: str, node: Node) -> Scheme:
    kind = node.text("type")
    if kind == "apiKey":
        return Scheme(name, kind, node.text("in"), node.text("name"))
    if kind in {"oauth2", "openIdConnect"}:
        return Scheme(name, "bearer")
    return Scheme(name, node.text("scheme").lower() if kind == "http" else kind)


class Access:
    """The credentials that a call sends to `url`. Those that need no form are preferred."""

    def __init__(self, call: Invocation, url: str, choices: Sequence[Sequence[Scheme]]) -> None:
        self._call = call
        self._url = urlsplit(url)
        self._origin = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}".lower()
        ready = (choice for choice in choices if choice and all(map(self._preset, choice)))
        self._schemes = next(ready, choices[0] if choices and all(choices) else ())
        self._sent: list[str] = []

    def describe(self) -> str:
        """Words for an approval, which name the credentials without showing them."""
        names = [
            " and ".join(self._variables(s).values()) if self._preset(s) else f"your {s.name}"
            for s in self._schemes
        ]
        return f", with {' and '.join(names)}" if names else ""

    async def keys(self) -> Keys:
        keys = Keys()
        places = {"query": keys.query, "cookie": keys.cookies}
        for scheme in self._schemes:
            values = self._preset(scheme) or await self._ask(scheme)
            self._sent += values.values()
            places.get(scheme.place, keys.headers)[scheme.key] = self._encode(scheme, values)
        return keys

    async def refused(self, status: int) -> str:
        """Advice on the credentials that were sent, after an answer with this `status`."""
        store = self._call.services.get(CredentialStore)
        return await store.refused(self._call, status, self._sent)

    def _variables(self, scheme: Scheme) -> dict[str, str]:
        """The variable for each field. Its name has only the host, so plain HTTP gets none."""
        stem = re.sub(r"\W", "_", f"GPTSCRIPT_{self._url.hostname}_{scheme.name}").upper()
        is_private = self._url.scheme == "https" or self._url.hostname in _LOOPBACK
        if not is_private or stem.startswith("GPTSCRIPT_PROVIDER_"):  # those are models' keys
            return {}
        if scheme.kind == "basic":
            return {field.name: f"{stem}_{field.name.upper()}" for field in _FIELDS["basic"]}
        return {field.name: stem for field in _FIELDS[scheme.kind]}

    def _preset(self, scheme: Scheme) -> dict[str, str]:
        values = {f: self._call.env.get(name, "") for f, name in self._variables(scheme).items()}
        return values if any(values.values()) else {}

    async def _ask(self, scheme: Scheme) -> dict[str, str]:
        name = f"{scheme.name}@{self._origin}"
        message = f"{self._origin} needs a credential: {scheme.name}."
        if variables := " and ".join(self._variables(scheme).values()):
            message += f" Enter it here, or set {variables}."
        return await ask_for_credential(self._call, name, message, _FIELDS[scheme.kind])

    def _encode(self, scheme: Scheme, values: Mapping[str, str]) -> str:
        """The value to send. Every encoding of the secret is registered for masking."""
        if scheme.kind == "basic":
            self._call.secrets.add(values["password"])
            pair = f"{values['username']}:{values['password']}"
            secret = base64.b64encode(pair.encode()).decode()
        else:
            secret = values[_FIELDS[scheme.kind][0].name].strip()
        for form in (secret, quote(secret, safe=""), quote_plus(secret)):
            self._call.secrets.add(form)
        if not secret.isprintable():
            raise ToolError(f"The credential {scheme.name} holds a line break or control code.")
        return secret if scheme.kind == "apiKey" else f"{scheme.kind.capitalize()} {secret}"
