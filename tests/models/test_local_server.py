"""The real embedded model, behind its server."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from typing import Literal

import httpx2
import psutil
import pytest

from gptmagic import Agent
from gptmagic.models.local import Address, adapt, is_installed, serve
from gptmagic.models.local.weights import locate
from gptmagic.models.messages import INTERNAL_PROMPT, Request
from gptmagic.models.protocols.chat import canonical, read_message
from tests.support import eventually, require

TIDE = {
    "name": "tide",
    "description": "Time of the next high tide.",
    "parameters": {"type": "object", "properties": {"harbour": {"type": "string"}}},
}
KERNEL = """
import asyncio, signal, sys
from gptmagic.models.local import serve

signal.signal(signal.SIGINT, lambda *_: None)
print(asyncio.run(serve("local", lambda status: None)).base_url, flush=True)
sys.stdin.read()
"""
DROWSY = """
import sys
from gptmagic.models.local import server

server.IDLE_SECONDS = 1
print(*server.start(sys.argv[1], "model", print), flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def prepared():
    require(
        is_installed() and locate("local").is_present,
        "the embedded model is not prepared: run `python -m gptmagic.models.local`",
    )


@pytest.fixture
def address():
    return asyncio.run(serve("local", lambda status: None))


def complete(address, messages, **options):
    response = httpx2.post(
        f"{address.base_url}/chat/completions",
        headers={"Authorization": f"Bearer {address.api_key}"},
        json=canonical(adapt(Request(tuple(map(read_message, messages))))) | options,
        timeout=120,
    )
    return response.raise_for_status().json()


def test_the_model_calls_a_tool_with_a_parameter_and_uses_its_result(address):
    tools = [{"type": "function", "function": TIDE}]
    messages = [
        {"role": "system", "content": INTERNAL_PROMPT + "\nWhen is high tide in ${place}?"},
        {"role": "user", "content": '{"place": "Bergen"}'},
    ]

    asked = complete(address, messages, tools=tools)["choices"][0]["message"]
    (call,) = asked["tool_calls"]
    result = {"role": "tool", "tool_call_id": call["id"], "content": "14:32"}
    reply = complete(address, [*messages, asked, result], tools=tools)

    assert call["function"]["name"] == "tide"
    assert json.loads(call["function"]["arguments"]) == {"harbour": "Bergen"}
    assert "14:32" in reply["choices"][0]["message"]["content"]
    assert reply["model"] == "granite-4.0-350m"


def test_a_reply_does_not_depend_on_earlier_requests(address):
    messages = [{"role": "user", "content": "Tell me about the sea, please. " * 8}]

    fresh, again = (complete(address, messages, max_tokens=3, logprobs=True) for _ in range(2))

    assert again["timings"]["cache_n"] > fresh["timings"]["cache_n"]
    assert again["choices"] == fresh["choices"]


def test_the_server_is_on_loopback_and_needs_a_key_that_its_repr_hides(address):
    assert address.base_url.startswith("http://127.0.0.1:")
    assert httpx2.post(f"{address.base_url}/chat/completions", json={}).status_code == 401
    assert address.api_key not in repr(address)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_the_server_survives_an_interrupt_but_not_its_parent(tmp_path):
    (tmp_path / "xllamacpp.py").write_text("raise SystemExit('a file beside the notebook')")
    with subprocess.Popen(
        [sys.executable, "-c", KERNEL],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as kernel:
        base_url = kernel.stdout.readline().strip()
        (server,) = psutil.Process(kernel.pid).children()

        os.killpg(kernel.pid, signal.SIGINT)
        assert os.getpgid(server.pid) != kernel.pid
        assert httpx2.get(f"{base_url}/health").is_success

        kernel.kill()
        eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


def test_an_idle_server_gives_back_its_memory_and_wakes_for_a_request():
    with subprocess.Popen(
        [sys.executable, "-c", DROWSY, locate("local").path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        address = Address(*server.stdout.readline().split())
        eventually(lambda: psutil.Process(server.pid).memory_info().rss < 200_000_000)
        assert complete(address, [{"role": "user", "content": "Hello."}], max_tokens=1)["choices"]
        server.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
@pytest.mark.parametrize(
    ("processors", "limit", "threads"),
    [
        (1, "max 100000", 1),
        (8, "max 100000", 4),
        (64, "max 100000", 8),
        (64, "250000 100000", 2),
        (64, "50000 100000", 1),
    ],
)
def test_threads_fit_the_container(processors, limit, threads, tmp_path, monkeypatch):
    from gptmagic.models.local.server import thread_count

    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(processors))
    (tmp_path / "cpu.max").write_text(limit)
    assert thread_count(tmp_path / "cpu.max") == threads


def test_a_schema_that_is_no_object_is_enforced():
    judge = Agent("Is ice cold?", schema=Literal["yes", "no"], model="local", cache=False)
    assert judge() in {"yes", "no"}
