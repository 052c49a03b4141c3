"""A pytest plugin for Windows: where Git's shell is missing, tests of `#!/bin/sh` tools skip."""

import pytest

from gptmagic.errors import ToolError
from gptmagic.runtime import windows


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    find, lacked = windows.git_shell, []

    def git_shell(name, env):
        try:
            return find(name, env)
        except ToolError:
            lacked.append(name)
            raise

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "git_shell", git_shell)
        try:
            return (yield)
        except (Exception, pytest.fail.Exception):
            if lacked:
                pytest.skip("it needs the shell of Git for Windows")
            raise
