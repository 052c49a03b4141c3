"""Retakes the manual's pictures in JupyterLab, from the code beside them, on the embedded model."""

import base64
import re
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import BrowserContext, Locator, expect

from tests.notebook import voila
from tests.notebook.lab import Notebook, chromium, serve

DOCS = Path(__file__).parent
# Each picture's page, how many of its first examples to run, and the button to wait for.
PICTURES = {
    "loop": (DOCS.parent / "README.md", 4, ""),
    "question": (DOCS / "widgets.md", 2, "Allow"),
    "plan": (DOCS / "plan-mode.md", 2, "Run"),
    "edit": (DOCS / "debugging.md", 2, ""),
}
# The columns of the README's picture: the heading of each part, and its cells.
_LOOP = [{"1. Write": [0, 1], "2. Measure": [2]}, {"3. Edit the step that went wrong": [3]}]
_LOOP_STYLE = """
main {display: inline-flex; gap: 24px; padding: 12px; font: 600 20px system-ui; color: #1565c0}
p {margin: 12px 0 6px} img {display: block; zoom: calc(1 / 1.5)}"""
_PLAIN_CELLS = """
.jp-cell-toolbar, .jp-Collapser, .jp-InputPrompt, .jp-OutputPrompt, .jp-OutputArea-promptOverlay {
    display: none !important}
.jp-Cell {box-shadow: none !important; outline: none !important}
.cm-content {white-space: pre-wrap !important; flex-shrink: 1 !important}"""
_EXAMPLE = re.compile(r"^```python\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
_MODEL_MILLISECONDS = 300_000


def take(notebook: Notebook, name: str, folder: Path) -> None:
    page, number, button = PICTURES[name]
    cells = _EXAMPLE.findall(page.read_text("utf-8"))[:number]
    env = {"GPTSCRIPT_DEFAULT_MODEL": "local", "GPTMAGIC_CACHE_DIR": str(folder / "cache")}
    notebook.page.set_viewport_size({"width": 1000 if name == "loop" else 1180, "height": 2400})
    notebook.load(cells, env, folder)
    notebook.execute("get_ipython().extension_manager.loaded.clear()")
    notebook.run_all()
    last = notebook.cell(number - 1)
    if button:
        expect(notebook.button(button)).to_be_enabled(timeout=_MODEL_MILLISECONDS)
    else:
        expect(last.locator(".gm-footer")).to_be_visible(timeout=_MODEL_MILLISECONDS)
    if name == "loop":
        save_loop(notebook)
        return
    if name == "edit":
        last.get_by_role("button", name="Edit and rerun").nth(1).click()
        last.get_by_role("textbox", name="Result").fill("enterprise")
        expect(notebook.button("Rerun")).to_be_enabled()
    save(last, name)
    if name == "edit":
        notebook.button("Rerun").click()
        expect(last.locator(".gm-fork")).to_be_visible(timeout=_MODEL_MILLISECONDS)
        save(last.locator(".gm-fork"), "fork")


def save_loop(notebook: Notebook) -> None:
    """Sets the cells side by side under their headings, since a single column is too tall."""

    def picture(index: int) -> str:
        data = base64.b64encode(notebook.cell(index).screenshot()).decode()
        return f'<img src="data:image/png;base64,{data}">'

    columns = [
        "".join(
            f"<p>{heading}</p>{''.join(map(picture, cells))}" for heading, cells in parts.items()
        )
        for parts in _LOOP
    ]
    with notebook.page.context.new_page() as sheet:
        divisions = "".join(f"<div>{column}</div>" for column in columns)
        sheet.set_content(f"<style>{_LOOP_STYLE}</style><main>{divisions}</main>")
        save(sheet.locator("main"), "loop")


def take_page(context: BrowserContext, home: Path) -> None:
    """The demo under Voilà, with a turn of its chat and the card of its form."""
    with voila.serve(home) as site:
        shutil.copy(DOCS.parent / "binder" / "demo.ipynb", site.folder)
        visitor = voila.Visitor(site, context.new_page(), "demo")
        visitor.page.set_viewport_size({"width": 760, "height": 900})
        visitor.say("When is the next ferry to Skye?")
        visitor.shows(5, "9:30")
        visitor.press("Run")
        expect(visitor.button("Allow")).to_be_enabled(timeout=_MODEL_MILLISECONDS)
        save(visitor.page.locator("#rendered_cells"), "page")


def save(part: Locator, name: str) -> None:
    part.page.mouse.move(0, 0)
    part.screenshot(path=DOCS / "images" / f"{name}.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, chromium() as browser, serve(Path(home)) as lab:
        notebook = Notebook(lab, browser.new_context(device_scale_factor=1.5).new_page())
        notebook.page.add_style_tag(content=_PLAIN_CELLS)
        for name in sys.argv[1:] or [*PICTURES, "page"]:
            if name == "page":
                (folder := Path(home, name)).mkdir()
                take_page(notebook.page.context, folder)
            else:
                take(notebook, name, Path(home))
        notebook.close()
