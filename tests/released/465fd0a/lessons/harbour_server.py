from mcp.server.mcpserver import MCPServer

server = MCPServer("harbour")
TEMPERATURES = {"Bergen": 11, "Stavanger": 12, "Trondheim": 9}


@server.tool()
def water_temperature(harbour: str) -> str:
    """Get the temperature of the water in a harbour."""
    return f"{TEMPERATURES[harbour]} degrees Celsius"


server.run()
