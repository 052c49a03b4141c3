import pytest
from IPython.core.completer import provisionalcompleter

VARIABLES = """
import json, types
def walk(): pass
class Robot:
    def turn(self): pass
robot = Robot()
walrus_count = 1
rivers, river_name, Rivers = ["Nile"], "Nile", list[Robot]
atlas = types.SimpleNamespace(lakes=["Chad"], label="Africa")
"""


@pytest.fixture
def tab(shell, cell):
    """What the text can become when Tab is pressed at its end."""
    cell(VARIABLES)
    cell("%%gptscript --define\nName: greet\n#!sys.echo\nhello")
    shell.Completer.use_jedi = False

    def press(typed):
        with provisionalcompleter():
            found = shell.Completer.completions(typed, len(typed))
            return [typed[: each.start] + each.text for each in found]

    return press


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("%%gptscript --dry", "%%gptscript --dry-run"),
        ("%gptmagic mod", "%gptmagic models"),
        ("%%gptscript\nTemp", "%%gptscript\nTemperature: "),
        ("%%gptscript\nJSON R", "%%gptscript\nJSON Response: "),
        ("%%gptscript\nTools: sys.ls, sys.rea", "%%gptscript\nTools: sys.ls, sys.read"),
        ("%%gptscript\nContext: gre", "%%gptscript\nContext: greet"),
        ("%%gptscript\nTools:wal", "%%gptscript\nTools:walk"),
        ("%%gptscript\nTools: robot.tu", "%%gptscript\nTools: robot.turn"),
        ("walrus_co", "walrus_count"),
        ("%%agentscript --tools=greet,wal", "%%agentscript --tools=greet,walk"),
        ("%%gptscript --each riv", "%%gptscript --each rivers"),
        ("%%gptscript --each=riv", "%%gptscript --each=rivers"),
        ("%%gptscript --each atlas.la", "%%gptscript --each atlas.lakes"),
        ("%%gptscript --each rivers --dry", "%%gptscript --each rivers --dry-run"),
        ("%%gptscript --schema ro", "%%gptscript --schema Robot"),
        ("%gptscript a.gpt --schema ri", "%gptscript a.gpt --schema Rivers"),
        ("%%agentscript --vars rivers,walr", "%%agentscript --vars rivers,walrus_count"),
    ],
)
def test_tab_completes(tab, typed, completed):
    assert tab(typed) == [completed]


def test_tab_offers_only_the_users_own_variables(tab):
    offered = {text.split()[-1] for text in tab("%%agentscript --vars ")}
    assert {"rivers", "river_name", "atlas"} <= offered
    assert not offered & {"In", "Out", "exit", "get_ipython", "json", "__name__"}


def test_tab_after_an_unknown_name_offers_nothing(tab):
    assert tab("%%gptscript --each nowhere.") == []


@pytest.mark.parametrize(
    "typed",
    [
        "%%gptscript\nTools: gpt",
        "%%gptscript\nTools: sys.ls, gpt",
        "%%gptscript\nModel: gpt",
        "%%gptscript\nAsk gpt",
        "%%gptscript --model gpt",
        "%%agentscript --tools gpt",
        "%%gptchat\ngpt",
    ],
)
def test_tab_offers_no_magic_within_a_magic(tab, typed):
    assert [text for text in tab(typed) if text.count("%") > 2] == []


def test_tab_offers_files_as_tools_but_no_python(tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "walrus.gpt").touch()
    assert tab("%%gptscript\nTools: ./walr") == ["%%gptscript\nTools: ./walrus.gpt"]
    assert tab("%%gptscript\nTools: walrus_") == []


def test_tab_completes_the_name_of_a_magic(tab):
    assert "%%gptscript" in tab("%%gptscr")
    assert "%%gptscript" in tab("%%gptscript")


def test_tab_works_through_a_real_kernel(start_kernel):
    kernel = start_kernel()
    kernel.run("def walk(): pass\nwalrus_count = 1")

    def tab(typed):
        reply = kernel.client.complete(typed, reply=True, timeout=60)["content"]
        return [typed[: reply["cursor_start"]] + match for match in reply["matches"]]

    assert tab("walrus_c") == ["walrus_count"]
    assert "walrus_count.bit_length" in tab("walrus_count.bit")
    assert "%%gptscript" in tab("%%gptscr")
    assert tab("%%gptscript --dry") == ["%%gptscript --dry-run"]
    assert tab("%%gptscript\nTools: wal") == ["%%gptscript\nTools: walk"]
    assert tab("%%gptscript\nTools: gpt") == []
