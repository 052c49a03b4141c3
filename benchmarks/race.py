"""Times gptmagic beside bare loops and a peer on one scripted model, so only their cost differs."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from gptmagic.testing import Reply, ScriptedModel

ROUNDS, CHUNKS, FAN, LATENCY = 40, 20_000, 64, 0.2
ANSWERS = {
    "cold": "done",
    "single": "done",
    "rounds": f"{ROUNDS} results",
    "stream": "word " * CHUNKS,
    "fan": f"{FAN} results",
}
LAP = [*["single"] * 9, "rounds", "stream", "fan"]


def long_stream(chunks: int) -> Reply:
    """Made ahead of time, so that the server's own work is not measured."""
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    word, end = (
        json.dumps({**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})
        for delta, reason in (({"content": "word "}, None), ({}, "stop"))
    )
    return {"raw": f"data: {word}\n\n" * chunks + f"data: {end}\n\ndata: [DONE]\n\n"}


STREAM = long_stream(CHUNKS)


def answer(request: dict[str, Any]) -> Reply:
    workload = request["messages"][0]["content"].split()[-1]
    results = sum(message["role"] == "tool" for message in request["messages"])
    if workload == "stream":
        return STREAM
    if workload == "rounds" and results < ROUNDS:
        return {"calls": [("page", {})]}
    if workload == "fan" and not results:
        return {"calls": [("worker", {"n": str(n)}) for n in range(FAN)]}
    text = f"{results} results" if results else "done"
    return {"text": text, "delay": LATENCY if workload == "slow" else 0}


def run_lap(name: str, python: str, model: ScriptedModel) -> list[tuple[str, float]]:
    script = Path(__file__).with_name("contestants.py")
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.defpath, "HOME": home, **model.env}
        command = [Path(python).absolute(), script, name, *LAP]
        output = subprocess.check_output(command, env=env, cwd=home, text=True)
    model.requests.clear()
    laps = json.loads(output.splitlines()[-1])
    for workload, _, text in laps:
        if text != ANSWERS[workload]:
            sys.exit(f"{name} answered {workload} wrongly: {text[:100]!r}")
    return [(workload, seconds) for workload, seconds, _ in laps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pydantic-ai", metavar="PYTHON", help="an interpreter that has it")
    parser.add_argument("--laps", type=int, default=21)
    flags = parser.parse_args()
    pythons = dict.fromkeys(["gptmagic", "openai", "http_client"], sys.executable)
    if flags.pydantic_ai:
        pythons["pydantic_ai"] = flags.pydantic_ai

    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    with ScriptedModel(answer, environ=False) as model:
        for _ in range(flags.laps):
            for name, python in pythons.items():
                for workload, seconds in run_lap(name, python, model):
                    times[name, workload].append(seconds * 1000)

    print(f"{'median ms':10}", *(f"{name:>12}" for name in pythons), "  gptmagic / openai")
    for workload in ANSWERS:
        median = {name: statistics.median(times[name, workload]) for name in pythons}
        ratio = median["gptmagic"] / median["openai"]
        print(f"{workload:10}", *(f"{ms:12.1f}" for ms in median.values()), f"{ratio:19.2f}")


if __name__ == "__main__":
    main()
