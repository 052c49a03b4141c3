import asyncio
import enum
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from math import inf

import numpy
import pandas
import pydantic
import pytest

from gptmagic.agentscript import execute
from gptmagic.errors import AbortError, GPTScriptError, OptionError, ScriptError, ToolError

DAY = datetime(2024, 3, 9, tzinfo=UTC)


def add(a, b=10):
    return a + b


def fail():
    raise ValueError("boom")


def test_result_and_variables():
    run = execute("const f = () => 1; n += 1; const result = n / 2; g = [0.5]", variables={"n": 3})
    assert repr(run.result) == "2"
    assert run.variables == {"n": 4, "result": 2, "g": [0.5]}


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("", None),
        ("if (true) return 1; result = 2", 1),
        ("async function main() { result = await add(1) } main()", 11),
        ("const result = (async () => add(1))()", 11),
        ("result = add(add(1, 2), 3) * 2", 12),
        ("result = [add({b: 1, a: 2}), add(1, {b: 2}), add(1, undefined)]", [3, 3, 11]),
        ("result = [1, 2].map(add)", [11, 12]),
        ("result = await add(1).then(n => n + 1)", 12),
        ("result = Object.groupBy([1, 2, 3], n => n % 2)", {"0": [2], "1": [1, 3]}),
    ],
)
def test_ways_to_a_result(code, result):
    assert execute(code, [add]).result == result


def test_an_object_that_does_not_fit_the_keywords_is_one_argument():
    assert execute("result = ns.keys({x: 1})", {"ns.keys": lambda row: [*row]}).result == ["x"]


def test_sync_tools_run_on_the_calling_thread_even_inside_a_loop():
    async def later(n):
        await asyncio.sleep(0)
        return n

    async def cell():
        tools = {"thread": lambda: str(threading.get_ident()), "later": later}
        return execute("result = [thread(), later(1)]", tools).result

    assert asyncio.run(cell()) == [str(threading.get_ident()), 1]


@pytest.mark.parametrize(
    "code",
    [
        "result = await Promise.all([meet(1), meet(2)])",
        "result = await Promise.all([1, 2].map(meet))",
        "result = await Promise.all([1, 2].map(n => meet(n) * 1))",
        "result = await Promise.all([1, 2].map(async n => await meet(n)))",
        "const a = meet(1), b = meet(2); result = await Promise.all([a, b])",
        "const all = []; for (const n of [1, 2]) all.push(meet(n)); return Promise.all(all)",
        "const all = [1, 2].map(n => meet(n)); result = await Promise.all(all)",
    ],
)
def test_promise_all_overlaps_its_calls(code):
    both = asyncio.Barrier(2)

    async def meet(n):
        await asyncio.wait_for(both.wait(), 10)
        return n

    assert execute(code, [meet]).result == [1, 2]


def test_a_variable_that_is_also_read_holds_a_value():
    code = "const a = add(1); const b = a + 1; result = await Promise.all([a, b])"
    assert execute(code, [add]).result == [11, 12]


def test_a_tools_error_is_catchable_without_await():
    assert execute("try { fail() } catch (e) { result = e.message }", [fail]).result == "boom"


@pytest.mark.parametrize("code", ["\nfail()", "\n(async () => { await fail() })()"])
def test_an_uncaught_tool_error_names_the_tool_and_line(code):
    with pytest.raises(ToolError, match="line 2: fail failed: boom"):
        execute(code, [fail])


def test_an_abort_is_not_catchable(capsys):
    def stop():
        raise AbortError("stop")

    with pytest.raises(AbortError):
        execute("try { stop() } catch { console.log(1) } finally { console.log(2) }", [stop])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("const f = o => {\n  return o.a.b\n}\nf({})", "line 2, column 14: Uncaught TypeError"),
        ("\nthrow 'up'", "line 2, column 1: Uncaught up"),
        ("require('fs')", "require is not defined"),
        ("add.constructor('x')", "add.constructor is not a function"),
        ("add(() => 1)", "An argument of add holds a Function"),
        ("await new Promise(() => {})", "nothing will settle"),
    ],
)
def test_a_runtime_error_has_its_place(code, message):
    with pytest.raises(ScriptError, match=message):
        execute(code, [add])


@dataclass
class Point:
    x: int


class Model(pydantic.BaseModel):
    when: date


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize(
    ("given", "seen"),
    [
        ((1, {10, 9}, Decimal("0.5"), Colour.RED), [1, [9, 10], 0.5, "red"]),
        ({1: Point(2), "$date": "😀", "$$": inf}, {"1": {"x": 2}, "$date": "😀", "$$": inf}),
        (Model(when=date(2024, 3, 9)), {"when": DAY}),
        (datetime(2024, 3, 9), DAY),
        (numpy.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        ([numpy.bool_(True), numpy.datetime64("2024-03-09", "ns")], [True, DAY]),
        (
            pandas.DataFrame({"t": [DAY, None], "n": [1, 2]}),
            [{"t": DAY, "n": 1}, {"t": None, "n": 2}],
        ),
        (pandas.DataFrame({"k": ["a"], "n": [1]}).set_index("k"), [{"k": "a", "n": 1}]),
        (pandas.Series({"a": 1}), {"a": 1}),
    ],
)
def test_values_cross_as_data(given, seen):
    assert execute("result = [v, get()]", {"get": lambda: given}, {"v": given}).result == [seen] * 2


def test_a_program_changes_only_its_copy():
    rows = [1]
    execute("rows.push(2); Math.max = 0", variables={"rows": rows})
    assert rows == [1]
    assert execute("result = Math.max(1, 2)").result == 2


def test_what_is_not_data_is_refused():
    circle = []
    circle.append(circle)
    with pytest.raises(OptionError, match="`v` holds a value of type module"):
        execute("", variables={"v": [asyncio]})
    with pytest.raises(OptionError, match="circular"):
        execute("", variables={"v": circle})
    with pytest.raises(ToolError, match="result of get holds a value of type bytes"):
        execute("get()", {"get": lambda: b"x"})
    with pytest.raises(GPTScriptError, match="`result` holds a circular"):
        execute("const result = []; result.push(result)")


@pytest.mark.parametrize("tools", [[lambda: 1], [add, add], ["add"], {"a": add, "a.b": add}])
def test_tools_need_names_of_their_own(tools):
    with pytest.raises(OptionError):
        execute("", tools)


def test_undefined_gives_a_parameter_its_default_or_none(client):
    def show(a, b=2, c=3):
        return [a, b, c]

    code = "result = [await show(undefined), await show(1, undefined, 4), await show(1, null)]"
    expected = [[None, 2, 3], [1, 2, 4], [1, None, 3]]
    assert execute(code, {"show": show}).result == expected
    run = client.plan(tools=[show], code=code.replace("1, null", "1, 2"))
    run.text()
    assert run.plan.result[:2] == expected[:2]
