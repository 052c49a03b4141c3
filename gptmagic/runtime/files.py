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


def keep_copy(path: Path, *, may_exist: bool = True) -> Path:
    """A copy of the file beside it, as `NAME.1.json` or the next number that is free.

    An equal copy that is there already serves, if it `may_exist`.
    """
    saved = path.read_bytes()
    copies = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
    copy = next(c for c in copies if not c.exists() or (may_exist and c.read_bytes() == saved))
    with replacing(copy) as partial:
        shutil.copy(path, partial)
    return copy


def guard_saved(name: str, length: float, measure: Callable[[str], int]) -> str | None:
    """Get ready to replace the file `name` by a state of this `length`.

    `measure` gives the length of a saved state, and raises `OptionError` for any other text, in
    which case the file is refused. A longer state is copied beside it, and the result is a notice
    that says where. With a `length` of infinity, the file is only checked.
    """
    path = Path(name)
    try:
        saved = path.read_bytes() if path.is_file() else b""
        if not saved.strip() or measure(saved.decode("utf-8-sig", errors="replace")) <= length:
            return None
        copy = keep_copy(path)
    except OptionError as error:
        raise OptionError(f"{name} holds something else. Choose another file.") from error
    except OSError as error:
        raise OptionError(f"Cannot keep what {name} holds: {error.strerror}.") from None
    return f"{name} held a longer state, which is now in {copy}."
