"""The card of `sys.python`."""

import pytest
from playwright.sync_api import expect

from tests.support import calling, tool_results

pytestmark = pytest.mark.xdist_group("browser")


def test_the_models_code_is_edited_as_text_and_then_denied(notebook, run_all):
    codes = ['label = "<b>sum</b>"\nsum(prices)', "prices.clear()"]
    cells = ["prices = [3, 4]", "%%gptscript --vars prices\nTools: sys.python\n\nAdd up.", "prices"]
    model = run_all(cells, *(calling(("python", {"code": code})) for code in codes), "It is 4.")
    notebook.shows(1, "This is not a sandbox")
    notebook.click("Edit")
    editor = notebook.page.get_by_role("textbox", name="Code")
    expect(editor).to_have_value(codes[0])
    editor.fill('print("mine")\nmax(prices)')
    notebook.click("Allow")
    notebook.shows(1, "prices.clear()")
    notebook.click("Deny")
    notebook.shows(2, "[3, 4]")
    assert tool_results(model) == ["mine\n4", "ERROR: The user denied the call to sys.python."]
