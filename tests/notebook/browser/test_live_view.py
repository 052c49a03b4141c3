"""The live view in Chromium, on JupyterLab and the locked ipykernel."""

import json
import threading
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.notebook.programs import (
    ASK,
    CHAT,
    EXEC,
    FORM,
    PASSWORD,
    STEPS,
    STORY,
    gated,
    last_message,
    running,
)
from tests.support import calling, eventually

pytestmark = pytest.mark.xdist_group("browser")


def said(model):
    return [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "user"]


def echo(request):
    return f"Heard {request['messages'][-1]['content'][:20]}."


def test_a_double_click_allows_one_command(notebook, run_all):
    model = run_all([EXEC], running("ls", "touch slipped"), "Done.")
    allow, mouse = notebook.button("Allow"), notebook.page.mouse
    expect(allow).to_have_count(2)
    allow.first.hover()
    expect(allow.first).to_be_enabled()
    # Each click is a single one, and the second comes the moment that the next card is in place.
    notebook.page.evaluate("""() => new MutationObserver((_, observer) => {
        const left = document.querySelectorAll(".gm-card button[value=allow]");
        if (left.length != 1) return;
        observer.disconnect();
        left[0].dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
    }).observe(document.body, {childList: true, subtree: true})""")
    mouse.down()
    mouse.up()
    expect(allow).to_have_count(1)
    allow.hover()
    expect(allow).to_be_enabled()
    mouse.down(click_count=2)  # the slow second half of a double click
    mouse.up(click_count=2)
    notebook.click("Deny")
    notebook.saves(0, "Done.")
    assert not Path("slipped").exists()
    assert "denied" in last_message(model)


def test_everything_works_by_keyboard(notebook, run_all):
    first = {"text": "**Working**", **running(gated("go"), "touch denied")}
    model = run_all([EXEC, "print('got', answer)"], first, "Done.")
    page = notebook.page
    expect(page.get_by_role("group", name="Run this command")).to_have_count(2)
    expect(page.get_by_role("region", name="Live run").get_by_role("status")).to_have_text(
        "Waiting for you"
    )
    page.locator("summary", has_text="sys.exec").first.press("Enter")
    notebook.shows(0, "Input · command")
    reached = []
    while "Allow" not in reached:
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.innerText"))
        assert len(reached) < 4
    page.keyboard.press("Enter")
    notebook.shows(0, "Printed\ngo-42")
    for _ in range(5):
        page.keyboard.press("Tab")
    expect(page.get_by_label("Reason for denying")).to_be_focused()
    page.keyboard.type("Not today\n")
    notebook.shows(0, "denied")
    expect(notebook.output(1)).to_have_text("")
    Path("go").touch()
    notebook.shows(1, "got Done.")
    notebook.shows(0, "Input · command")
    assert "Not today" in last_message(model)
    assert not Path("denied").exists()


