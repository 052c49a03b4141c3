"""Rewrites a chat request into the form that a small model follows best."""

import json
import re
from typing import Any

from gptmagic.models.messages import INTERNAL_PROMPT

Message = dict[str, Any]

MAX_TOKENS = 1024
ASSISTANT = "You are a helpful assistant."
IMAGE_NOTE = "[An image was attached, but this model cannot see images.]"

_PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")


def adapt(request: dict[str, Any]) -> dict[str, Any]:
    """A new request body. Equal requests give equal results."""
    messages = [_as_text(message) for message in request["messages"]]
    return {"max_tokens": MAX_TOKENS, **request, "messages": _recast(messages)}


def _as_text(message: Message) -> Message:
    content = message.get("content")
    if isinstance(content, list):
        content = "\n".join(part.get("text", IMAGE_NOTE) for part in content)
    if message["role"] == "tool":
        content = json.dumps({"result": content}, ensure_ascii=False)
    return {**message, "content": content}


def _recast(messages: list[Message]) -> list[Message]:
    """A small model acts on what the user says, and takes the system message as background."""
    system, messages = _take("system", messages)
    given, history = _take("user", messages)
    instructions, given = _fill(system.removeprefix(INTERNAL_PROMPT).strip(), given)
    if system.startswith(INTERNAL_PROMPT):
        system, given = ASSISTANT, f"{instructions}\n\n{given}".strip()
    else:
        system, given = instructions or ASSISTANT, given or instructions
    return [{"role": "system", "content": system}, {"role": "user", "content": given}, *history]


def _take(role: str, messages: list[Message]) -> tuple[str, list[Message]]:
    """The first message's text if it has this role, and the other messages."""
    if messages and messages[0]["role"] == role:
        return messages[0]["content"], messages[1:]
    return "", messages


def _fill(instructions: str, given: str) -> tuple[str, str]:
    """Write the input's values in place of `${name}`, and return what is left of the input."""
    parameters = _parameters(given)
    values = {name.lower(): _plain(value) for name, value in parameters.items()}
    named = {name.lower() for name in _PLACEHOLDER.findall(instructions)}
    filled = _PLACEHOLDER.sub(lambda match: values.get(match[1].lower(), match[0]), instructions)
    if not parameters:
        return filled, given
    rest = [
        f"{name}: {_plain(value)}"
        for name, value in parameters.items()
        if name.lower() not in named
    ]
    return filled, "\n".join(rest)


def _parameters(given: str) -> dict[str, Any]:
    try:
        value = json.loads(given)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
