"""Credentials: what they hold, where they are kept, and the form that asks for one."""

from gptmagic.tools.credentials.credential import Credential
from gptmagic.tools.credentials.store import CredentialStore, ask_for_credential

__all__ = ["Credential", "CredentialStore", "ask_for_credential"]
