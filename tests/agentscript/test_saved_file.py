"""`execute(state=)` with the text of a file that a plan has saved."""

import json
from datetime import date
from pathlib import Path

import pytest

from gptmagic import Agent
from gptmagic.agentscript import execute
from gptmagic.errors import AbortError, OptionError
from tests.released.programs import PLAN, plan_tools
from tests.released.runs import PLAN as PLAN_OF_VERSION_2

RELEASED = Path(__file__).parents[1] / "released"


def saved(client, code, tools):
    client.plan(tools=tools, code=code, save_state="plan.json").wait()
    return Path("plan.json").read_text()


def never(*arguments):
    pytest.fail(f"A finished call was repeated: {arguments}")


def test_a_killed_plan_goes_on_with_its_draws_its_order_and_its_failures(client):
    code = """const luck = Math.random(), seen = []
await Promise.all([3, 1, 1].map(async n => seen.push(await count(n))))
try { count(0) } catch (error) { seen.push(error.message) }
const result = [luck, seen, await Promise.all([count(2), book()])]"""
    made, left = [], []

    def count(n: int) -> list[int]:
        made.append(n)
        return [6 // n, len(made)]

    def book() -> str:
        left.append(Path("plan.json").read_text())  # as a kill would leave it
        return "booked"

    run = client.plan(tools=[count, book], code=code, save_state="plan.json", force_sequential=True)
    run.wait()
    assert execute(code, [count, book], state=left[0]).result == run.plan.result
    assert (made, len(left)) == ([3, 1, 1, 0, 2], 2)


def test_calls_are_found_whatever_the_parameters_are_called_now(client):
    code = "result = [fare('Oslo', undefined, 2), fare({city: 'Hull'}), fare('Hull', {seats: 3})]"

    def fare(city: str, by: str = "sea", seats: int = 1) -> list:
        return [city, seats]

    result = execute(code, {"fare": never}, state=saved(client, code, [fare])).result
    assert result == [["Oslo", 2], ["Hull", 1], ["Hull", 3]]


def test_dates_come_back_as_dates(client):
    code = "result = after(after(new Date(2024, 0, 5))).getDate()"
    made = []

    def after(day: date) -> date:
        made.append(day)
        return day.replace(day=day.day + 1)

    assert (execute(code, [after], state=saved(client, code, [after])).result, len(made)) == (7, 2)


def test_the_calls_of_agents_and_built_ins_are_not_repeated(client, scripted):
    model = scripted("Hello.")
    greet, code = Agent("Greet.", name="greet"), "result = [greet('Ann'), sys.read('a.txt')]"
    Path("a.txt").write_text("[1]")
    state = saved(client, code, [greet, "sys.read"])
    result = execute(code, {"greet": greet, "sys.read": never}, state=state).result
    assert (result, len(model.requests)) == (["Hello.", "[1]"], 1)


def test_a_stop_before_the_end_of_the_record_loses_no_finished_call(client):
    code = (
        "result = await Promise.all([async () => flaky(), async () => step(step(1))].map(f => f()))"
    )
    made = []

    def step(n: int) -> int:
        made.append(n)
        return n + 1

    def flaky() -> int:
        return 0

    lines = saved(client, code, [step, flaky]).splitlines()
    left = [line for line in lines if json.loads(line).get("name") != "flaky"]

    def stop():
        raise AbortError("Stopped.")

    with pytest.raises(AbortError) as stopped:
        execute(code, {"step": step, "flaky": stop}, state="\n".join(left))
    assert execute(code, [step, flaky], state=stopped.value.state).result == [0, 3]
    assert made == [1, 2]


def test_a_call_whose_result_was_masked_is_not_silently_repeated(client):
    def token() -> str:
        return "made-up-0123456789"

    env = {"HARBOUR_TOKEN": "made-up-0123456789"}
    client.plan(tools=[token], code="token()", save_state="plan.json", env=env).wait()
    with pytest.raises(OptionError, match="held a secret"):
        execute("token()", {"token": never}, state=Path("plan.json").read_text())


def test_the_files_of_released_versions_go_on():
    called = []
    state = (RELEASED / "1d233df/stored/plan-half-way.json").read_text("utf-8")
    assert execute(PLAN, plan_tools(called), state=state).result["total"] == 105
    assert called == ["book"]
    state = (RELEASED / "465fd0a/stored/runs/plan.json").read_text("utf-8")
    tools = {"fare": never, "book": lambda city: {"city": city}}
    assert execute(PLAN_OF_VERSION_2, tools, state=state).result == "105 Bergen"


def test_the_file_of_a_prompt_is_refused(client):
    client.evaluate("#!sys.echo\nHello.", save_state="run.json").wait()
    with pytest.raises(OptionError, match="is not a plan"):
        execute("1", state=Path("run.json").read_text())
