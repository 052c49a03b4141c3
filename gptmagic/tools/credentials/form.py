"""The form that asks for a credential, and offers to remember it."""

import asyncio
from collections.abc import Sequence

from gptmagic.errors import ToolError
from gptmagic.tools.base import Invocation, PromptField
from gptmagic.tools.credentials import system_keyring
from gptmagic.tools.credentials.credential import Credential
from gptmagic.tools.credentials.store import CredentialStore

_REMEMBER = PromptField(
    "remember", "Keep it in the system keyring", options=("no", "yes"), optional=True
)


async def ask_for_credential(
    call: Invocation, name: str, message: str, fields: Sequence[PromptField]
) -> dict[str, str]:
    """The values stored under `name`, or else those of one form for all who want them now."""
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
    """`fields`, followed by the choice to remember them if there is a keyring to do it."""
    is_free = all(field.name != _REMEMBER.name for field in fields)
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
