"""Helpers that tests of every layer share."""

import os
import time

import pytest


def require(available, reason):
    """Skip a test that lacks something on a developer's machine, but never in CI."""
    if available:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def eventually(condition, seconds=20):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.02)
    return value
