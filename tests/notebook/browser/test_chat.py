"""That a chat in Chromium loses nothing that was said or typed."""

import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.notebook.programs import CHAT, last_message
from tests.support import calling, eventually

pytestmark = pytest.mark.xdist_group("browser")

FINISH = calling(("chatFinish", {"return": "Farewell."}))
BUSY = "import os, time\nprint('busy')\nwhile not os.path.exists('go'): time.sleep(0.05)"


def test_the_applications_shortcuts_work_in_the_box(notebook, run_all):
    run_all([CHAT], "Ahoy there.")
    notebook.box.press_sequentially("A draft")
    notebook.box.press("Control+s")
    eventually(lambda: "Ahoy there." in notebook.path.read_text())
    notebook.box.press("Control+a")
    notebook.page.keyboard.type("New")
    expect(notebook.box).to_have_value("New")


def test_a_chat_that_is_resumed_from_its_file_shows_its_turns(notebook, run_all):
    cell = CHAT.replace("--run run", "--chat-state chat.json --save-chat-state-file chat.json")
    model = run_all([cell], "Ahoy.", "To **Oslo**.", "At noon.")
    for message, answer in {"Where <b>to?": "To Oslo.", "When?": "At noon."}.items():
        notebook.say(message)
        notebook.saves(0, answer)
    said = notebook.output(0).locator(".gm-message:visible, .gm-answer:visible")
    turns = ["Ahoy.", "You: Where <b>to?", "To Oslo.", "You: When?", "At noon."]
    expect(said).to_have_text(turns)
    notebook.run(0)
    expect(notebook.output(0).locator(".gm-trace")).to_have_count(0)
    expect(notebook.box).to_be_visible()
    expect(said).to_have_text(turns)
    assert "Oslo" in notebook.save()
    assert len(model.requests) == 3


def test_a_draft_moves_with_the_box(notebook, run_all):
    model = run_all([CHAT, "pass"], "Ahoy.", "Heard.")
    notebook.box.fill("Half a\nthought")
    notebook.cell(1).locator(".cm-content").fill("%gptchat")
    notebook.run(1)
    expect(notebook.output(1).get_by_label("Message")).to_have_value("Half a\nthought")
    notebook.box.press("Enter")
    notebook.saves(1, "Heard.")
    assert last_message(model) == "Half a\nthought"
    notebook.run(1)
    notebook.wait_until_idle()
    expect(notebook.box).to_have_value("")


def test_what_was_typed_ahead_stays_when_the_chat_ends(notebook, run_all):
    may_finish = threading.Event()

    def reply(request):
        is_last = request["messages"][-1]["content"] == "Bye"
        return may_finish.wait(60) and FINISH if is_last else "Ahoy."

    run_all([CHAT], reply)
    notebook.say("Bye")
    expect(notebook.button("Stop")).to_be_visible()
    notebook.say("One more thing")
    notebook.box.fill("And half a")
    may_finish.set()
    notebook.saves(0, "The chat has finished")
    notebook.shows(0, "Not sent: One more thing")
    notebook.shows(0, "Not sent: And half a")


def test_a_queued_message_stays_when_another_cell_ends_the_chat(notebook, run_all):
    run_all([CHAT, BUSY, "%%gptchat\nBye"], "Ahoy.", FINISH)
    notebook.shows(1, "busy")
    notebook.say("One more thing")
    Path("go").touch()
    notebook.saves(2, "The chat has finished")
    expect(notebook.page.get_by_text("Not sent: One more thing")).to_be_visible()
