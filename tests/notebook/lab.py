"""A real JupyterLab on loopback, and its notebooks in Chromium."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect

from tests.support import eventually

_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    # With this on, whatever a widget holds goes into the file.
    "@jupyter-widgets/jupyterlab-manager/plugin": {"saveState": True},
}
_OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


class Lab:
    def __init__(self, home, url, token):
        self.folder = home / "notebooks"
        self.log = home / "server.log"
        self.url = url
        self.token = token


@contextmanager
def serve(home):
    """Runs JupyterLab with all of its files below `home`."""
    (home / "notebooks").mkdir()
    for name, values in _SETTINGS.items():
        path = home / "settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    folders = {f"JUPYTER_{name}_DIR": home / name.lower() for name in ("CONFIG", "DATA", "RUNTIME")}
    folders |= {"JUPYTERLAB_SETTINGS_DIR": home / "settings", "IPYTHONDIR": home / "ipython"}
    token = secrets.token_hex(16)
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", *_OFFLINE]
    command += ["--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", str(home / "notebooks")]
    env = {**os.environ, **{k: str(v) for k, v in folders.items()}, "JUPYTER_TOKEN": token}
    with (
        (home / "server.log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as server,
    ):
        try:
            yield Lab(home, eventually(lambda: _address(home / "runtime"), 60), token)
        finally:
            server.terminate()


def _address(runtime):
    texts = (path.read_text() for path in runtime.glob("jpserver-*.json"))
    return next((json.loads(text)["url"] for text in texts if text.endswith("}")), None)


class Notebook:
    """A new notebook, open in `page`. `cells` are counted from 0, after one that sets `env`."""

    def __init__(self, lab, page, env, cells):
        self.page = page
        self.path = lab.folder / f"{secrets.token_hex(4)}.ipynb"
        self._url = f"{lab.url}lab/workspaces/{self.path.stem}/tree/{self.path.name}"
        setup = f"import os; os.environ.update({env!r})\n%load_ext gptmagic"
        document = nbformat.v4.new_notebook(
            cells=list(map(nbformat.v4.new_code_cell, [setup, *cells]))
        )
        document.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(document, self.path)
        page.goto(f"{self._url}?token={lab.token}")
        self.wait_until_idle()

    def wait_until_idle(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.status == 'idle'")

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => { jupyterapp.commands.execute(n, a) }", [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def output(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index + 1).locator(".jp-OutputArea")

    def button(self, label):
        return self.page.locator(".jp-OutputArea").get_by_role("button", name=label, exact=True)

    def say(self, message):
        box = self.page.get_by_placeholder("Message", exact=True)
        box.press_sequentially(message)
        box.press("Enter")

    def shows(self, index, text):
        expect(self.output(index)).to_contain_text(text, use_inner_text=True)

    def save(self):
        """Saves as the user would, and returns the text of the file."""
        self.page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => {})")
        return self.path.read_text()

    def shut_down(self):
        self.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
