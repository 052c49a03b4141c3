"""A real JupyterLab and Notebook 7 on loopback, and their notebooks in Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.support import eventually, require

KERNEL_6 = Path(sys.prefix, "ipykernel6")
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # With this on, whatever a widget holds goes into the file.
    "@jupyter-widgets/jupyterlab-manager/plugin": {"saveState": True},
}
_OPTIONS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
]
_PANEL = "window.jupyterapp?.shell.currentWidget"
_KERNEL = f"{_PANEL}?.sessionContext?.session?.kernel"

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    require(path := next(filter(None, found), None), "Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Lab:
    def __init__(self, home, url, token):
        self.folder = home / "notebooks"
        self.log = home / "server.log"
        self.url = url
        self.token = token


@contextmanager
def serve(home):
    """Runs Jupyter with all of its files below `home`. It also has the kernel `ipykernel6`."""
    (home / "notebooks").mkdir()
    for name, values in _SETTINGS.items():
        _write_json(home / "settings" / f"{name}.jupyterlab-settings", values)
    older = {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "env": {"PYTHONPATH": str(KERNEL_6)},
        "display_name": "ipykernel 6",
        "language": "python",
    }
    _write_json(home / "data/kernels/ipykernel6/kernel.json", older)
    folders = {f"JUPYTER_{name}_DIR": home / name.lower() for name in ("CONFIG", "DATA", "RUNTIME")}
    folders |= {"JUPYTERLAB_SETTINGS_DIR": home / "settings", "IPYTHONDIR": home / "ipython"}
    token = secrets.token_hex(16)
    command = [sys.executable, "-m", "jupyterlab", *_OPTIONS, str(home / "notebooks")]
    env = {**os.environ, **{k: str(v) for k, v in folders.items()}, "JUPYTER_TOKEN": token}
    with (
        (home / "server.log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as server,
    ):
        try:
            yield Lab(home, eventually(lambda: _address(home / "runtime"), 60), token)
        finally:
            server.terminate()


def _write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def _address(runtime):
    texts = (path.read_text() for path in runtime.glob("jpserver-*.json"))
    return next((json.loads(text)["url"] for text in texts if text.endswith("}")), None)


class Notebook:
    """A new notebook, open in `page`. A page and a kernel are slow to start, so tests share one.

    It is empty, unless it is given the `text` of its file.
    """

    def __init__(self, lab, page, app="lab", kernel="python3", text=None):
        self.page = page
        self.path = lab.folder / f"{secrets.token_hex(4)}.ipynb"
        document = nbformat.reads(text, 4) if text else nbformat.v4.new_notebook()
        document.metadata.kernelspec = {"name": kernel, "display_name": kernel}
        nbformat.write(document, self.path)
        route = f"lab/workspaces/{self.path.stem}/tree" if app == "lab" else "notebooks"
        page.goto(f"{lab.url}{route}/{self.path.name}?token={lab.token}")
        self.wait_until_idle()

    def load(self, cells, env, folder):
        """Replaces the cells. They will run in `folder`, with the variables of `env`."""
        setup = f"import os; os.environ.update({env!r}); os.chdir({str(folder)!r})"
        self._insist(f"{setup}\n%reload_ext gptmagic")
        replace = f"""cells => {{
            const model = {_PANEL}.content.model.sharedModel, old = model.cells.length;
            model.insertCells(old, cells.map(source => ({{cell_type: "code", source}})));
            model.deleteCellRange(0, old);
        }}"""
        self.page.evaluate(replace, cells)

    def reset(self):
        """Forgets the kernel's variables."""
        self._insist("%reset -f")

    def _insist(self, code):
        self.page.evaluate(f"{_KERNEL}.interrupt()")  # a test that failed may have left a question
        eventually(lambda: self.execute(code) == "ok", 60)

    def execute(self, code):
        """Runs `code` outside any cell and the history, and returns its status."""
        reply = f"{_KERNEL}.requestExecute({{code, store_history: false}}).done"
        request = f"code => {reply}.then(r => r.content.status)"
        return self.page.evaluate(request, code)

    def wait_until_idle(self):
        self.page.wait_for_function(f"{_KERNEL}?.status == 'idle'", timeout=90_000)

    def reload(self):
        self.page.reload()
        self.page.wait_for_function(f"{_KERNEL}?.connectionStatus == 'connected'", timeout=90_000)

    def restart(self):
        self.page.evaluate(f"{_KERNEL}.restart()")
        self.wait_until_idle()

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => { jupyterapp.commands.execute(n, a) }", [name, arguments])

    def select(self, index):
        self.page.evaluate(f"({_PANEL}).content.activeCellIndex = {index}")

    def run(self, index):
        self.select(index)
        self.command("notebook:run-cell")

    def run_all(self):
        self.command("notebook:run-all-cells")

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def button(self, label):
        return self.page.locator(".gm").get_by_role("button", name=label, exact=True)

    def click(self, label):
        """Clicks as a person would: again, if the card moved at that moment and refused."""
        listen = """button => {
            window.wasTaken = false;
            const label = button.textContent;
            const note = ({target}) => {
                window.wasTaken = target.textContent === label && !target.ariaDisabled;
            };
            button.closest(".gm").addEventListener("click", note, {once: true});
        }"""

        def is_taken():
            self.button(label).evaluate(listen)
            self.button(label).click()
            return self.page.evaluate("window.wasTaken")

        eventually(is_taken)

    @property
    def box(self):
        return self.page.get_by_role("textbox", name="Message", exact=True)

    def say(self, message):
        self.box.fill(message)
        self.box.press("Enter")

    def shows(self, index, text):
        expect(self.output(index)).to_contain_text(text, use_inner_text=True)

    def saves(self, index, text):
        """Waits until `text` is in the cell's static output."""
        expect(self.output(index).locator(".jp-RenderedHTML").first).to_contain_text(text)

    def save(self):
        """Saves as the user would, and returns the text of the file."""
        self.page.evaluate(f"{_PANEL}.context.save()")
        return self.path.read_text()

    def close(self):
        stop = "path => jupyterapp.serviceManager.sessions.stopIfNeeded(path)"
        self.page.evaluate(stop, self.path.name)
        self.page.close()
