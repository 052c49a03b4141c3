"""Every test here ends with a check that its runs have left nothing behind."""

import tempfile

import pytest

from tests.faults.leftovers import leftovers
from tests.support import eventually


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(autouse=True)
def _nothing_is_left(temporary_folder):
    before = leftovers(temporary_folder)
    yield
    try:
        eventually(lambda: leftovers(temporary_folder) <= before, seconds=10)
    except AssertionError:
        pytest.fail(f"Left behind: {leftovers(temporary_folder) - before}")
