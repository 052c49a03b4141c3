"""What fuzzing has found stays fixed, and its targets accept their seeds."""

from pathlib import Path

import pytest

from fuzz.seeds import REFUSED, SEEDS
from fuzz.targets import TARGETS

FINDINGS = sorted((Path(__file__).parents[2] / "fuzz" / "findings").iterdir())


@pytest.mark.parametrize("finding", FINDINGS, ids=lambda path: path.name)
def test_a_finding(finding):
    TARGETS[finding.name.partition("-")[0]](finding.read_bytes())


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_of(name):
    """A target stops at a refusal, so a seed that is refused reaches none of its checks."""
    assert SEEDS[name]
    refused = [seed for seed in SEEDS[name] if not TARGETS[name](seed.encode())]
    assert refused == [seed for seed in SEEDS[name] if seed in REFUSED]
