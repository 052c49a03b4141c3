"""Built-ins that speak to the user, describe the conversation, or end it."""

import json

from gptmagic.errors import AbortError, ToolError
from gptmagic.language.naming import agents_of
from gptmagic.language.program import Link, Tool
from gptmagic.language.reference import compact_json, json_fields
from gptmagic.models.messages import Json, Message, as_text
from gptmagic.models.protocols.chat import canonical_message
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


@builtin("sys.chat.history", read_only=True)
async def history(call: Invocation, arguments: Arguments) -> str:
    """Return the conversations that led to this one, as JSON."""
    return compact_json({"history": _conversations(call)})


@builtin("sys.chat.current", read_only=True)
async def current(call: Invocation, arguments: Arguments) -> str:
    """Return the current conversation, as JSON."""
    return compact_json(next(reversed(_conversations(call)), {}))


@builtin("sys.context", read_only=True)
async def context(call: Invocation, arguments: Arguments) -> str:
    """Return the calling tool's name, input, context and agents, as JSON."""
    caller = call.parent or call
    described = {
        "tool": _describe(caller.tool),
        "input": caller.input,
        "inputContext": [{"content": text} for text in caller.context],
        "agentGroup": [
            {"named": link.label, "reference": link.reference.source} for link in _agents(caller)
        ],
    }
    tools = {tool.name: _describe(tool) for tool in caller.tool.reachable()}
    return compact_json({"call": described, "program": {"toolSet": tools}})


def _agents(call: Invocation) -> list[Link]:
    """The group of agents that `call` belongs to, or else the agents of the program's entry."""
    return call.colleagues or (_agents(call.parent) if call.parent else agents_of(call.tool))


def _conversations(call: Invocation) -> list[Json]:
    """The tool and messages of each prompt call that led here, outermost first."""
    earlier = _conversations(call.parent) if call.parent else []
    if not call.tool.is_prompt:
        return earlier
    system = Message("system", as_text(call.tool.definition.instructions))
    completion = {"messages": [canonical_message(m) for m in (system, *call.history)]}
    return [*earlier, {"id": call.id, "tool": _describe(call.tool), "completion": completion}]


def _describe(tool: Tool) -> Json:
    return {"name": tool.definition.name, "description": tool.definition.description}
