"""What becomes of a batch's failed rows, and what a script hears of them."""

import gc
import json
from dataclasses import dataclass

import pytest

from gptmagic import Agent, GPTScriptError, GPTScriptWarning, Run, compare, load_run
from tests.support import calling

NOTIFY = "Tools: notify\n\nTell them."


class Office:
    """A model that fails on the rows that are `down`, once it has had them notified."""

    def __init__(self, *down):
        self.down = set(down)
        self.told = []

    def notify(self, who: str) -> str:
        self.told.append(who)
        assert self.down is not None  # so that it is part of the function's definition
        return who

    def reply(self, request):
        last = request["messages"][-1]
        if last["role"] != "tool":
            return calling(("notify", {"who": last["content"]}))
        return {"status": 400} if last["content"] in self.down else last["content"]


def test_retry_goes_on_with_the_failed_rows_alone(scripted):
    office = Office("b", "c")
    model = scripted(office.reply)
    agent = Agent(NOTIFY, office.notify, cache=False, save_state="rows.json")
    batch = agent.each(["a", "b", "a", "c"])
    with pytest.warns(GPTScriptWarning, match=r"(?s)2 of 4 rows failed.*retry\(\)"):
        assert batch.answers == ["a", None, "a", None]
    office.down.remove("b")
    second = batch.retry()
    assert [run.error is None for run in second.runs] == [True, True, True, False]
    office.down.clear()
    third = second.retry()
    assert third.answers == ["a", "b", "a", "c"]
    assert (sorted(office.told), len(model.requests)) == (["a", "a", "b", "c"], 8 + 2 + 1)
    assert (third.runs[0], batch.runs[1].error is None) == (batch.runs[0], False)
    assert [step.output for step in load_run("rows.json").steps][2::3] == ["a", "b", "a", "c"]


def test_retry_takes_options_and_the_rows_that_a_stop_left_out(scripted):
    scripted(lambda request: request["messages"][-1]["content"])
    batch = Agent("Repeat.", token_budget=1, force_sequential=True).each(["a", "b", "c"])
    assert [run.error is None for run in batch.runs] == [True, False, False]
    assert batch.retry(token_budget=1000).answers == ["a", "b", "c"]


def test_a_report_is_retried_and_scored_again(scripted):
    office = Office('{"x":"b"}')
    scripted(office.reply)
    rows = [{"x": x, "right": f'{{"x":"{x}"}}'} for x in "ab"]
    report = compare(Agent(NOTIFY, office.notify), rows, "right")
    office.down.clear()
    assert [list(r.summary().score) for r in (report, report.retry())] == [[0.5], [1.0]]
    assert len(office.told) == 2


def test_each_takes_its_rows_and_arguments_as_they_are_at_the_call(scripted):
    @dataclass
    class Order:
        items: list

    scripted(lambda request: request["messages"][-1]["content"])
    agent = Agent("Param: items: a list\nParam: shop: a dict\n\nRepeat.")
    order, shop, batches = Order([]), {}, []
    for number in range(5):
        order.items[:], shop["n"] = [number], number
        batches.append(agent.each([order], shop=shop))
    sent = [json.loads(batch.answers[0]) for batch in batches]
    assert sent == [{"shop": {"n": n}, "items": [n]} for n in range(5)]


def test_a_script_is_warned_once_at_its_own_line(client, scripted, recwarn):
    scripted(lambda _: {"text": "Safe unless", "finish": "length"})
    run = client.evaluate("Go.")
    assert run.text() == run.text() == Agent("Sum up.", name="sum_up")("it")
    said = [(str(w.message)[:37], w.filename) for w in recwarn if w.category is GPTScriptWarning]
    assert said == [
        ("The reply was cut short by the model'", __file__),
        ("sum_up('it'): The reply was cut short", __file__),
    ]


def test_a_cell_and_the_command_show_a_notice_and_do_not_warn(cell, command, scripted, recwarn):
    scripted(lambda _: {"text": "Safe unless", "finish": "length"})
    cell("from gptmagic import Agent\nAgent('Sum up.')()")
    assert "cut short" in command(["-"], "Go.")[2]
    assert [w for w in recwarn if w.category is GPTScriptWarning] == []


def test_a_cell_lets_go_of_the_calls_that_it_will_not_show(shell, cell, scripted, capsys):
    scripted(lambda r: {"status": 400} if r["messages"][-1]["content"] == "7" else "Fine.")

    def alive():
        gc.collect()
        return sum(type(thing) is Run and "loop" in str(thing.label) for thing in gc.get_objects())

    shell.user_ns["alive"] = alive
    cell(
        "from gptmagic import Agent\nagent = Agent('Go.', name='loop')\n"
        "for n in range(100): agent.start(str(n)).wait()\nheld = alive()"
    )
    shown = capsys.readouterr().out
    assert shell.user_ns["held"] <= 41
    assert shown.startswith("✗ loop('7')")
    assert "80 more calls" in shown
    assert f"= {99 * 18:,} tokens" in shown


def test_the_steps_of_a_finished_run_are_built_once_and_mask_later_secrets(client, scripted):
    scripted("The word is hunter2222.")
    run = client.evaluate("Go.")
    run.wait()
    assert run.steps[0] is run.steps[0]
    client.evaluate("#!sys.echo", env={"SHOP_PASSWORD": "hunter2222"}).wait()
    assert "hunter" not in run.steps[0].output


def test_a_reply_that_is_no_json_is_not_served_again(client, cell, shell, scripted):
    scripted("Busy.", "Still busy.", '{"n": 1}')
    program = "JSON Response: true\n\nCount."
    with pytest.raises(GPTScriptError, match="not JSON"):
        client.evaluate(program).json()
    with pytest.raises(GPTScriptError, match="not JSON"):
        cell(f"%%gptscript --out n\n{program}")
    for _ in range(2):
        cell(f"%%gptscript --out n\n{program}")
    assert shell.user_ns["n"] == {"n": 1}
