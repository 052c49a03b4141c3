import signal

import pytest


@pytest.fixture(autouse=True)
def _usual_handler():
    """A shell starts its background jobs with interrupts ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
