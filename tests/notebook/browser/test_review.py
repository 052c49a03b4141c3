"""The table of `batch.review`, by keyboard."""

import pytest
from playwright.sync_api import expect

from tests.support import eventually

pytestmark = pytest.mark.xdist_group("browser")

LABEL = """
from typing import Literal
from gptmagic import Agent
coder = Agent("Param: text: it\\n\\nCode it.", schema=Literal["pay", "hours", "boss"], quiet=True)
batch = coder.each([f"<b>answer {n}" for n in range(200)])
batch.review("fixes.csv")
"""
READ = "print(batch.to_frame().query(\"source == 'user'\").answer.to_dict())"
RECORD = """
from dataclasses import dataclass
@dataclass
class Age:
    years: int
batch = Agent("Read it.", schema=Age, quiet=True).each(["a", "b"])
batch.review("ages.csv")
"""


def test_rows_are_corrected_by_keyboard_and_a_new_kernel_has_them(notebook, run_all, tmp_path):
    model = run_all([LABEL], lambda _: '"pay"')
    items, keyboard = notebook.page.locator(".gm-item"), notebook.page.keyboard
    expect(items.first).to_contain_text("<b>answer 0")
    items.first.locator("p").click()
    for key in ["2", "3", "Enter", *["ArrowDown"] * 6, "3"]:
        keyboard.press(key)
    expect(items.first).to_be_focused()
    expect(items.first).to_contain_text("answer 10")
    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(notebook.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    items.first.press("2")
    notebook.shows(0, "5 of 200 rows decided")
    notebook.command("apputils:change-theme", theme="JupyterLab Light")
    notebook.restart()
    notebook.load([LABEL, READ], model.env, tmp_path)
    notebook.run_all()
    notebook.shows(1, "{0: 'hours', 1: 'boss', 2: 'pay', 9: 'boss', 10: 'hours'}")
    expect(items.first).to_contain_text("answer 3")


def test_a_field_is_edited_and_a_misfit_is_not_saved(notebook, run_all, tmp_path):
    run_all(["from gptmagic import Agent", RECORD], lambda _: '{"years": 3}')
    field = notebook.page.get_by_role("textbox", name="years").first
    field.fill("many")
    field.press("Enter")
    notebook.shows(1, "Not saved.")
    field.fill("40")
    field.press("Enter")
    file = tmp_path / "ages.csv"
    assert eventually(file.exists)
    assert file.read_text("utf-8-sig") == "input,years\na,40\n"
