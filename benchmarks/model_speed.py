"""How fast the embedded model reads and writes, alone or beside another installation's."""

import argparse
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import median

import httpx2
import psutil

SHARED_TOKENS = 200
ROW_TOKENS = 30
LABEL_TOKENS = 3
WRITTEN_TOKENS = 16
KERNEL = """
import asyncio, sys
from gptmagic.models.local import serve

address = asyncio.run(serve("local", lambda status: None))
print(address.base_url.removesuffix("/v1"), address.api_key, flush=True)
sys.stdin.read()
"""
BUSY_LOOP = """
import sys, threading

threading.Thread(target=exec, args=["while True: pass"], daemon=True).start()
sys.stdin.read()
"""


@dataclass
class Server:
    client: httpx2.Client
    process: psutil.Process

    def seconds_for(self, prompt: list[int], written: int = 1) -> float:
        body = {"prompt": prompt, "n_predict": written, "temperature": 0, "ignore_eos": True}
        start = time.perf_counter()
        reply = self.client.post("/completion", json=body).raise_for_status().json()
        assert reply["tokens_predicted"] == written
        return time.perf_counter() - start


def script(python: str, source: str) -> subprocess.Popen[str]:
    """A process that ends when its input is closed."""
    command = [python, "-P", "-c", source]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@contextmanager
def serving(python: str) -> Iterator[Server]:
    with script(python, KERNEL) as kernel:
        assert kernel.stdout
        url, key = kernel.stdout.readline().split()
        headers = {"Authorization": f"Bearer {key}"}
        with httpx2.Client(base_url=url, headers=headers, timeout=None, trust_env=False) as client:
            yield Server(client, psutil.Process(kernel.pid).children(recursive=True)[-1])


def tokens(count: int, seed: str) -> list[int]:
    return random.Random(seed).choices(range(1000, 20000), k=count)


def seconds_for_all(servers: list[Server], prompt: list[int], written: int = 1) -> float:
    """Send one request to each of the servers at once."""
    with ThreadPoolExecutor(len(servers)) as pool:
        return max(pool.map(lambda server: server.seconds_for(prompt, written), servers))


def short_requests(servers: list[Server], lap: int) -> dict[str, float]:
    shared = tokens(SHARED_TOKENS, "shared")
    row = shared + tokens(ROW_TOKENS, f"row {lap}")
    labelled = row + tokens(LABEL_TOKENS, f"label {lap}")
    seconds_for_all(servers, shared)
    return {
        f"Read {ROW_TOKENS} more tokens": seconds_for_all(servers, row),
        f"Read {LABEL_TOKENS} more tokens": seconds_for_all(servers, labelled),
        f"Write {WRITTEN_TOKENS} tokens": seconds_for_all(servers, labelled, WRITTEN_TOKENS),
    }


def show(name: str, figures: list[float]) -> None:
    ratio = f"{figures[1] / figures[0]:10.2f}" if len(figures) > 1 else ""
    print(f"{name:28}{''.join(f'{figure:10.0f}' for figure in figures)}{ratio}", flush=True)


def race(contestants: list[list[Server]], prompt_tokens: int, laps: int) -> None:
    def show_memory(when: str) -> None:
        sizes = [servers[0].process.memory_info().rss / 1e6 for servers in contestants]
        show(f"Resident MB {when}", sizes)

    results = [[short_requests(servers, lap) for servers in contestants] for lap in range(laps)]
    for name in results[0][0]:
        times = [median(lap[name] for lap in own) for own in zip(*results, strict=True)]
        show(f"{name}, ms", [1000 * seconds for seconds in times])
    show_memory("so far")
    prompt = tokens(prompt_tokens, "long")
    times = [seconds_for_all(servers, prompt) for servers in contestants]
    show(f"Read {prompt_tokens:,} tokens, ms", [1000 * seconds for seconds in times])
    show_memory("at the end")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PYTHON", help="an interpreter with another gptmagic")
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    parser.add_argument("--kernels", type=int, default=1, help="servers that work at once")
    parser.add_argument("--tokens", type=int, default=2400, help="the length of the long prompt")
    parser.add_argument("--laps", type=int, default=7, help="repeats of the short requests")
    options = parser.parse_args()
    with ExitStack() as stack:
        contestants = [
            [stack.enter_context(serving(python)) for _ in range(options.kernels)]
            for python in filter(None, [sys.executable, options.against])
        ]
        print(f"Other programs use {psutil.cpu_percent(0.5):.0f}% of the processors.")
        if options.busy:
            stack.enter_context(script(sys.executable, BUSY_LOOP))
        print(f"{'This':>38}" + (f"{'Other':>10}{'Ratio':>10}" if options.against else ""))
        race(contestants, options.tokens, options.laps)


if __name__ == "__main__":
    main()
