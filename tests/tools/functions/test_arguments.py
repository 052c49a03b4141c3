"""Schemas, validation and errors."""

import json

import pytest

from gptmagic import GPTScriptError

TYPED = '''
import dataclasses, datetime, enum, typing, pydantic
class Pace(enum.Enum):
    SLOW = "slow"
    FAST = "fast"
@dataclasses.dataclass
class Point:
    x: int
class Book(pydantic.BaseModel):
    title: str
def f(day: datetime.date, to: Point, book: "Book", pace: Pace = Pace.SLOW,
      way: typing.Literal["up", "down"] = "up", json: int = pydantic.Field(2, ge=1)):
    """Plan a walk.

    Args:
        day: When to go.
    """
    return repr((day, to, book, pace, way, json))
'''
VALID = {"day": "2026-05-17", "to": {"x": "1"}, "book": {"title": "Sult"}}


def test_the_schema_is_plain_and_arguments_are_converted(use):
    called = use(TYPED, VALID | {"pace": "fast"})

    def record(name, kind):
        return {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}

    assert called.offered["description"] == "Plan a walk."
    assert called.schema == {
        "type": "object",
        "required": ["day", "to", "book"],
        "properties": {
            "day": {"type": "string", "format": "date", "description": "When to go."},
            "to": record("x", "integer"),
            "book": record("title", "string"),
            "pace": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
            "way": {"type": "string", "enum": ["up", "down"], "default": "up"},
            "json": {"type": "integer", "minimum": 1, "default": 2},
        },
    }
    assert called.result == (
        "(datetime.date(2026, 5, 17), Point(x=1), Book(title='Sult'), <Pace.FAST: 'fast'>, 'up', 2)"
    )


def test_each_mistake_goes_back_to_the_model(use):
    wrong = [{"day": "soon"}, {"way": "left"}, {"to": {}}, {"json": 0}, {"speed": 1}]
    called = use(TYPED, *(VALID | change for change in wrong))
    for told, place in zip(called.told, ["day", "way", "to.x", "json", "speed"], strict=True):
        assert told.startswith(f"ERROR: The arguments are not valid.\n{place}: ")


def test_a_declared_schema_is_checked_too(use):
    code = """
import gptmagic
@gptmagic.tool(parameters={"type": "object", "required": ["n"], "properties": {
    "n": {"type": "integer"}, "way": {"enum": ["up", "down"]}}})
def f(**given): return given
"""
    good, *bad = use(code, {"n": "1"}, {}, {"n": "many"}, {"n": 1, "way": "left"}).told
    assert good == '{"n": 1}'
    assert [told.split("\n")[1].partition(":")[0] for told in bad] == ["n", "n", "way"]


def test_a_type_that_contains_itself_keeps_its_reference(use):
    code = """
import pydantic
class Node(pydantic.BaseModel):
    below: list["Node"] = []
def f(tree: Node): return len(tree.below[0].below)
"""
    called = use(code, {"tree": {"below": [{"below": [{}, {}]}]}})
    assert called.schema["$defs"]["Node"]["properties"]["below"]["items"] == {
        "$ref": "#/$defs/Node"
    }
    assert called.result == "2"


@pytest.mark.parametrize(
    ("signature", "arguments", "expected"),
    [
        ("a: int, b=5, /, c=6", {"a": "1", "c": "2"}, {"a": 1, "b": 5, "c": 2}),
        ("a=1, *rest: int, z=0", {"rest": ["2"]}, {"a": 1, "rest": [2], "z": 0}),
        ("a, **more: int", {"a": [], "b": "2"}, {"a": [], "more": {"b": 2}}),
        ("a: 'Missing', b: 'int'", {"a": "1", "b": "1"}, {"a": "1", "b": 1}),
        ("a: type(print), _id: str", {"a": 1, "_id": 7}, {"a": 1, "_id": "7"}),
        ("a: list[int]", {"a": "[1, 2]"}, {"a": [1, 2]}),
        ("a: float = float('inf')", {}, {"a": "inf"}),
    ],
)
def test_odd_signatures(use, signature, arguments, expected):
    assert json.loads(use(f"def f({signature}): return locals()", arguments).result) == expected


def test_what_the_model_cannot_see_it_cannot_set(use):
    code = """
import functools, sys, io
def send(text, to, log: io.TextIOBase = sys.stdout, **more): return to
f = functools.partial(send, to="me")
"""
    called = use(code, {"text": "", "to": "you"}, {"text": "", "log": ""}, {"text": ""})
    assert list(called.schema["properties"]) == ["text"]
    assert ["no such parameter" in told for told in called.told] == [True, True, False]


def test_a_class_is_a_tool(use):
    code = "import pydantic\nclass f(pydantic.BaseModel):\n    n: int = pydantic.Field(gt=0)"
    called = use(code, {"n": "1"}, {"n": 0})
    assert "description" not in called.offered
    assert called.told[0] == '{"n": 1}'
    assert "greater than 0" in called.told[1]


