"""Which callable a name means, and what the decorator changes."""

from functools import partial
from pathlib import Path

import pytest

import gptmagic
from gptmagic import ToolDef
from gptmagic.errors import OptionError, ScriptError

ROBOT = """
import functools, math
touched = []
class Robot:
    def walk(self, n: int): return n + 1
    async def swim(self, n: int): return n + 2
    @classmethod
    def build(cls, n: int): return n + 3
    @staticmethod
    def count(n: int): return n + 4
    @functools.cache
    def recall(self, n: int): return n + 5
    def __call__(self, n: int): return n + 6
    @property
    def txt(self): touched.append("property"); return print
    def __getattr__(self, name): touched.append(name); raise AttributeError(name)
robot = Robot()
fixed = functools.partial(lambda n, more: n + more, more=7)
later = lambda n: robot.swim(n + 6)
"""


def test_every_kind_of_callable(use):
    names = ["robot.walk", "robot.swim", "robot.build", "Robot.count", "robot.recall"]
    for expected, name in enumerate([*names, "robot", "fixed", "later"], start=1):
        called = use(ROBOT, {"n": 0}, name=name)
        assert (called.result, list(called.schema["properties"])) == (str(expected), ["n"]), name


def test_builtins_with_and_without_a_signature(use):
    assert use("import math", {"x": 9}, name="math.sqrt").result == "3.0"
    assert use("f = max", {"args": [1, 5, 2]}).result == "5"


@pytest.mark.parametrize("name", ["robot.txt", "robot.csv", "touched"])
def test_what_is_not_callable_is_a_file_and_no_code_runs(use, shell, name):
    Path(name).write_text("#!sys.echo from the file")
    assert "from the file" in use(ROBOT, {}, name=name).result
    assert shell.user_ns["touched"] == []


def test_the_cell_comes_before_the_notebook_and_that_before_files(use, cell, scripted):
    Path("f").write_text("#!sys.echo file")
    assert use("def f(): return 'notebook'", {}).result == "notebook"
    model = scripted({"calls": [("f", {})]}, "Done.")
    cell("%%gptscript\nTools: f\n\nGo.\n---\nName: f\n\n#!sys.echo cell")
    assert model.requests[1]["messages"][-1]["content"] == "cell"


def test_only_what_is_named_is_exposed(cell, scripted, shell):
    model = scripted({"calls": [("wipe", {})]}, "Done.")
    cell("wiped = []\ndef walk(): pass\ndef wipe(): wiped.append(1)")
    cell("%%gptscript\nTools: walk\n\nGo.")
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["walk"]
    assert shell.user_ns["wiped"] == []
    with pytest.raises(ScriptError, match="Did you mean 'walk'"):
        cell("%%gptscript\nTools: wlak\n\nGo.")


@pytest.mark.parametrize("name", ["f", "stroll"])
def test_the_decorator_overrides_everything(use, shell, name):
    code = """
import gptmagic, json
@gptmagic.tool(name="stroll", description="Go slowly.", parameters={"km": {"type": "number"}},
               parse=lambda text: {"metres": json.loads(text)["km"] * 1000})
def f(metres): return metres
"""
    called = use(code, {"km": 2}, name=name)
    schema = {"type": "object", "properties": {"km": {"type": "number"}}}
    assert called.offered == {"name": "stroll", "description": "Go slowly.", "parameters": schema}
    assert called.result == "2000"
    assert shell.user_ns["f"](3) == 3


def test_the_decorator_bare_and_on_methods(use):
    code = """
import gptmagic
class Robot:
    @gptmagic.tool(description="One.")
    def one(self, n: int): return n
    @gptmagic.tool(description="Two.")
    @classmethod
    def two(cls, n: int): return n
    @gptmagic.tool
    def three(self, n: int):
        "Three."
        return n
robot = Robot()
four = gptmagic.tool(robot.three, description="Four.")
"""
    for name in ["robot.one", "robot.two", "robot.three", "four"]:
        called = use(code, {"n": "1"}, name=name)
        assert called.offered["description"] == f"{name.split('.')[-1].title()}."
        assert called.result == "1"


@pytest.mark.parametrize(
    ("setting", "flags", "asks"),
    [
        (None, "", False),
        (None, "--confirm", True),
        (True, "", True),
        (True, "--yes", False),
        (False, "--confirm", False),
    ],
)
def test_when_a_function_asks(use, monkeypatch, setting, flags, asks):
    monkeypatch.setattr("builtins.input", lambda _: "n")
    code = f"import gptmagic\nf = gptmagic.tool(lambda: 'ran', confirm={setting})"
    assert ("denied" if asks else "ran") in use(code, {}, flags=flags).result


def test_the_sdk_names_the_functions_in_its_list(client, scripted):
    def add(a: int, b: int):
        return a + b

    model = scripted({"calls": [("add", {"a": 1})]}, "Done.")
    program = ToolDef(tools=["add"], instructions="Go.")
    client.evaluate([program, partial(add, b=2)]).text()
    assert model.requests[1]["messages"][-1]["content"] == "3"
    for functions, reason in [([lambda: 1], "no name"), ([add, partial(add)], "Two"), ([3], "3")]:
        with pytest.raises(OptionError, match=reason):
            client.evaluate([program, *functions])


def test_a_misused_decorator_says_so():
    with pytest.raises(OptionError, match="name="):
        gptmagic.tool("walk")
    with pytest.raises(OptionError, match="JSON schema"):
        gptmagic.tool(parameters="x")
