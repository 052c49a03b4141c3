"""Retakes the manual's pictures in JupyterLab, from the code beside them, on the embedded model."""

import re
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Locator, expect

from tests.notebook.lab import Notebook, chromium, serve

DOCS = Path(__file__).parent
# Each picture's page, how many of its first examples to run, and the button to wait for.
PICTURES = {
    "trace": (DOCS.parent / "README.md", 2, ""),
    "question": (DOCS / "widgets.md", 2, "Allow"),
    "plan": (DOCS / "plan-mode.md", 2, "Run"),
    "edit": (DOCS / "debugging.md", 2, ""),
}
_EXAMPLE = re.compile(r"^```python\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
_MODEL_MILLISECONDS = 300_000


def take(notebook: Notebook, name: str, folder: Path) -> None:
    page, number, button = PICTURES[name]
    cells = _EXAMPLE.findall(page.read_text("utf-8"))[:number]
    env = {"GPTSCRIPT_DEFAULT_MODEL": "local", "GPTMAGIC_CACHE_DIR": str(folder / "cache")}
    notebook.load(cells, env, folder)
    notebook.execute("get_ipython().extension_manager.loaded.clear()")
    notebook.run_all()
    last = notebook.cell(number - 1)
    if button:
        expect(notebook.button(button)).to_be_enabled(timeout=_MODEL_MILLISECONDS)
    else:
        expect(last.locator(".gm-footer")).to_be_visible(timeout=_MODEL_MILLISECONDS)
    if name == "edit":
        last.get_by_role("button", name="Edit and rerun").nth(1).click()
        last.get_by_role("textbox", name="Result").fill("enterprise")
        expect(notebook.button("Rerun")).to_be_enabled()
    save(last, name)
    if name == "edit":
        notebook.button("Rerun").click()
        expect(last.locator(".gm-fork")).to_be_visible(timeout=_MODEL_MILLISECONDS)
        save(last.locator(".gm-fork"), "fork")


def save(part: Locator, name: str) -> None:
    part.page.mouse.move(0, 0)
    part.screenshot(path=DOCS / "images" / f"{name}.png", style=".jp-cell-toolbar {display: none}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, chromium() as browser, serve(Path(home)) as lab:
        tab = browser.new_page(viewport={"width": 1180, "height": 1200}, device_scale_factor=1.5)
        notebook = Notebook(lab, tab)
        for name in sys.argv[1:] or PICTURES:
            take(notebook, name, Path(home))
        notebook.close()
