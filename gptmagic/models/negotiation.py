"""Changes a request until its server takes it, and remembers what helped."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from gptmagic.errors import ContextOverflowError
from gptmagic.models.failures import HTTPFailure
from gptmagic.models.messages import Reply, Usage
from gptmagic.models.protocols.base import Attempt, ReplyFailure, server_error
from gptmagic.models.quirks import USER_MESSAGE, Quirk, quirk_for

Send = Callable[[Attempt], Awaitable[Reply]]
_Outcome = Reply | HTTPFailure | ReplyFailure

# The statuses that may be about a request's form. A failing chat template gives 500.
_REFUSALS = frozenset({400, 404, 415, 422, 500, 501})
_TOKENS_TO_STOP = 2
# An error within a reply is seldom a refusal. These words make it one, as from LM Studio.
_ABOUT_MESSAGES = re.compile(
    r"user|human|template|jinja|messages|contents|conversation|query|role|empty", re.IGNORECASE
)


async def negotiate(attempt: Attempt, known: list[Quirk], send: Send) -> Reply:
    """The reply to `attempt`. The model's `known` quirks are applied first, and added to."""
    for each in known:
        attempt = each.apply(attempt)
    tried: dict[Quirk, str] = {}  # and the refusal that each was meant to mend
    without_user: _Outcome | None = None  # what came before a user message was added on a guess
    while not _is_answer(outcome := await _outcome(attempt, send)):
        quirk = quirk_for(_refusal(outcome), attempt)
        if not quirk and _may_want_user(attempt, outcome):
            quirk, without_user = USER_MESSAGE, outcome
        if not quirk or quirk in tried:
            break
        tried[quirk] = _cause(outcome)
        attempt = quirk.apply(attempt, tried[quirk])
    else:
        known += [quirk for quirk in _lasting(tried) if quirk not in known]
    if not isinstance(outcome, Reply):
        if without_user and not USER_MESSAGE.matches(_refusal(without_user)):
            outcome, without_user = without_user, None  # a wrong guess must not hide the cause
        if not isinstance(outcome, Reply):
            raise outcome
    wasted = without_user.usage if isinstance(without_user, Reply) else Usage()
    return replace(
        outcome, usage=outcome.usage + wasted, notices=(*attempt.notices, *outcome.notices)
    )


def _lasting(tried: Mapping[Quirk, str]) -> list[Quirk]:
    """A refusal that was about one request's content teaches nothing about the model."""
    passing = {refusal for quirk, refusal in tried.items() if not quirk.is_lasting}
    return [quirk for quirk, refusal in tried.items() if refusal not in passing]


async def _outcome(attempt: Attempt, send: Send) -> _Outcome:
    """Raises the failures that no change to the request would mend."""
    try:
        return await send(attempt)
    except ReplyFailure as failure:
        return failure
    except HTTPFailure as failure:
        is_overflow = isinstance(server_error(failure.body, ""), ContextOverflowError)
        if is_overflow or failure.is_spent or failure.is_busy or failure.status not in _REFUSALS:
            raise
        return failure


def _is_answer(outcome: _Outcome) -> bool:
    """A model that spent tokens and then said nothing has answered. One that only stops has not."""
    if not isinstance(outcome, Reply):
        return False
    is_empty = outcome.finish_reason == "stop" and not (outcome.text.strip() or outcome.calls)
    return not is_empty or outcome.usage.completion_tokens > _TOKENS_TO_STOP


def _refusal(outcome: _Outcome) -> str:
    if isinstance(outcome, HTTPFailure):
        return outcome.body
    return "" if isinstance(outcome, Reply) else str(outcome)


def _cause(outcome: _Outcome) -> str:
    return str(server_error(_refusal(outcome), "The server said"))


def _may_want_user(attempt: Attempt, outcome: _Outcome) -> bool:
    """Whether the lack of a user message, or of one at the start, may explain `outcome`."""
    if isinstance(outcome, HTTPFailure) and outcome.status == 404:
        return False
    if isinstance(outcome, ReplyFailure) and not _ABOUT_MESSAGES.search(str(outcome)):
        return False
    if USER_MESSAGE.change(attempt) == attempt:
        return False
    has_none = not any(message.role == "user" for message in attempt.request.messages)
    return has_none or USER_MESSAGE.matches(_refusal(outcome))
