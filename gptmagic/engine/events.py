"""What a run tells its readers. No event holds a secret."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from gptmagic.models.messages import Channel, Json, Reply, ToolCall, Usage
from gptmagic.runtime.interning import interning
from gptmagic.runtime.masking import VERBATIM
from gptmagic.tools.base import Approval, CallKind, PromptField


class RunEventType(StrEnum):
    """The kinds of event that a run sends. `EVENT` stands for every kind."""

    EVENT = "event"
    RUN_START = "runStart"
    CALL_START = "callStart"
    CALL_CHAT = "callChat"
    CALL_PROGRESS = "callProgress"
    CALL_SUB_CALLS = "callSubCalls"
    CALL_CONFIRM = "callConfirm"
    CALL_CONTINUE = "callContinue"
    CALL_FINISH = "callFinish"
    PROMPT = "prompt"
    RUN_FINISH = "runFinish"


class RunState(StrEnum):
    CREATING = "creating"
    RUNNING = "running"
    CONTINUE = "continue"
    FINISHED = "finished"
    ERROR = "error"


class CallState(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"  # for the answer to a question
    FINISHED = "finished"
    PAUSED = "paused"  # until the next turn of its chat
    FAILED = "failed"
    DENIED = "denied"
    STOPPED = "stopped"


@dataclass(frozen=True)
class Event:
    type: ClassVar[RunEventType]
    time: float = field(default_factory=time.time, kw_only=True, repr=False)

    def to_dict(self) -> Json:
        """The `type` and the fields, as data that `json.dumps` takes."""
        from pydantic_core import to_jsonable_python  # it is slow to import

        return {"type": self.type.value, **to_jsonable_python(self, fallback=str)}


@dataclass(frozen=True)
class RunStart(Event):
    type = RunEventType.RUN_START
    input: str
    id: str = field(default_factory=lambda: os.urandom(6).hex(), repr=False, metadata=VERBATIM)


@dataclass(frozen=True)
class RunFinish(Event):
    """`speaker` is the chat tool that waits for the next message, if one does."""

    type = RunEventType.RUN_FINISH
    state: RunState
    output: str
    error: str | None
    usage: Usage
    speaker: str = ""
    notice: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class CallEvent(Event):
    call_id: str = field(metadata=VERBATIM)


@interning("input")
@dataclass(frozen=True)
class CallStart(CallEvent):
    """A call that `speaks` streams text that is meant for the user, not for another tool.

    `place` is that of its `Step`. A credential, which is not a step, has none.
    """

    type = RunEventType.CALL_START
    parent_id: str | None = field(metadata=VERBATIM)
    name: str
    kind: CallKind
    input: str
    source: str = ""
    speaks: bool = False
    place: str = field(default="", repr=False, metadata=VERBATIM)
    confined: bool = field(default=False, repr=False)  # it runs in the sandbox


@dataclass(frozen=True)
class CallChat(CallEvent):
    """The exact `request` as it goes to `model`. It comes again with the `reply`.

    `script_model` is the tool's `Model:` line, which may name a provider. The request starts with
    `shots` examples. A `vote` above 0 numbers a further sample of the answer.
    """

    type = RunEventType.CALL_CHAT
    model: str
    request: Json = field(repr=False, metadata=VERBATIM)  # masked once, for both events
    reply: Reply | None = None
    place: str = field(default="", repr=False, metadata=VERBATIM)
    reused: bool = field(default=False, repr=False)
    edited: bool = field(default=False, repr=False)
    script_model: str = field(default="", repr=False)
    shots: int = field(default=0, repr=False)
    vote: int = field(default=0, repr=False)


@dataclass(frozen=True)
class CallProgress(CallEvent):
    """New `text`, or a rich output by MIME type as `display`."""

    type = RunEventType.CALL_PROGRESS
    text: str
    channel: Channel = Channel.OUTPUT
    display: Mapping[str, str] | None = None


@dataclass(frozen=True)
class CallSubCalls(CallEvent):
    """The model has asked for these calls."""

    type = RunEventType.CALL_SUB_CALLS
    calls: tuple[ToolCall, ...]


@dataclass(frozen=True)
class CallContinue(CallEvent):
    """The call goes on: its sub-calls are done, or the question `answered` is settled."""

    type = RunEventType.CALL_CONTINUE
    answered: str | None = field(default=None, metadata=VERBATIM)


@interning("output")
@dataclass(frozen=True)
class CallFinish(CallEvent):
    """`usage` counts this call's own requests. One that the user edited has an `edited_input`.

    `share` is the part of the votes that its answer won, if there was a vote. `waited` is the
    seconds for which it, or a call within it, waited for the user.
    """

    type = RunEventType.CALL_FINISH
    state: CallState
    output: str
    error: str | None
    usage: Usage
    reused: bool = field(default=False, repr=False)
    edited_input: str | None = field(default=None, repr=False)
    share: float | None = field(default=None, repr=False)
    waited: float = field(default=0.0, repr=False)


@dataclass(frozen=True)
class CallConfirm(CallEvent):
    """Nothing runs until `GPTScript.confirm` is given this `id`, with any edit of the `input`.

    If a batch's row or a fork of one asks, `row` has that row's label, as it does in a `Prompt`.
    """

    type = RunEventType.CALL_CONFIRM
    id: str = field(metadata=VERBATIM)
    name: str
    input: str
    approval: Approval
    is_editable: bool = field(default=False, repr=False)
    row: str = field(default="", repr=False)


@dataclass(frozen=True)
class Prompt(CallEvent):
    """A form that waits until `GPTScript.prompt_response` is given this `id`."""

    type = RunEventType.PROMPT
    id: str = field(metadata=VERBATIM)
    message: str
    fields: tuple[PromptField, ...]
    metadata: Mapping[str, str]
    row: str = field(default="", repr=False)


Question = CallConfirm | Prompt
