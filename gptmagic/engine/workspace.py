"""The folder that the tools of a run, or of all turns of a chat, share."""

import secrets
import shutil
import tempfile
import weakref
from itertools import islice
from pathlib import Path
from stat import S_ISREG
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.options import Location

# What a finished run keeps in memory of its temporary workspace, for its forks.
_MOST_FILES, _MOST_BYTES = 1_000, 10_000_000


class Workspace:
    """The `given` folder, or a temporary one. Neither is made until a tool needs it."""

    def __init__(self, given: Location | None) -> None:
        self.is_temporary = not given
        self.has_chat = False
        if given:
            self.path = Path(given).expanduser().absolute()
        else:
            self.path = Path(tempfile.gettempdir(), f"gptmagic-{secrets.token_hex(8)}")
        self._runs = 0
        self._kept: dict[Path, tuple[int, bytes]] | None = {}  # each file's mode and content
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
        kept, self._kept = self._kept, {}
        for path, (mode, content) in (kept or {}).items():
            self.create()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(mode)
        return kept is not None

    def leave(self) -> None:
        """A run has ended. If a chat has paused here, any of its turns may still be continued."""
        self._runs -= 1
        if not (self._runs or self.has_chat):
            self._kept = _files_in(self.path) if self._removal else {}
            self.remove()

    def remove(self) -> None:
        if removal := self._removal:  # Python drops an interrupt that falls in a finalizer
            removal.detach()
            self._removal = None
        if self.is_temporary:
            shutil.rmtree(self.path, ignore_errors=True)


def _files_in(folder: Path) -> dict[Path, tuple[int, bytes]] | None:
    try:
        found = {path: path.lstat() for path in islice(folder.rglob("*"), _MOST_FILES + 1)}
        if len(found) > _MOST_FILES or sum(s.st_size for s in found.values()) > _MOST_BYTES:
            return None
        return {p: (s.st_mode, p.read_bytes()) for p, s in found.items() if S_ISREG(s.st_mode)}
    except OSError:
        return None
