"""The main flows in Chromium, on the front ends and kernels that `test_live_view.py` leaves out."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.notebook.lab import KERNEL_6, Notebook
from tests.notebook.programs import CHAT, EXEC, STORY, last_message, running
from tests.support import require

pytestmark = pytest.mark.xdist_group("browser")
_WITH_WIDGETS = [("lab", "ipykernel6", ""), ("notebook", "python3", "")]
_WITHOUT = [("notebook", "ipykernel6", "anywidget"), ("lab", "python3", "@jupyter-widgets")]
CALLBACKS = r"""
import gptmagic, ipywidgets
agent, out = gptmagic.Agent("Tools: sys.exec\n\nHelp.", disable_cache=True), ipywidgets.Output()
ask, chat = ipywidgets.Button(description="Ask"), ipywidgets.Button(description="Chat")
shown = out.capture(clear_output=True)
ask.on_click(shown(lambda _: agent("Go")))
chat.on_click(shown(lambda _: get_ipython().run_cell_magic("gptscript", "", "Chat: true\n\nHi.")))
display(ask, chat, out)
with out:
    agent("Start")
"""


@pytest.fixture(scope="module")
def notebook(request, lab, context):
    app, kernel, missing = request.param
    require(kernel == "python3" or KERNEL_6.exists(), "ipykernel 6 is missing: run `make test`.")
    page = context.new_page()
    if missing:
        page.route(re.compile(f"/extensions/{missing}/"), lambda route: route.abort())
    notebook = Notebook(lab, page, app, kernel)
    major = 6 if kernel == "ipykernel6" else 7
    assert notebook.execute(f"import ipykernel as k; assert k.version_info[0] == {major}") == "ok"
    yield notebook
    notebook.close()


@pytest.mark.parametrize("notebook", _WITH_WIDGETS, indirect=True, ids=" ".join)
def test_allow_chat_and_stop(notebook, run_all):
    replies = [running("touch made"), "Done.", "Ahoy.", STORY, running("true"), "Second."]
    model = run_all([EXEC, CHAT, "%%gptscript\nTell a story.", "print('too far')"], *replies)
    notebook.click("Allow")
    notebook.shows(2, "Once upon a time")
    assert Path("made").exists()
    notebook.click("Stop")
    notebook.shows(2, "KeyboardInterrupt")
    notebook.say("Go on")
    notebook.click("Allow")
    notebook.saves(1, "Second.")
    assert model.requests[4]["messages"][-1]["content"] == "Go on"
    expect(notebook.output(3)).to_have_text("")


@pytest.mark.parametrize("notebook", _WITH_WIDGETS, indirect=True, ids=" ".join)
def test_an_agent_or_a_chat_in_a_widgets_callback_is_shown_once_and_can_ask(notebook, run_all):
    replies = ["At first.", running("touch made"), "Made.", STORY, "Ahoy.", "Second."]
    run_all([CALLBACKS], *replies)
    output = notebook.output(0)

    def shows_once(text):
        expect(output.locator(".gm-answer", has_text=text)).to_have_count(1)
        expect(output.locator(".gm-bar")).to_have_count(0)
        expect(output).not_to_contain_text("did not finish", use_inner_text=True)

    shows_once("At first.")
    output.get_by_role("button", name="Ask").click()
    notebook.click("Allow")
    shows_once("Made.")
    assert Path("made").exists()
    output.get_by_role("button", name="Ask").click()
    notebook.shows(0, "Once upon a time")
    notebook.click("Stop")
    notebook.shows(0, "AbortError")
    output.get_by_role("button", name="Chat").click()
    shows_once("Ahoy.")
    notebook.say("Go on")
    shows_once("Second.")
    shows_once("Ahoy.")


@pytest.mark.parametrize("notebook", _WITHOUT, indirect=True, ids=" ".join)
def test_a_page_without_the_widget_asks_through_input(notebook, run_all):
    replies = [running("touch made"), "Done.", "Ahoy.", "Second."]
    model = run_all([EXEC, CHAT, "%%gptchat\nGo on"], *replies)
    notebook.shows(0, "Allow? [y]es")
    notebook.shows(0, "touch made")
    notebook.page.locator(".jp-Stdin-input").fill("y")
    notebook.page.keyboard.press("Enter")
    notebook.shows(0, "Done.")
    notebook.shows(2, "Second.")
    notebook.shows(2, "%%gptchat continues this chat")
    assert Path("made").exists()
    assert last_message(model) == "Go on"
