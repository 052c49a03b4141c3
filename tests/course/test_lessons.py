"""The committed lessons and their recordings. `pytest --nbval notebooks` runs them."""

import json
import re
from pathlib import Path

import nbformat
import pytest

from gptmagic.cli.lesson import Lesson
from gptmagic.models.cache import entries_by_request
from gptmagic.models.local import label

ROOT = Path(__file__).parents[2]
COURSE = ROOT / "notebooks"
TUTORIAL = COURSE / "tutorial.ipynb"
LESSONS = [TUTORIAL, *sorted(COURSE.glob("[0-9][0-9]-*.ipynb"))]
MACHINE_PATH = re.compile(r"(?<![\w.])/(home|root|Users|tmp|var|usr|opt|work)/|\b[A-Z]:\\\\")
every_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)


@every_lesson
def test_the_recording_is_current_and_from_the_embedded_model(lesson):
    entries = entries_by_request(COURSE / "recordings" / lesson.stem)
    assert entries
    assert set(entries) == Lesson(lesson).recorded_requests, "Run gptmagic record."
    for (file,) in entries.values():
        stored = json.loads(file.read_bytes())
        assert stored["reply"]["model"] == label("local")


@every_lesson
def test_nothing_names_a_machine(lesson):
    for file in [lesson, *(COURSE / "recordings" / lesson.stem).iterdir()]:
        text = re.sub(r'"image/png": ".*"', "", file.read_text("utf-8"))
        assert not MACHINE_PATH.search(text), file
        assert not re.search(r"127\.0\.0\.1:\d", text), file


@every_lesson
def test_nbval_compares_every_cell(lesson):
    for cell in nbformat.read(lesson, 4).cells:
        if cell.cell_type == "code":
            assert cell.execution_count
            assert not cell.metadata
            assert "NBVAL" not in cell.source


@every_lesson
def test_new_replies_stay_out_of_the_recording(lesson):
    code = Lesson(lesson).code
    assert f'%config GPTMagic.recording = "recordings/{lesson.stem}"' in code
    assert not re.search(r"cache.dir", code)


def test_the_index_lists_every_lesson_and_links_lead_somewhere():
    index = (COURSE / "README.md").read_text("utf-8")
    assert re.findall(r"\]\((\S+\.ipynb)\)", index) == [lesson.name for lesson in LESSONS]
    cells = [cell for lesson in LESSONS for cell in nbformat.read(lesson, 4).cells]
    prose = index + "".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert [
        t for t in re.findall(r"\]\((?!https:)([^)#]+)", prose) if not (COURSE / t).exists()
    ] == []


def test_binder_opens_the_tutorial():
    workspace = (ROOT / "binder" / "workspace.json").read_text("utf-8")
    assert set(re.findall(r"notebooks/([\w.-]+)", workspace)) == {TUTORIAL.name}
