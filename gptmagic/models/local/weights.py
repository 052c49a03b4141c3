"""Which file a local model's name stands for, and where that file comes from."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import platformdirs

from gptmagic.errors import ModelError

DEFAULT_NAME = "local"
DEFAULT_LABEL = "granite-4.0-350m"
DEFAULT_REPOSITORY = f"ibm-granite/{DEFAULT_LABEL}"
DEFAULT_REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
DEFAULT_LICENCE = "Apache-2.0 licence"
# The version goes up whenever the revision or the conversion changes.
DEFAULT_FILE = f"{DEFAULT_LABEL}-Q8_0.v1.gguf"

_PREFIX = "local:"
# No part starts with a dot, so that a name cannot lead out of the model folder.
_HUB_FILE = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?P<file>(/\w[\w.+-]*)+)", re.ASCII)


@dataclass(frozen=True)
class Weights:
    """A GGUF file. One with a repository is downloaded from the hub when it is missing."""

    path: Path
    repository: str = ""
    file: str = ""

    @property
    def is_present(self) -> bool:
        return os.path.isfile(self.path)  # noqa: PTH113 (Path raises for an unreadable folder)


def is_local(name: str) -> bool:
    """Whether `name` is `local`, `local:PATH.gguf` or `local:OWNER/REPO/FILE.gguf`."""
    return name == DEFAULT_NAME or name.startswith(_PREFIX)


def label(name: str) -> str:
    """The name that a local model's replies carry, without any folder."""
    if name == DEFAULT_NAME:
        return DEFAULT_LABEL
    # This flavour of path splits at both kinds of slash.
    return PureWindowsPath(name.removeprefix(_PREFIX)).stem


def locate(name: str) -> Weights:
    """Find a model's file. A file on disk wins over a hub file that is spelled the same."""
    if name == DEFAULT_NAME:
        return Weights(_model_folder() / DEFAULT_FILE, DEFAULT_REPOSITORY)
    location = name.removeprefix(_PREFIX).strip()
    if not location.lower().endswith(".gguf"):
        raise ModelError(
            f"{name!r} does not name a GGUF file. "
            "Write local, local:PATH.gguf or local:OWNER/REPO/FILE.gguf."
        )
    on_disk = Weights(_absolute(location))
    if on_disk.is_present:
        return on_disk
    if hub := _HUB_FILE.fullmatch(location):
        return Weights(_model_folder() / location, hub["repository"], hub["file"].lstrip("/"))
    raise ModelError(f"There is no model file at {on_disk.path}.")


def _model_folder() -> Path:
    if chosen := os.environ.get("GPTMAGIC_MODEL_DIR"):
        return _absolute(chosen)
    return platformdirs.user_cache_path("gptmagic", appauthor=False) / "models"


def _absolute(path: str) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path raises for an unknown ~user)
