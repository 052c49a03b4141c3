"""The folder that the tools of a run, or of all turns of a chat, share."""

import secrets
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from gptmagic.errors import OptionError
from gptmagic.options import Location


class Workspace:
    """The `given` folder, or a temporary one. Neither is made until a tool needs it."""

    def __init__(self, given: Location | None) -> None:
        self.is_temporary = not given
        self.has_chat = False
        if given:
            self.path = Path(given).expanduser().absolute()
        else:
            self.path = Path(tempfile.gettempdir(), f"gptmagic-{secrets.token_hex(8)}")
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

    def discard(self) -> None:
        """A run has ended. If a chat has paused here, any of its turns may still be continued."""
        if not self.has_chat:
            self.remove()

    def remove(self) -> None:
        if removal := self._removal:  # Python drops an interrupt that falls in a finalizer
            removal.detach()
            self._removal = None
        if self.is_temporary:
            shutil.rmtree(self.path, ignore_errors=True)
