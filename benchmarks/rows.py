"""The CPU time and memory of `--each` over 500 and 5,000 rows, now and in the first release."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

from gptmagic.testing import ScriptedModel

RELEASE = "1d233df"
ROOT = Path(__file__).parent.parent
SIZES = (500, 5_000)
MOST_FACTOR = 12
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


def measure(source: Path, size: int) -> list[float]:
    """Seconds of CPU, and the growth of peak memory in megabytes."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(lambda _: "Good.", environ=False) as model,
    ):
        env = {**os.environ, **model.env, "PYTHONPATH": str(source), "GPTMAGIC_CACHE_DIR": folder}
        command = [sys.executable, "-c", MEASURE, str(size)]
        figures: list[float] = json.loads(subprocess.check_output(command, cwd=folder, env=env))
    return figures


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        archive = Path(folder, "release.tar")
        subprocess.run(["git", "archive", "-o", archive, RELEASE, "gptmagic"], cwd=ROOT, check=True)
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
        sources = {RELEASE: Path(folder), "now": ROOT}
        # The two run side by side, so that other load on the machine slows both alike.
        by_size = [list(pool.map(measure, sources.values(), repeat(size))) for size in SIZES]
    print(f"{'':9}{'CPU s':>8}{'at 10x':>8}{'factor':>8}{'MB':>8}{'at 10x':>8}{'factor':>8}")
    for name, small, large in zip(sources, *by_size, strict=True):
        pairs = list(zip(small, large, strict=True))
        print(f"{name:9}" + "".join(f"{a:8.2f}{b:8.2f}{b / a:8.1f}" for a, b in pairs))
    time, memory = (now / then for then, now in zip(*by_size[-1], strict=True))
    print(f"Against the release: {time:.2f} times the CPU, {memory:.2f} times the memory.")
    if any(b > MOST_FACTOR * a for a, b in pairs):
        sys.exit(f"Ten times the rows cost more than {MOST_FACTOR} times as much.")


if __name__ == "__main__":
    main()
