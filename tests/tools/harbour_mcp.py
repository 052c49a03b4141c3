"""A real MCP server, built with the official SDK. Run as a script, it speaks stdio."""

import asyncio
import base64
import os

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501


def harbour():
    server = MCPServer("harbour", instructions="Times are local.", log_level="CRITICAL")

    @server.tool()
    def high_tide(port: str, days: int = 0) -> str:
        """Time of the next high tide."""
        return f"{port} at {6 + days}:12"

    @server.tool()
    def chart() -> list:
        return ["The chart", Image(data=base64.b64decode(PIXEL), format="png")]

    @server.tool()
    def sink() -> str:
        raise ToolError("the boat sank")

    @server.tool()
    async def dredge(steps: int, ctx: Context) -> str:
        for step in range(steps):
            await asyncio.sleep(0.2)
            await ctx.report_progress(step + 1, steps)
        return "dredged"

    @server.tool()
    def pid() -> int:
        return os.getpid()

    return server


if __name__ == "__main__":
    harbour().run()
