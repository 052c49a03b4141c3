import asyncio
import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from gptmagic.agentscript import execute
from gptmagic.agentscript.run import run_script
from gptmagic.agentscript.state import PlanState
from gptmagic.errors import AbortError, OptionError, ToolError


class Host:
    """Answers `step(name)` with the name, once that name's gate is open."""

    def __init__(self, **gates):
        self.gates = gates
        self.calls, self.lines, self.logs = [], [], []

    async def call_tool(self, name, args):
        self.calls.append(args[0])
        if args[0] in self.gates:
            await self.gates[args[0]].wait()
        if args[0] == "bad":
            raise ToolError("refused")
        return args[0]

    def log(self, text):
        self.logs.append(text)

    def on_line(self, line):
        self.lines.append(line)


async def until(condition):
    while not condition():
        await asyncio.sleep(0)


def test_the_host_hears_of_lines_and_logs():
    host = Host()
    code = "const f = () =>\n  step('a')\nconsole.log(f(), 1)"
    asyncio.run(run_script(PlanState.begin(code, {}), host, ["step"]))
    assert (host.lines, host.logs) == ([1, 3, 2], ["a 1"])


def test_an_endless_loop_can_be_cancelled():
    async def scenario():
        host = Host()
        state = PlanState.begin("try { while (true) {} } finally { console.log(1) }", {})
        task = asyncio.create_task(run_script(state, host))
        await until(lambda: host.lines)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not host.logs

    asyncio.run(scenario())


def test_parallel_calls_are_replayed_in_the_order_that_they_ended():
    code = """
    const result = []
    await Promise.all(['slow', 'bad', 'quick'].map(async name => {
      const answer = await step(name).catch(e => e.message)
      result.push(await step(answer + result.length))
    }))
    result.push(step('approval'))
    """

    async def stop_while_waiting():
        state, host = (
            PlanState.begin(code, {}),
            Host(slow=asyncio.Event(), approval=asyncio.Event()),
        )
        task = asyncio.create_task(run_script(state, host, ["step"]))
        await until(lambda: len(state.calls) == 4)
        host.gates["slow"].set()
        await until(lambda: "approval" in host.calls)
        task.cancel()
        return state.to_json()

    host = Host()
    saved = PlanState.from_json(asyncio.run(stop_while_waiting()))
    run = asyncio.run(run_script(saved, host, ["step"]))
    assert host.calls == ["approval"]
    assert run.result == ["refused0", "quick0", "slow2", "approval"]


def test_a_stopped_run_goes_on_in_a_new_process():
    code = "result = [when.getDate(), first(Math.random(), Date.now()), second()]"
    drawn = []

    def second():
        raise AbortError("stop")

    tools = {"first": lambda *args: drawn.extend(args) or args, "second": second}
    with pytest.raises(AbortError) as stopped:
        execute(code, tools, {"when": date(2024, 3, 9)})
    resume = (
        "import sys; from gptmagic.agentscript import execute; "
        "tools = {'first': lambda *args: 'again', 'second': lambda: 2}; "
        "print(execute(sys.argv[1], tools, state=sys.argv[2]).result)"
    )
    output = subprocess.check_output([sys.executable, "-c", resume, code, stopped.value.state])
    assert json.loads(output) == [9, drawn, 2]


def test_an_interrupt_in_a_tool_keeps_what_has_finished():
    code, calls = "result = await Promise.all([1, 2, 3].map(step))", []

    def step(n):
        calls.append(n)
        if calls == [1, 2]:
            raise KeyboardInterrupt
        return n

    with pytest.raises(KeyboardInterrupt) as stopped:
        execute(code, [step])
    assert execute(code, [step], state=stopped.value.state).result == [1, 2, 3]
    assert calls == [1, 2, 2, 3]


def test_a_finished_run_calls_nothing_again():
    code = "result = tool()"
    state = execute(code, {"tool": lambda: float("inf")}).state
    assert json.loads(state)["version"] == 1
    assert execute(code, {"tool": lambda: 0}, state=state).result == float("inf")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"code": "other()"}, "another program"),
        ({"variables": {"n": 2}}, "not one that this program makes"),
        ({"variables": {"n": {"$date": "x"}}}, "not a saved"),
        ({"calls": [{"number": 0}]}, "not a saved"),
        ({"draws": None}, "not a saved"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(change, message):
    tools = {"tool": lambda n: n}
    state = json.loads(execute("tool(n)", tools, {"n": 1}).state) | change
    with pytest.raises(OptionError, match=message):
        execute("tool(n)", tools, state=json.dumps(state))


def test_execute_goes_on_from_the_file_of_a_plan(client):
    code = """const luck = Math.random(), fares = await Promise.all([1, 2].map(async n => fare(n)))
try { fare(0) } catch {}
const result = [luck, fares, book(fares[1].price)]"""
    made, is_open = [], False

    def fare(stop: int) -> dict:
        made.append(stop)
        return {"price": 10 // stop}

    def book(price: int) -> str:
        if not is_open:
            raise ValueError("closed")
        return f"booked for {price}"

    run = client.plan(tools=[fare, book], code=code, save_state="plan.json")
    run.wait()
    is_open, luck = True, json.loads(run.plan.state)["draws"][0]
    result = execute(code, [fare, book], state=Path("plan.json").read_text()).result
    assert (result, made) == ([luck, [{"price": 10}, {"price": 5}], "booked for 5"], [1, 2, 0])
