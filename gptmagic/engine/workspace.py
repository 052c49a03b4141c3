"""The folder that the tools of a run, or of all turns of a chat, share."""

import secrets
import shutil
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from stat import S_ISREG
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.options import Location
from gptmagic.runtime.forking import reset_in_forked_child

# What a finished run keeps in memory of its temporary workspace, for its forks.
_MOST_FILES, _MOST_BYTES = 1_000, 10_000_000
FILES_LOST = (
    "The earlier run's workspace was too large to keep, so the files of reused steps are gone. "
    "Use --workspace FOLDER."
)


@dataclass(frozen=True)
class Snapshot:
    """The mode and content of each file that a run left, or of none if they were too large."""

    files: dict[Path, tuple[int, bytes]] = field(default_factory=dict)
    is_whole: bool = True


class Workspace:
    """The `given` folder, or a temporary one. Neither is made until a tool needs it."""

    def __init__(self, given: Location | None) -> None:
        self.is_temporary = not given
        self.has_chat = False
        if given:
            self.path = Path(given).expanduser().absolute()
        else:
            self.path = _temporary_path()
            reset_in_forked_child(self, Workspace._leave_to_parent)
        self._parents_path: Path | None = None
        self._runs = 0
        self._kept = Snapshot()
        self._removal: weakref.finalize[Any, Workspace] | None = None

    def create(self) -> Path:
        try:
            self.path.mkdir(0o700 if self.is_temporary else 0o777, parents=True, exist_ok=True)
        except OSError as error:
            raise OptionError(f"Cannot make the workspace {self.path}: {error.strerror}.") from None
        if self.is_temporary and not self._removal:
            # The folder of a chat goes when its last `Run` does.
            self._removal = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        return self.path

    def enter(self) -> bool:
        """A run begins. A fork gets back what its parent left here; False if that was too much."""
        self._runs += 1
        kept, self._kept = self._kept, Snapshot()
        original, self._parents_path = self._parents_path, None
        if original and original.is_dir():
            shutil.copytree(original, self.create(), symlinks=True, dirs_exist_ok=True)
        for name, (mode, content) in kept.files.items():
            path = self.create() / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(mode)
        return kept.is_whole

    def leave(self) -> Snapshot | None:
        """A run has ended. The last to leave gets what is left here, and the folder goes.

        If a chat has paused here it stays, since any of its turns may still be continued.
        """
        self._runs -= 1
        if self._runs or self.has_chat:
            return None
        self._kept = _snapshot(self.path) if self._removal else Snapshot()
        self.remove()
        return self._kept

    def rewind(self, snapshot: Snapshot | None) -> None:
        """Have the next run find what an earlier one left, whatever its forks have done since."""
        if snapshot and not (self._runs or self.has_chat):
            self._kept = snapshot

    def remove(self) -> None:
        if removal := self._removal:  # Python drops an interrupt that falls in a finalizer
            removal.detach()
            self._removal = None
        if self.is_temporary:
            shutil.rmtree(self.path, ignore_errors=True)

    def _leave_to_parent(self) -> None:
        """In a forked child. A chat that goes on there gets a copy."""
        if removal := self._removal:
            removal.detach()
            self._parents_path = self.path if self.has_chat else None
        self.path, self._removal, self._runs = _temporary_path(), None, 0


def _temporary_path() -> Path:
    return Path(tempfile.gettempdir(), f"gptmagic-{secrets.token_hex(8)}")


def _snapshot(folder: Path) -> Snapshot:
    with suppress(OSError):
        found = {path: path.lstat() for path in islice(folder.rglob("*"), _MOST_FILES + 1)}
        if len(found) <= _MOST_FILES and sum(s.st_size for s in found.values()) <= _MOST_BYTES:
            modes = {path: s.st_mode for path, s in found.items() if S_ISREG(s.st_mode)}
            return Snapshot({p.relative_to(folder): (m, p.read_bytes()) for p, m in modes.items()})
    return Snapshot(is_whole=False)
