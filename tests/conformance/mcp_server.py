"""A tiny MCP server over stdio, for the cases to start."""

import json
import os
import sys

WORD = {"type": "object", "properties": {"word": {"type": "string", "description": "any word"}}}
TOOLS = [
    {"name": "say_back", "description": "repeats a word", "inputSchema": WORD},
    {"name": "about", "description": "tells how it began", "inputSchema": {"type": "object"}},
    {"name": "fail", "description": "always fails", "inputSchema": {"type": "object"}},
]


def call(name, arguments):
    texts = {
        "say_back": f"said {arguments.get('word')}",
        "about": f"started with {' '.join(sys.argv[1:])} in {os.environ.get('SEASON')}",
        "fail": "it snapped",
    }
    return {"content": [{"type": "text", "text": texts[name]}], "isError": name == "fail"}


def answer(method, params):
    if method == "initialize":
        return {
            "result": {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "tiny", "version": "1"},
            }
        }
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call":
        return {"result": call(params["name"], params.get("arguments") or {})}
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            outcome = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
