"""The folder that the tools of a run, or of all turns of a chat, share."""

import secrets
import shutil
import tempfile
import weakref
from pathlib import Path

from gptmagic.errors import OptionError
from gptmagic.options import Location


class Workspace:
    """The `given` folder, or a temporary one. Neither is made until a tool needs it."""

    def __init__(self, given: Location | None) -> None:
        self.is_temporary = not given
        if given:
            self.path = Path(given).expanduser().absolute()
        else:
            self.path = Path(tempfile.gettempdir(), f"gptmagic-{secrets.token_hex(8)}")
            # A chat may never finish, so its folder goes when its last `Run` does.
            weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def create(self) -> Path:
        try:
            self.path.mkdir(0o700 if self.is_temporary else 0o777, parents=True, exist_ok=True)
        except OSError as error:
            raise OptionError(f"Cannot make the workspace {self.path}: {error.strerror}.") from None
        return self.path

    def discard(self) -> None:
        if self.is_temporary:
            shutil.rmtree(self.path, ignore_errors=True)
