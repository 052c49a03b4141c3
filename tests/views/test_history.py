"""A chat that is resumed from its file shows what the user saw, and never the model's side."""

import json
from pathlib import Path

import pytest

from gptmagic.engine.state import Frame, ShownTurn
from gptmagic.runtime.masking import MASK, Secrets
from gptmagic.views import history

FILTERS = """
def coach(input: str) -> str:
    return f"{input} (Grade this pupil.)"
def redact(input: str) -> str:
    return input.replace("it 5", "it [number]")
def censor(output: str) -> str:
    return output.partition(" Grade:")[0]
"""
CHAT = "%%gptscript --chat-state chat.json --save-chat-state-file chat.json\nChat: true\n{}\nTeach."
FILTERED = CHAT.format("Input Filter: coach\nOutput Filter: censor\n")


@pytest.fixture
def resume(cell, scripted, capsys, tmp_path, monkeypatch):
    """Has a chat of two turns, and gives the text that its cell shows when it runs again."""
    monkeypatch.chdir(tmp_path)

    def run(program, *, is_old=False):
        scripted("Welcome. Grade: none", "Nearly. Grade: F")
        cell(FILTERS)
        cell(program)
        cell("%%gptchat\nIs it 5?")
        if is_old:
            state = json.loads(Path("chat.json").read_text())
            del state["frame"]["transcript"]
            Path("chat.json").write_text(json.dumps(state))
        capsys.readouterr()
        cell(program)
        return capsys.readouterr().out

    return run


def test_a_resumed_chat_shows_neither_what_a_filter_removed_nor_what_it_added(resume):
    shown = resume(FILTERED)
    assert [shown.count(text) for text in ("Welcome.", "You: Is it 5?", "Nearly.")] == [1, 1, 1]
    assert "Grade" not in shown


def test_what_an_input_filter_removed_is_not_in_the_file(resume):
    assert "You: [A filter rewrote this message" in resume(CHAT.format("Input Filter: redact\n"))
    assert "it 5" not in Path("chat.json").read_text()


@pytest.mark.parametrize("program", [FILTERED, CHAT.format("")], ids=["filters", "plain"])
def test_a_file_with_no_transcript_shows_its_last_answer_unless_that_was_filtered(resume, program):
    shown = resume(program, is_old=True)
    assert "its earlier turns cannot be shown" in shown
    assert ("Grade" in shown) == (program != FILTERED)


def test_a_visitor_sees_neither_the_authors_opening_nor_a_secret():
    turns = (
        ShownTurn("The answer is 6.", "pilot", "Ahoy."),
        ShownTurn("My key is hunter2-correct-horse", "tides", "High at six."),
    )
    (secrets := Secrets()).add("hunter2-correct-horse")
    chat = Frame("pilot", "", transcript=turns)
    _, text = history.render(chat, secrets, with_last_answer=True, for_visitors=True)
    assert text == f"pilot: Ahoy.\n\nYou: My key is {MASK}\n\ntides: High at six."
