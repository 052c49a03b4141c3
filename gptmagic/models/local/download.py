"""The child process that fetches a model from the Hugging Face hub.

All work happens in a scratch folder, and the finished file is renamed into place. So a file at
the model's path is always whole, however this process ends.
"""

import errno
import glob
import math
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import filelock
import huggingface_hub as hub
from huggingface_hub import constants as hub_settings
from huggingface_hub import errors as hub_errors
from tqdm import tqdm  # type: ignore[import-untyped]

from gptmagic.errors import ModelError
from gptmagic.models.local import conversion
from gptmagic.models.local.child import Report, work_for_parent
from gptmagic.models.local.weights import SOURCES, Weights

_HOST = urlsplit(hub_settings.ENDPOINT).hostname
# The hub's client is httpx in its version 1, and httpx2 in version 2.
_HTTP_ERROR = hub_errors.HTTPError  # type: ignore[attr-defined]


def fetch(weights: Weights, scratch: Path, report: Report) -> list[str]:
    """Put the model at its path, unless another process does so first."""
    try:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        with _lock(weights.path, report):
            if not weights.is_present:
                _remove_abandoned_work(weights.path)
                build = _download_gguf if weights.file else _download_and_convert
                _publish(build(weights, scratch, report), weights.path)
    except (OSError, _HTTP_ERROR, hub_errors.EntryNotFoundError) as error:
        raise ModelError(_explain(error, weights)) from error
    return []


def _lock(path: Path, report: Report) -> AbstractContextManager[object]:
    lock = filelock.FileLock(f"{path}.lock")
    try:
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        report(f"Waiting for another process that is downloading {path.name}")
        return lock.acquire()


def _remove_abandoned_work(path: Path) -> None:
    for folder in path.parent.glob(f"{glob.escape(path.name)}.*.partial"):
        shutil.rmtree(folder, ignore_errors=True)


def _download_gguf(weights: Weights, scratch: Path, report: Report) -> Path:
    _download(weights, [weights.file], "main", "licence on its hub page", scratch, report)
    return scratch / weights.file


def _download_and_convert(weights: Weights, scratch: Path, report: Report) -> Path:
    (source,) = (each for each in SOURCES.values() if each.repository == weights.repository)
    _download(weights, source.files, source.revision, source.licence, scratch, report)
    converted = scratch / weights.path.name
    for share in conversion.convert(scratch, converted):
        report(f"Converting {weights.repository} for llama.cpp: {share:.0%}")
    return converted


def _download(
    weights: Weights,
    files: Sequence[str],
    revision: str,
    licence: str,
    scratch: Path,
    report: Report,
) -> None:
    repository = weights.repository
    sizes = [_size(hub.hf_hub_url(repository, file, revision=revision)) for file in files]
    headline = (
        f"Downloading {repository} ({sum(sizes) / 1e6:.0f} MB, {licence}) "
        f"from {_HOST} to {weights.path.parent}"
    )

    def report_bytes(earlier: int, received: int) -> None:
        report(f"{headline}: {min((earlier + received) / (sum(sizes) or math.inf), 1):.0%}")

    report_bytes(0, 0)
    for number, file in enumerate(files):
        bar = _progress_bar(partial(report_bytes, sum(sizes[:number])))
        hub.hf_hub_download(repository, file, revision=revision, local_dir=scratch, tqdm_class=bar)


def _size(url: str) -> int:
    return hub.get_hf_file_metadata(url, timeout=hub_settings.HF_HUB_ETAG_TIMEOUT).size or 0


def _progress_bar(report_bytes: Callable[[int], None]) -> type[tqdm]:
    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: object) -> None:
            super().__init__(**options | {"mininterval": 0.25, "miniters": 1, "disable": False})

        def display(self, *_: object, **__: object) -> None:
            report_bytes(self.n)

    return Bar


def _publish(finished: Path, path: Path) -> None:
    with finished.open("rb+") as file:
        if file.read(4) != b"GGUF":
            raise ModelError(f"What {_HOST} sent as {path.name} is not a GGUF file.")
        os.fsync(file.fileno())
    finished.replace(path)


def _explain(error: Exception, weights: Weights) -> str:
    match error:
        case hub_errors.GatedRepoError():
            advice = "Accept the model's terms on the hub, and set HF_TOKEN."
        case hub_errors.RepositoryNotFoundError() | hub_errors.RemoteEntryNotFoundError():
            advice = "The hub has no such file. Check the name; a private model needs HF_TOKEN."
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            advice = "The disk is full. Free some space, or set GPTMAGIC_MODEL_DIR."
        case OSError(filename=str() | Path(), strerror=reason):
            advice = f"{reason}. Set GPTMAGIC_MODEL_DIR to a folder that you can write to."
        case _:
            cause = type(error.__cause__ or error).__name__
            advice = f"The transfer failed ({cause}). Check the network, and try again."
    source = f"{weights.repository}/{weights.file}".rstrip("/")
    return f"Cannot download {source} from {_HOST} to {weights.path.parent}. {advice}"


if __name__ == "__main__":
    # One plain stream in small pieces needs little memory, and shows progress on a slow line.
    hub_settings.HF_HUB_DISABLE_XET = True
    hub_settings.DOWNLOAD_CHUNK_SIZE = 256 * 1024
    path, repository, file, scratch = sys.argv[1:]
    work_for_parent(partial(fetch, Weights(Path(path), repository, file), Path(scratch)))
