"""What this computer has, and what it can run."""

import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_OLDEST_MACOS = 13


def processor_count() -> int:
    """The processors that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def core_count(root: Path = Path("/")) -> int:
    """The physical cores that this process may keep busy, within a container's quota."""
    if sys.platform == "linux":
        cores = {_core_of(processor, root) for processor in os.sched_getaffinity(0)}
        return max(min([len(cores), *_quotas(root)]), 1)
    return psutil.cpu_count(logical=False) or processor_count()


def _core_of(processor: int, root: Path) -> str:
    """A name that the hyperthreads of one core share. psutil counts only the whole machine's."""
    topology = root / f"sys/devices/system/cpu/cpu{processor}/topology"
    try:
        return (topology / "thread_siblings_list").read_text("ascii")
    except OSError:
        return str(processor)


def _quotas(root: Path) -> Iterator[int]:
    """The whole processors that each control group around this process allows."""
    for group in _control_groups(root):
        # A group with no quota lacks the files, or has "max" (version 2) or -1 (version 1).
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                text = " ".join((group / file).read_text("ascii") for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota // period


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of this process's groups and their ancestors. A container may see only one."""
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, name = membership.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            group = PurePosixPath(name.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def platform_without_embedded_model() -> str | None:
    """This platform's name, if xllamacpp has no wheel for it. The `local` extra knows the same."""
    system, macos = platform.system(), platform.mac_ver()[0]
    if system == "Windows" and platform.machine() == "ARM64":
        return "Windows on ARM"
    if system == "Darwin" and macos and int(macos.partition(".")[0]) < _OLDEST_MACOS:
        return f"macOS before {_OLDEST_MACOS}"
    return None
