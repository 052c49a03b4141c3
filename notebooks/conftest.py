"""Under `pytest --nbval`, the lessons replay their recordings, whatever model is set up."""

import os

# Built within a cell, its font cache can print a notice that the saved outputs lack.
import matplotlib.font_manager  # noqa: F401


def pytest_configure():
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "GPTSCRIPT_")):
            del os.environ[name]
    os.environ["GPTMAGIC_REPLAY"] = "1"


def pytest_collectstart(collector):
    """A change of style is no change of a lesson."""
    if collector.path.suffix == ".ipynb":
        collector.sanitize_patterns[r"(?s)<style.*?</style>"] = ""
