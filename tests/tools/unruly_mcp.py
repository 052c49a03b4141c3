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
    if "linked" in sys.argv:
        link = {"type": "resource_link", "name": "log", "uri": "memo://log"}
        return {"result": {"content": [link], "structuredContent": {"total": 4217}}}
    about = {"pid": os.getpid(), "args": sys.argv[1:], "token": os.environ.get("PORT_TOKEN")}
    text = "x" * 100_000 if name == "flood" else json.dumps(about)
    content = 7 if name == "garble" else [{"type": "text", "text": text}]
    return None if name == "hang" else {"result": {"content": content}}


def after_empty_cursor(params):
    """The first page ends with an empty cursor, and the last argument says what that means."""
    meaning, is_later = sys.argv[-1], "cursor" in params
    if is_later and meaning == "refused":
        return {"error": {"code": -32602, "message": "bad cursor"}}
    has_more = is_later and meaning == "more"
    tool = {"name": NAMES[has_more], "inputSchema": {"type": "object"}}
    return {"result": {"tools": [tool], "nextCursor": None if has_more else ""}}


def answer(method, params):
    if method == "initialize":
        facts = {"capabilities": {"tools": {}}, "serverInfo": {"name": "unruly", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **facts}}
    if method == "tools/list" and "empty-cursor" in sys.argv:
        return after_empty_cursor(params)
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
