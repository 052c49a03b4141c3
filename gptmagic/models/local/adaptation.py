"""Rewrites a chat request into the form that a small model follows best.

Such a model acts on what the user says, and takes the system message as background. So the
instructions become the first user message, with the input's values written into them.
Try any change on the tuning tasks of `benchmarks/beginner`.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

from gptmagic.language.reference import json_fields
from gptmagic.models.local.schemas import with_enforceable_schemas
from gptmagic.models.messages import (
    IN_SCHEMA,
    INTERNAL_PROMPT,
    Content,
    File,
    Message,
    Reply,
    Request,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    as_text,
)

# A small model can repeat itself until its context is full.
MAX_TOKENS = 1024
SYSTEM_PROMPT = "You are a helpful assistant."
# With no tools, and told only "You are a tutor", it protests that it is none.
CHAT_OPENING = "Begin the conversation."
IMAGE_NOTE = "[An image was attached, but this model cannot see images.]"
FILE_NOTE = "[A file was attached, but this model cannot read files.]"

_TEXT_ONLY = (
    "The embedded model reads only text, so it got a note in place of each image and PDF. "
    "Choose a model that can see them with --model."
)
PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")
_UNIT = (
    r"(?:(?:milli|centi|kilo)?(?:second|met(?:er|re)|gram|lit(?:er|re))s"
    r"|secs|minutes|mins|hours|days|weeks|cents|inches|feet|miles|ounces|bytes|ms|mm|cm|km|kg|ml)"
)
_QUANTITY = re.compile(rf"\b(?:in|number of|how many) {_UNIT}\b|^{_UNIT}(?: to |$)", re.IGNORECASE)


@dataclass(frozen=True)
class Parts:
    """A request taken apart. `given` is its first input, and `history` all that follows that.

    `notes` stand for the input's attachments, and `format` is the sentence that has the schema.
    `examples` has the input and the answer of each, the nearest last.
    """

    instructions: str
    format: str
    examples: Sequence[tuple[str, str]]
    given: str
    notes: str
    history: Sequence[Message]

    @classmethod
    def of(cls, request: Request) -> Self:
        messages = [message.derived(_as_text) for message in request.messages]
        turns = [message.text for message in messages[request.example_span]]
        del messages[request.example_span]
        system, rest = _take("system", messages)
        given, history = _take("user", rest)
        instructions, opening, schema = system.removeprefix(INTERNAL_PROMPT).rpartition(IN_SCHEMA)
        instructions, format = (instructions, opening + schema) if opening else (schema, "")
        if request.is_chat and not (given or request.tools):
            given = CHAT_OPENING
        pairs = zip(turns[::2], turns[1::2], strict=True)
        examples = [(_without_notes(input)[0], answer) for input, answer in pairs]
        instructions = _set_apart(instructions, request.context)
        return cls(instructions, format, examples, *_without_notes(given), history)


def adapt(request: Request) -> Request:
    """The rewritten request. In a chat, each one starts with the one before."""
    parts = Parts.of(request)
    instructions = parts.instructions + parts.format
    # The server reuses what a prompt's start shares with the one before, so the input comes last.
    if PLACEHOLDER.search(parts.instructions):
        instructions = f"{parts.format}\n{parts.instructions}"
    first, *later = (*(input for input, _ in parts.examples), parts.given)
    tasks = [fill_in(instructions, first), *(fill_in(reminder(instructions), i) for i in later)]
    tasks[-1] += parts.notes
    opening = conversation(tasks, [answer for _, answer in parts.examples])
    request = with_enforceable_schemas(request)
    return replace(
        request,
        messages=(*opening, *parts.history),
        tools=tuple(map(_with_numbers, request.tools)),
        max_tokens=request.max_tokens or MAX_TOKENS,
    )


def conversation(
    tasks: Sequence[str], answers: Sequence[str] = (), system: str = SYSTEM_PROMPT
) -> tuple[Message, ...]:
    """The user's `tasks` in turn with the `answers`, of which the last task has none."""
    messages = [Message("system", as_text(system)), Message("user", as_text(tasks[0]))]
    for answer, task in zip(answers, tasks[1:], strict=True):
        messages += Message("assistant", as_text(answer)), Message("user", as_text(task))
    return tuple(messages)


