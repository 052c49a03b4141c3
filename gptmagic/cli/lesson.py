"""Runs a notebook file unattended, and saves its outputs and the list of its requests."""

import asyncio
import json
import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import nbformat
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.models.cache import short_digest
from gptmagic.models.serialization import from_json, to_json
from gptmagic.runtime.files import replacing
from gptmagic.wording import one_line

_CACHE_OPTION = re.compile(r"cache[_-]dir|--recording|recording\s*=", re.IGNORECASE)
_nbformat: Any = nbformat  # its functions have no annotations


@dataclass(frozen=True)
class _Metadata:
    """What a recorded notebook holds: the digests of its code and of its requests."""

    version: Literal[1]
    code: str
    requests: list[str]


class Lesson:
    """A notebook. `requests` has the digests of its run's requests, by cache folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path.resolve()
        self.folder = path.absolute().parent.resolve()
        self.requests: dict[Path, set[str]] = {}
        try:
            self._original = path.read_bytes()
            stored = json.loads(self._original)
            self._notebook = _nbformat.v4.to_notebook_json(stored)
            self._cells = [cell for cell in self._notebook.cells if cell.cell_type == "code"]
            self.code = "\n".join(cell.source for cell in self._cells)
        except OSError as error:
            raise OptionError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, TypeError, AttributeError):
            raise OptionError(f"{path} is not a notebook. Name an .ipynb file.") from None

    @property
    def recorded_requests(self) -> set[str] | None:
        """The notebook's requests when it was last recorded, unless its code has changed since."""
        try:
            saved = from_json(_Metadata, self._notebook.metadata.get("gptmagic"))
        except ValueError:
            return None
        return set(saved.requests) if saved.code == self._code_digest else None

    def run(self, env: Mapping[str, str]) -> None:
        client = NotebookClient(
            self._notebook,
            kernel_name=NATIVE_KERNEL_NAME,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
            on_notebook_start=_cancel_on_interrupt,
        )
        client.km = client.create_kernel_manager()
        # With no installed kernel in sight, this one is the Python that gptmagic is running on.
        client.km.kernel_spec_manager.kernel_dirs = []
        for cell in self._cells:
            cell.outputs, cell.execution_count = [], None
        try:
            # What the cells write to standard error reaches their outputs all the same.
            client.execute(cwd=str(self.folder), env=dict(env), stderr=subprocess.DEVNULL)
        except CellExecutionError as error:
            reason = f"{error.ename}: {error.evalue}"
            raise self._failure(client.code_cells_executed, reason) from None
        except DeadKernelError:
            raise self._failure(client.code_cells_executed, "The kernel was stopped.") from None
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        except RuntimeError as error:
            raise GPTScriptError(f"Cannot start a kernel for {self.path}: {error}") from None

    def check(self) -> None:
        if not self.file.is_file() or self.file.read_bytes() != self._original:
            raise GPTScriptError(f"{self.path} was edited while it ran. Record it again.")
        if not os.access(self.file, os.W_OK):
            raise GPTScriptError(f"{self.path} is read-only.")

    def save(self) -> None:
        """Write the outputs, and no time or version that would differ on another machine."""
        metadata = self._notebook.metadata
        metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
        metadata.pop("widgets", None)
        for cell in self._cells:
            cell.metadata.pop("execution", None)
        requests = sorted(set().union(*self.requests.values()))
        metadata.gptmagic = to_json(_Metadata(1, self._code_digest, requests))
        with replacing(self.file) as partial:
            partial.write_bytes(f"{_nbformat.v4.writes(self._notebook)}\n".encode(errors="replace"))

    @property
    def _code_digest(self) -> str:
        return short_digest(self.code)

    def _failure(self, number: int, reason: str) -> GPTScriptError:
        source = [cell.source for cell in self._cells if cell.source.strip()][number - 1]
        return GPTScriptError(f"{self.path}, code cell {number} ({one_line(source, 50)}): {reason}")


def _cancel_on_interrupt(**_: object) -> None:
    """Replace nbclient's handlers, which shut the kernel down twice and fail the second time."""
    if task := asyncio.current_task():
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # on Windows, where nbclient has none either
                task.get_loop().add_signal_handler(number, task.cancel)


def names_cache(code: str, working_folder: Path, cache: Path) -> bool:
    """Whether `code` sets a cache folder, and spells out the path of `cache`."""
    relative = Path(os.path.relpath(cache, working_folder)).as_posix()
    path = rf"(?:\./)?{re.escape(relative)}|{re.escape(cache.as_posix())}"
    return bool(
        _CACHE_OPTION.search(code) and re.search(rf"(?<![\w./-])({path})/?(?![\w./-])", code)
    )
