"""Rewrites a chat request into the form that a small model follows best.

Such a model acts on what the user says, and takes the system message as background. So the
instructions become the first user message, with the input's values written into them.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from gptmagic.language.reference import json_fields
from gptmagic.models.messages import (
    INTERNAL_PROMPT,
    Content,
    File,
    Message,
    Request,
    Text,
    ToolResult,
    as_text,
)

# A small model can repeat itself until its context is full.
MAX_TOKENS = 1024
SYSTEM_PROMPT = "You are a helpful assistant."
IMAGE_NOTE = "[An image was attached, but this model cannot see images.]"
FILE_NOTE = "[A file was attached, but this model cannot read files.]"

_PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")


def adapt(request: Request) -> Request:
    """The rewritten request. In a chat, each one starts with the one before."""
    messages = [message.derived(_as_text) for message in request.messages]
    instructions, rest = _take("system", messages)
    given, history = _take("user", rest)
    task = _write_task(instructions.removeprefix(INTERNAL_PROMPT), given)
    opening = Message("system", as_text(SYSTEM_PROMPT)), Message("user", as_text(task))
    max_tokens = request.max_tokens or MAX_TOKENS
    return replace(request, messages=(*opening, *history), max_tokens=max_tokens)


def _as_text(message: Message) -> Message:
    text = "\n".join(map(_describe, message.content))
    if result := message.result:
        return Message("tool", (ToolResult(result.call_id, as_text(_text({"result": text}))),))
    return Message(message.role, (*as_text(text), *message.calls))


def _describe(part: Content) -> str:
    if isinstance(part, Text):
        return part.text
    return FILE_NOTE if isinstance(part, File) else IMAGE_NOTE


def _take(role: str, messages: Sequence[Message]) -> tuple[str, Sequence[Message]]:
    """The first message's text if it has this role, and the other messages."""
    if messages and messages[0].role == role:
        return messages[0].text, messages[1:]
    return "", messages


def _write_task(instructions: str, given: str) -> str:
    """The instructions with each `${name}` filled in, then what they leave of the input."""
    parameters = json_fields(given)
    values = {name.lower(): _text(value) for name, value in parameters.items()}
    named = {name.lower() for name in _PLACEHOLDER.findall(instructions)}
    filled = _PLACEHOLDER.sub(lambda found: values.get(found[1].lower(), found[0]), instructions)
    if named & values.keys():
        unnamed = {name: value for name, value in parameters.items() if name.lower() not in named}
        given = _text(unnamed) if unnamed else ""
    return "\n\n".join(filter(None, [filled.strip(), given]))


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
