"""`--save` takes along the functions and the schema whose source stands alone."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import calling, tool_results

SAVE = "%%gptscript --save out.gpt --dry-run"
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
    assert Path("out_tools.py").read_text().endswith("file.\n\ndef g(): pass\n")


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
    Path("out_tools.py").write_text("mine")
    cell(f"{SAVE}\nTools: f\nGo.")
    assert Path("out_tools.py").read_text() == "mine"
    assert "out_tools.py exists" in capsys.readouterr().out
