"""`make demo`: shows each code cell of the first lesson, and runs it on the embedded model."""

import textwrap
from pathlib import Path

import nbformat
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

LESSON = Path(__file__).with_name("01-first-cell.ipynb")
# The cache is off, so the answers come from the model and not from the lesson's recording.
SETTINGS = {
    "GPTMagic": {"cache": False, "default_model": "local"},
    "HistoryManager": {"enabled": False},
    "InteractiveShell": {"colors": "nocolor"},
}

shell = InteractiveShell.instance(config=Config(SETTINGS))
cells = nbformat.read(LESSON, 4).cells
setup, *sources = (cell.source for cell in cells if cell.cell_type == "code")
shell.run_cell(setup).raise_error()
for source in sources:
    print(textwrap.indent(source, "    "), end="\n\n", flush=True)
    if not shell.run_cell(source, store_history=True).success:
        raise SystemExit(1)
    print()
print("To go on in JupyterLab, run: make lab")
