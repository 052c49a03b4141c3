"""A kernel that is interrupted again and again, or that runs for long."""

import pytest

from tests.faults import endurance

both_ways = pytest.mark.parametrize("attended", [False, True], ids=["headless", "widgets"])


@both_ways
def test_interrupts_leave_nothing_behind(scripted, start_kernel, attended):
    model = scripted(endurance.worker())
    assert endurance.interrupt_runs(start_kernel(), model, 40, attended=attended) > 10


@both_ways
def test_memory_stays_flat(scripted, start_kernel, attended):
    scripted(endurance.quick)
    megabytes, objects = endurance.memory_growth(start_kernel(), 60, attended=attended)
    assert megabytes < 5
    assert objects < 60 * 20
