"""The homework's grader gives full marks to the reference solution, and none to the blank."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat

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


def forms(code):
    """The attributes that `code` uses, its keywords, and whether it gives an `Agent` functions."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            yield f".{node.attr}"
        elif isinstance(node, ast.Call):
            name = ast.unparse(node.func).rpartition(".")[2]
            yield from (f"{name}({keyword.arg}=)" for keyword in node.keywords)
            if name == "Agent" and len(node.args) > 1:
                yield "Agent(text, function)"


def test_the_lessons_show_every_form_that_the_solution_uses():
    lessons = (nbformat.read(path, 4) for path in HOMEWORK.parent.glob("[0-9][0-9]-*.ipynb"))
    cells = [c.source for lesson in lessons for c in lesson.cells if c.cell_type == "code"]
    shown = {form for code in cells if not re.search("(?m)^%", code) for form in forms(code)}
    assert set(forms((HERE / "solution.py").read_text("utf-8"))) - shown == set()
