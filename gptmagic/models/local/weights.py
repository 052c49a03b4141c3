"""Which file a local model's name stands for, and where that file comes from."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import platformdirs

from gptmagic.errors import ModelError

DEFAULT_NAME = "local"

_PREFIX = "local:"
# No part starts with a dot, so that a name cannot lead out of the model folder.
_HUB_FILE = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?P<file>(/\w[\w.+-]*)+)", re.ASCII)


@dataclass(frozen=True)
class Source:
    """A model that is downloaded as its publisher's `files`, and converted."""

    repository: str
    revision: str
    files: tuple[str, ...]
    licence: str = "Apache-2.0 licence"
    version: int = 1  # goes up whenever the revision or the conversion changes

    @property
    def label(self) -> str:
        return self.repository.partition("/")[2]


SOURCES = {
    DEFAULT_NAME: Source(
        "ibm-granite/granite-4.0-350m",
        "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
        ("config.json", "chat_template.jinja", "tokenizer.json", "model.safetensors"),
    ),
    "local:smollm3": Source(
        "HuggingFaceTB/SmolLM3-3B",
        "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
        ("config.json", "tokenizer.json", *(f"model-0000{n}-of-00002.safetensors" for n in (1, 2))),
    ),
}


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
    """Whether `name` is one of `SOURCES`, `local:PATH.gguf` or `local:OWNER/REPO/FILE.gguf`."""
    return name == DEFAULT_NAME or name.startswith(_PREFIX)


def label(name: str) -> str:
    """The name that a local model's replies carry, without any folder."""
    if source := SOURCES.get(name):
        return source.label
    # This flavour of path splits at both kinds of slash.
    return PureWindowsPath(name.removeprefix(_PREFIX)).stem


def locate(name: str) -> Weights:
    """Find a model's file. A file on disk wins over a hub file that is spelled the same."""
    if source := SOURCES.get(name):
        file = f"{source.label}-Q8_0.v{source.version}.gguf"
        return Weights(_model_folder() / file, source.repository)
    location = name.removeprefix(_PREFIX).strip()
    if not location.lower().endswith(".gguf"):
        raise ModelError(
            f"{name!r} does not name a GGUF file. "
            f"Write {', '.join(SOURCES)}, local:PATH.gguf or local:OWNER/REPO/FILE.gguf."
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
