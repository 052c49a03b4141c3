"""Rewrites a chat request into the form that a small model follows best.

Such a model acts on what the user says, and takes the system message as background. So the
instructions become the first user message, with the input's values written into them.
"""

import json
import re

from gptmagic.language.reference import json_fields
from gptmagic.models.messages import INTERNAL_PROMPT, Json

# A small model can repeat itself until its context is full.
MAX_TOKENS = 1024
SYSTEM_PROMPT = "You are a helpful assistant."
IMAGE_NOTE = "[An image was attached, but this model cannot see images.]"

_PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")


def adapt(request: Json) -> Json:
    """A new request body. It depends on `request` alone, and grows only at its end in a chat."""
    messages = [_as_text(message) for message in request["messages"]]
    instructions, messages = _take("system", messages)
    given, history = _take("user", messages)
    task = _write_task(instructions.removeprefix(INTERNAL_PROMPT), given)
    opening = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": task}]
    return {"max_tokens": MAX_TOKENS, **request, "messages": opening + history}


def _as_text(message: Json) -> Json:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text", IMAGE_NOTE) for part in content)
    if message["role"] == "tool":
        content = _text({"result": content})
    return {**message, "content": content}


def _take(role: str, messages: list[Json]) -> tuple[str, list[Json]]:
    """The first message's text if it has this role, and the other messages."""
    if messages and messages[0]["role"] == role:
        return messages[0]["content"], messages[1:]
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
