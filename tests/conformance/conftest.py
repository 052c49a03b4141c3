"""The command line and a notebook's shell, both inside the test's own process."""

import io
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@pytest.fixture
def command(capsys, monkeypatch):
    from gptmagic.cli import main

    def run(arguments):
        monkeypatch.setattr(sys, "stdin", io.StringIO())
        status = main(arguments)
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    InteractiveShell.clear_instance()
    shell = InteractiveShell.instance(
        config=Config({"HistoryManager": {"enabled": False}}),
        ipython_dir=str(tmp_path_factory.mktemp("ipython")),
    )
    shell.run_line_magic("load_ext", "gptmagic")
    yield shell
    shell.cleanup()
    InteractiveShell.clear_instance()
