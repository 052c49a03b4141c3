"""What this computer has, and what it can run."""

import os
import platform
import sys

_OLDEST_MACOS = 13


def processor_count() -> int:
    """The processors that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def platform_without_embedded_model() -> str | None:
    """This platform's name, if xllamacpp has no wheel for it. The `local` extra knows the same."""
    system, macos = platform.system(), platform.mac_ver()[0]
    if system == "Windows" and platform.machine() == "ARM64":
        return "Windows on ARM"
    if system == "Darwin" and macos and int(macos.partition(".")[0]) < _OLDEST_MACOS:
        return f"macOS before {_OLDEST_MACOS}"
    return None
