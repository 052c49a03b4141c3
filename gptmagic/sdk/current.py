"""Finds the session in which agents run: that of the notebook, or else one for the process.

`%load_ext` imports this module, so it imports the engine only on first use.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gptmagic.sdk.session import Session

find_notebook: Callable[[], "Session | None"] = lambda: None  # noqa: E731 (the extension sets it)


def current_session() -> "Session":
    return find_notebook() or _script_session()


@cache
def _script_session() -> "Session":
    from gptmagic.sdk.session import Session

    return Session()
