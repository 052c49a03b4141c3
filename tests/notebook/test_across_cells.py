from pathlib import Path
from xml.etree import ElementTree

import pytest
from IPython.utils.capture import capture_output

from gptmagic import GPTScriptError
from tests.support import calling, tool_results


def echoing(name, text):
    return f"Name: {name}\nDescription: says {text}\n#!sys.echo\n{text}"


def test_a_name_resolves_in_the_cell_then_definitions_then_the_notebook_then_files(shell, cell):
    def source_of_x(own=""):
        cell(f"%%gptscript --out text\nContext: x\n{own}")
        return shell.user_ns["text"]

    Path("x").write_text("#!sys.echo\nfile")
    assert source_of_x() == "file"
    cell("def x(): return 'notebook'")
    assert source_of_x() == "notebook"
    cell(f"%%gptscript --define\n{echoing('x', 'defined')}")
    assert source_of_x() == "defined"
    cell(f"%%gptscript --define\n{echoing('X', 'redefined')}")
    assert source_of_x() == "redefined"
    assert source_of_x(f"---\n{echoing('x', 'cell')}") == "cell"


def test_define_runs_nothing_and_needs_a_name(cell):
    cell("%%gptscript --define\nName: mark\n#!/usr/bin/env touch made")
    assert not Path("made").exists()
    with pytest.raises(GPTScriptError, match="Name:"):
        cell("%%gptscript --define\nA prompt alone.")


def test_a_saved_program_runs_without_the_notebook(cell, client, scripted):
    model = scripted("from the cell", calling(("outer", {})), "from the file")
    library = ["Name: outer\nTools: inner\n#!sys.call inner", echoing("inner", "deep")]
    cell("%%gptscript --define\n" + "\n---\n".join([*library, echoing("idle", "never")]))
    cell("%%gptscript --save out.gpt\nTools: outer,\nGo.")
    assert [tool.name for tool in client.parse(Path("out.gpt").read_text()).tools] == [
        *("", "outer", "inner")
    ]
    assert client.run("out.gpt", cache=False).text() == "from the file"
    assert tool_results(model) == ["deep"]


def test_save_names_the_functions_that_stay_behind(cell, capsys):
    cell("walk = lambda: None")
    cell("%%gptscript --save out.gpt --dry-run\nTools: walk\nGo.")
    assert "were not saved: walk" in capsys.readouterr().out


def test_save_says_all_else_that_it_leaves_out(cell, capsys):
    Path("tools.py").write_text("def walk(): pass")
    cell("city = 'Oslo'\n%config GPTMagic.max_rounds = 7")
    flags = "--schema int --disable-cache --env KEY=hush-hush"
    body = "# why\nParam: city: c\nTools: walk from tools.py\nGo to ${city}."
    cell(f"%%gptscript --save out.gpt --dry-run {flags}\n{body}")
    said = capsys.readouterr().out
    for words in (
        "left out: --env, --disable-cache, --schema.",
        "%config are left out: max_rounds.",
        "give them in the input: city.",
        "Comments are left out. The first comment is on line 2.",
        "The program takes functions from tools.py",
    ):
        assert words in said
    assert "were not saved" not in said
    assert "hush-hush" not in said


def test_save_of_a_whole_program_adds_no_note(cell, capsys):
    cell("%%gptscript --save out.gpt --define\nName: greet\nSay hello.")
    assert capsys.readouterr().out == "Defined greet\nSaved out.gpt.\n"


def test_tools_lists_all_three_kinds(cell, capsys):
    cell('def walk():\n    "Take a step."')
    cell(f"%%gptscript --define\n{echoing('greet', 'hello')}")
    cell("%gptmagic tools")
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("says hello", "sys.read", "Take a step."))


def test_a_dry_run_shows_the_request_and_a_picture_and_runs_nothing(shell, cell, scripted):
    model = scripted()
    shell.user_ns["city"] = "Oslo"
    Path("rules.txt").write_text("Be brief.")
    with capture_output() as captured:
        cell(
            "%%gptscript --dry-run\nName: top\nParam: city: c\nContext: rules.txt, mark\n"
            "Agents: <b>\nGo.\n---\nName: mark\n#!/usr/bin/env touch made\n"
            "---\nName: <b>\nTools: top\nOutput Filter: mark\nHelp."
        )
    assert (model.requests, Path("made").exists()) == ([], False)
    for words in ("Be brief.", "<the output of the context mark>", "Oslo"):
        assert words in captured.stdout
    [picture] = captured.outputs
    assert picture.data["text/plain"].splitlines() == [
        "top (prompt)",
        "├─ context: rules.txt (text)",
        "├─ context: mark (command)",
        "└─ agent: <b> (prompt)",
        "   ├─ tool: top (prompt)",
        "   └─ output filter: mark (command)",
    ]
    texts = ElementTree.fromstring(picture.data["image/svg+xml"]).iterfind(".//{*}text")
    assert {"top", "<b>", "agent", "output filter"} <= {text.text for text in texts}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("forcast", "Did you mean 'forecast'"),
        ("robot.trun", "Did you mean 'robot.turn'"),
        ("robot", "add 'Param: robot"),
        ("broken", r"broken of an earlier cell, line \d+: .*\n    missing"),
    ],
)
def test_a_name_that_is_no_tool_is_explained(cell, name, words):
    cell("class Robot:\n    def turn(self): pass\nrobot = Robot()")
    cell("import gptmagic\nlook = gptmagic.tool(lambda: 'sun', name='forecast')")
    cell("%%gptscript --define\nName: broken\nTools: missing\nGo.")
    with pytest.raises(GPTScriptError, match=words):
        cell(f"%%gptscript\nTools: {name}\nGo.")


def test_tools_lists_a_function_as_it_was_declared(cell, capsys):
    cell("import gptmagic\nlook = gptmagic.tool(print, name='forecast', description='Weather')")
    cell("%gptmagic tools")
    assert capsys.readouterr().out.split()[-2:] == ["forecast", "Weather"]


def test_a_dry_run_of_each_shows_the_first_row(shell, cell, scripted, capsys):
    scripted()
    shell.user_ns["rows"] = [{"city": "Oslo", "ssn": "hidden"}, {"city": "Rome"}]
    cell("%%gptscript --each rows --dry-run\nParam: city: a city\nGo.")
    shown = capsys.readouterr().out
    assert [word in shown for word in ("Oslo", "hidden", "Rome")] == [True, False, False]


def test_a_definition_s_unknown_name_is_reported_at_its_line(cell, capsys):
    cell("%%gptscript --define\nName: a\nDescription: rain\nTools: sys.ls, a, rain\nGo.")
    assert capsys.readouterr().err.startswith("Warning, line 4: There is no tool")
    with pytest.raises(GPTScriptError, match=r"a of an earlier cell, line 4: .*'rain'"):
        cell("%%gptscript\nTools: a\nGo.")


def test_the_newest_of_a_definition_and_a_function_wins_but_no_dry_run(shell, cell, capsys):
    def source_of_x():
        cell("%%gptscript --out text\nContext: x")
        return shell.user_ns["text"]

    cell(f"%%gptscript --define\n{echoing('x', 'defined')}")
    cell(f"%%gptscript --define --dry-run\n{echoing('x', 'tried')}")
    assert source_of_x() == "defined"
    cell("def x(): return 'function'")
    assert "The function x replaces the defined tool" in capsys.readouterr().out
    assert source_of_x() == "function"
