"""The homework's grader gives full marks to the reference solution, and none to the blank."""

import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
HOMEWORK = HERE.parents[1] / "notebooks" / "homework"


def grade(desk):
    shutil.copy(HOMEWORK / "grade.py", "grade.py")
    shutil.copy(desk, "desk.py")
    command = [sys.executable, "-m", "pytest", "--quiet", "--tb=line", "grade.py"]
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_the_solution_gets_every_point():
    report = grade(HERE / "solution.py")
    assert report.splitlines()[-1].startswith("10 passed in"), report


def test_the_blank_gets_none():
    report = grade(HOMEWORK / "desk.py")
    assert report.splitlines()[-1].startswith("10 failed in"), report
