"""The package as others get it: as a wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
CELL = """
from IPython import InteractiveShell
import gptmagic
shell = InteractiveShell.instance()
shell.run_cell("%load_ext gptmagic")
shell.run_cell("%%gptscript\\nName a river.").raise_error()
print(gptmagic.__file__)
"""


def test_a_wheel_holds_every_file_and_runs_a_cell(scripted, tmp_path):
    uv = shutil.which("uv", path=Path(sys.executable).parent)
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
        packed = set(wheel.namelist())
    sources = (path for path in (ROOT / "gptmagic").rglob("*") if path.is_file())
    assert {str(path.relative_to(ROOT)) for path in sources if path.suffix != ".pyc"} <= packed
    prebuilt = ROOT / "labextension/prebuilt"
    shipped = {name.partition("/share/jupyter/labextensions/gptmagic/")[2] for name in packed}
    assert {path.relative_to(prebuilt).as_posix() for path in prebuilt.rglob("*.*")} <= shipped

    scripted("The Nile.")
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    shown = subprocess.check_output([sys.executable, "-c", CELL], env=env, text=True)
    assert "The Nile." in shown
    assert str(tmp_path / "site") in shown
