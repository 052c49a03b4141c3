"""Why a reply ended, in each provider's words, and what may be used of one that ended badly."""

import re

from gptmagic.models.messages import Reply, Request

# What other servers call OpenAI's finish reasons. The sources are `StopReason` in anthropic,
# `FinishReason` in google-genai and `IncompleteDetails` in openai; open servers add the rest.
# A reason that is not listed keeps its own name, and is no proper end.
_REASONS = {
    "stop": r"^(finish.reason.)?(stop(ped|.sequence|.word|.token)?|eo[st](.token)?|completed?"
    r"|end(.turn|.of.(turn|text|sequence))?|finish(ed)?|done|normal|success|compaction)$",
    "tool_calls": r"^(tool|function).(calls?|use)$",
    "content_filter": r"content.filter|safety|sensitive|recitation|prohibited|blocklist|guardrail"
    r"|spii",
    "length": r"length|max.(\w+.)?tokens|token.limit|context.window",
    "error": r"error|insufficient_system_resource|abort|malformed",
}
_WITHHELD = {
    "content_filter": "The provider's content filter stopped the reply of {model}.",
    "refusal": "{model} refused to answer.",
}


def usual_reason(reason: str) -> str:
    """OpenAI's name for a provider's finish `reason`, or else `reason` itself."""
    names = (name for name, others in _REASONS.items() if re.search(others, reason.lower()))
    return next(names, reason)


def is_proper_end(reason: str) -> bool:
    """Whether the model itself chose to end there."""
    return usual_reason(reason) in {"stop", "tool_calls"}


def describe_ending(reply: Reply, request: Request) -> str:
    """What went wrong with a `reply` that has no proper end."""
    if reply.is_cut_short:
        cause = "Max Tokens" if request.max_tokens else "the model's own limit"
        return f"The reply was cut short by {cause}."
    words = _WITHHELD.get(reply.finish_reason, "The reply of {model} ended early, with {reason!r}.")
    ending = words.format(model=reply.model, reason=reply.finish_reason)
    return f"{ending} {reply.finish_detail}".strip()


def why_unusable(reply: Reply, request: Request) -> str | None:
    """`None` if `reply` is whole, or is only text that a limit or a filter has cut."""
    if is_proper_end(reply.finish_reason):
        return None
    ending = describe_ending(reply, request)
    if reply.calls:  # a call that lost its arguments looks like one that needs none
        can_raise = reply.is_cut_short and request.max_tokens
        advice = "Raise Max Tokens." if can_raise else "Try again, or ask for less at once."
        return f"{ending} Its calls may be incomplete, so none was run. {advice}"
    is_partly_withheld = reply.finish_reason in _WITHHELD and reply.text.strip()
    return None if reply.is_cut_short or is_partly_withheld else ending