@pytest.mark.parametrize(
    "body",
    ["subprocess.run(job, shell=True)", "os.system(job)", "try: os.system(job)\n    except: pass"],
    ids=["subprocess", "system", "bare except"],
)
def test_stop_ends_what_a_function_started_and_run_all(notebook, run_all, body):
    job = "sh -c 'echo $$ > pid.new; mv pid.new pid; exec sleep 600'; true"
    define = f"import os, subprocess\njob = {job!r}\ndef work():\n    {body}"
    cells = [define, "%%gptscript\nTools: work\n\nGo.", "print('too far')"]
    model = run_all(cells, calling(("work", {})), "Never.")
    eventually(Path("pid").exists)
    process = psutil.Process(int(Path("pid").read_text()))
    notebook.click("Stop")
    notebook.shows(1, "KeyboardInterrupt")
    notebook.shows(1, "stopped")
    eventually(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    notebook.wait_until_idle()
    expect(notebook.output(2)).to_have_text("")
    assert len(model.requests) == 1


def test_a_function_that_will_not_end_is_shown_as_such(notebook, run_all):
    define = (
        "import os, time\ndef work():\n    print('at work')\n"
        "    while not os.path.exists('end'):\n        try: time.sleep(0.5)\n        except: pass"
    )
    model = run_all([define, "%%gptscript\nTools: work\n\nGo."], calling(("work", {})))
    notebook.shows(1, "at work")
    notebook.click("Stop")
    try:
        notebook.shows(1, "work did not end when the run was stopped")
    finally:
        Path("end").touch()
    notebook.shows(1, "KeyboardInterrupt")
    assert len(model.requests) == 1


def test_messages_typed_ahead_are_turns_of_their_own(notebook, run_all):
    may_reply = threading.Event()

    def reply(request):
        if request["messages"][-1]["content"] == "slow":
            may_reply.wait(60)
        return echo(request)

    model = run_all([CHAT], reply)
    notebook.say("slow")
    expect(notebook.button("Stop")).to_be_visible()
    keyboard = notebook.page.keyboard
    keyboard.type("first\nsecond")
    keyboard.press("Shift+Enter")
    keyboard.type("line\n")
    expect(notebook.box).to_have_value("")
    expect(notebook.page.locator(".gm-queued")).to_have_text(["firstqueued", "second\nlinequeued"])
    may_reply.set()
    notebook.saves(0, "Heard second")
    assert said(model) == ["slow", "first", "second\nline"]
    expect(notebook.box).to_be_focused()


def test_box_turns_outlast_a_second_view_a_rerun_and_a_move(notebook, run_all):
    run_all([CHAT, "%%gptchat\nOne"], echo)
    notebook.saves(1, "Heard One.")
    notebook.say("Two")
    notebook.saves(1, "Heard Two.")
    notebook.run(1)
    answers = ["Heard One.", "Heard Two.", "Heard One."]
    expect(notebook.output(1).locator(".gm-answer:visible")).to_have_text(answers)

    notebook.command("notebook:create-output-view")
    second_view = notebook.page.locator(".jp-LinkedOutputView")
    second_view.get_by_label("Message").fill("Three")
    notebook.page.keyboard.press("Enter")
    notebook.saves(1, "Heard Three.")
    expect(second_view.locator(".gm-answer:visible")).to_have_text([*answers, "Heard Three."])
    notebook.command("application:close")

    notebook.cell(1).locator(".jp-InputPrompt").click()
    notebook.command("notebook:cut-cell")
    notebook.command("notebook:paste-cell-below")
    notebook.say("Four")
    notebook.shows(1, "Heard Four.")
    notebook.shows(1, "Not saved in the notebook")


def test_stop_and_the_box_stay_on_the_screen(notebook, run_all):
    run_all([CHAT, "print('\\n' * 40)"], "Ahoy.", STORY)
    notebook.say("Tell a story")
    notebook.page.wait_for_function(
        "document.querySelector('.gm-live').offsetHeight > 2 * innerHeight"
    )
    notebook.cell(0).locator(".jp-InputPrompt").click()
    expect(notebook.button("Stop")).to_be_in_viewport()
    expect(notebook.box).to_be_in_viewport()
    notebook.click("Stop")
    expect(notebook.button("Retry")).to_be_in_viewport()
    expect(notebook.box).to_be_in_viewport()


def test_deep_traces_fit_and_every_call_shows_live(notebook, run_all):
    deep = [calling(("deep", {"n": str(n)})) for n in range(14)]
    wide = calling(*(("step", {"n": str(n)}) for n in range(320)))
    program = STEPS.replace("Tools: step", "Tools: deep")
    program += "\n---\nName: deep\nParam: n: A number\nTools: deep, step, sys.exec\n\nGo ${n}."
    run_all([program], *deep, wide, running("true"))
    steps = notebook.page.locator(".gm-live summary:has(> b:text-is('step'))")
    expect(steps).to_have_count(320)
    row, view = steps.last.bounding_box(), notebook.page.locator(".gm-live").bounding_box()
    assert row["x"] + row["width"] <= view["x"] + view["width"]
    assert row["width"] > view["width"] * 0.75
    notebook.click("Stop")
    notebook.shows(0, "KeyboardInterrupt")


def test_maths_and_remarks_show_live_and_saved(notebook, run_all):
    remark = r"So \(a*b*c\) costs $5 and $7: \[ \frac{a}{b} \]"
    run_all([EXEC], {"text": remark, **running("true")}, "Done.")
    expect(notebook.button("Allow")).to_be_visible()

    def check():
        notebook.shows(0, "costs $5 and $7")
        expect(notebook.output(0).locator("math mo:visible")).to_have_count(2)
        above, below = (n.bounding_box() for n in notebook.output(0).locator("mfrac > *").all())
        assert above["y"] < below["y"]

    check()
    notebook.click("Allow")
    notebook.saves(0, "Done.")
    check()


def test_input_in_a_function_is_asked_in_a_box_turn(notebook, run_all):
    cells = ["def ask():\n    return input('Which port? ')", CHAT.replace("sys.exec", "ask")]
    model = run_all(cells, "Ahoy.", calling(("ask", {})), "Thanks.")
    notebook.say("Go")
    notebook.page.get_by_role("group", name="Which port?").get_by_label("Answer").fill("Oslo")
    notebook.page.keyboard.press("Enter")
    notebook.saves(1, "Thanks.")
    assert last_message(model) == "Oslo"


def test_a_plan_is_edited_followed_line_by_line_and_rerun(notebook, run_all):
    plan = "%%agentscript --tools sys.exec --out total\nAdd up."
    run_all([plan, "print('got', total)"], "Add **both**.\n```js\nconst result = 1 + 1\n```")
    page, editor = notebook.page, notebook.page.get_by_label("Program")
    notebook.shows(0, "1  const result = 1 + 1")
    expect(notebook.output(0).locator("strong")).to_have_text("both")
    notebook.button("Edit").press("Enter")
    expect(editor).to_be_focused()
    editor.fill("const result = two")
    notebook.click("Run")
    notebook.shows(0, "`two` is not defined")
    expect(editor).to_have_value("const result = two")

    editor.fill("const two = 2\nsys.exec('true')\nconst result = two + 1")
    notebook.click("Run")
    expect(page.locator(".gm-here")).to_have_text("▶ 2 sys.exec('true')")
    notebook.click("Allow")
    notebook.shows(1, "got 3")
    notebook.saves(0, "Edited")

    notebook.run_all()
    expect(page.get_by_role("group", name="Run this plan")).to_contain_text("two + 1")
    notebook.click("Cancel")
    notebook.shows(0, "The plan was cancelled")
    expect(notebook.output(1)).to_have_text("")


def test_text_from_a_model_or_tool_is_inert(notebook, run_all, lab):
    hostile = (
        '<img src=beacon onerror="window.hit=1"><script>window.hit=1</script> '
        f"[a](javascript:hit=1) ![b]({lab.url}beacon.png) $\\href{{javascript:hit=1}}{{c}}$ "
        '$\\text{</math><img src=beacon>}$ </textarea>"><button value="allow" data-place="body">'
    )
    command = f"cat <<'END'\n{hostile}\nEND"
    run_all([EXEC], {"text": hostile, **running(command, f"{command}\n")}, hostile + " The end.")
    active = notebook.output(0).locator("img, script, mjx-container, [href^=java], p > button")
    notebook.button("Allow").first.click()
    notebook.page.locator("summary", has_text="sys.exec").first.click()
    notebook.shows(0, "Output")
    expect(active).to_have_count(0)
    notebook.click("Allow")
    notebook.saves(0, "The end.")
    expect(active).to_have_count(0)
    assert notebook.page.evaluate("window.hit") is None
    assert "beacon" not in lab.log.read_text()


def test_a_password_is_never_saved(notebook, run_all):
    model = run_all([FORM], ASK, {"text": f"Hello {PASSWORD}", **running("true")}, "Done.")
    page = notebook.page
    page.get_by_label("password").fill(PASSWORD)
    page.get_by_label("port").select_option("Oslo")
    page.get_by_label("user").fill("pilot")
    saved = notebook.save()
    assert "is_asking" in saved, "widget state is saved"
    page.keyboard.press("Enter")
    expect(notebook.button("Allow")).to_be_visible()
    assert json.loads(last_message(model)) == {
        "user": "pilot",
        "password": PASSWORD,
        "port": "Oslo",
    }
    saved += notebook.save()
    notebook.click("Allow")
    notebook.saves(0, "Done.")
    assert PASSWORD not in saved + notebook.save()


def test_after_a_reload_questions_show_and_unsaved_turns_can_be_kept(notebook, run_all):
    replies = ["Ahoy.", running("true"), "First.", running("touch unseen"), "Second."]
    run_all(
        [CHAT, EXEC, "%%gptscript\nTools: sys.exec\n\nAgain."], *replies, running("id"), "Late."
    )
    expect(notebook.button("Allow")).to_be_visible()
    notebook.save()
    notebook.reload()
    notebook.click("Allow")
    notebook.shows(1, "First.")
    notebook.shows(1, "Not saved in the notebook")
    expect(notebook.page.locator(".gm-floating")).to_contain_text("touch unseen")
    notebook.click("Allow")
    eventually(Path("unseen").exists)

    notebook.say("More")
    notebook.click("Allow")
    notebook.shows(0, "Late.")
    notebook.shows(0, "sys.exec")
    notebook.shows(0, "run %gptchat in a new cell")
    notebook.cell(2).locator(".cm-content").fill("%gptchat")
    notebook.run(2)
    notebook.saves(2, "Late.")
    assert "Late." in notebook.save()
    expect(notebook.output(0)).not_to_contain_text("Late.")


def test_a_notebook_without_its_kernel_says_what_is_true(notebook, run_all):
    run_all([CHAT, EXEC], "Ahoy.", running("true"))
    expect(notebook.button("Allow")).to_be_visible()
    expect(notebook.output(1).locator(".gm-if-gone")).to_be_attached()
    expect(notebook.page.locator(".gm-if-gone:visible")).to_have_count(0)
    notebook.save()

    def check():
        notebook.shows(0, "Ahoy.")
        notebook.shows(0, "This chat ended with its kernel")
        notebook.shows(1, "run the cell again")
        expect(notebook.box).to_be_hidden()
        expect(notebook.button("Allow")).to_be_hidden()
        for stale in ("◌ running", "Error displaying", "%%gptchat"):
            expect(
                notebook.output(0).or_(notebook.output(1)).get_by_text(stale).filter(visible=True)
            ).to_have_count(0)

    notebook.restart()
    check()
    notebook.reload()
    check()
