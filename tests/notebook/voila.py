"""A real Voilà on loopback, and its visitors in Chromium."""

import os
import re
import subprocess
import sys
import zlib
from contextlib import contextmanager, suppress

import nbformat
from playwright.sync_api import expect

from tests.support import eventually


class Site:
    def __init__(self, home, url):
        self.folder = home / "notebooks"
        self.log = home / "server.log"
        self.url = url

    def publish(self, name, cells):
        document = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
        document.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
        nbformat.write(document, self.folder / f"{name}.ipynb")


@contextmanager
def serve(home):
    """Runs Voilà with all of its files below `home`."""
    (home / "notebooks").mkdir()
    folders = {f"JUPYTER_{name}_DIR": home / name.lower() for name in ("CONFIG", "DATA", "RUNTIME")}
    env = os.environ | {k: str(v) for k, v in (folders | {"IPYTHONDIR": home / "ipython"}).items()}
    options = ["--no-browser", "--Voila.ip=127.0.0.1"]  # it looks for a free port
    command = [sys.executable, "-m", "voila", *options, str(home / "notebooks")]
    with (
        (log := home / "server.log").open("w") as out,
        subprocess.Popen(command, env=env, stdout=out, stderr=out) as server,
    ):
        try:
            address = eventually(lambda: re.search(r"http://[\w.]+:\d+/", log.read_text()), 60)
            yield Site(home, address[0].replace("localhost", "127.0.0.1"))
        finally:
            server.terminate()


class Visitor:
    """`received` has all that the server has sent, which is more than the page shows."""

    def __init__(self, site, page, name, query=""):
        self.page = page
        self._frames = []
        # Voilà's template links to icon fonts on a public host.
        page.route(re.compile(r"^(?!http://127\.0\.0\.1)"), lambda route: route.abort())
        page.on("websocket", lambda socket: socket.on("framereceived", self._frames.append))
        self._source = page.goto(f"{site.url}voila/render/{name}.ipynb{query}", wait_until="commit")

    @property
    def received(self):
        return "\n".join([self._source.text(), *map(_readable, self._frames)])

    def cell(self, index):
        return self.page.locator(f'[cell-index="{index + 1}"]')

    def shows(self, index, text):
        expect(self.cell(index)).to_contain_text(text, use_inner_text=True)

    def button(self, label, index=None):
        within = self.page if index is None else self.cell(index)
        return within.get_by_role("button", name=label, exact=True)

    def press(self, label, index=None):
        """By key, which a card takes even if it has just moved."""
        self.button(label, index).press("Enter")

    def field(self, name, index=None):
        within = self.page if index is None else self.cell(index)
        return within.get_by_role("textbox", name=name, exact=True)

    def say(self, message, index=None):
        box = self.field("Message", index)
        box.fill(message)
        box.press("Enter")


def _readable(frame):
    """A frame as text. The widget's pieces are at its end, and are deflated."""
    if isinstance(frame, str):
        return frame
    for start in re.finditer(b"\x78\x9c", frame):
        with suppress(zlib.error):
            frame += zlib.decompress(frame[start.start() :])
    return frame.decode(errors="replace")
