"""The credentials of one client."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable
from dataclasses import replace
from http import HTTPStatus

from gptmagic.errors import GPTScriptError
from gptmagic.models.messages import Channel
from gptmagic.tools.base import Invocation
from gptmagic.tools.credentials import system_keyring
from gptmagic.tools.credentials.credential import Credential


class CredentialStore:
    """Credentials by name: in memory, and in the system keyring if they are `remembered`."""

    def __init__(self) -> None:
        self._credentials: dict[str, Credential] = {}
        self._attempts: dict[Hashable, asyncio.Task[Credential]] = {}

    def names(self) -> list[str]:
        return sorted({*self._credentials, *system_keyring.names()})

    def forget(self, name: str) -> None:
        self._credentials.pop(name, None)
        system_keyring.delete(name)

    async def get(self, call: Invocation, name: str) -> Credential | None:
        """The credential of this name, with its secrets registered."""
        if name not in self._credentials and (
            remembered := await asyncio.to_thread(system_keyring.load, name)
        ):
            self._credentials.setdefault(name, remembered)
        if credential := self._credentials.get(name):
            credential.register(call.secrets)
        return credential

    async def put(self, call: Invocation, name: str, credential: Credential) -> None:
        credential.register(call.secrets)
        self._credentials[name] = credential
        try:
            if credential.remembered:
                await asyncio.to_thread(system_keyring.save, name, credential)
        except GPTScriptError as error:
            call.report(f"{name} is kept in memory only. {error}", Channel.NOTICE)

    async def refused(self, call: Invocation, status: int, sent: Collection[str]) -> str:
        """Deal with the stored credentials that were `sent` to a server which answered `status`.

        Returns what to add to the error. After a 403 they stay, since the key may be right and
        only lack a permission.
        """
        names = [
            name
            for name, credential in self._credentials.items()
            if any(value.strip() in credential.secret_values for value in sent)
        ]
        if not names or status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return ""
        if status == HTTPStatus.UNAUTHORIZED:
            for name in names:
                await asyncio.to_thread(self.forget, name)
            return "The credential is forgotten, and will be asked for again."
        commands = " and ".join(f"%gptmagic credentials forget {shlex.quote(n)}" for n in names)
        advice = f"If the credential was mistyped, run {commands}"
        call.report(advice, Channel.NOTICE)
        return advice

    def trust(self, name: str, sources: Iterable[str]) -> None:
        """Let these remote sources have the credential, for as long as this store lasts."""
        if credential := self._credentials.get(name):
            self._credentials[name] = replace(credential, trusted=[*credential.trusted, *sources])

    async def together(
        self, key: Hashable, obtain: Callable[[], Awaitable[Credential]]
    ) -> Credential:
        """Run `obtain` once for all callers with this `key`, and share its result or error.

        If the caller whose `obtain` is running is cancelled, the next one tries its own.
        """
        while (attempt := self._attempts.get(key)) and not attempt.done():
            await asyncio.wait([attempt])
            if not attempt.cancelled():
                return attempt.result()
        attempt = self._attempts[key] = asyncio.ensure_future(obtain())
        try:
            return await attempt
        finally:
            if self._attempts.get(key) is attempt:
                del self._attempts[key]

    async def aclose(self) -> None:
        self._credentials.clear()
