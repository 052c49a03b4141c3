"""What a model and a user are each told when a function raises."""

import traceback
from pathlib import Path

from gptmagic.runtime.masking import end_of, start_of
from gptmagic.runtime.values import without_addresses

_PACKAGE = Path(__file__).parents[2]
_LONGEST_MESSAGE = 2_000
_LONGEST_TRACEBACK = 20_000
_LOOP_IS_BUSY = ("from a running event loop", "loop is already running", "another loop is running")
_NESTING_HINT = (
    "Make the function async and use await, or allow nested loops with "
    "%config GPTMagic.nest_asyncio = True (outside a notebook, nest_asyncio2.apply())."
)


def message(error: BaseException) -> str:
    """The exception in a few words, which are the same on every run."""
    words = without_addresses(str(error))
    if len(words) > _LONGEST_MESSAGE:
        words = f"{start_of(words, _LONGEST_MESSAGE)}…"
    if isinstance(error, RuntimeError) and any(sign in words for sign in _LOOP_IS_BUSY):
        words = f"{words}. {_NESTING_HINT}"
    return f"{type(error).__name__}: {words}".removesuffix(": ")


def user_traceback(error: BaseException) -> str:
    """The traceback without gptmagic's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if not Path(f.filename).is_relative_to(_PACKAGE)]
    text = "".join(report.format())
    half = _LONGEST_TRACEBACK // 2
    is_short = len(text) <= _LONGEST_TRACEBACK
    return text if is_short else f"{start_of(text, half)}\n…\n{end_of(text, half)}"
