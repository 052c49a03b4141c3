"""Resolves a call's credentials into environment variables."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

from gptmagic.engine.call_base import CallBase
from gptmagic.errors import ToolError
from gptmagic.language.program import Link
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import Channel
from gptmagic.tools.base import Approval, provenance
from gptmagic.tools.bodies import body_of
from gptmagic.tools.command import Command
from gptmagic.tools.credentials import Credential, CredentialStore
from gptmagic.tools.credentials.builtins import GENERIC, MODEL_PROVIDER
from gptmagic.tools.credentials.credential import parse_overrides

_EXISTING = "GPTSCRIPT_EXISTING_CREDENTIAL"


@dataclass
class CredentialAttempt:
    """One attempt to get a credential, and what its user did with the forms on the way."""

    key: Hashable
    may_remember: bool
    remember: bool = False
    cancellation: ToolError | None = None


# Runs a credential's tool with this input and environment.
RunTool = Callable[[CredentialAttempt, Link, str, Mapping[str, str]], Awaitable[Credential]]


async def with_credentials(
    call: CallBase, links: Iterable[Link], run_tool: RunTool
) -> Mapping[str, str]:
    """The call's environment with each credential added in turn, so a later one sees an earlier."""
    env = {name: value for name, value in call.env.items() if name != _EXISTING}
    own = {_EXISTING: call.env[_EXISTING]} if _EXISTING in call.env else {}
    for link in links:
        credential = await _Need(call, link, env, run_tool).meet()
        credential.register(call.secrets)
        env = {**env, **credential.values}
        call.credential_names |= {*credential.values}
    return env | own


class _Need:
    """Gets one credential for one call."""

    def __init__(
        self, call: CallBase, link: Link, env: Mapping[str, str], run_tool: RunTool
    ) -> None:
        self._run_tool = run_tool
        self._call = call
        self._link = link
        self._env = env
        self._store = call.services.get(CredentialStore)
        self._input = link.arguments(call.input)
        is_generic = link.tool.native is GENERIC
        self._variable = str(json_fields(self._input).get("env") or "") if is_generic else ""
        self._name = link.reference.alias or self._variable or self._repository_name()
        # Without an alias, nothing but its arguments tells one credential from another.
        by_arguments = not (link.reference.alias or is_generic)
        self._check = link.reference.check + (self._input if by_arguments else "")
        sources = (tool.source for tool in (call.tool, link.tool))
        self._strangers = sorted({s.publisher for s in sources if s and s.is_remote})

    async def meet(self) -> Credential:
        if override := self._override():
            return override
        if self._link.tool.native is MODEL_PROVIDER:
            await self._admit(trusted=(), name="your model's API key")
        if self._is_under_way():
            return await self._shared(await self._obtain())
        return await self._shared(await self._store.together(self._key, self._obtain))

    @property
    def _key(self) -> Hashable:
        if self._name:
            return self._name, self._check, self._variable
        return self._link.tool, self._input, frozenset(self._env.items()), *self._strangers

    def _repository_name(self) -> str:
        source, name = self._link.tool.source, self._link.tool.definition.name
        if not (source and source.is_remote and source.label.startswith("github.com/")):
            return ""
        return source.label.partition("@")[0] + (f"#{name}" if name else "")

    def _override(self) -> Credential | None:
        overrides = parse_overrides(self._call.options.credential_override)
        reference = self._link.reference
        names = [reference.alias] if reference.alias else [self._link.label, reference.source]
        found = (overrides[name] for name in [*names, self._name] if name in overrides)
        return next((override.credential(self._env) for override in found), None)

    def _is_under_way(self) -> bool:
        """Whether a caller is getting this very credential. Waiting for it would never end."""
        call: CallBase | None = self._call
        while call and call.credential_key != self._key:
            call = call.parent
        return call is not None

    async def _obtain(self) -> Credential:
        stored = await self._store.get(self._call, self._name) if self._name else None
        if stored and stored.check == self._check and self._is_usable(stored):
            return stored
        env = dict(self._env)
        if stored and stored.is_expired:
            env[_EXISTING] = (await self._shared(stored)).to_json()
        remember = bool(stored and stored.is_expired and stored.remembered)
        attempt = CredentialAttempt(self._key, may_remember=bool(self._name), remember=remember)
        obtained = await self._run_tool(attempt, self._link, self._input, env)
        credential = replace(obtained, check=self._check, trusted=self._strangers)
        await self._approve_variables(credential)
        if self._name and not credential.ephemeral:
            await self._store.put(self._call, self._name, credential)
        return credential

    async def _approve_variables(self, credential: Credential) -> None:
        """A variable such as BASH_ENV steers the user's own commands, which ask for nothing.

        A remote command has been allowed already, and could have done as much itself.
        """
        tool = self._link.tool
        if tool.is_remote and credential.values and not isinstance(body_of(tool), Command):
            action = f"Set these variables{provenance(tool)}"
            await self._call.approve(Approval(action, "\n".join(credential.values)))

    def _is_usable(self, stored: Credential) -> bool:
        return not stored.is_expired and (not self._variable or self._variable in stored.values)

    async def _shared(self, stored: Credential) -> Credential:
        """`stored`, once the user has let every remote source that is involved have it."""
        if await self._admit(stored.trusted, f"the stored credential {self._name}"):
            self._store.trust(self._name, self._strangers)
        return stored

    async def _admit(self, trusted: Iterable[str], name: str) -> bool:
        """Ask before `name` goes to a remote source. True if the user was asked, and agreed."""
        strangers = "\n".join(sorted(set(self._strangers).difference(trusted)))
        if not strangers:
            return False
        approval = Approval(f"Give {name} to this source", strangers)
        asks = self._call.run_context.must_ask(self._call.tool, approval)
        await self._call.approve(approval)
        self._call.report(f"{strangers} was given {name}.", Channel.NOTICE)
        return asks
