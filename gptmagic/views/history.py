"""The turns of a saved chat, which has what the user saw but no trace."""

from dataclasses import replace

from gptmagic.engine.events import RunFinish, RunStart, RunState
from gptmagic.engine.state import Frame, ShownTurn
from gptmagic.engine.trace import Trace
from gptmagic.models.messages import Usage
from gptmagic.runtime.masking import Secrets
from gptmagic.views.blocks import note
from gptmagic.views.turn import TurnView

_NO_TRANSCRIPT = "An older gptmagic saved this chat, so its earlier turns cannot be shown."


def render(
    chat: Frame, secrets: Secrets, *, with_last_answer: bool, for_visitors: bool
) -> tuple[str, str]:
    """Each message of the user with its answer, as HTML and as text."""
    if not (turns := list(chat.transcript)):
        return note(_NO_TRANSCRIPT), _NO_TRANSCRIPT
    if for_visitors:  # the input that opens a chat is the author's
        turns[0] = replace(turns[0], message="")
    if not with_last_answer:
        turns[-1] = replace(turns[-1], answer="")
    views = [_view(turn, secrets) for turn in turns if turn.message or turn.answer]
    return "\n".join(view.html() for view in views), "\n\n".join(view.text() for view in views)


def _view(turn: ShownTurn, secrets: Secrets) -> TurnView:
    finish = RunFinish(RunState.CONTINUE, turn.answer, None, Usage(), turn.speaker)
    events = map(secrets.hide, [RunStart(turn.message), finish])
    return TurnView(Trace(events), is_chat=True, quiet=True)
