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
from gptmagic.runtime.machine import core_count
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


@pytest.mark.parametrize("reused", [1, 100, 270, 297, 299])
def test_probabilities_do_not_depend_on_how_a_prompt_is_split(address, reused):
    def next_tokens(prompt, **options):
        response = httpx2.post(
            f"{address.base_url.removesuffix('/v1')}/completion",
            headers={"Authorization": f"Bearer {address.api_key}"},
            json={"prompt": prompt, "n_predict": 1, "n_probs": 5, "temperature": 0} | options,
            timeout=120,
        )
        return response.raise_for_status().json()

    prompt = list(range(1000, 1300))
    whole = next_tokens(prompt, cache_prompt=False)
    next_tokens([*prompt[:reused], 5])
    split = next_tokens(prompt)

    assert split["timings"]["cache_n"] == reused
    assert split["completion_probabilities"] == whole["completion_probabilities"]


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


@pytest.mark.parametrize(
    ("processors", "cores", "reading", "writing"),
    [(1, 1, 1, 1), (2, 2, 2, 1), (8, 4, 4, 4), (64, 32, 8, 8), (64, 2, 2, 2)],
)
def test_threads_fit_the_cores(processors, cores, reading, writing, monkeypatch):
    from gptmagic.models.local import server

    monkeypatch.setattr(server, "processor_count", lambda: processors)
    monkeypatch.setattr(server, "core_count", lambda: cores)
    assert (server.reading_threads(), server.writing_threads()) == (reading, writing)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/hub/ada", {"hub/cpu.max": "300000 100000", "hub/ada/cpu.max": "500000 100000"}, 3),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 16),
        ("1:cpu,cpuacct:/pod", {"cpu/cpu.cfs_quota_us": 400, "cpu/cpu.cfs_period_us": 100}, 4),
    ],
)
def test_cores_fit_the_container(membership, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16))
    write_files(tmp_path, {"proc/self/cgroup": membership})
    write_files(tmp_path / "sys/fs/cgroup", files)
    assert core_count(tmp_path) == cores


@pytest.mark.skipif(sys.platform != "linux", reason="needs processor affinity")
@pytest.mark.parametrize(("allowed", "cores"), [({0, 1, 2, 3}, 2), ({0, 1}, 2), ({0, 2}, 1)])
def test_hyperthreads_count_as_one_core(allowed, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: allowed)
    siblings = enumerate(["0,2", "1,3", "0,2", "1,3"])
    write_files(
        tmp_path / "sys/devices/system/cpu",
        {f"cpu{number}/topology/thread_siblings_list": text for number, text in siblings},
    )
    assert core_count(tmp_path) == cores


def test_a_schema_that_is_no_object_is_enforced():
    judge = Agent("Is ice cold?", schema=Literal["yes", "no"], model="local", cache=False)
    assert judge() in {"yes", "no"}
