"""A `#!http://...` body, which posts its input."""

import re
from urllib.parse import quote

from gptmagic.errors import ToolError
from gptmagic.language.program import Link
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.runtime.digests import digest_of
from gptmagic.tools.base import Approval, Body, CallKind, Invocation, provenance
from gptmagic.tools.credentials import CredentialStore
from gptmagic.tools.daemon import Daemon, daemon_origin
from gptmagic.tools.environment import argument_variables, credential_variables, expand
from gptmagic.tools.http import StatusError, fetch
from gptmagic.tools.scripts import scripts_of
from gptmagic.wording import suggestion

_DAEMONS = ".daemon.gptscript.local"
_PARTS = re.compile(r"(\w+://)([^/?#]*)(.*)")


class Webhook(Body):
    """Posts the input to `template`, with its variables filled in."""

    kind = CallKind.SERVICE

    def __init__(self, template: str) -> None:
        self._template = template

    def uses(self, call: Invocation) -> dict[str, str]:
        """The daemons that may answer it, with their scripts."""
        found: dict[str, str] = {}
        for link in links_in_role(call.tool, Role.TOOL):
            if Daemon.is_body_of(link.tool):
                text = link.tool.definition.instructions
                found |= {link.label: digest_of(text), **scripts_of(call, text, link.tool)}
        return found

    def approval(self, call: Invocation) -> Approval:
        action = f"Send this request{provenance(call.tool)}"
        url = "".join(self._url(call))
        detail = url if url == self._template else f"{self._template}\n{url}"
        return Approval(action, detail, input=call.input, risky=call.tool.is_remote)

    async def run(self, call: Invocation) -> str:
        scheme, host, rest = self._url(call)
        if host.lower().endswith(_DAEMONS):
            link = _daemon_named(host.lower().removesuffix(_DAEMONS), call)
            return await _post_input(call, await daemon_origin(call, link) + rest)
        try:
            return await _post_input(call, scheme + host + rest)
        except StatusError as error:
            sent = [v for name, v in credential_variables(call).items() if name in self._template]
            advice = await call.services.get(CredentialStore).refused(call, error.status, sent)
            raise ToolError(f"{error}\n{advice}".strip()) from None

    def _url(self, call: Invocation) -> tuple[str, str, str]:
        """The filled-in URL. Only the environment's variables are expanded in its host."""
        arguments = argument_variables(call)

        def in_host(name: str) -> str:
            if name in arguments:
                raise ToolError(
                    f"The argument {name} would choose the host of {self._template}. "
                    "Put it after the first slash."
                )
            if not call.env.get(name):
                raise ToolError(f"{self._template} needs the variable {name}, which is not set.")
            return quote(call.env[name], safe=":[]", errors="replace")

        def in_path(name: str) -> str:
            value = arguments.get(name, call.env.get(name, ""))
            escaped = quote(value, safe="", errors="replace")
            if call.secrets.found_in(value):
                call.secrets.add(escaped)
            return escaped if escaped.strip(".") else escaped.replace(".", "%2E")

        _, scheme, host, rest, _ = _PARTS.split(self._template)
        return scheme, expand(host, in_host), expand(rest, in_path)


class DaemonWebhook(Daemon):
    """A daemon that is itself called as a tool, and gets the input at its ready path."""

    async def run(self, call: Invocation) -> str:
        return await _post_input(call, await super().run(call))


async def _post_input(call: Invocation, url: str) -> str:
    is_json = call.input.lstrip().startswith("{")
    headers = {"Content-Type": "application/json" if is_json else "text/plain; charset=utf-8"}
    return await fetch(call, "POST", url, headers, call.input.encode(errors="replace"))


def _daemon_named(name: str, call: Invocation) -> Link:
    tools = links_in_role(call.tool, Role.TOOL)
    daemons = {link.label.lower(): link for link in tools if Daemon.is_body_of(link.tool)}
    if name not in daemons:
        hint = suggestion(name, daemons)
        raise ToolError(f"List a #!sys.daemon named {name} in the Tools of {call.tool.name}.{hint}")
    return daemons[name]
