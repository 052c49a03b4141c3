"""What can be known of a program without running any of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gptmagic.engine.examples import Example, as_turns, with_examples
from gptmagic.engine.program import starting_point
from gptmagic.engine.request import AnswerFormat, build_request, tool_specs, user_message
from gptmagic.engine.voting import as_first_prompt
from gptmagic.language.naming import offered_tools
from gptmagic.language.program import Link, Tool
from gptmagic.language.sharing import Role, links_in_role, sources
from gptmagic.models import local
from gptmagic.models.messages import Json, Request
from gptmagic.models.protocols import chat, responses
from gptmagic.models.quirks import first_attempt
from gptmagic.models.routing import choose_route
from gptmagic.options import Options
from gptmagic.tools.bodies import body_of
from gptmagic.tools.simple import Text

_LINK_LABELS = {
    "tools": "tool",
    "context": "context",
    "agents": "agent",
    "credentials": "credential",
    "input_filters": "input filter",
    "output_filters": "output filter",
    "export": "shares tool",
    "export_context": "shares context",
    "export_credentials": "shares credential",
    "export_input_filters": "shares input filter",
    "export_output_filters": "shares output filter",
}
_TYPE_LABELS = {"context": "context", "input": "input filter", "output": "output filter"}


@dataclass(frozen=True)
class Edge:
    origin: Tool
    label: str
    link: Link


def known_request(
    entry: Tool,
    input: str,
    options: Options,
    answer_format: AnswerFormat | None = None,
    examples: Sequence[Example] = (),
) -> Request | None:
    """The entry's first request, with a note for each part that only a run could supply.

    An entry that is not a prompt makes none.
    """
    start, colleagues = starting_point(entry)
    tool = start.tool
    if not tool.is_prompt:
        return None
    input = _filtered(tool, input)
    examples = [example._replace(input=_filtered(tool, example.input)) for example in examples]
    request = build_request(
        as_first_prompt(tool.definition, options),
        [(link, _known_output(link)) for link in links_in_role(tool, Role.CONTEXT)],
        [] if input in {"", "{}"} else [user_message(input)],
        tool_specs(offered_tools(tool, colleagues)),
        options.env,
        options,
        answer_format,
    )
    return with_examples(request, as_turns(examples))


def as_sent(request: Request, entry: Tool, options: Options) -> Json:
    """The body that the entry's model would get for `request`."""
    route = choose_route(starting_point(entry)[0].tool.definition.model_name, options)
    model = route.label or "<the server's only model>"
    attempt = first_attempt(
        local.first_request(request) if route.is_local else request, route, model
    )
    # What Anthropic's and Google's clients would write is known only once they send it.
    body = (responses if route.protocol == "responses" else chat).body(attempt)
    return {name: value for name, value in body.items() if not name.startswith("stream")}


def unasked_servers(entry: Tool) -> list[Tool]:
    """The MCP servers whose tools and instructions the first request lacks until they are asked."""
    return [tool for tool in sources(starting_point(entry)[0].tool) if tool.discovers_tools]


def unknown_parts(entry: Tool) -> Iterator[str]:
    """The contexts and filters whose text the first request lacks until they have run."""
    tool = starting_point(entry)[0].tool
    for link in links_in_role(tool, Role.CONTEXT):
        if link.tool.has_body and not isinstance(body_of(link.tool), Text):
            yield f"the context {link.label}"
    yield from (f"the filter {link.label}" for link in links_in_role(tool, Role.INPUT_FILTER))


def edges(entry: Tool) -> Iterator[Edge]:
    """Every link in the program, nearest to the entry first."""
    for tool in entry.reachable():
        for field, label in _LINK_LABELS.items():
            for link in tool.links[field]:
                part = _TYPE_LABELS.get(link.tool.definition.type, "tool")
                yield Edge(tool, label.replace("tool", part), link)


def kind_of(tool: Tool) -> str:
    if not tool.has_body:
        return "bundle"
    body = body_of(tool)
    return body.kind if body else "chat" if tool.definition.chat else "prompt"


def _filtered(tool: Tool, input: str) -> str:
    for link in links_in_role(tool, Role.INPUT_FILTER):
        input = f"<what the filter {link.label} makes of: {input}>"
    return input


def _known_output(link: Link) -> str:
    if not link.tool.has_body:
        return ""
    body = body_of(link.tool)
    return body.text if isinstance(body, Text) else f"<the output of the context {link.label}>"
