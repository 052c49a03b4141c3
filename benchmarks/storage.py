"""What the cache, a chat's file and a notebook take as the work grows. Fails past a bound."""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from jupyter_client.manager import run_kernel

from benchmarks.scaling import serve
from gptmagic import GPTScript, ToolDef

ROUNDS, TURNS, LAPS = 200, 300, 5
MOST_GROWTH, MOST_COST = 12, 1.3


def page() -> str:
    return "A line of this page.\n" * 1000


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def read_pages(client: GPTScript, rounds: int, **options: Any) -> float:
    """The processor seconds of a run with this many rounds."""
    start = time.process_time()
    reader = ToolDef(tools=["page"], instructions=f"rounds {rounds}")
    client.evaluate([reader, page], max_rounds=rounds, **options).text()
    return time.process_time() - start


def chat(turns: int, folder: Path, env: dict[str, str]) -> tuple[int, int, int]:
    """The bytes of the cache, the chat's file and the outputs, with a cell for each turn."""
    folder.mkdir()
    first = "%%gptscript --cache-dir cache --save-chat-state-file chat.json\nChat: true\nturns 0"
    later = (f"%%gptchat\n{'Tell me more. ' * 10}" for _ in range(turns - 1))
    outputs: dict[str, Any] = {}

    def keep(message: dict[str, Any]) -> None:
        if "display_data" in message["msg_type"]:
            content = message["content"]
            outputs[content["transient"].get("display_id", message["msg_id"])] = content["data"]

    with run_kernel(cwd=str(folder), env=os.environ | env) as kernel:
        for cell in ("%load_ext gptmagic", first, *later):
            reply = kernel.execute_interactive(cell, allow_stdin=True, output_hook=keep)
            assert reply["content"]["status"] == "ok", reply["content"]
    return size(folder / "cache"), (folder / "chat.json").stat().st_size, len(json.dumps(outputs))


def main() -> int:
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(theirs,), daemon=True)
    server.start()
    env = ours.recv()
    with tempfile.TemporaryDirectory() as name, GPTScript(env=env) as client:
        root = Path(name)
        for _ in range(2):  # which also does the imports of both paths
            read_pages(client, ROUNDS // 10, cache_dir=root / "few")
        laps = [
            (
                read_pages(client, ROUNDS, cache=False),
                read_pages(client, ROUNDS, cache_dir=root / str(lap)),
                read_pages(client, ROUNDS, cache_dir=root / str(lap)),
            )
            for lap in range(LAPS)
        ]
        small = size(root / "few"), *chat(TURNS // 10, root / "short", env)
        large = size(root / "0"), *chat(TURNS, root / "long", env)
    ours.send(None)
    server.join()
    names = f"cache, {ROUNDS} rounds", f"cache, {TURNS} turns", "the chat's file", "the outputs"
    for what, a, b in zip(names, small, large, strict=True):
        print(f"{what:20}{b / 1e6:8.2f} MB,{b / a:5.1f} times that of a tenth of the work")
    off, on, again = map(min, zip(*laps, strict=True))
    print(f"CPU with the cache off {off:.2f} s; on {on / off:.2f} times; rerun {again / off:.2f}")
    grows = any(b > MOST_GROWTH * a for a, b in zip(small, large, strict=True))
    return grows or on > MOST_COST * off or again >= off


if __name__ == "__main__":
    sys.exit(main())