@pytest.mark.parametrize("prefix", ["", "async "])
@pytest.mark.parametrize(
    ("error", "told"),
    [
        ("ValueError(object())", "ValueError: <object object>"),
        ("SystemExit(2)", "SystemExit: 2"),
        ("asyncio.CancelledError", "CancelledError"),
    ],
)
def test_the_model_gets_the_error_and_the_row_its_traceback(use, prefix, error, told):
    called = use(f"import asyncio\n{prefix}def f():\n    raise {error}", {})
    traceback = "".join(called.rows[0].stderr)
    assert called.result == f"ERROR: {told}"
    assert f"raise {error}" in traceback
    assert traceback.count('File "') == 1


@pytest.fixture
def program(cell, shell, scripted):
    """Runs a prompt with some directives, and gives the model's messages and the answer."""

    def run(code, directives, input="hello"):
        model = scripted("answer")
        cell(code)
        cell(f"%%gptscript --out out --input '{input}'\n{directives}\n\nGo.")
        return [m["content"] for m in model.requests[0]["messages"]], shell.user_ns["out"]

    return run


def test_a_context_takes_what_it_names(program):
    code = "def f(input, city, days: int, chat, unit='C'): return f'{locals()}'"
    (system, _), _ = program(code, "Context: f with 3 as days", '{"City": "Bergen", "x": 1}')
    for part in ["'city': 'Bergen'", "'days': 3", "'chat': False", "'unit': 'C'", '"x": 1']:
        assert part in system


@pytest.mark.parametrize(
    ("code", "directive", "sent", "answer"),
    [
        ("def f(input): return input.upper()", "Input Filter: f", "HELLO", "answer"),
        ("f = str.upper", "Output Filter: f", "hello", "ANSWER"),
        ("async def f(words): return words * 2", "Input Filter: f", "hellohello", "answer"),
        ("def f(output): print(output)", "Output Filter: f", "hello", "answer"),
        ("def f(t, end): return t + end", "Output Filter: f with ! as end", "hello", "answer!"),
        (
            "def f(input, output, chat, continuation): return [input, output, chat, continuation]",
            "Output Filter: f",
            "hello",
            '["hello", "answer", false, false]',
        ),
    ],
)
def test_filters(program, code, directive, sent, answer):
    messages, out = program(code, directive)
    assert (messages[-1], out) == (sent, answer)


def test_a_filter_gets_its_text_rather_than_a_field_of_that_name(program):
    _, out = program("def f(text): return text.upper()", "Output Filter: f", '{"text": "field"}')
    assert out == "ANSWER"


def test_a_failing_context_stops_the_run(program):
    with pytest.raises(GPTScriptError, match=r"(?s)context f stopped the run.*city"):
        program("def f(city): return city", "Context: f")


@pytest.mark.parametrize(
    "parameter",
    [
        "size: int = Field(alias='pageSize', ge=1)",
        "size: int = Field(3, validation_alias=AliasChoices('pageSize', 'n'))",
    ],
)
def test_an_alias_is_offered_and_accepted(use, parameter):
    imports = "from pydantic import AliasChoices, Field"
    called = use(f"{imports}\ndef f({parameter}): return size", {"pageSize": "5"})
    assert list(called.schema["properties"]) == ["pageSize"]
    assert called.result == "5"


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    query: What to find.\n\nExamples:\n    >>> f('year:1879')",
        "Parameters\n----------\nquery\n  What to find.\n\nExamples\n--------\n>>> f('year:1879')",
        "Example::\n\n    f('year:1879')\n\n:param query: What to find.",
    ],
    ids=["google", "numpy", "sphinx"],
)
def test_a_description_keeps_its_examples(use, sections):
    called = use(f"def f(query: str): ...\nf.__doc__ = {'Search.' + 2 * chr(10) + sections!r}")
    assert called.offered["description"].startswith("Search.\n\nExample")
    assert called.offered["description"].endswith("f('year:1879')")
    assert called.schema["properties"]["query"]["description"] == "What to find."


@pytest.mark.parametrize(
    ("hint", "data", "kind"),
    [
        ("pandas.DataFrame", [{"a": 1}, {"a": 2}], "DataFrame"),
        ("pandas.DataFrame | None", {"a": [1, 2]}, "DataFrame"),
        ("pandas.Series", [1, 2], "Series"),
        ("numpy.typing.NDArray[numpy.int64]", [1, 2], "ndarray"),
    ],
)
def test_a_parameter_typed_as_a_table_gets_one(use, hint, data, kind):
    code = (
        f"import numpy.typing, pandas\ndef f(t: {hint}): return f'{{type(t).__name__}} {{len(t)}}'"
    )
    good, bad = use(code, {"t": data}, {"t": 7}).told
    assert good == f"{kind} 2"
    assert "a list is needed" in bad
