"""Built-ins that describe the calls which led to them."""

from gptmagic.language.naming import agents_of
from gptmagic.language.program import Link, Tool
from gptmagic.language.reference import compact_json
from gptmagic.models.messages import Json, Message, as_text
from gptmagic.models.protocols.chat import canonical_message
from gptmagic.tools.base import Invocation
from gptmagic.tools.builtins.builtin import Arguments, builtin


@builtin("sys.chat.history")
async def history(call: Invocation, arguments: Arguments) -> str:
    """Return the conversations that led to this one, as JSON."""
    return compact_json({"history": _conversations(call)})


@builtin("sys.chat.current")
async def current(call: Invocation, arguments: Arguments) -> str:
    """Return the current conversation, as JSON."""
    return compact_json(next(reversed(_conversations(call)), {}))


@builtin("sys.context")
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
    """The agents that `call` is among, or else those of the program's entry."""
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
