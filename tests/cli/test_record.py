"""`gptmagic record`, through real kernels."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from tests.support import calling, eventually

STRAY = f"{'0' * 20}-{'0' * 8}.json"
RIVER, LAKE = "%%gptscript\nName a river.", "%%gptscript\nName a lake."


def notebook(name, *cells, cache="tape"):
    setup = "%load_ext gptmagic" + (f"\n%config GPTMagic.cache_dir = {cache!r}" if cache else "")
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    nbformat.write(new_notebook(cells=list(map(new_code_cell, [setup, *cells]))), path)
    return path


def stray(folder):
    path = Path(folder, STRAY)
    path.parent.mkdir(exist_ok=True)
    path.write_text("{}")
    return path


def replies(folder="tape"):
    entries = (json.loads(path.read_text()) for path in Path(folder).glob("*-*.json"))
    return sorted(entry["reply"]["text"] for entry in entries if entry)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_it_asks_afresh_saves_outputs_and_prunes_only_entries(command, scripted, tmp_path):
    lesson = notebook("week 1/a.ipynb", RIVER, LAKE)
    scripted("The Nile.", "Lake Como.")
    assert command(["record", str(lesson)])[0] == 0
    assert replies("week 1/tape") == ["Lake Como.", "The Nile."]

    notes = Path("week 1/tape/notes.json")
    notes.write_text("mine")
    notebook(lesson, RIVER)
    scripted("The Rhine.", models=["another"])
    status, out, _ = command(["record", str(lesson)])
    assert (status, replies("week 1/tape"), notes.read_text()) == (0, ["The Rhine."], "mine")
    assert "1 request recorded from another, 2 unused files removed" in out
    saved = nbformat.read(lesson, 4)
    nbformat.validate(saved)
    assert "The Rhine." in saved.cells[1].outputs[0].data["text/plain"]
    assert [cell.metadata for cell in saved.cells] == [{}, {}]
    assert "version" not in saved.metadata.language_info
    assert str(tmp_path) not in lesson.read_text()

    recorded = files()
    stray("week 1/tape")
    model = scripted()
    assert command(["record", "--replay", str(lesson)])[0] == 0
    assert (files(), model.requests) == (recorded, [])


def test_a_saved_traceback_names_no_file_of_the_kernel(command, scripted):
    lesson = notebook("a.ipynb", "def tide(): 1 / 0", "%%gptscript\nTools: tide\n\nWhen?")
    scripted(calling(("tide", {})), "No idea.")
    assert command(["record", str(lesson)])[0] == 0
    saved = nbformat.read(lesson, 4).cells[2].outputs[0].data["text/html"]
    assert "ipykernel_" not in saved
    assert "&lt;cell&gt;" in saved


def test_a_failure_changes_no_notebook_and_no_recording(command, scripted):
    notebook("a.ipynb", RIVER)
    notebook("b.ipynb", "", "1 / 0", cache=None)
    stray("tape")
    before = files()
    scripted("The Nile.")
    status, _, errors = command(["record", "a.ipynb", "b.ipynb"])
    assert (status, files()) == (1, before)
    assert "b.ipynb, code cell 2 (1 / 0): ZeroDivisionError" in errors


def test_an_interrupt_changes_nothing_and_ends_the_kernel():
    waiting = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(100)"
    before = notebook("a.ipynb", waiting).read_bytes()
    arguments = [sys.executable, "-m", "gptmagic", "record", "a.ipynb"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        kernel = int(eventually(lambda: Path("pid").exists() and Path("pid").read_text(), 60))
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode != 0
    assert "Traceback" not in errors
    assert Path("a.ipynb").read_bytes() == before
    with pytest.raises(ProcessLookupError):
        os.kill(kernel, 0)


def test_an_edit_during_the_run_is_kept(command):
    lesson = notebook("a.ipynb", "import pathlib\npathlib.Path('a.ipynb').write_text('edited')")
    status, _, errors = command(["record", "a.ipynb"])
    assert (status, lesson.read_text()) == (1, "edited")
    assert "was edited while it ran" in errors


def test_only_yes_grants_an_approval(command, scripted):
    notebook("a.ipynb", "%%gptscript\nTools: sys.write\n\nSave a note.")
    write = calling(("write", {"filename": "note.txt", "content": "Hello"}))
    scripted(write, write, "Saved.")
    status, _, errors = command(["record", "a.ipynb"])
    assert (status, Path("note.txt").exists()) == (1, False)
    assert "--yes" in errors
    assert command(["record", "--yes", "a.ipynb"])[0] == 0
    assert Path("note.txt").read_text() == "Hello"


def test_the_general_cache_is_never_pruned(command, scripted, monkeypatch):
    scripted("The Nile.", "Lake Como.")
    monkeypatch.setenv("GPTMAGIC_CACHE_DIR", "tape")
    notebook("a.ipynb", RIVER, "%%gptscript --disable-cache\nName a lake.")
    kept = stray("tape")
    status, out, _ = command(["record", "a.ipynb"])
    assert (status, kept.exists(), replies()) == (0, True, ["The Nile."])
    assert "--replay will fail at 1 request" in out


def test_a_shared_folder_keeps_what_another_notebook_needs(command, scripted):
    notebook("one/a.ipynb", RIVER, "%%gptscript\nName a sea.", cache="../tape")
    notebook("two/b.ipynb", RIVER, LAKE, cache="../tape")
    scripted("The Nile.", "The Baltic.", "Lake Como.")
    assert command(["record", "one/a.ipynb", "two/b.ipynb"])[0] == 0

    notebook("one/a.ipynb", RIVER, cache="../tape")
    assert command(["record", "--replay", "one/a.ipynb"])[0] == 0
    assert replies("tape") == ["Lake Como.", "The Nile."]

    before = files()
    scripted("The Rhine.")
    status, _, errors = command(["record", "one/a.ipynb"])
    assert (status, files()) == (1, before)
    assert "gptmagic record one/a.ipynb two/b.ipynb" in errors


def test_a_notebook_edited_since_its_recording_may_need_any_entry(command, scripted):
    notebook("a.ipynb", RIVER)
    edited = notebook("b.ipynb", RIVER)
    scripted("The Nile.")
    assert command(["record", "a.ipynb", "b.ipynb"])[0] == 0
    edited.write_text(edited.read_text().replace("Name a river.", "Name a lake."))
    kept = stray("tape")
    status, out, _ = command(["record", "--replay", "a.ipynb"])
    assert (status, kept.exists()) == (0, True)
    assert "Kept what b.ipynb may need" in out


@pytest.mark.parametrize("text", ["", "Name a river.", "[]", "{}", '{"cells": [{}]}', "\udcff"])
def test_what_is_not_a_notebook_is_refused(command, text):
    Path("a.ipynb").write_text(text, errors="surrogateescape")
    assert command(["record", "a.ipynb"]) == (
        1,
        "",
        "gptmagic: a.ipynb is not a notebook. Name an .ipynb file.\n",
    )


def test_mistakes_in_the_command_are_named(command, monkeypatch):
    assert "Cannot read missing.ipynb" in command(["record", "missing.ipynb"])[2]
    assert "flags of record after it" in command(["--replay", "record", "a.ipynb"])[2]
    monkeypatch.setitem(sys.modules, "nbclient", None)
    assert "needs the lab extra" in command(["record", "a.ipynb"])[2]
