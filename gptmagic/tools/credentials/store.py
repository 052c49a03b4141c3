"""The credentials of one client, and the form that asks for one."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from http import HTTPStatus

from gptmagic.errors import GPTScriptError, ToolError
from gptmagic.models.messages import Channel
from gptmagic.runtime.terminal import is_on_a_page
from gptmagic.tools.base import Invocation, PromptField
from gptmagic.tools.credentials import system_keyring
from gptmagic.tools.credentials.credential import Credential

_REMEMBER = PromptField(
    "remember", "Keep it in the system keyring", options=("no", "yes"), optional=True
)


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


async def ask_for_credential(
    call: Invocation, name: str, message: str, fields: Sequence[PromptField]
) -> dict[str, str]:
    """The values stored under `name`, or else the answers to a form that parallel calls share."""
    store = call.services.get(CredentialStore)

    async def obtain() -> Credential:
        stored = await store.get(call, name)
        if stored and all(field.name in stored.values for field in fields):
            return stored
        shown = await with_remember_choice(fields)
        values = await call.ask(message, shown)
        remember = take_remember_choice(shown, values)
        public = [field.name for field in fields if not field.sensitive]
        credential = Credential(filled(fields, values), public, remembered=remember)
        await store.put(call, name, credential)
        return credential

    return dict((await store.together((name, *fields), obtain)).values)


async def with_remember_choice(fields: Sequence[PromptField]) -> Sequence[PromptField]:
    """`fields`, followed by the choice to remember them if there is a keyring to do it.

    A page's visitor has no such choice, since the next visitor would get the credential.
    """
    is_free = all(field.name != _REMEMBER.name for field in fields) and not is_on_a_page()
    if fields and is_free and await asyncio.to_thread(system_keyring.is_usable):
        return [*fields, _REMEMBER]
    return fields


def take_remember_choice(shown: Sequence[PromptField], values: dict[str, str]) -> bool:
    """Whether the user chose to remember. The choice is removed from `values`."""
    return _REMEMBER in shown and values.pop(_REMEMBER.name, "").lower() in {"yes", "true"}


def filled(fields: Sequence[PromptField], values: dict[str, str]) -> dict[str, str]:
    """The value of each field. A form that was left empty must not become a stored credential."""
    if not any(values.get(field.name, "").strip() for field in fields):
        raise ToolError(f"Nothing was entered for {fields[0].name}. Try again, and fill it in.")
    return {field.name: values.get(field.name, "") for field in fields}
