"""Files and folders under `Context`."""

from pathlib import Path

import pytest

from gptmagic import GPTScriptError

PROGRAM = "Context: a.txt, b.md, tone\nCite.\n---\nName: tone\n#!sys.echo\nBe kind."


@pytest.mark.parametrize(
    ("name_files", "context"),
    [
        (False, "One.\nTwo."),
        (True, '<file name="a.txt">\nOne.\n</file>\n<file name="b.md">\nTwo.\n</file>'),
    ],
)
def test_files_are_named_on_request(client, scripted, name_files, context):
    Path("a.txt").write_text("One.")
    Path("b.md").write_text("Two.")
    model = scripted("Done.")
    client.evaluate(PROGRAM, name_files=name_files).text()
    assert model.requests[0]["messages"][0]["content"].endswith(f"\n{context}\nBe kind.\nCite.")


def test_a_folder_is_called_a_folder(client):
    Path("notes").mkdir()
    with pytest.raises(GPTScriptError, match=r"'notes' is a folder.*List its files"):
        client.evaluate("Context: notes\nCite.").text()
