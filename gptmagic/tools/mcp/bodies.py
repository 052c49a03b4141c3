"""A `#!mcp` tool, which finds out what its server offers, and each tool that it then shares."""

import asyncio
import importlib
import json
import sys
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from gptmagic.errors import ToolError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Link, Tool
from gptmagic.language.sources import public_url
from gptmagic.models.messages import Channel, Json
from gptmagic.runtime.digests import digest_of
from gptmagic.tools.base import Approval, Body, CallKind, Invocation, JsonText, provenance
from gptmagic.tools.environment import credentials_note
from gptmagic.tools.mcp.config import HttpConfig, address_of, allowed_tools, read_settings
from gptmagic.tools.simple import Text
from gptmagic.wording import count, suggestion

if TYPE_CHECKING:
    import mcp.types

    from gptmagic.tools.mcp.server import McpServer


class Discovery(Body):
    """Connects to the server that `settings` describe, and shares its tools and instructions."""

    kind = CallKind.SERVICE

    def __init__(self, settings: str) -> None:
        self.settings = settings.strip()

    def approval(self, call: Invocation) -> Approval:
        action = f"Use this MCP server{provenance(call.tool)}{credentials_note(call)}"
        return Approval(action, self.settings, "json", risky=call.tool.is_remote)

    async def run(self, call: Invocation) -> str:
        settings = read_settings(self.settings)
        address, allowed = address_of(settings, call), allowed_tools(settings)
        await _import_sdk()
        from gptmagic.tools.mcp.server import Servers

        server = call.services.get(Servers).at(address)
        instructions, offered = await server.describe(call)
        chosen = _choose(offered, allowed, call)
        owner = call.tool
        _share(owner, "export", [_as_tool(tool, server, owner) for tool in chosen])
        context = Tool(
            ToolDef(name=f"{owner.name} instructions"), native=Instructions(instructions)
        )
        _share(owner, "export_context", [context] if instructions else [])
        return f"{count(len(chosen), 'tool')}: {', '.join(tool.name for tool in chosen)}"


class Instructions(Text):
    """What a server tells a model about its tools."""


class ServerTool(Body):
    """A tool that is `offered` by a server, which the program knows as `label`."""

    kind = CallKind.SERVICE

    def __init__(self, server: "McpServer", label: str, offered: "mcp.types.Tool") -> None:
        self._server = server
        self._label = label
        self._name = offered.name
        self._scripts = server.scripts
        self._output = offered.output_schema or {}
        # Structured content must be an object, so servers wrap any other value in one.
        self._is_wrapped = list(self._output.get("properties") or ()) == ["result"]
        self.is_read_only = bool(offered.annotations and offered.annotations.read_only_hint)

    def uses(self, call: Invocation) -> dict[str, str]:
        address = self._server.address
        if isinstance(address, HttpConfig):
            return {"its server": digest_of([self._name, public_url(address.url)])}
        words = [word for word in address.command if word != sys.executable]
        return {"its server": digest_of([self._name, words, dict(address.env)]), **self._scripts}

    @property
    def result_schema(self) -> Json:
        if not self._is_wrapped:
            return self._output
        return {"$defs": self._output.get("$defs", {}), **self._output["properties"]["result"]}

    def approval(self, call: Invocation) -> Approval:
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        return Approval(f"Call {self._name} on the MCP server {self._label}", arguments, "json")

    async def run(self, call: Invocation) -> str:
        from gptmagic.tools.mcp.server import present

        result = await self._server.call_tool(call, self._name)
        text, data = present(result, call), result.structured_content
        if not (call.goes_to_plan and isinstance(data, dict)):
            return text
        value = data.get("result") if self._is_wrapped else data
        return JsonText(json.dumps(value, ensure_ascii=False))


async def _import_sdk() -> None:
    """On another thread, since it takes long enough to hold up other runs."""
    try:
        await asyncio.to_thread(importlib.import_module, "mcp.client.client")
    except ImportError as error:
        raise ToolError(
            f'#!mcp needs the MCP SDK ({error}). Run `pip install ".[mcp]"` in a clone of gptmagic.'
        ) from None


def _choose(
    offered: list["mcp.types.Tool"], patterns: list[str], call: Invocation
) -> list["mcp.types.Tool"]:
    names = [tool.name for tool in offered]
    for pattern in patterns:
        if pattern != "*" and not any(fnmatchcase(name, pattern) for name in names):
            notice = f"{call.tool.name} has no tool {pattern!r}.{suggestion(pattern, names)}"
            call.report(notice, Channel.NOTICE)
    return [tool for tool in offered if any(fnmatchcase(tool.name, p) for p in patterns)]


def _as_tool(offered: "mcp.types.Tool", server: "McpServer", owner: Tool) -> Tool:
    definition = ToolDef(
        name=offered.name.replace("/", "_"),  # a model would get only the part after the slash
        description=offered.description or "",
        args=offered.input_schema,
    )
    return Tool(definition, owner.source, ServerTool(server, owner.name, offered))


def _share(owner: Tool, field: str, tools: list[Tool]) -> None:
    """Replace what an earlier run found, but not what the program itself shares."""
    links = owner.links[field]
    written = [
        link for link in links if not isinstance(link.tool.native, ServerTool | Instructions)
    ]
    owner.links[field] = [*written, *map(Link.to, tools)]
