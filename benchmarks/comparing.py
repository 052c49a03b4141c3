"""Times `compare` beside pydantic-evals and Inspect, on one scripted model and the same rows."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from random import Random

from gptmagic import Agent, compare
from gptmagic.testing import ScriptedModel

TARGET = 1 / 3


def run_lap(name: str, python: str, rows: int, model: ScriptedModel) -> dict[str, float]:
    script = Path(__file__).with_name("evaluators.py")
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.defpath, "HOME": home, "OTEL_SDK_DISABLED": "true", **model.env}
        command = [Path(python).absolute(), script, name, str(rows)]
        output = subprocess.check_output(command, env=env, cwd=home, text=True)
    lap: dict[str, float] = json.loads(output.splitlines()[-1])
    if (score := lap.pop("score")) != 0.5 or len(model.requests) != rows + 2:
        sys.exit(f"{name} scored {score} with {len(model.requests)} requests.")
    model.requests.clear()
    return lap


def time_a_large_report(variants: int = 50, rows: int = 100) -> None:
    """Printing a report tests each two of its variants."""
    agents = {f"v{n}": Agent(f"#!sys.echo\n{n}") for n in range(variants)}
    report = compare(
        agents, range(rows), score=lambda answer, row: Random(f"{answer} {row}").random()
    )
    start = time.process_time()
    str(report)
    seconds = time.process_time() - start
    print(
        f"A report of {variants} variants on {rows} graded rows prints in {seconds:.2f} s of CPU."
    )
    if seconds > 1:
        sys.exit("That is over a second.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", metavar="PYTHON", help="an interpreter that has both")
    parser.add_argument("--rows", type=int, default=1000, help="an even number")
    parser.add_argument("--laps", type=int, default=3)
    flags = parser.parse_args()
    pythons = {"gptmagic": sys.executable, "pydantic_evals": flags.peers, "inspect": flags.peers}

    laps: defaultdict[str, list[dict[str, float]]] = defaultdict(list)
    with ScriptedModel(lambda _: "billing", environ=False) as model:
        for _ in range(flags.laps):
            for name, python in pythons.items():
                laps[name].append(run_lap(name, python, flags.rows, model))

    print(f"{'median s':16}{'start':>8}{'rows':>8}{'CPU':>8}  gptmagic's share of the rows' time")
    ours = statistics.median(lap["rows"] for lap in laps["gptmagic"])
    for name, own in laps.items():
        median = {part: statistics.median(lap[part] for lap in own) for part in own[0]}
        share = ours / median["rows"]
        verdict = "" if name == "gptmagic" else f"{share:6.2f}{'  over a third' * (share > TARGET)}"
        print(f"{name:16}", *(f"{seconds:8.2f}" for seconds in median.values()), verdict, sep="")
    time_a_large_report()


if __name__ == "__main__":
    main()
