"""Where a chat stands between two turns, and the JSON that carries that to another process."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from gptmagic.errors import OptionError
from gptmagic.models.messages import Json, Message
from gptmagic.models.protocols import chat
from gptmagic.models.serialization import from_json, to_json

VERSION = 2
_MessageReader = Callable[[object], Message]
_READERS: dict[int, _MessageReader] = {1: chat.read_message, 2: partial(from_json, Message)}


@dataclass(frozen=True)
class Outcome:
    """The result of a call. With a `frame` the call is paused, and `text` is what it last said."""

    text: str
    frame: "Frame | None" = None


@dataclass(frozen=True)
class SubCall:
    """A call that a model asked for, and how far it has got."""

    id: str
    name: str
    outcome: Outcome


@dataclass(frozen=True)
class Frame:
    """A paused call. It waits for the user or, if it has `sub_calls`, for a chat among those."""

    tool: str
    input: str
    messages: tuple[Message, ...] = ()
    sub_calls: tuple[SubCall, ...] = ()

    @property
    def speaker(self) -> str:
        """The name of the tool that gets the next message."""
        paused = (call.outcome.frame for call in self.sub_calls if call.outcome.frame)
        return next((frame.speaker for frame in paused), self.tool)


def dump_state(frame: Frame) -> Json:
    return {"version": VERSION, "frame": _frame_json(frame)}


def load_state(state: str | Mapping[str, object] | None) -> Frame | None:
    """The frame in a chat state, which may be wrapped as the command line prints it."""
    value: object = state
    try:
        while isinstance(value, str):
            value = json.loads(value.strip() or "null")
        if isinstance(value, Mapping) and "done" in value:
            value = value.get("state")
        match value:
            case None:
                return None
            case {"version": int(version), "frame": frame} if version in _READERS:
                return _read_frame(frame, _READERS[version])
            case {"version": int(version)} if version > VERSION:
                raise OptionError(
                    f"This chat state has version {version}. Upgrade gptmagic to open it."
                )
    except (ValueError, RecursionError):
        pass
    raise OptionError("This chat state is damaged, or gptmagic did not write it. Start a new chat.")


def _frame_json(frame: Frame) -> Json:
    calls = [
        {
            "id": call.id,
            "name": call.name,
            "text": call.outcome.text,
            "frame": call.outcome.frame and _frame_json(call.outcome.frame),
        }
        for call in frame.sub_calls
    ]
    messages = [message.derived(to_json) for message in frame.messages]
    return {"tool": frame.tool, "input": frame.input, "messages": messages, "sub_calls": calls}


def _read_frame(value: object, read_message: _MessageReader) -> Frame:
    match value:
        case {"tool": str(tool), "input": str(text), "messages": list(said), "sub_calls": list(c)}:
            calls = tuple(_read_sub_call(call, read_message) for call in c)
            if not calls or any(call.outcome.frame for call in calls):
                return Frame(tool, text, tuple(map(read_message, said)), calls)
    raise ValueError("not a frame")


def _read_sub_call(value: object, read_message: _MessageReader) -> SubCall:
    match value:
        case {"id": str(call_id), "name": str(name), "text": str(text), "frame": frame}:
            paused = _read_frame(frame, read_message) if frame else None
            return SubCall(call_id, name, Outcome(text, paused))
    raise ValueError("not a sub-call")
