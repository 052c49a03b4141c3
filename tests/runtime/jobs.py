"""A long job that starts a child, for the tests that must see both end."""

import os
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import eventually

IS_WINDOWS = sys.platform == "win32"
posix_only = pytest.mark.skipif(IS_WINDOWS, reason="Windows has nothing like it")
windows_only = pytest.mark.skipif(not IS_WINDOWS, reason="it is about Windows")

# The child leaves the job's session, and outlives the process that started it.
JOB = """
import os, subprocess, sys, time
start = [sys.executable, "-S", "-c"]
apart = "start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL"
sleeper = [*start, "import time; time.sleep(300)"]
middle = f"import subprocess; print(subprocess.Popen({sleeper!a}, {apart}).pid)"
orphan = int(subprocess.check_output([*start, middle]))
with open("partial", "w") as file:
    print(os.getpid(), orphan, file=file)
os.replace("partial", "pids")
print("under way", flush=True)
time.sleep(300)
"""


def write_job(folder=Path()):
    """Save the job, and give the line that runs it."""
    (folder / "job.py").write_text(JOB)
    (folder / "pids").unlink(missing_ok=True)
    line = f'"{sys.executable}" -S job.py'
    return f"call {line}" if IS_WINDOWS else line


def job_processes(folder=Path()):
    """Wait until the job has started, and give its processes."""
    eventually((folder / "pids").exists, seconds=60)
    return [psutil.Process(int(pid)) for pid in (folder / "pids").read_text().split()]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_all_end(processes):
    assert os.getpid() not in {process.pid for process in processes}
    eventually(lambda: not any(map(is_alive, processes)))
