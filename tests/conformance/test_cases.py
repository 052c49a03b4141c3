"""gptmagic does with each case what the reference engine did, by each way in."""

import os
from unittest.mock import patch

import pytest

from tests.conformance.case import all_cases, read_expected
from tests.conformance.judge import complaints, observed
from tests.conformance.trial import staged
from tests.conformance.ways import through_cells, through_command_line

CASES = all_cases()


@pytest.fixture(params=CASES, ids=str)
def trial(request, tmp_path, monkeypatch):
    with (
        staged(request.param, tmp_path) as trial,
        patch.dict(os.environ, trial.env, clear=True),
    ):
        monkeypatch.chdir(trial.folder)
        yield trial


def assert_conforms(trial):
    found = list(complaints(trial))
    assert not found, "\n".join(found)
    assert observed(trial) == read_expected(trial.case.topic)[trial.case.name]


def test_command_line(trial, command):
    through_command_line(trial, command)
    assert_conforms(trial)


def test_cells(trial, shell):
    through_cells(trial, shell)
    assert_conforms(trial)


@pytest.mark.parametrize("topic", sorted({case.topic for case in CASES}))
def test_cases_and_recordings_pair_up(topic):
    names = [case.name for case in CASES if case.topic == topic]
    assert sorted(names) == sorted(read_expected(topic))
