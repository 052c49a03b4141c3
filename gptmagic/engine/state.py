"""Where a chat stands between two turns, and the JSON that carries that to another process."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from gptmagic.errors import OptionError
from gptmagic.models.messages import Json, Message
from gptmagic.models.protocols import chat
from gptmagic.models.serialization import from_json, to_json
from gptmagic.runtime.attachments import pack, unpack, without_data

VERSION = 2
_REWRITTEN = "[A filter rewrote this message, so your own words were not saved.]"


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
class ShownTurn:
    """A turn as the user saw it: the `message` as typed, and the `answer` after all filters."""

    message: str
    speaker: str
    answer: str


@dataclass(frozen=True)
class Frame:
    """A paused call. It waits for the user or, if it has `sub_calls`, for a chat among those.

    The `messages` are the model's side, which is not for display. The user's side is the
    `transcript` of the outermost frame. States from earlier releases have no transcript.
    """

    tool: str
    input: str
    messages: tuple[Message, ...] = ()
    sub_calls: tuple[SubCall, ...] = ()
    transcript: tuple[ShownTurn, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if self.sub_calls and not any(call.outcome.frame for call in self.sub_calls):
            raise ValueError("none of the sub-calls is paused")

    @property
    def innermost(self) -> "Frame":
        """The frame that gets the next message."""
        paused = (call.outcome.frame for call in self.sub_calls if call.outcome.frame)
        return next((frame.innermost for frame in paused), self)

    @property
    def speaker(self) -> str:
        """The name of the tool that gets the next message."""
        return self.innermost.tool

    def holds(self, text: str) -> bool:
        """Whether a model in this chat was sent `text`."""
        inner = (call.outcome.frame for call in self.sub_calls if call.outcome.frame)
        is_own = any(text in message.text for message in reversed(self.messages))
        return is_own or any(frame.holds(text) for frame in inner)


def transcribed(outcome: Outcome, message: str, before: Frame | None, is_filtered: bool) -> Outcome:
    """The `outcome` of a turn, whose transcript is the one from `before` and then this turn.

    What an input filter kept from the model is kept out of the state too.
    """
    if outcome.frame is None:
        return outcome
    if is_filtered and message and not outcome.frame.holds(message):
        message = _REWRITTEN
    turn = ShownTurn(without_data(message), outcome.frame.speaker, outcome.text)
    transcript = (*(before.transcript if before else ()), turn)
    return Outcome(outcome.text, replace(outcome.frame, transcript=transcript))


def count_messages(frame: Frame | None) -> int:
    """The length of a chat, with the chats that it has handed over to."""
    if frame is None:
        return 0
    return len(frame.messages) + sum(count_messages(call.outcome.frame) for call in frame.sub_calls)


def dump_state(frame: Frame) -> Json:
    return {"version": VERSION, "frame": to_json(frame)}


def state_text(state: Json) -> str:
    """The JSON of a dumped state, which holds each image and PDF once."""
    attachments: dict[str, str] = {}
    packed = pack(state, attachments)
    return json.dumps({**packed, "attachments": attachments} if attachments else state)


def load_state(state: str | Mapping[str, object] | None) -> Frame | None:
    """The frame in a chat state, which may be wrapped as the command line prints it."""
    value: object = state
    try:
        while isinstance(value, str):
            value = json.loads(value.strip() or "null")
        match value:
            case {"done": _, "state": wrapped}:
                return load_state(wrapped)
            case None | {"done": _, "content": _}:
                return None
            case {"version": 1, "frame": frame}:
                return from_json(Frame, _from_version_1(frame))
            case {"version": 2, "frame": frame, **more}:
                return from_json(Frame, unpack(frame, cast(Json, more.get("attachments", {}))))
            case {"version": int(version)} if version > VERSION:
                raise OptionError(
                    f"This chat state has version {version}. Upgrade gptmagic to open it."
                )
    except (ValueError, TypeError, LookupError, RecursionError):
        pass
    raise OptionError("This chat state is damaged, or gptmagic did not write it. Start a new chat.")


def _from_version_1(frame: Json) -> Json:
    """Version 1 had OpenAI's form of a message, and a sub-call's outcome among its own fields."""
    calls = [
        {**c, "outcome": {"text": c["text"], "frame": c["frame"] and _from_version_1(c["frame"])}}
        for c in frame["sub_calls"]
    ]
    messages = [chat.read_message(message) for message in frame["messages"]]
    return {**frame, "messages": messages, "sub_calls": calls}
