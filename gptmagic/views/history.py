"""The turns of a saved chat, which has what was said but no trace."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gptmagic.engine.conversation import is_correction
from gptmagic.engine.events import RunFinish, RunStart, RunState
from gptmagic.engine.state import Frame
from gptmagic.engine.trace import Trace
from gptmagic.models.messages import Message, Usage
from gptmagic.runtime.masking import Secrets
from gptmagic.views.turn import TurnView


@dataclass
class _Turn:
    message: str = ""
    speaker: str = ""
    replies: list[str] = field(default_factory=list)

    def view(self, secrets: Secrets) -> TurnView:
        answer = "\n\n".join(self.replies)
        finish = RunFinish(RunState.CONTINUE, answer, None, Usage(), self.speaker)
        events = map(secrets.hide, [RunStart(self.message), finish])
        return TurnView(Trace(events), is_chat=True, quiet=True)


def earlier_turns(chat: Frame, secrets: Secrets, *, with_last_answer: bool) -> list[TurnView]:
    """Each message of the user, with what was said in reply."""
    said = list(_messages(chat))
    turns = [_Turn()]
    for speaker, message in said if with_last_answer else said[:-1]:
        if is_correction(message):
            del turns[-1].replies[-1:]  # the user never saw that answer
        elif message.role == "user":
            turns.append(_Turn(message.text))
        elif message.role == "assistant" and message.text.strip():
            turns[-1].speaker = speaker
            turns[-1].replies.append(message.text)
    return [turn.view(secrets) for turn in turns if turn.message or turn.replies]


def _messages(chat: Frame, *, is_sub_chat: bool = False) -> Iterator[tuple[str, Message]]:
    """Those of `chat` and of the chat that it has handed over to, each with its tool's name."""
    for position, message in enumerate(chat.messages):
        is_from_caller = is_sub_chat and position == 0 and message.role == "user"
        if not is_from_caller:
            yield chat.tool, message
    if paused := next((call.outcome.frame for call in chat.sub_calls if call.outcome.frame), None):
        yield from _messages(paused, is_sub_chat=True)
