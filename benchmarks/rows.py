"""The CPU time and memory of `--each` over 2,000 and 20,000 rows."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

from gptmagic.testing import ScriptedModel

SIZES = (2_000, 20_000)
# Linear work comes to 11 or 12, because the garbage collector takes longer over more kept runs.
MOST_FACTOR = 14
# Each measurement has a process of its own, and starts after a first batch has done the imports.
MEASURE = """
import contextlib, io, json, resource, sys, time
from IPython.core.interactiveshell import InteractiveShell

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

def each(rows):
    shell.user_ns["rows"] = rows
    with contextlib.redirect_stdout(io.StringIO()):
        shell.run_cell("%%gptscript --each rows --out out\\nParam: text: a review\\nJudge it.")
    assert shell.user_ns["out"] == ["Good."] * len(rows)

shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "gptmagic")
each(["first"])
time_before, peak_before = time.process_time(), peak()
each([f"Review number {n}" for n in range(int(sys.argv[1]))])
print(json.dumps([time.process_time() - time_before, peak() - peak_before]))
"""


def measure(size: int) -> list[float]:
    """Seconds of CPU, and the growth of peak memory in megabytes."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(lambda _: "Good.", environ=False) as model,
    ):
        env = {**os.environ, **model.env, "GPTMAGIC_CACHE_DIR": folder}
        command = [sys.executable, "-c", MEASURE, str(size)]
        figures: list[float] = json.loads(subprocess.check_output(command, cwd=folder, env=env))
    return figures


def measure_together(small: int, large: int) -> tuple[list[float], list[float]]:
    """A shared host's speed drifts, so the small batch repeats while the large one runs."""
    # A child starts with its parent's peak memory, so the large batch's server lives elsewhere.
    with ProcessPoolExecutor(1) as pool:
        long_run, laps = pool.submit(measure, large), [measure(small)]
        while not long_run.done():
            laps.append(measure(small))
    return [statistics.mean(column) for column in zip(*laps, strict=True)], long_run.result()


def main() -> None:
    pairs = dict(zip(("CPU s", "MB"), zip(*measure_together(*SIZES), strict=True), strict=True))
    print(f"{'rows':8}{SIZES[0]:8,}{SIZES[1]:8,}{'factor':>8}")
    for name, (small, large) in pairs.items():
        print(f"{name:8}{small:8.1f}{large:8.1f}{large / small:8.1f}")
    if any(large > MOST_FACTOR * small for small, large in pairs.values()):
        sys.exit(f"Ten times the rows cost more than {MOST_FACTOR} times as much.")


if __name__ == "__main__":
    main()
