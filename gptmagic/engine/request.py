"""Builds the request that a prompt tool sends to its model."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from gptmagic.language.document import ToolDef
from gptmagic.language.naming import description_of
from gptmagic.language.program import Link, Tool
from gptmagic.language.reference import json_fields
from gptmagic.language.sources import SCRIPT_SUFFIXES, public_url
from gptmagic.models.endings import is_proper_end
from gptmagic.models.messages import (
    IN_SCHEMA,
    INTERNAL_PROMPT,
    Json,
    Message,
    Reply,
    Request,
    Text,
    ToolSpec,
    as_content,
    fields_as_content,
    split_attachments,
)
from gptmagic.options import Options

_DEFAULT_PARAMETER = "defaultPromptParameter"
_NO_ARGUMENTS = frozenset({"", "null", "None", "undefined", "[]", "()", '""', '"{}"', "{}{}"})
_FILLER_NAMES = frozenset({"", "_", "args", "arguments", "parameters"})


class AnswerFormat(Protocol):
    """The JSON that an answer must be."""

    @property
    def schema(self) -> Json: ...

    def problems(self, answer: str) -> str | None:
        """What is wrong with `answer`, in words for the model."""

    def instance(self, answer: str) -> object:
        """`answer` as a Python value. One that has problems raises a `ModelError`."""


def build_request(
    definition: ToolDef,
    context: Sequence[tuple[Link, str]],
    history: Sequence[Message],
    tools: Sequence[ToolSpec],
    env: Mapping[str, str],
    options: Options,
    answer_format: AnswerFormat | None = None,
) -> Request:
    internal = (
        not definition.chat if definition.internal_prompt is None else definition.internal_prompt
    )
    internal_prompt = env.get("GPTSCRIPT_INTERNAL_SYSTEM_PROMPT") or INTERNAL_PROMPT
    parts = [internal_prompt] if internal else []
    urls = [url for _, text in context for url in split_attachments(text)[1]]
    texts = [_context_text(link, split_attachments(text)[0], options) for link, text in context]
    history = _with_attachments(history, urls) if urls else history
    parts += (text for _, text in texts)
    if definition.instructions:
        parts.append(definition.instructions.removeprefix("!!"))
    if answer_format:
        schema = json.dumps(answer_format.schema, ensure_ascii=False)
        parts.append(IN_SCHEMA + schema)
    elif definition.json_response and not _mentions_json(parts, history):
        parts.append("Answer in JSON.")
    system = "\n".join(parts)
    opening = [Message("system", (Text(system),))] if system.strip() else []
    return Request(
        (*opening, *history),
        tuple(tools),
        definition.temperature,
        definition.max_tokens or None,
        json_mode=definition.json_response,
        # A server that enforces a schema on every token leaves the model no way to call a tool.
        schema=answer_format.schema if answer_format and not tools else None,
        reasoning=options.reasoning and options.reasoning.lower(),
        extra=options.request or {},
        context=tuple(texts),
        is_chat=definition.chat,
    )


def format_problems(reply: Reply, expected: AnswerFormat) -> str | None:
    """Why `reply` is no answer in the `expected` format. The start of an answer may well fit it."""
    if not is_proper_end(reply.finish_reason):
        return "- the answer: It was cut short before its end"
    return expected.problems(reply.text)


def tool_specs(offered: Mapping[str, Link]) -> list[ToolSpec]:
    return [
        ToolSpec(name, description_of(link), parameter_schema(link.tool))
        for name, link in offered.items()
    ]


def user_message(text: str) -> Message:
    match json_fields(text):
        case {"defaultPromptParameter": str(plain), **others} if plain and not others:
            text = plain
        case fields if fields:
            return Message("user", fields_as_content(text))
    return Message("user", as_content(text))


def arguments_of(input: str) -> Json:
    """A call's arguments by name. Plain text, such as a sub-agent's task, is named `input`."""
    match json_fields(input):
        case {"defaultPromptParameter": str(plain), **others} if not others:
            return {"input": plain} if plain else {}
        case fields if fields:
            return fields
    return {} if "".join(input.split()) in {"", "{}"} else {"input": str(input)}


def parameter_schema(tool: Tool) -> Json:
    """The tool's JSON schema. It always has `properties`, which some servers demand."""
    schema = {"type": "object", "properties": {}, **(tool.definition.args or {})}
    if tool.is_prompt and not tool.definition.parameters:
        about = "What to tell this tool: a question, a task or the text to work on"
        schema["properties"] = {_DEFAULT_PARAMETER: {"type": "string", "description": about}}
    return schema


def tool_input(arguments: str, tool: Tool) -> str | None:
    """The input for `tool` that a model's `arguments` stand for, or `None` if they are broken."""
    if arguments.strip() in _NO_ARGUMENTS:
        return "{}"
    value: object = arguments
    with suppress(ValueError, RecursionError):
        value = json.loads(arguments)
        if isinstance(value, dict):
            return "{}" if _is_filler(value, tool) else arguments
    text = value if isinstance(value, str) else arguments
    if text.lstrip().startswith("{"):  # an object that is quoted once more, or is cut short
        return text if json_fields(text) else None
    return text if tool.is_prompt else None


def _context_text(link: Link, text: str, options: Options) -> tuple[str, str]:
    """The name that a context's text still lacks, and that text as the model gets it."""
    name, source = public_url(link.label), link.tool.source
    is_file = source and source.suffix not in SCRIPT_SUFFIXES and not link.tool.definition.name
    if options.name_files and is_file and text:
        return "", named_text(name, text)
    return name, text


def named_text(name: str, text: str) -> str:
    """A file's text between tags, which tell where one file ends and the next begins."""
    return f"<file name={json.dumps(name, ensure_ascii=False)}>\n{text.rstrip()}\n</file>"


def _with_attachments(history: Sequence[Message], urls: Sequence[str]) -> list[Message]:
    """A system message holds only text, so the images of contexts join the user's first."""
    attached = as_content("\n".join(urls))
    if history and history[0].role == "user":
        return [Message("user", (*history[0].parts, *attached)), *history[1:]]
    return [Message("user", attached), *history]


def _is_filler(fields: Json, tool: Tool) -> bool:
    """Some models cannot write an empty object, and write one such as `{"": {}}`."""
    is_blank = all(value in (None, "", {}, []) for value in fields.values())
    undeclared = _FILLER_NAMES - tool.definition.parameters.keys()
    return bool(fields) and is_blank and fields.keys() <= undeclared and not tool.is_prompt


def _mentions_json(system: Sequence[str], history: Sequence[Message]) -> bool:
    """Whether a message has the word "json", without which OpenAI refuses JSON mode."""
    texts = [*system, *(message.text for message in history)]
    return any("json" in text.lower() for text in texts)
