"""`--save` takes along the functions and the schema whose source stands alone."""

import decimal
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from tests.support import calling, tool_results

SAVE = "%%gptscript --save out.gpt --dry-run"
TEAMS = "from typing import Literal\nL = ('a', 'b')\nTeam = Literal[L]"
SOURCES = """
import urllib.parse, json
from enum import Enum
from pydantic import BaseModel
from gptmagic import tool

class Team(Enum):
    BILLING = "billing"

class Verdict(BaseModel):
    old: int

@tool(name="address", read_only=True)
def link(page: str):
    return "old"

def unused(): pass
"""
LATER_SOURCES = """
class Verdict(BaseModel):
    team: "Team"

@tool(name="address", read_only=True)
def link(page: str):
    # Pages have spaces.
    return SITE + _quoted(page)

def _quoted(text): return urllib.parse.quote(text)
def rules(): return "Be brief."
SITE = "desk/"
"""


@pytest.fixture
def cell(shell):
    return lambda source: shell.run_cell(source, store_history=True).raise_error()


def test_the_printed_command_runs_the_program_in_a_new_process(cell, scripted, capsys):
    cell(SOURCES)
    cell(LATER_SOURCES)
    cell("%%gptscript --define\nName: helper\nTools: link\nHelp.")
    cell(f"{SAVE} --schema list[Verdict]\nTools: address as find, helper\nContext: rules\nGo.")
    command = capsys.readouterr().out.partition("To run it: ")[2].partition("\n")[0]
    assert command == "gptmagic --schema out_tools.py:Schema out.gpt"
    saved = Path("out_tools.py").read_text()
    assert "# Pages have spaces." in saved
    assert not any(word in saved for word in ("unused", "json", "old"))

    model = scripted(calling(("find", {"page": "a b"})), '[{"team": "billing"}]')
    done = subprocess.run([sys.executable, "-m", *command.split()], capture_output=True, text=True)
    assert done.stdout == '[{"team": "billing"}]\n', done.stderr
    assert tool_results(model) == ["desk/a%20b"]
    assert "Be brief." in model.requests[0]["messages"][0]["content"]


def test_a_schema_that_only_the_flag_spells_goes_along(cell, command, scripted):
    cell(f"{SAVE} --schema Literal['yes','no']\nGo.")
    scripted('"no"')
    assert command(["--schema", "out_tools.py:Schema", "out.gpt"])[1].endswith('"no"\n')


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("rows = list(range(3))\ndef f(): return rows", "rows has a value that only"),
        ("rows = []\nrows.append(1)\ndef f(): return rows", "rows has a value that only"),
        ("API_KEY = 'hush-hush'\ndef f(): return API_KEY", "API_KEY may hold a secret"),
        ("H = {'Authorization': 'Bearer hush-hush'}\ndef f(): return H", "H may hold a secret"),
        ("H = {'X-API-Key': 'hush-hush'}\ndef f(): return H", "H may hold a secret"),
        ("KEYS = {'maps': 'hush-hush'}\ndef f(): return KEYS", "KEYS may hold a secret"),
        ("DB = 'postgresql://me:hush-hush@db/x'\ndef f(): return DB", "DB may hold a secret"),
        ("class S: api_key: str = 'hush-hush'\ndef f(): return S", "S may hold a secret"),
        ("def f(): password = 'hush-hush'", "f may hold a secret"),
        ("def f(token: str = 'hush-hush', *, a: int, b: int = 1): pass", "f may hold a secret"),
        ("def f(): return dict(api_key='hush-hush')", "f may hold a secret"),
        ("import os\ndef f(): return os.getenv('MAP_KEY', 'hush-hush')", "f may hold a secret"),
        ("N = 1\ndef f(n: int = N): return n\nN = 2", "N has changed since f was defined"),
        (f"{TEAMS}\nL = ('c',)\ndef f(team: Team): pass", "L has changed since Team"),
        (f"{TEAMS}\ndef f(team: Team): pass\nL = ('c',)\nTeam = Literal[L]", "Team has changed"),
        ("class C: rate = 1\nC.rate = 2\ndef f(): return C.rate", "C has a value that only"),
        ("def f(): return later", "later is not defined"),
        ("def f(): display(1)", "display has a value"),
        ("def f(): pass\nimport gptmagic\ngptmagic.tool(f, confirm=True)", "f has a value"),
        ("from functools import cache\n@cache\ndef f(): pass\nf = cache(f)", "f has a value"),
    ],
)
def test_what_does_not_stand_alone_stays_behind_with_its_reason(cell, capsys, source, reason):
    cell(f"{source}\ndef g(): pass")
    cell(f"{SAVE}\nTools: f, g\nGo.")
    assert f"were not saved: f ({reason}" in capsys.readouterr().out
    assert "Tools: f, g from out_tools.py" in Path("out.gpt").read_text()
    assert Path("out_tools.py").read_text().endswith(").\n\ndef g(): pass\n")


