"""Builds the request that a prompt tool sends to its model."""

import json
from collections.abc import Mapping, Sequence
from typing import Protocol

from gptmagic.language.document import ToolDef
from gptmagic.language.program import Link, Tool
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import INTERNAL_PROMPT, Json, Message, content

_DEFAULT_PARAMETER = "defaultPromptParameter"


class AnswerFormat(Protocol):
    """The JSON that an answer must be."""

    @property
    def schema(self) -> Json: ...

    def problems(self, answer: str) -> str | None:
        """What is wrong with `answer`, in words for the model."""


def build_request(
    definition: ToolDef,
    context: Sequence[str],
    history: Sequence[Json],
    tools: Sequence[Json],
    env: Mapping[str, str],
    answer_format: AnswerFormat | None = None,
) -> Json:
    """A chat request without its model, which the gateway adds."""
    internal = (
        not definition.chat if definition.internal_prompt is None else definition.internal_prompt
    )
    parts = [env.get("GPTSCRIPT_INTERNAL_SYSTEM_PROMPT") or INTERNAL_PROMPT] if internal else []
    parts += context
    if definition.instructions:
        parts.append(definition.instructions.removeprefix("!!"))
    if answer_format:
        parts.append(f"Answer with JSON alone, in this schema: {json.dumps(answer_format.schema)}")
    elif definition.json_response and not _mentions_json(parts, history):
        parts.append("Answer in JSON.")
    system = "\n".join(parts)
    messages = [{"role": "system", "content": system}] if system.strip() else []

    request: Json = {"messages": [*messages, *history], "temperature": definition.temperature or 0}
    if tools:
        request["tools"] = list(tools)
    if definition.max_tokens:
        request["max_tokens"] = definition.max_tokens
    # A server that enforces a schema on every token leaves the model no way to call a tool.
    if answer_format and not tools:
        schema = {"name": "answer", "schema": answer_format.schema}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif definition.json_response:
        request["response_format"] = {"type": "json_object"}
    return request


def tool_schemas(offered: Mapping[str, Link]) -> list[Json]:
    return [
        {"type": "function", "function": _function(name, link.tool)}
        for name, link in offered.items()
    ]


def user_message(text: str) -> Json:
    match json_fields(text):
        case {"defaultPromptParameter": str(plain), **others} if plain and not others:
            text = plain
    return Message(role="user", content=content(text))


def parameter_schema(tool: Tool) -> Json:
    """Always with `properties`, since some servers refuse a schema without."""
    schema = {"type": "object", "properties": {}, **(tool.definition.args or {})}
    if tool.is_prompt and not tool.definition.parameters:
        about = "What to tell this tool: a question, a task or the text to work on"
        schema["properties"] = {_DEFAULT_PARAMETER: {"type": "string", "description": about}}
    return schema


def _function(name: str, tool: Tool) -> Json:
    about = {"description": tool.definition.description} if tool.definition.description else {}
    return {"name": name, **about, "parameters": parameter_schema(tool)}


def _mentions_json(system: Sequence[str], history: Sequence[Json]) -> bool:
    """OpenAI refuses JSON mode unless some message has the word."""
    texts = [*system, *(str(message.get("content")) for message in history)]
    return any("json" in text.lower() for text in texts)
