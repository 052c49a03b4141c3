"""Both sides of a child process that downloads or serves the embedded model.

The child writes JSON lines to its standard output: any number of `status` messages, then a `result`
or an `error`. It lives until its standard input closes, which the system does for a parent that
dies in any way.
"""

import asyncio
import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import IO, NoReturn, cast

from gptmagic.errors import ModelError
from gptmagic.runtime.processes import start_module, wait_for_parent

Report = Callable[[str], None]

# llama.cpp's threads wait for each other hundreds of times for each token. By default they spin for
# milliseconds, which starves the awaited thread when a core is busy. With these variables, which
# OpenMP reads as it is loaded, they spin for microseconds and then sleep.
_BRIEF_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "50"}


class Child:
    """The parent's end of `python -m gptmagic.models.local.MODULE ARGUMENTS`."""

    def __init__(self, module: str, *arguments: str) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the child)
        self._process = start_module(
            f"{__package__}.{module}", *arguments, log=self._log, variables=_BRIEF_SPINNING
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    async def result(self, report: Report) -> list[str]:
        """Pass on the child's status lines until it has done its job."""
        output = cast(IO[bytes], self._process.stdout)
        while line := await asyncio.to_thread(output.readline):
            match json.loads(line):
                case {"status": status}:
                    report(status)
                case {"error": error}:
                    raise ModelError(error)
                case {"result": result}:
                    return list(result)
        raise ModelError(await asyncio.to_thread(self._explain_early_end))

    async def stop(self) -> None:
        self._process.kill()
        await asyncio.to_thread(self._process.__exit__, None, None, None)
        self._log.close()

    def _explain_early_end(self) -> str:
        code = self._process.wait()
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_line or "it may have run out of memory, or the model file may be damaged"
        return f"The embedded model's process ended with code {code}: {cause}"


def work_for_parent(job: Callable[[Report], list[str]]) -> NoReturn:
    """In the child: do the job, send its outcome, and wait for standard input to close."""
    # Whatever a library prints, from Python or from C, must not mix with the messages.
    messages = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1, encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(**message: object) -> None:
        messages.write(json.dumps(message) + "\n")

    def work() -> None:
        try:
            send(result=job(lambda status: send(status=status)))
        except ModelError as error:
            send(error=str(error))
        except Exception as error:
            send(error=f"The embedded model failed: {type(error).__name__}: {error}")

    threading.Thread(target=work).start()
    wait_for_parent()
    os._exit(0)
