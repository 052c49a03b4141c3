"""Real JupyterLab, in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.notebook import programs
from tests.notebook.lab import Notebook, serve
from tests.notebook.programs import ASK, CHAT, EXEC, FORM, PASSWORD, gated, last_message, running
from tests.support import require

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    require(path, "Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(viewport={"width": 1200, "height": 1600})


@pytest.fixture
def run_all(lab, context, scripted, tmp_path_factory):
    """`run_all(cells, replies)` opens a notebook and runs it. It gives that, and its model."""
    page, opened = context.new_page(), []

    def start(cells, replies):
        model = scripted(*replies)
        env = {**model.env, "GPTMAGIC_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
        opened.append(Notebook(lab, page, env, cells))
        opened[0].run_all()
        return opened[0], model

    yield start
    for notebook in opened:
        notebook.shut_down()
    page.close()


def test_streaming_allow_deny_and_stop_under_run_all(run_all, lab):
    first = {"text": "**Working**", **running(gated("go"), "touch denied")}
    endless = {"text": "Once upon a time " * 500, "pace": 0.05}
    cells = [EXEC, "print('got', answer)", "%%gptscript\nTell a story.", "print('too far')"]
    notebook, model = run_all(cells, [first, "Done.", endless])
    page = notebook.page
    expect(notebook.button("Allow")).to_have_count(2)
    expect(notebook.output(0).locator("strong")).to_have_text("Working")

    notebook.button("sys.exec").first.press("Enter")
    notebook.shows(0, "Input · command")
    reached = []
    for _ in range(5):
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.innerText"))
    assert reached == ["sys.exec", "Allow", "Always allow", "Deny", ""]
    notebook.button("Allow").first.press("Enter")
    notebook.shows(0, "Printed\ngo-42")
    page.get_by_placeholder("Reason for denying").press_sequentially("Not today")
    notebook.button("Deny").click()
    notebook.shows(0, "denied")
    expect(notebook.output(1)).to_have_text("")
    (lab.folder / "go").touch()
    notebook.shows(1, "got Done.")
    notebook.shows(0, "Input · command")
    assert "Not today" in model.requests[1]["messages"][-1]["content"]
    assert not (lab.folder / "denied").exists()

    notebook.shows(2, "Once upon a time Once")
    notebook.button("Stop").click()
    notebook.shows(2, "KeyboardInterrupt")
    notebook.wait_until_idle()
    notebook.shows(2, "Once upon a time Once")
    expect(notebook.output(3)).to_have_text("")


def test_a_password_and_a_chat_are_saved_and_reopened(run_all):
    replies = [ASK, f"Hello {PASSWORD}", "Ahoy.", running("echo hi"), "Second.", "Third."]
    notebook, model = run_all([FORM, CHAT, "print('went on')"], replies)
    page = notebook.page
    page.get_by_label("password").press_sequentially(PASSWORD)
    page.get_by_label("user").click()
    expect(page.get_by_label("password")).to_have_attribute("placeholder", "••••••")
    expect(page.get_by_label("password")).to_have_value("")
    assert PASSWORD not in notebook.save()
    page.get_by_label("port").select_option("Oslo")
    page.get_by_label("user").press_sequentially("pilot")
    page.keyboard.press("Enter")
    notebook.shows(2, "went on")
    values = json.loads(model.requests[1]["messages"][-1]["content"])
    assert values == {"user": "pilot", "password": PASSWORD, "port": "Oslo"}

    notebook.say("Run something")
    notebook.button("Allow").click()
    notebook.shows(1, "Second.")
    notebook.say("And again")
    expect(notebook.output(1).locator(".jp-RenderedHTML")).to_contain_text("Third.")
    assert last_message(model) == "And again"
    assert PASSWORD not in notebook.save()

    notebook.shut_down()
    page.reload()
    notebook.wait_until_idle()
    for text in ("Ahoy.", "Run something", "sys.exec", "Second.", "Third."):
        notebook.shows(1, text)
    expect(page.get_by_placeholder("Message")).to_be_attached()
    expect(page.get_by_placeholder("Message")).to_be_hidden()
    notebook.output(0).locator("summary").first.click()
    notebook.shows(0, "Tool offered · prompt")


def test_a_plan_is_read_edited_and_followed_line_by_line(run_all, lab):
    plan = "%%agentscript --tools sys.exec --out total\nAdd up."
    reply = "Add **both**.\n```js\nconst result = 1 + 1\n```"
    notebook, _ = run_all([plan, "print('got', total)", plan, "print('too far')"], [reply])
    page, editor = notebook.page, notebook.page.get_by_label("Program")
    notebook.shows(0, "1  const result = 1 + 1")
    expect(notebook.output(0).locator("strong")).to_have_text("both")
    notebook.button("Edit").press("Enter")
    expect(editor).to_be_focused()
    editor.fill("const result = two")
    notebook.button("Run").click()
    notebook.shows(0, "`two` is not defined")
    expect(editor).to_have_value("const result = two")

    editor.fill("const two = 2\nsys.exec('true')\nconst result = two + 1")
    notebook.button("Run").click()
    expect(page.locator(".gm-here")).to_have_text("▶ 2 sys.exec('true')")
    notebook.button("Allow").click()
    notebook.shows(1, "got 3")
    notebook.shows(0, "3  const result = two + 1")

    notebook.button("Cancel").click()
    notebook.shows(2, "The plan was cancelled")
    expect(notebook.output(3)).to_have_text("")


def test_a_page_that_is_reloaded_while_waiting_gets_the_answer(run_all):
    notebook, _ = run_all([EXEC], [running("true"), "All done."])
    expect(notebook.button("Allow")).to_be_visible()
    notebook.save()
    notebook.page.reload()
    notebook.button("Allow").click()
    notebook.shows(0, "All done.")


def test_large_and_hostile_runs_arrive_whole_and_inert(run_all, lab):
    hostile = (
        '<img src=x onerror="window.hit=1"><script>window.hit=1</script> [a](javascript:hit=1) '
        f"![b]({lab.url}beacon.png) $\\href{{javascript:hit=1}}{{c}}$ The end."
    )
    replies = [programs.long_reply(), programs.MANY_CALLS, {"text": hostile, "pace": 0.08}]
    notebook, _ = run_all(["%%gptscript\nTalk.", programs.STEPS, "print('through')"], replies)
    notebook.shows(2, "through")
    assert notebook.output(0).locator(".gm-answer").inner_text().split() == [
        f"w{n}" for n in range(1, 20_001)
    ]
    expect(notebook.output(1).locator("summary", has_text="step")).to_have_count(200)
    expect(notebook.output(1).locator("img, script, mjx-container, [href^=java]")).to_have_count(0)
    assert notebook.page.evaluate("window.hit") is None
    assert "rate exceeded" not in lab.log.read_text()
    assert "beacon" not in lab.log.read_text()
