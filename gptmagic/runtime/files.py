"""Writes that cannot leave half a file, or destroy saved work."""

import itertools
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gptmagic.errors import OptionError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to fill, which takes the place of `path` in one step if the block succeeds."""
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        yield partial
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def keep_copy(path: Path) -> Path:
    """A copy of the file beside it, as `NAME.1.json` or the next number that is free."""
    saved = path.read_bytes()
    copies = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
    copy = next(c for c in copies if not c.exists() or c.read_bytes() == saved)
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
