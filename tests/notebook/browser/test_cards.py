"""That a question in Chromium is seen, and that no key answers it by accident."""

import json

import pytest
from playwright.sync_api import expect

from tests.notebook.programs import ASK, EXEC, FORM, PASSWORD, last_message, running
from tests.support import calling

pytestmark = pytest.mark.xdist_group("browser")


def test_a_marker_leads_to_a_question_that_is_off_the_screen(notebook, run_all):
    run_all([EXEC, *["pass\n" * 20] * 8], running("true"), "Done.")
    allow = notebook.button("Allow")
    marker = notebook.page.get_by_role("button", name="A question is waiting")
    expect(allow).to_be_attached()
    notebook.cell(8).scroll_into_view_if_needed()
    expect(marker).to_be_in_viewport()
    expect(allow).not_to_be_in_viewport()
    marker.click()
    expect(allow).to_be_in_viewport()
    expect(notebook.page.get_by_role("group", name="Run this command")).to_be_focused()
    expect(marker).to_have_count(0)
    notebook.click("Allow")
    notebook.saves(0, "Done.")


def test_tab_indents_in_an_editor_and_escape_leaves_it(notebook, run_all):
    cell = "%%gptscript\nTools: sys.python\n\nGo."
    model = run_all([cell], calling(("python", {"code": "if True:"})), "Done.")
    keyboard, editor = notebook.page.keyboard, notebook.page.get_by_label("Code", exact=True)
    notebook.button("Edit").press("Enter")
    expect(editor).to_be_focused()
    keyboard.press("Control+End")
    keyboard.type("\n")
    keyboard.press("Tab")
    keyboard.type("print(6 * 7)")
    expect(editor).to_have_value(code := "if True:\n    print(6 * 7)")
    keyboard.press("Control+a")
    keyboard.press("Tab")
    expect(editor).to_have_value("    if True:\n        print(6 * 7)")
    keyboard.press("Shift+Tab")
    expect(editor).to_have_value(code)
    for key in ("Tab", "Control+z"):
        keyboard.press(key)
    expect(editor).to_have_value(code)

    keyboard.press("Escape")
    expect(editor).not_to_be_focused()
    keyboard.press("Space")
    keyboard.press("Tab")
    expect(notebook.button("Allow")).to_be_focused()
    for key in ("Shift+Tab", "Escape", "Shift+Tab"):
        keyboard.press(key)
    expect(notebook.page.locator(".gm-live summary").last).to_be_focused()
    notebook.click("Allow")
    notebook.saves(0, "Done.")
    assert last_message(model).strip() == "42"


def test_enter_goes_on_to_a_password_that_is_empty(notebook, run_all):
    model = run_all([FORM], ASK, "Done.")
    page = notebook.page
    page.get_by_label("user").press_sequentially("pilot\n")
    expect(page.get_by_label("password")).to_be_focused()
    page.keyboard.type(f"\n{PASSWORD}\n")
    notebook.saves(0, "Done.")
    assert json.loads(last_message(model))["password"] == PASSWORD


LINES = "\n".join(f"// line {n}" for n in range(300))


@pytest.mark.parametrize(
    ("cell", "reply", "label"),
    [
        (
            "%%gptscript\nTools: sys.write\n\nGo.",
            calling(("write", {"filename": "long.js", "content": LINES})),
            "Deny",
        ),
        ("%%agentscript\nGo.", f"Long.\n```js\n{LINES}\nconst result = 1\n```", "Cancel"),
        (FORM, calling(("prompt", {"message": LINES})), "Cancel"),
    ],
    ids=["write", "plan", "form"],
)
def test_a_long_card_fits_the_screen_and_says_that_it_has_more(
    notebook, run_all, cell, reply, label
):
    run_all([cell], reply, "Done.")
    card = notebook.page.locator(".gm-card")
    expect(card).to_contain_text("line 299")
    assert card.bounding_box()["height"] < 700
    expect(notebook.button(label)).to_be_in_viewport()
    expect(card.locator(".gm-has-more")).to_be_visible()
    card.locator(".gm-has-more").evaluate("box => box.scrollTo(0, box.scrollHeight)")
    expect(card.locator(".gm-has-more")).to_have_count(0)
    notebook.click(label)
    expect(card).to_have_count(0)


def test_each_card_of_a_batch_names_its_row(notebook, run_all):
    rows = "import pandas\nrows = pandas.Series(['one', 'two'], index=['<b>Ann', 'Bo'])"
    run_all([rows, "%%gptscript --each rows --step\nSay it."], "Said.")
    for label, text in {"<b>Ann": "one", "Bo": "two"}.items():
        card = notebook.page.get_by_role("group", name=f"Row {label}: Send this request")
        expect(card).to_contain_text(f"Row {label}")
        expect(card.locator("pre").get_by_text(text, exact=True)).to_be_visible()
        notebook.click("Step")
    notebook.saves(1, "Said.")


def test_an_edited_plan_has_a_way_back(notebook, run_all):
    cells = ["%%agentscript --out total\nAdd up.", "print('got', total)"]
    run_all(cells, "Add both.\n```js\nconst result = 1 + 1\n```")
    card, editor = notebook.page.locator(".gm-card"), notebook.page.get_by_label("Program")
    notebook.click("Edit")
    editor.fill("const result = 3")
    notebook.click("Show the model's plan")
    expect(card).to_contain_text("1 + 1")
    notebook.click("Back to my edit")
    expect(editor).to_have_value("const result = 3")
    notebook.click("Run")
    notebook.shows(1, "got 3")

    notebook.run_all()
    expect(card).to_contain_text("Edited")
    notebook.click("Show the model's plan")
    expect(card).to_contain_text("1 + 1")
    notebook.click("Run")
    notebook.shows(1, "got 2")
    expect(notebook.output(0)).not_to_contain_text("Edited")

    notebook.run_all()
    expect(card).to_contain_text("1 + 1")
    expect(notebook.button("Show the model's plan")).to_have_count(0)
    notebook.click("Cancel")
