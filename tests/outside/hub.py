"""A real JupyterHub on loopback, set up as docs/teaching.md says. `make test-hub` runs this.

The server's environment has only the hub and JupyterLab, and the kernel's has gptmagic. Each
student is a Unix user of their own, with a home that all can read, so this needs root.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx2
import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from gptmagic.models.local.weights import locate
from gptmagic.testing import ScriptedModel
from tests.notebook.lab import Lab, Notebook, chromium
from tests.support import calling, eventually

pytestmark = pytest.mark.timeout(600)

ROOT = Path(__file__).parents[2]
LESSON = nbformat.read(ROOT / "notebooks/06-confirm-and-forms.ipynb", 4)
PYTHON = os.environ.get("HUB_PYTHON", "/usr/bin/python3")  # one that every user may run
PASSWORD = secrets.token_hex(8)
# No account is made: these ids only own the students' files and processes.
IDS = {"first": 61001, "second": 61002, "plain": 61003}
CONFIG = """
import os
from jupyterhub.spawner import SimpleLocalProcessSpawner

class Spawner(SimpleLocalProcessSpawner):
    def make_preexec_fn(self, name):
        def become_student():
            os.setgroups([])
            os.setgid({ids}[name])
            os.setuid({ids}[name])
            os.chdir(self.home_dir)
        return become_student

def leave_out_extensions(spawner):
    if spawner.user.name == "plain":
        spawner.environment = {{**spawner.environment, "JUPYTER_PATH": ""}}

c.JupyterHub.spawner_class = Spawner
c.JupyterHub.authenticator_class = "dummy"
c.JupyterHub.bind_url = "http://127.0.0.1:{ports[0]}"
c.JupyterHub.hub_bind_url = "http://127.0.0.1:{ports[1]}"
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:{ports[2]}"
c.DummyAuthenticator.password = "{password}"
c.Spawner.home_dir_template = "{folder}/{{username}}"
c.Spawner.notebook_dir = "~/notebooks"
c.Spawner.http_timeout = 120
c.Spawner.pre_spawn_hook = leave_out_extensions
c.Spawner.args = [
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
c.Spawner.environment = {{
    "JUPYTER_PATH": "{folder}/kernel/share/jupyter",
    "OPENAI_BASE_URL": "{base_url}",
    "OPENAI_API_KEY": "the-key-of-the-class",
    "GPTMAGIC_MODEL_DIR": "{folder}/models",
}}
"""


def reply(request):
    offered = [tool["function"]["name"] for tool in request.get("tools", ())]
    is_due = "bookSeats" in offered or "book_seats" in offered
    if is_due and request["messages"][-1]["role"] != "tool":
        return calling((offered[0], {"count": 2}))
    return "Done."


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(reply, environ=False) as model:
        yield model


@pytest.fixture(scope="module")
def folder():
    """The two environments, the proxy, the embedded model's file and the homes."""
    assert os.geteuid() == 0, "Only root can start servers as other users."
    uv = shutil.which("uv", path=Path(sys.executable).parent)
    with tempfile.TemporaryDirectory(prefix="hub-") as name:
        (folder := Path(name)).chmod(0o755)
        environments = {
            "server": ["jupyterhub~=6.1", "jupyterlab"],
            "kernel": [f"{ROOT}[local]", "ipykernel"],
        }
        for part, packages in environments.items():
            run(uv, "venv", "--quiet", "--python", PYTHON, folder / part)
            options = ["--python", folder / part, "--constraints", ROOT / "requirements.lock"]
            run(uv, "pip", "install", "--quiet", *options, *packages)
        kernel = ["--name", "gptmagic", "--prefix", folder / "server"]
        run(folder / "kernel/bin/python", "-m", "ipykernel", "install", *kernel)
        run("npm", "install", "--silent", "--prefix", folder, "configurable-http-proxy@5")
        (folder / "models").mkdir()
        shutil.copy(locate("local").path, folder / "models")
        for student, number in IDS.items():
            shutil.copytree(ROOT / "notebooks", folder / student / "notebooks")
            run("chown", "--recursive", f"{number}:{number}", folder / student)
        yield folder


@pytest.fixture(scope="module")
def hub(folder, model):
    ports = [free_port() for _ in range(3)]
    values = {"ids": IDS, "ports": ports, "password": PASSWORD, "base_url": model.base_url}
    (folder / "jupyterhub_config.py").write_text(CONFIG.format(folder=folder, **values))
    path = [folder / "server/bin", folder / "node_modules/.bin", os.environ["PATH"]]
    env = {"PATH": os.pathsep.join(map(str, path)), "LANG": "C.UTF-8"}
    url = f"http://127.0.0.1:{ports[0]}/"

    def is_up():
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}hub/health", trust_env=False).is_success

    with subprocess.Popen([folder / "server/bin/jupyterhub"], cwd=folder, env=env) as hub:
        try:
            eventually(is_up, 120)
            yield url
        finally:
            hub.terminate()


