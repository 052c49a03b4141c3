"""Turns a history into pydantic-ai's messages, and its response into a reply."""

from typing import Any

from pydantic_ai import messages as ai

from gptmagic.errors import UnansweredError
from gptmagic.models.endings import usual_reason
from gptmagic.models.messages import (
    Channel,
    Content,
    Json,
    Message,
    Reply,
    Text,
    ToolCall,
    Usage,
    tier_in,
)
from gptmagic.models.protocols.base import (
    ReplyFailure,
)

# Where pydantic-ai keeps a provider's words on why a reply ended, the fullest first.
_EXPLANATIONS = ("refusal", "refusal_category", "block_reason_message")
_SIGNED_FIELDS = ("signature", "id", "provider_name", "provider_details")


def history_of(messages: tuple[Message, ...], system: str) -> list[ai.ModelMessage]:
    history: list[ai.ModelMessage] = []
    names: dict[str, str] = {}
    for message in messages:
        if message.role == "assistant":
            names.update((call.id, call.name) for call in message.calls)
            history.append(ai.ModelResponse(_said(message), provider_name=system))
            continue
        content: Any = message.text
        if not all(isinstance(part, Text) for part in message.content):
            content = [_content(part) for part in message.content]
        part: ai.ModelRequestPart
        if result := message.result:
            part = ai.ToolReturnPart(names.get(result.call_id, ""), content, result.call_id)
        elif message.role == "system":
            part = ai.SystemPromptPart(message.text)
        else:
            part = ai.UserPromptPart(content)
        # The results of one reply's calls must come in one message.
        earlier = history.pop().parts if history and history[-1].kind == "request" else ()
        history.append(ai.ModelRequest([*earlier, part]))
    return history


def _content(part: Content) -> str | ai.BinaryContent:
    return part.text if isinstance(part, Text) else ai.BinaryContent.from_data_uri(part.url)


def _said(message: Message) -> list[ai.ModelResponsePart]:
    """The parts of a reply, in their order and with their signatures if this model wrote it."""
    calls = list(message.calls)
    unsigned = [{"kind": "text", "content": message.text}, *[{"kind": "tool-call"}] * len(calls)]
    parts: list[ai.ModelResponsePart] = []
    for stored in message.opaque.get("bridge", unsigned):
        signed = {name: stored[name] for name in _SIGNED_FIELDS if name in stored}
        if stored["kind"] == "thinking":
            parts.append(ai.ThinkingPart(stored["content"], **signed))
        elif stored["kind"] == "text" and (stored["content"].strip() or signed):
            parts.append(ai.TextPart(stored["content"], **signed))
        elif stored["kind"] == "tool-call" and calls:
            call = calls.pop(0)
            parts.append(ai.ToolCallPart(call.name, call.arguments, call.id, **signed))
    return parts


def said_in(event: object) -> tuple[str, Channel] | None:
    match event:
        case (
            ai.PartStartEvent(part=ai.TextPart(content=text))
            | ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text))
        ) if text:
            return text, Channel.OUTPUT
        case (
            ai.PartStartEvent(part=ai.ThinkingPart(content=thought))
            | ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=str(thought)))
        ) if thought:
            return thought, Channel.REASONING
    return None


def reply_of(response: ai.ModelResponse, model: str) -> Reply:
    if not (response.finish_reason or (response.provider_details or {}).get("finish_reason")):
        raise UnansweredError(f"The reply of {model} broke off before its end. Try again.")
    if response.finish_reason == "error":
        cause = (response.provider_details or {}).get("finish_reason", "no cause given")
        raise ReplyFailure(f"{model} failed: {cause}")
    parts = [
        part
        for part in response.parts
        if isinstance(part, ai.TextPart | ai.ThinkingPart | ai.ToolCallPart)
    ]
    # An id that pydantic-ai made up is random. Without one, the engine numbers the call.
    calls = tuple(
        ToolCall(
            "" if call.tool_call_id.startswith("pyd_ai_") else call.tool_call_id,
            call.tool_name,
            call.args if isinstance(call.args, str) and call.args else call.args_as_json_str(),
        )
        for call in response.tool_calls
    )
    is_signed = any(p.part_kind == "thinking" or p.provider_details for p in parts)
    usage, reason = response.usage, _finish_reason(response)
    details = response.provider_details or {}
    return Reply(
        model,
        "".join(part.content for part in parts if isinstance(part, ai.TextPart)),
        "".join(part.content for part in parts if isinstance(part, ai.ThinkingPart)),
        calls,
        "tool_calls" if calls and reason == "stop" else reason,
        Usage(
            usage.input_tokens,
            usage.output_tokens,
            usage.total_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.output_reasoning_tokens,
            cost=None,
        ),
        opaque={"bridge": [_stored(part) for part in parts]} if is_signed else {},
        finish_detail=next((str(details[name]) for name in _EXPLANATIONS if details.get(name)), ""),
        response_model=response.model_name or "",
        tier=tier_in(details),
    )


def _finish_reason(response: ai.ModelResponse) -> str:
    """pydantic-ai has no name for some bad endings, such as Gemini's `OTHER`."""
    own = (response.provider_details or {}).get("finish_reason")
    return usual_reason(str(response.finish_reason or own))


def _stored(part: ai.TextPart | ai.ThinkingPart | ai.ToolCallPart) -> Json:
    values = ((name, getattr(part, name, None)) for name in ("content", *_SIGNED_FIELDS))
    return {"kind": part.part_kind, **{name: value for name, value in values if value is not None}}
