"""The file of `--save-state` and `--resume`."""

import threading
from pathlib import Path

from gptmagic.agentscript.journal import Journal
from gptmagic.errors import OptionError
from gptmagic.runtime.files import replacing
from gptmagic.sdk.flags import check_writable
from gptmagic.sdk.plan import Planning


def read_state(name: str) -> str:
    if not Path(name).is_file():
        raise OptionError(f"There is no file {name}. Save a run with --save-state first.")
    try:
        return Path(name).read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise OptionError(f"Cannot read {name}: {error.strerror}.") from None


class PlanFile:
    """It replaces only a saved run, and never one that has made calls by one that has not."""

    def __init__(self, name: str, task: Planning) -> None:
        check_writable(name)
        self._path = Path(name)
        self._task = task
        self._lock = threading.Lock()
        self._holds_calls = False
        if self._path.exists() and self._path.stat().st_size:
            try:
                self._holds_calls = bool(Journal.from_json(read_state(name)).calls)
            except OptionError:
                raise OptionError(f"{name} holds something else. Choose another file.") from None

    def save(self) -> None:
        journal = self._task.journal
        if not journal.code or (self._holds_calls and not journal.calls):
            return
        try:
            with self._lock, replacing(self._path) as partial:
                partial.write_text(self._task.plan.state, "utf-8")
        except OSError as error:
            raise OptionError(f"Cannot write {self._path}: {error.strerror}.") from None