@pytest.fixture(scope="module")
def students(hub, folder):
    """Each student's open notebook. They log in when they are first needed."""
    notebooks = {}

    def notebook_of(name):
        if name not in notebooks:
            page = browser.new_page(viewport={"width": 1200, "height": 1600})
            page.goto(hub)
            page.get_by_label("Username").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").click(timeout=180_000)
            page.wait_for_url(f"{hub}user/{name}/lab*", timeout=180_000)
            lab = Lab(folder / name, f"{hub}user/{name}/", token="")
            notebooks[name] = Notebook(lab, page, kernel="gptmagic")
        return notebooks[name]

    with chromium() as browser:
        yield notebook_of


def run_cells(notebook, *cells):
    notebook.load(list(cells), {}, notebook.path.parent)
    notebook.run_all()


def run_lesson(notebook):
    """Returns the number of a last cell, which prints the bookings."""
    cells = [cell.source for cell in LESSON.cells if cell.cell_type == "code"]
    run_cells(notebook, *cells, "print('booked', bookings)")
    return len(cells)


def can_read(notebook, text, *folders):
    """Whether this student finds `text` in any file below `folders`."""
    command = ["grep", "--recursive", "--quiet", "--no-messages", text, *map(str, folders)]
    return notebook.execute(f"import subprocess; assert not subprocess.call({command})") == "ok"


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_student_runs_a_lesson_with_buttons(students, model, name):
    notebook = students(name)
    last = run_lesson(notebook)
    notebook.button("Allow").click(timeout=120_000)
    notebook.shows(last, "booked [2]")
    expect(notebook.page.locator("[data-language=gptscript]").first).to_be_visible()
    assert model.headers[-1]["Authorization"] == "Bearer the-key-of-the-class"


def test_a_server_without_the_extensions_asks_in_an_input_box(students):
    notebook = students("plain")
    last = run_lesson(notebook)
    notebook.page.locator(".jp-Stdin-input").fill("y", timeout=120_000)
    notebook.page.keyboard.press("Enter")
    notebook.shows(last, "booked [2]")


def test_each_student_has_a_cache_that_the_other_cannot_read(students, model, folder):
    first, second = students("first"), students("second")
    asked = len(model.requests)
    mark = secrets.token_hex(8)
    for notebook in (first, first, second):
        run_cells(notebook, "%config GPTMagic.cache_dir = None", f"%%gptscript\nRepeat {mark}.")
        notebook.saves(1, "Done.")
    assert len(model.requests) == asked + 2
    assert can_read(first, mark, folder / "first/.cache")
    assert can_read(second, "book_seats", folder / "first/notebooks")
    assert not can_read(second, mark, folder / "first/.cache")


def test_a_students_own_key_stays_with_them(students, model, folder):
    first, second = students("first"), students("second")
    key = f"sk-{secrets.token_hex(8)}"
    run_cells(first, "%gptmagic login", "%%gptscript\nOne.", "%gptmagic credentials")
    first.page.locator(".gm input[type=password]").fill(key)
    first.page.keyboard.press("Enter")
    first.shows(2, "api-key")
    assert model.headers[-1]["Authorization"] == f"Bearer {key}"

    run_cells(second, "%%gptscript\nTwo.", "%gptmagic credentials\nprint('listed')")
    second.shows(1, "listed")
    expect(second.output(1)).not_to_contain_text("api-key")
    assert model.headers[-1]["Authorization"] == "Bearer the-key-of-the-class"
    assert not can_read(first, key, folder / "first")


def test_each_student_has_an_embedded_server_that_refuses_the_other(students):
    first, second = students("first"), students("second")
    for notebook in (first, second):
        run_cells(notebook, "%%gptscript --model local\nName one colour.", "print('answered')")
        expect(notebook.output(1)).to_have_text("answered", timeout=180_000)
    servers = {
        process.uids().real: process
        for process in psutil.Process().children(recursive=True)
        if "gptmagic.models.local.server" in process.cmdline()
    }
    assert servers.keys() == {IDS["first"], IDS["second"]}
    (listening,) = (c for c in servers[IDS["first"]].net_connections() if c.status == "LISTEN")
    url = f"http://127.0.0.1:{listening.laddr.port}"
    asked = f"httpx2.post('{url}/v1/chat/completions', json={{}}), httpx2.get('{url}/slots')"
    run_cells(second, f"import httpx2\n[response.status_code for response in ({asked})]")
    second.shows(0, "[401, 401]")
