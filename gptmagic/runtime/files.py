"""Writes that cannot leave half a file, or destroy saved work."""

import errno
import itertools
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gptmagic.errors import OptionError

_DESCRIPTORS = ("/dev/std", "/dev/fd/", "/proc/")
# How much work a file holds. The first number that differs decides which of two is longer.
Length = tuple[int, ...]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to fill, which takes the place of `path` in one step if the block succeeds.

    The file keeps its links, mode and owner. A device, a pipe, or a file beside which no other can
    be made is given as it is.
    """
    if not _can_be_replaced(path):
        yield path
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        if existed := target.exists():
            target.open("ab").close()  # renaming would get past a file that is read-only
            partial.touch(stat.S_IRUSR | stat.S_IWUSR)
        yield partial
        if existed:
            _take_over(target, partial)
        else:
            partial.replace(target)
    except OSError as error:
        if str(error.filename) == str(partial):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def _can_be_replaced(path: Path) -> bool:
    if not path.exists():
        return True
    is_file = path.is_file() and not str(path).startswith(_DESCRIPTORS)
    return is_file and os.access(path.resolve().parent, os.W_OK)


def _take_over(target: Path, partial: Path) -> None:
    with partial.open("ab") as file:
        os.fsync(file.fileno())  # or a power cut could leave neither the old text nor the new
    with suppress(OSError):
        if (old := target.stat()).st_nlink == 1:
            if sys.platform != "win32":
                os.chown(partial, old.st_uid, old.st_gid)
            shutil.copymode(target, partial)
            partial.replace(target)
            return
    # It has hard links or another owner, is mounted by itself, or on Windows is open elsewhere.
    shutil.copyfile(partial, target)


def never_block(file: BinaryIO) -> None:
    """Have a device give what it has, and not wait for more."""
    if stat.S_ISCHR(os.fstat(file.fileno()).st_mode):
        if sys.platform == "win32":
            raise OSError(errno.EINVAL, "It is a device, not a file", file.name)
        os.set_blocking(file.fileno(), False)


class FileGuard:
    """Keeps the saved work in the file `name` from being lost to shorter work.

    `measure` gives the length of a saved text. It raises `OptionError` for a text of another kind,
    in which case the file is refused. Call `protect` before each write, and `finish` at the end.
    `notice` says where the `copy` of the file `name` is.
    """

    def __init__(
        self,
        name: str,
        measure: Callable[[str], Length],
        notice: str = "{name} held a longer state, which is now in {copy}.",
    ) -> None:
        self._name = name
        self._notice = notice
        self._path = Path(name).absolute()
        self._copy: Path | None = None
        with self._explaining():
            saved = self._path.read_bytes() if self._path.is_file() else b""
        text = saved.decode("utf-8-sig", errors="replace")
        try:
            self._held = measure(text) if text.strip() else ()
        except OptionError as error:
            raise OptionError(
                f"{name} holds something else, which saving would overwrite. Choose another file."
            ) from error

    def protect(self, length: Length) -> None:
        """Copy the file beside itself, if the work that is about to replace it is shorter."""
        if self._copy is None and length < self._held and self._path.exists():
            copy = next(path for path in self._numbered() if not path.exists())
            with self._explaining(), replacing(copy) as partial:
                shutil.copy(self._path, partial)
            self._copy = copy

    def finish(self, length: Length) -> str | None:
        """Remove the copy if the work has caught up. Otherwise give a notice of where it is."""
        copy = self._copy
        if copy is None:
            return None
        kept = self._first_equal_to(copy) if length < self._held else None
        if kept != copy:
            copy.unlink(missing_ok=True)
        if kept is None:
            return None
        return self._notice.format(name=self._name, copy=Path(self._name).with_name(kept.name))

    def _first_equal_to(self, copy: Path) -> Path:
        """Running the same cells again must not pile up equal copies."""
        for earlier in itertools.takewhile(lambda path: path != copy, self._numbered()):
            with suppress(OSError):
                if earlier.is_file() and earlier.read_bytes() == copy.read_bytes():
                    return earlier
        return copy

    def _numbered(self) -> Iterator[Path]:
        """`NAME.1.json`, `NAME.2.json` and so on."""
        return (self._path.with_stem(f"{self._path.stem}.{n}") for n in itertools.count(1))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OptionError(f"Cannot keep what {self._name} holds: {error.strerror}.") from None
