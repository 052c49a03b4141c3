"""One browser, server, page and kernel, which the tests in Chromium share."""

import os

import pytest

from tests.notebook.lab import Notebook, chromium, serve

VIEWPORT = {"width": 1200, "height": 900}


@pytest.fixture(scope="package")
def context():
    with chromium() as browser:
        yield browser.new_context(viewport=VIEWPORT)


@pytest.fixture(scope="package")
def lab(context, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="package")
def shared_notebook(lab, context):
    notebook = Notebook(lab, context.new_page())
    yield notebook
    notebook.close()


@pytest.fixture(scope="module")
def notebook(shared_notebook):
    """Opening a notebook takes ten seconds, so each module only clears what the last one left."""
    shared_notebook.page.set_viewport_size(VIEWPORT)
    shared_notebook.reset()
    return shared_notebook


@pytest.fixture
def run_all(notebook, scripted, tmp_path):
    """`run_all(cells, reply, ...)` runs these cells in `notebook`, and gives their model."""

    def start(cells, *replies):
        model = scripted(*replies)
        env = {**model.env, "GPTMAGIC_CACHE_DIR": os.environ["GPTMAGIC_CACHE_DIR"]}
        notebook.load(cells, env, tmp_path)
        notebook.run_all()
        return model

    return start
