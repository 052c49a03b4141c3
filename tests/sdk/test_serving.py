"""An agent behind real FastAPI and MCP servers."""

import asyncio
import json
from contextlib import contextmanager

import httpx2
import pytest
from fastapi import FastAPI
from mcp import Client
from mcp.server import MCPServer
from pydantic import BaseModel

from gptmagic import Agent, tool
from tests.support import calling
from tests.tools.serving import serving

PROGRAM = "Name: settle\nParam: text: a complaint\nTools: refund\n\nNever admit fault: ${text}"


class Verdict(BaseModel):
    result: str


@contextmanager
def over_http(function):
    """Gives what a client is told of `function`, and a call of it that is `None` if it fails."""
    app = FastAPI()
    app.post("/settle")(function)

    def call(**arguments):
        response = httpx2.post(f"{origin}/settle", params=arguments)
        return response.json() if response.is_success else None

    with serving(app) as origin:
        yield httpx2.get(f"{origin}/openapi.json").text, call


@contextmanager
def over_mcp(function):
    server = MCPServer("desk", log_level="CRITICAL")
    server.add_tool(function)

    async def ask(question):
        async with Client(f"{origin}/mcp") as client:
            return await question(client)

    def call(**arguments):
        return asyncio.run(ask(lambda c: c.call_tool("settle", arguments))).structured_content

    with serving(server.streamable_http_app()) as origin:
        yield asyncio.run(ask(lambda c: c.list_tools())).model_dump_json(), call


every_door = pytest.mark.parametrize("door", [over_http, over_mcp])


@pytest.fixture
def paid():
    return []


@pytest.fixture
def clerk(scripted, paid):
    @tool(confirm=True)
    def refund(dollars: int):
        paid.append(dollars)
        return "paid"

    def reply(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return json.dumps({"result": last["content"]})
        return calling(("refund", {"dollars": int(json.loads(last["content"])["text"])}))

    scripted(reply)
    return Agent(PROGRAM, refund, schema=Verdict)


@every_door
def test_a_client_gets_the_parameters_and_a_typed_answer_but_no_instructions(door, clerk, paid):
    with door(clerk.using(confirm=False)) as (description, call):
        assert call(text="5") == {"result": "paid"}
        assert call() is None
    assert paid == [5]
    assert "a complaint" in description
    assert "admit" not in description


@every_door
def test_a_risky_call_fails_the_request_and_is_not_made(door, clerk, paid):
    with door(clerk) as (_, call):
        assert (call(text="5"), paid) == (None, [])


@every_door
def test_a_handler_decides_call_by_call(door, clerk, paid, client):
    async def settle(text: str) -> Verdict:
        run = clerk.start(text)
        run.on("callConfirm", lambda q: client.confirm(q.id, json.loads(q.input)["dollars"] < 20))
        return await run

    with door(settle) as (_, call):
        assert call(text="5") == {"result": "paid"}
        assert call(text="500")["result"] != "paid"
    assert paid == [5]