def reminder(instructions: str) -> str:
    """The lines that name a parameter. Of examples, only the first needs the other lines too."""
    return "\n".join(filter(PLACEHOLDER.search, instructions.split("\n")))


def adapt_reply(reply: Reply, request: Request) -> Reply:
    """The reply to `adapt(request)`, with only the calls of the first tool that it names.

    The model asks for a whole chain at once, and invents the arguments that an earlier call should
    supply. Once it has read that call's result, it asks for the next one again, and rightly.
    """
    calls = [call for call in reply.calls if call.name == reply.calls[0].name]
    # Its call ids are random. Without them the engine numbers the calls, the same each time.
    reply = replace(reply, calls=tuple(replace(_as_declared(c, request), id="") for c in calls))
    is_text = all(isinstance(part, Text) for each in request.messages for part in each.content)
    return reply if is_text else replace(reply, notices=(*reply.notices, _TEXT_ONLY))


def _as_text(message: Message) -> Message:
    text = "\n".join(map(_describe, message.content))
    if result := message.result:
        wrapped = as_words({"result": json_fields(text) or text})
        return Message("tool", (ToolResult(result.call_id, as_text(wrapped)),))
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


def _without_notes(given: str) -> tuple[str, str]:
    """An input, and the notes on attachments that follow its fields."""
    fields, newline, notes = given.partition("\n")
    return (fields, newline + notes) if json_fields(fields) else (given, "")


def _set_apart(instructions: str, context: Sequence[tuple[str, str]]) -> str:
    """Each context as a paragraph. A file is named, or the model denies that it can read it."""
    paragraphs = [
        (f"Contents of {name}:\n" if PurePath(name).suffix else "") + f"{text.strip()}\n"
        for name, text in context
        if text.strip()
    ]
    joined = "\n".join(text for _, text in context)
    return instructions.replace(joined, "\n".join(paragraphs), 1) if paragraphs else instructions


def fill_in(instructions: str, given: str) -> str:
    """The instructions with each `${name}` filled in, then what they leave of the input."""
    parameters = json_fields(given)
    values = {name.lower(): as_words(value) for name, value in parameters.items()}
    named = {name.lower() for name in PLACEHOLDER.findall(instructions)}
    filled = PLACEHOLDER.sub(lambda found: values.get(found[1].lower(), found[0]), instructions)
    if named & values.keys() or given == "{}":
        unnamed = {name: value for name, value in parameters.items() if name.lower() not in named}
        given = as_words(unnamed) if unnamed else ""
    return "\n\n".join(filter(None, [filled.strip(), given]))


def _quantities(tool: ToolSpec) -> list[str]:
    """The text parameters that are described with a unit, such as "the wait in seconds"."""
    return [
        name
        for name, schema in tool.parameters.get("properties", {}).items()
        if isinstance(schema, dict)
        and schema.get("type") == "string"
        and schema.keys() <= {"type", "description"}
        and _QUANTITY.search(schema.get("description", ""))
    ]


def _with_numbers(tool: ToolSpec) -> ToolSpec:
    """The model converts "2 minutes" to 120 seconds for a number, but copies the 2 into a text."""
    properties = dict(tool.parameters.get("properties", {}))
    for name in _quantities(tool):
        properties[name] = properties[name] | {"type": "number"}
    return replace(tool, parameters={**tool.parameters, "properties": properties})


def _as_declared(call: ToolCall, request: Request) -> ToolCall:
    """The call with text again where `_with_numbers` asked for a number."""
    arguments = json_fields(call.arguments)
    names = (name for tool in request.tools if tool.name == call.name for name in _quantities(tool))
    texts = {
        name: as_words(arguments[name]).removesuffix(".0") for name in names if name in arguments
    }
    return replace(call, arguments=as_words(arguments | texts)) if texts else call


def as_words(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
