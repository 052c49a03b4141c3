"""Keeps equal rows apart as samples when Dask has put them in different partitions or calls."""

import hashlib
import inspect
import secrets
import sys
from collections import Counter
from collections.abc import Hashable
from types import FrameType

from gptmagic.tools.functions.output import CallOutput

# Only the distributed scheduler has a public way to ask for the running task, and none tells one
# run of a task from the next. In each scheduler, this function runs the task with the local `key`.
_TASK_RUNNERS = {("dask.local", "execute_task"), ("distributed.worker", "_run_task")}
_COUNTS = "gptmagic calls"
_BITS = 32  # for the equal rows of one batch, and again for the equal calls of one task


def first_sample(call: Hashable, *, is_random: bool) -> int:
    """The number that a call's samples start from.

    In a task of Dask's it tells the partition, and how often the task has made an equal `call`.
    Both are the same in a rerun, so the cache still serves. Another worker knows no place. It asks
    afresh if its answers are meant to be random.
    """
    if CallOutput.origin():  # a sub-call has its caller's sample
        return 0
    if "dask" not in sys.modules or (frame := _task_frame()) is None:
        return secrets.randbits(_BITS) << _BITS if is_random else 0
    counts = frame.f_locals.setdefault(_COUNTS, Counter())  # there they end with the task
    earlier: int = counts[call]
    counts[call] += 1
    return ((_partition(frame.f_locals.get("key")) << _BITS) + earlier) << _BITS


def _task_frame() -> FrameType | None:
    frame = inspect.currentframe()
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) not in _TASK_RUNNERS:
        frame = frame.f_back
    return frame


def _partition(key: object) -> int:
    """A collection's key is a name and a position. The name may differ each time the job runs."""
    match key:
        case (str(), int(number)):
            return number
        case (str(), *position) if position:
            key = position
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8])
