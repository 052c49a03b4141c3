"""Fixtures for every test. No test sees the developer's keys, cache or working folder."""

import atexit
import io
import os
import signal
import sys
from contextlib import ExitStack

import pytest
from hypothesis import settings
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from gptmagic import GPTScript
from gptmagic.cli import main
from gptmagic.models.providers import PROVIDERS
from gptmagic.testing import ScriptedModel
from tests.kernel import Kernel

pytest_plugins = ["tests.platforms.windows"] if sys.platform == "win32" else []

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_KEPT = {"GPTMAGIC_MODEL_DIR"}
_OF_PROVIDERS = {name for p in PROVIDERS.values() for name in p.url_variables + p.key_variables}


@pytest.fixture(autouse=True, scope="session")
def _own_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - _KEPT:
            if name.startswith(("OPENAI_", "GPTSCRIPT_", "GPTMAGIC_")) or name in _OF_PROVIDERS:
                patch.delenv(name)
        patch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        yield


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPTMAGIC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _usual_interrupts():
    """A shell starts its background jobs with interrupts ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def scripted(monkeypatch):
    """`scripted(reply, ...)` or `scripted(function)` starts the model that runs will use."""
    with ExitStack() as stack:

        def start(*replies, **settings):
            script = replies[0] if replies and callable(replies[0]) else replies
            model = ScriptedModel(script, **settings)
            if settings.get("environ", True):
                # Or else a test that patches one of these would leave the model's value behind.
                for name, value in model.env.items():
                    monkeypatch.setenv(name, value)
            return stack.enter_context(model)

        yield start


@pytest.fixture
def client():
    with GPTScript() as client:
        yield client


@pytest.fixture
def allow_all(monkeypatch):
    """Nothing asks for approval, in this process or its children, unless it has `confirm=`."""
    monkeypatch.setenv("GPTMAGIC_YES", "1")


@pytest.fixture
def spans(monkeypatch):
    """Gives the OpenTelemetry spans that have ended."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The real one can be set only once in a process.
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs the command line in this process, and gives its status, output and errors."""

    def run(arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        status = main(arguments)
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def shell(tmp_path_factory):
    """A new IPython shell in this process, with the extension loaded."""
    InteractiveShell.clear_instance()
    shell = InteractiveShell.instance(
        config=Config({"HistoryManager": {"enabled": False}}),
        ipython_dir=str(tmp_path_factory.mktemp("ipython")),
    )
    shell.run_line_magic("load_ext", "gptmagic")
    yield shell
    shell.magics_manager.registry["GPTMagic"].session.close()
    shell.cleanup()
    atexit.unregister(shell.atexit_operations)  # each would collect all garbage, for seconds
    InteractiveShell.clear_instance()


@pytest.fixture
def cell(shell):
    """Runs a cell in `shell`, and raises what it raised."""
    return lambda source: shell.run_cell(source).raise_error()


@pytest.fixture
def start_kernel(tmp_path):
    """Starts a real kernel, which takes the environment as it is at that moment."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Kernel(tmp_path, **settings))
