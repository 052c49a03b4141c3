"""A stdio MCP server that prints a banner, pages its tools, misbehaves and refuses to end."""

import json
import os
import signal
import sys
import time

NAMES = ["about", "crash", "hang", "garble", "flood"]


def call(name):
    if name == "crash":
        print("the keel broke", file=sys.stderr, flush=True)
        os._exit(3)
    about = {"pid": os.getpid(), "args": sys.argv[1:], "token": os.environ.get("PORT_TOKEN")}
    text = "x" * 100_000 if name == "flood" else json.dumps(about)
    content = 7 if name == "garble" else [{"type": "text", "text": text}]
    return None if name == "hang" else {"result": {"content": content}}


def answer(method, params):
    if method == "initialize":
        facts = {"capabilities": {"tools": {}}, "serverInfo": {"name": "unruly", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **facts}}
    if method == "tools/list":
        page = int(params.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if NAMES[page + 1 :] else {}
        tool = {"name": NAMES[page], "inputSchema": {"type": "object"}}
        return {"result": {"tools": [tool], **more}}
    if method == "tools/call":
        return call(params["name"])
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("Welcome aboard!", flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request and (outcome := answer(request["method"], request.get("params") or {})):
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
    if "stubborn" in sys.argv:
        time.sleep(120)
