"""The files of `--chat-state` and `--save-chat-state-file`."""

import sys
from argparse import Namespace
from pathlib import Path

from gptmagic.engine.state import Frame, count_messages, load_state
from gptmagic.options import Options
from gptmagic.runtime.files import FileGuard, Length
from gptmagic.sdk.flags import check_writable, read_text, write_text
from gptmagic.sdk.run import Run
from gptmagic.wording import visible


def read_chat(flags: Namespace, options: Options) -> Frame | None:
    """The chat to go on with. `--chat-state` names a file or, as in gptscript, is the JSON itself.

    The file may be missing if the chat is going to be saved to it.
    """
    given, target = flags.chat_state, flags.save_chat_state_file
    if not given or given == "null" or given.lstrip().startswith("{"):
        return load_state(given)
    if target and Path(given).resolve() == Path(target).resolve() and not Path(given).exists():
        return None
    return load_state(read_text(given, options))


def check_chat_file(name: str | None) -> None:
    """Refuse, before the run, a file that cannot be written or that holds something else."""
    check_writable(name)
    if name:
        FileGuard(name, _chat_length)


def save_chat(name: str, run: Run) -> None:
    """Write the state after this turn. A longer chat in the file is first copied beside it."""
    # A chat that finishes, or comes back from a sub-chat, gets shorter without losing anything.
    length = max(
        count_messages(run.lifecycle.task.frame), count_messages(run.lifecycle.outcome.frame)
    )
    guard = FileGuard(name, _chat_length)
    guard.protect((length,))
    if notice := guard.finish((length,)):
        print(visible(notice), file=sys.stderr)
    write_text(name, run.chat_state or "null")


def _chat_length(state: str) -> Length:
    return (count_messages(load_state(state)),)