def test_harmless_names_and_a_cell_that_ran_twice_are_saved(cell, capsys):
    cell(TEAMS)
    cell("""
import enum, os
SORT_KEY = "departure_date"
class Topic(enum.Enum): PASSWORD = "password"
def f(team: Team, topic: Topic): return SORT_KEY, os.getenv("MAP_KEY")
""")
    cell(TEAMS)
    cell(f"{SAVE}\nParam: town: where\nTools: f\nGo to ${{town}}.")
    assert """To run it: gptmagic out.gpt '{"town": "TOWN"}'""" in capsys.readouterr().out


SETTINGS = """
import decimal, os
DIGITS = 4
decimal.getcontext().prec = 9
decimal.getcontext().prec = DIGITS
os.environ["HARBOUR"] = "only in the notebook"
def f(): return f"{decimal.Decimal(1) / 3} {os.sep}"
"""


def test_the_settings_of_a_module_go_along(cell, monkeypatch):
    monkeypatch.setenv("HARBOUR", "")
    with decimal.localcontext():
        cell(SETTINGS)
        cell(f"{SAVE}\nTools: f\nGo.")
    command = [sys.executable, "-c", "import out_tools; print(out_tools.f())"]
    assert subprocess.check_output(command, text=True).split()[0] == "0.3333"
    assert "HARBOUR" not in Path("out_tools.py").read_text()


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("size = len('ab')\nharbour.size = size", "size has a value that only this kernel holds"),
        ("harbour.api_key = 'sk-0123456789abcdef'", "a setting of harbour may hold a secret"),
    ],
)
def test_a_setting_that_cannot_go_along_keeps_its_function_behind(
    cell, capsys, monkeypatch, setting, reason
):
    monkeypatch.setitem(sys.modules, "harbour", ModuleType("harbour"))
    cell(f"import harbour\n{setting}\ndef f(): return harbour.__name__")
    cell(f"{SAVE}\nTools: f\nGo.")
    assert f"were not saved: f ({reason})" in capsys.readouterr().out


def test_what_a_failure_kept_from_running_is_not_saved(cell, shell):
    source = """
from dataclasses import dataclass
from typing import Literal
def f(): return "{0}"
{1}
Team = Literal["{0}"]
@dataclass
class Verdict:
    team: Team = "{0}"
"""
    cell(source.format("first", ""))
    assert not shell.run_cell(source.format("second", "1 / 0"), store_history=True).success
    cell(f"{SAVE} --schema Verdict\nTools: f\nGo.")
    saved = Path("out_tools.py").read_text()
    assert re.findall("first|second", saved) == ["first", "first", "second"]


def test_only_its_own_file_is_replaced(cell, capsys):
    for number in (1, 2):
        cell(f"def f(): return {number}")
        cell(f"{SAVE}\nTools: f\nGo.")
    assert "return 2" in Path("out_tools.py").read_text()
    for text in (Path("out_tools.py").read_text() + "def added(): pass\n", "mine"):
        Path("out_tools.py").write_text(text)
        cell(f"{SAVE}\nTools: f\nGo.")
        assert Path("out_tools.py").read_text() == text
        assert "out_tools.py exists" in capsys.readouterr().out
