"""Keeps two runs from saving to one file, where each would erase what the other wrote."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gptmagic.errors import OptionError


def lock_beside(path: Path, name: str) -> Callable[[], None]:
    """Claim the file, and give the function that ends the claim. So does the end of the process.

    The lock is on another file, since each rewrite replaces this one.
    """
    import filelock  # it is slow to import

    target = path.resolve()
    beside = target.with_name(f".{target.name}.lock")
    lock = filelock.FileLock(beside, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise OptionError(
            f"Another run is saving to {name}. Wait for it to end, or name another file."
        ) from None
    except (OSError, NotImplementedError):  # a device, or a folder that takes no files or locks
        return lambda: None

    def release() -> None:
        with suppress(OSError):
            beside.unlink()
        lock.release()

    return release
