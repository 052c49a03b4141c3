"""200 interrupted runs and 1,000 cells, each in one real kernel, headless and with widgets."""

import contextlib
import tempfile
from collections.abc import Iterator

from gptmagic.testing import ScriptedModel
from tests.faults import endurance
from tests.kernel import Kernel

RUNS, CELLS = 200, 1_000


@contextlib.contextmanager
def new_kernel() -> Iterator[Kernel]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        Kernel(folder) as kernel,
    ):
        yield kernel


def main() -> None:
    for label, attended in (("Headless", False), ("With widgets", True)):
        with ScriptedModel(endurance.worker()) as model, new_kernel() as kernel:
            stopped = endurance.interrupt_runs(kernel, model, RUNS, attended=attended)
        print(f"{label}: interrupts stopped {stopped} of {RUNS} runs, and left nothing", flush=True)
        with ScriptedModel(endurance.quick), new_kernel() as kernel:
            megabytes, objects = endurance.memory_growth(kernel, CELLS, attended=attended)
        print(f"{label}: {CELLS:,} cells added {megabytes:.1f} MB and {objects:,} objects")


if __name__ == "__main__":
    main()
