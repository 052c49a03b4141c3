"""What a notebook's user waits for: loading, a cached cell, and `--each` over many rows."""

import statistics
import tempfile
from ast import literal_eval
from pathlib import Path

from jupyter_client.manager import run_kernel

from gptmagic.testing import ScriptedModel

ROWS, LATENCY = 1_000, 0.05
CELL = "%%gptscript\nName a river."
TIMED = """
import sys, time
start = time.perf_counter()
get_ipython().run_cell({cell!r}).raise_error()
measured = (time.perf_counter() - start) * 1000, "openai" in sys.modules
"""


def time_cells(cells: list[str], folder: Path, *, attended: bool) -> list[tuple[float, bool]]:
    """In a new kernel, each cell's milliseconds, and whether `openai` was imported by its end."""
    results = []
    with run_kernel(cwd=str(folder)) as kernel:
        for cell in cells:
            reply = kernel.execute_interactive(
                TIMED.format(cell=cell),
                user_expressions={"measured": "measured"},
                allow_stdin=attended,
                output_hook=lambda _: None,
            )
            shown = reply["content"]["user_expressions"]["measured"]["data"]["text/plain"]
            results.append(literal_eval(shown))
    return results


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        ScriptedModel(lambda _: {"text": "The Nile.", "delay": LATENCY}),
    ):
        folder = Path(name)
        rows = [f"rows = list(range({ROWS}))", "%%gptscript --each rows\nName a river."]
        *_, (each, _) = time_cells(["%load_ext gptmagic", CELL, *rows], folder, attended=True)
        print(
            f"--each over {ROWS:,} rows: {each / 1000:.1f} s for {ROWS * LATENCY:.0f} s of latency"
        )
        for attended in (True, False):
            (load, _), (first, _), *later = time_cells(
                ["%load_ext gptmagic", *[CELL] * 21], folder, attended=attended
            )
            print(
                f"{'With widgets' if attended else 'Headless'}: %load_ext {load:.0f} ms, "
                f"first cached cell {first:.0f} ms, "
                f"later ones {statistics.median(ms for ms, _ in later):.1f} ms, "
                f"openai imported: {later[-1][1]}"
            )


if __name__ == "__main__":
    main()
