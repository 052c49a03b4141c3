"""Bodies that run no code: fixed text, and handing the input on."""

from gptmagic.errors import ToolError
from gptmagic.language.program import Link
from gptmagic.language.reference import compact_json, json_fields, parse_reference
from gptmagic.tools.base import Body, CallKind, Invocation
from gptmagic.wording import suggestion


class Text(Body):
    """`#!sys.echo`, or a file that is not GPTScript."""

    kind = CallKind.TEXT
    has_effects = False

    def __init__(self, text: str) -> None:
        self.text = self.source = text

    async def run(self, call: Invocation) -> str:
        return self.text


class Forward(Body):
    """`#!sys.call TOOL [with ...]`."""

    kind = CallKind.BUILTIN
    has_effects = False

    def __init__(self, target: str) -> None:
        self.target = target

    def plan(self, call: Invocation) -> tuple[Link, str]:
        """The tool to call, and its input."""
        links = {link.reference.alias or link.reference.source: link for link in _links(call)}
        links = {link.label: link for link in _links(call)} | links
        try:
            reference = parse_reference(self.target)
            wanted = reference.source.lower()
            link = next((link for name, link in links.items() if name.lower() == wanted), None)
            if link is None:
                hint = suggestion(reference.source, links)
                raise ValueError(f"List {reference.source!r} under Tools.{hint}")
            arguments = json_fields(Link(reference, link.tool).arguments(call.input))
        except ValueError as error:
            raise ToolError(f"#!sys.call {self.target}: {error}") from None
        return link, compact_json(call.arguments | arguments) if arguments else call.input

    async def run(self, call: Invocation) -> str:
        return await call.delegate(*self.plan(call))


def _links(call: Invocation) -> list[Link]:
    return call.tool.links["tools"]
