"""Built-ins that speak to the user, or end the conversation."""

import json

from gptmagic.errors import AbortError, ToolError
from gptmagic.language.reference import compact_json, json_fields
from gptmagic.tools.base import ChatFinished, Invocation, PromptField
from gptmagic.tools.builtins.builtin import Arguments, builtin


@builtin("sys.abort", optional={"message": "Why the run cannot go on"})
async def abort(call: Invocation, arguments: Arguments) -> str:
    """Stop the whole run with an error."""
    raise AbortError(f"The program aborted: {arguments['message'] or 'it gave no reason'}")


@builtin(
    "sys.prompt",
    optional={
        "message": "What to ask or tell the user",
        "fields": "The names of the values to ask for, separated by commas",
        "sensitive": "true if the values are secret",
        "metadata": "A JSON object of further facts for the user interface",
    },
)
async def prompt(call: Invocation, arguments: Arguments) -> str:
    """Ask the user for values, and return them as a JSON object."""
    fields = _fields(arguments["fields"], _is_true(arguments["sensitive"]))
    metadata = {key: str(value) for key, value in json_fields(arguments["metadata"]).items()}
    return compact_json(await call.ask(arguments["message"], fields, metadata))


@builtin("sys.chat.finish", optional={"return": "The result of the conversation"})
async def finish(call: Invocation, arguments: Arguments) -> str:
    """End the conversation. Call it only when nothing is left to say or do."""
    raise ChatFinished(arguments["return"] or call.input)


def _fields(text: str, sensitive: bool) -> list[PromptField]:
    entries = json.loads(text) if text.lstrip().startswith("[") else text.split(",")
    fields = [_field(entry, sensitive) for entry in entries]
    return list({field.name: field for field in fields if field.name}.values())


def _field(entry: object, sensitive: bool) -> PromptField:
    match entry:
        case str(name):
            return PromptField(name.strip(), sensitive=sensitive)
        case {"name": str(name), **more} if isinstance(options := more.get("options") or [], list):
            return PromptField(
                name.strip(),
                str(more.get("description") or ""),
                _is_true(more.get("sensitive", sensitive)),
                tuple(map(str, options)),
            )
    raise ToolError(f"A field is a name, or an object with a name and a list of options: {entry}")


def _is_true(value: object) -> bool:
    return str(value).lower() == "true"
