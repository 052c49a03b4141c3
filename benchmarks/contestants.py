"""One contestant's lap of the race, in a process of its own. Prints its times as JSON.

Each contestant is a function that returns an engine: a function from a workload's name, which
is also its prompt, to the model's final answer.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Engine = Callable[[str], str]
# A piece of text, or the id and name of a call.
Piece = str | tuple[str, str]

PAGE = "lorem " * 340
TOOLS = f"""
---
Name: page
#!sys.echo
{PAGE}
---
Name: worker
Param: n: a number

slow
"""


def gptmagic() -> Engine:
    from gptmagic import GPTScript

    client = GPTScript(cache=False)

    def run(workload: str) -> str:
        path = Path(f"{workload}.gpt")
        if not path.exists():
            path.write_text(f"Tools: page, worker\n\n{workload}{TOOLS}")
        return client.run(path).text()

    return run


def pydantic_ai() -> Engine:
    import asyncio

    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel

    agent, loop = Agent(OpenAIChatModel("scripted")), asyncio.new_event_loop()

    async def drain(_: object, events: Any) -> None:  # a handler makes it stream, as the others do
        async for _event in events:
            pass

    async def run(workload: str) -> str:
        limits = UsageLimits(request_limit=None)
        return (await agent.run(workload, event_stream_handler=drain, usage_limits=limits)).output

    @agent.tool_plain
    async def page() -> str:
        return PAGE

    @agent.tool_plain
    async def worker(n: str) -> str:
        return await run("slow")

    return lambda workload: loop.run_until_complete(run(workload))


def openai() -> Engine:
    from openai import OpenAI

    client = OpenAI()

    def pieces(request: Json) -> Iterable[Piece]:
        for chunk in client.chat.completions.create(**request):
            for choice in chunk.choices:
                yield choice.delta.content or ""
                yield from ((c.id, c.function.name) for c in choice.delta.tool_calls or () if c.id)

    return _bare_loop(pieces)


def http_client() -> Engine:
    from contextlib import closing
    from http.client import HTTPConnection
    from urllib.parse import urlsplit

    url = urlsplit(os.environ["OPENAI_BASE_URL"])

    def pieces(request: Json) -> Iterable[Piece]:
        with closing(HTTPConnection(url.netloc)) as connection:
            connection.request("POST", f"{url.path}/chat/completions", json.dumps(request).encode())
            *events, _done, _ = connection.getresponse().read().split(b"\n\n")
        for event in events:
            for choice in json.loads(event.removeprefix(b"data: "))["choices"]:
                yield choice["delta"].get("content") or ""
                calls = choice["delta"].get("tool_calls", ())
                yield from ((c["id"], c["function"]["name"]) for c in calls if "id" in c)

    return _bare_loop(pieces)


def _bare_loop(pieces: Callable[[Json], Iterable[Piece]]) -> Engine:
    """The least that a tool loop can do."""
    schema = {"type": "object", "properties": {}}
    tools = [
        {"type": "function", "function": {"name": name, "parameters": schema}}
        for name in ("page", "worker")
    ]

    def run(workload: str) -> str:
        messages: list[Json] = [{"role": "system", "content": workload}]
        request = {"model": "scripted", "messages": messages, "tools": tools, "stream": True}
        while True:
            reply = list(pieces(request))
            calls = [piece for piece in reply if isinstance(piece, tuple)]
            if not calls:
                return "".join(piece for piece in reply if isinstance(piece, str))
            results = [PAGE]
            if calls[0][1] == "worker":
                with ThreadPoolExecutor(len(calls)) as pool:
                    results = list(pool.map(run, ["slow"] * len(calls)))
            asked = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}}
                for id, name in calls
            ]
            messages.append({"role": "assistant", "tool_calls": asked})
            for (id, _), result in zip(calls, results, strict=True):
                messages.append({"role": "tool", "tool_call_id": id, "content": result})

    return run


def main(name: str, workloads: list[str]) -> None:
    contestant = {each.__name__: each for each in (gptmagic, pydantic_ai, openai, http_client)}[
        name
    ]
    start = time.perf_counter()
    engine = contestant()
    answer = engine("single")
    laps = [("cold", time.perf_counter() - start, answer)]
    for workload in workloads:
        start = time.perf_counter()
        answer = engine(workload)
        laps.append((workload, time.perf_counter() - start, answer))
    print(json.dumps(laps))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
