"""A step's input and output as plain values, which a user can read, change and give back."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gptmagic.engine.examples import with_messages
from gptmagic.engine.journal import Edit, Entry, StepInput, StepOutput
from gptmagic.errors import OptionError, ToolError
from gptmagic.language.reference import compact_json, json_fields
from gptmagic.models.messages import Json, Message, Reply, Request, Text, ToolCall, as_content
from gptmagic.models.protocols.chat import canonical, canonical_message, read_message
from gptmagic.runtime.attachments import attachments_in
from gptmagic.runtime.masking import MASK, map_texts, masked
from gptmagic.tools.base import CallKind, JsonText

USER = "the user"  # the model of a reply that the user wrote


def plain_input(input: StepInput) -> str | Json:
    return input if isinstance(input, str) else canonical(input)


def plain_output(output: StepOutput | None) -> str | Json | None:
    """A reply is its text or, if it asks for calls, a dict of `text` and `calls`."""
    if not isinstance(output, Reply):
        return None if isinstance(output, ToolError | None) else str(output)
    calls = [{"name": call.name, "arguments": _arguments(call.arguments)} for call in output.calls]
    return {"text": output.text, "calls": calls} if calls else output.text


def make_edit(entry: Entry, input: object, output: object) -> Edit:
    """The edit that gives `entry` this input or output. `None` leaves one as it is."""
    given = entry.edited_input
    kept = entry.edit.input if entry.edit else None
    if isinstance(given, Request):
        return Edit(
            kept if input is None else _request(given, input),
            None if output is None else _reply(output),
        )
    was_json = isinstance(entry.output, JsonText)
    return Edit(
        kept if input is None else _call_input(entry, input),
        None if output is None else JsonText(_text(output)) if was_json else _text(output),
    )


def refuse_mask(text: str) -> str:
    """`text`, unless it has the mask that its author saw in place of a secret."""
    if MASK in text:
        raise OptionError(f"{MASK} stands for a secret. Type the secret, or remove the mask.")
    return text


def _arguments(text: str) -> Json | str:
    """As a dict, unless the model wrote something else."""
    return fields if (fields := json_fields(text)) or text.strip() == "{}" else text


def _text(value: object) -> str:
    if isinstance(value, str):
        return refuse_mask(value)
    try:
        return refuse_mask(JsonText(json.dumps(value, ensure_ascii=False)))
    except (TypeError, ValueError) as error:
        raise OptionError(f"An edit must be text, or data that JSON can hold: {error}.") from None


def _call_input(entry: Entry, input: object) -> str:
    """New words for a prompt keep its images and PDFs, unless they come with their own."""
    text = _text(input)
    if entry.kind is not CallKind.PROMPT or json_fields(text) or attachments_in(text):
        return text
    urls = [each.url for each in attachments_in(str(entry.edited_input))]
    return "\n".join([text, *urls]) if urls else text


def _request(request: Request, input: object) -> Request:
    """Text replaces the user's last words, and keeps the pictures. Data gives all the messages."""
    old = list(request.messages)
    if isinstance(input, str):
        asked = [at for at, message in enumerate(old) if message.role == "user"]
        place = slice(asked[-1], asked[-1] + 1) if asked else slice(len(old), None)
        parts = as_content(text := _text(input))
        if not attachments_in(text):
            parts += tuple(
                p for said in old[place] for p in said.content if not isinstance(p, Text)
            )
        old[place] = [Message("user", parts)]
        return replace(request, messages=tuple(old))
    written: Any = input.get("messages") if isinstance(input, Mapping) else input
    # An unchanged message keeps its secrets, and what its provider signed.
    unchanged = {_as_shown(canonical_message(message)): message for message in old}
    try:
        messages = (unchanged.get(_as_shown(one)) or _message(one) for one in written)
        return with_messages(request, list(messages))
    except (TypeError, ValueError):
        raise OptionError(
            "A request's input is the user's message as text, or a list of messages such as "
            '{"role": "user", "content": "Hello"}.'
        ) from None


def _as_shown(message: Json) -> str:
    return compact_json(map_texts(message, masked))


def _message(written: Json) -> Message:
    refuse_mask(compact_json(written))
    return read_message(written)


def _reply(output: object) -> Reply:
    match output:
        case str(text):
            return Reply(USER, _text(text))
        case Mapping() if output and output.keys() <= {"text", "calls"}:
            asked = output.get("calls") or []
            calls = tuple(map(_call, asked if isinstance(asked, list | tuple) else [asked]))
            text = _text(output.get("text") or "")
            return Reply(USER, text, calls=calls, finish_reason="tool_calls" if calls else "stop")
    return Reply(USER, str(_text(output)))


def _call(call: object) -> ToolCall:
    match call:
        case {"name": str(name), "arguments": arguments} | (str(name), arguments):
            return ToolCall("", name, str(_text(arguments)))
        case {"name": str(name)}:
            return ToolCall("", name, "{}")
    raise OptionError(f'A call is {{"name": NAME, "arguments": {{...}}}}, not {call!r}.')
