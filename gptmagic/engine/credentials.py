"""Resolves a call's credentials into environment variables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from gptmagic.errors import GPTScriptError
from gptmagic.language.sharing import Role, links_in_role

if TYPE_CHECKING:
    from gptmagic.engine.call import Call


async def with_credentials(call: "Call") -> Mapping[str, str]:
    """The call's environment, with the variables of its credentials added."""
    if links_in_role(call.tool, Role.CREDENTIAL):
        raise GPTScriptError(f"{call.name}: credentials are not supported yet.")
    return call.env
