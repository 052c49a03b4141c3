"""Keeps equal rows separate samples when a batch is one part of a job on many processes."""

import secrets
import sys
import zlib

_SAMPLES_IN_A_PART = 2**32


def first_sample(*, is_random: bool) -> int:
    """The number that this part's samples start from.

    A task of Dask has a place in its collection, which is the same in a rerun, so the cache still
    serves. Another worker knows no place. It asks afresh if its answers are meant to be random.
    """
    worker = sys.modules.get("distributed.worker")
    match getattr(getattr(worker, "thread_state", None), "key", None):
        case (_, int(partition)):
            return partition * _SAMPLES_IN_A_PART
        case None:
            return secrets.randbelow(2**20) * _SAMPLES_IN_A_PART if is_random else 0
        case key:
            return zlib.crc32(repr(key).encode()) % 2**20 * _SAMPLES_IN_A_PART
