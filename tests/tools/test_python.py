"""`sys.python`: the model's code, its namespace, and what forks and saved runs keep of that."""

import gc
import io
import json
import threading
import tracemalloc

import pandas as pd
import pytest

from gptmagic import Agent, GPTScriptError
from gptmagic.runtime.snapshots import Snapshot
from tests.support import calling, tool_results

PROGRAM = "Tools: sys.python\n\nWork it out."


def running(*codes):
    """A model that runs each of `codes` in a round of its own, and then answers."""

    def reply(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        return calling(("python", {"code": codes[done]})) if done < len(codes) else "Done."

    return reply


@pytest.mark.usefixtures("allow_all")
def test_code_starts_with_the_variables_alone_and_its_names_last(client, scripted):
    model = scripted(
        running(
            "[name for name in dir() if name[0] != '_']",
            "total = int(sales.total.sum())\nprint('so far')\ntotal",
            "import threading\ndef doubled(): return total * 2",
            "doubled(), threading.current_thread().name",
        )
    )
    sales = pd.DataFrame({"city": ["Narvik", "Oslo"], "total": [3, 4]})
    client.evaluate(PROGRAM, vars={"sales": sales}).text()
    assert tool_results(model) == [
        "['sales']",
        "so far\n7",
        "The code ran, and printed nothing.",
        f"(14, {threading.current_thread().name!r})",
    ]
    told = model.requests[0]["tools"][0]["function"]["description"]
    assert "sales: pandas DataFrame of 2 rows, with columns 'city' (String), 'total'" in told
    assert "Narvik" not in json.dumps(model.requests[0])


@pytest.mark.usefixtures("allow_all")
def test_a_failure_is_a_short_traceback_after_what_was_printed(client, scripted):
    failing = "import json\nprint('reading')\njson.loads('{')"
    model = scripted(running(failing, "x = 1\nx +", "x", "raise SystemExit(3)"))
    assert client.evaluate(PROGRAM).text() == "Done."
    failed, unreadable, unknown, ended = tool_results(model)
    assert failed.startswith(
        "ERROR: reading\nTraceback:\n  line 3, in <module>\n    json.loads('{')\nJSONDecodeError"
    )
    assert "line 2\n    x +\nSyntaxError" in unreadable
    assert unknown.endswith("The names defined are: json.")
    assert ended.endswith("SystemExit: 3")


def test_the_model_sees_figures(cell, scripted):
    model = scripted(
        running("from matplotlib.figure import Figure\nf = Figure()\nf.gca().plot(ys)\nf")
    )
    cell("ys = [1, 2]")
    cell(f"%%gptscript --yes --vars ys\n{PROGRAM}")
    assert json.dumps(model.requests[-1]).count("data:image/png") == 1


def test_a_cell_asks_first_and_says_that_it_is_no_sandbox(
    shell, cell, scripted, monkeypatch, capsys
):
    model = scripted(running("found.append(1)"))
    monkeypatch.setattr("builtins.input", lambda _: "no")
    cell("found = []")
    cell(f"%%gptscript --vars found\n{PROGRAM}")
    assert "not a sandbox" in capsys.readouterr().out
    assert "denied" in tool_results(model)[0]
    assert shell.user_ns["found"] == []


def test_each_call_of_an_agent_starts_afresh(shell, cell, scripted):
    model = scripted(running("n += 1\nn"))
    cell("n = 1")
    cell(f"%%gptscript --as counter --yes --vars n\n{PROGRAM}")
    cell("counter('a'); counter.each(['b', 'c']).answers")
    assert [r["messages"][-1]["content"] for r in model.requests].count("2") == 3
    assert shell.user_ns["n"] == 1


@pytest.mark.usefixtures("allow_all")
def test_a_chat_goes_on_from_the_names_of_the_turn_that_it_continues(client, scripted):
    def reply(request):
        last = request["messages"][-1]
        return (
            last["content"]
            if last["role"] == "tool"
            else calling(("python", {"code": last["content"]}))
        )

    scripted(reply)
    first = client.evaluate(f"Chat: true\n{PROGRAM}", input="x = 1")
    assert first.next_chat("x += 1; x").text() == "2"
    assert first.next_chat("x + 10").text() == "11"


@pytest.mark.usefixtures("allow_all")
def test_a_fork_has_the_names_of_its_step_and_runs_all_later_code(client, scripted):
    model = scripted(running("x = 1\ndone.append(x)\nread = lambda: x", "x += 1", "read()"))
    done = []
    run = client.evaluate(PROGRAM, vars={"done": done})
    run.text()
    run.fork(3, input={"code": "x += 10"}).text()
    assert (tool_results(model)[-1], done) == ("11", [1])
    run.fork(3, output="skipped").fork(5, input={"code": "x"}).text()
    assert tool_results(model)[-1] == "1"


@pytest.mark.usefixtures("allow_all")
def test_a_fork_starts_from_copies_of_the_values_as_they_were_before_its_step(client, scripted):
    first = "import numpy\nclass Box: pass\nbox = Box(); box.n = alias = numpy.array([1, 2])"
    change = "alias *= 2; sales.loc[0, 'total'] += 10; log['all'].append(1)"
    read = "int(box.n.sum()), int(sales.total.sum()), log, isinstance(box, Box)"
    model = scripted(running(first, change, read))
    sales, log = pd.DataFrame({"total": [1, 2]}), {"all": []}
    run = client.evaluate(PROGRAM, vars={"sales": sales, "log": log})
    run.text()
    for factor in (3, 4):
        run.fork(3, input={"code": f"alias *= {factor}; sales.loc[0, 'total'] += 1"}).text()
        assert tool_results(model)[-1] == f"({3 * factor}, 4, {{'all': []}}, True)"
    run.fork(1, input={"code": f"{first}; log['all'].append(0)"}).text()
    assert tool_results(model)[-1] == "(6, 13, {'all': [0, 1]}, True)"
    assert (sales.total.sum(), log) == (13, {"all": [1]})


def test_each_row_has_the_variables_as_they_were_at_the_call(scripted):
    scripted(running("seen.append(next(tickets)); seen"))
    seen = ["start"]
    agent = Agent(PROGRAM, vars={"seen": seen, "tickets": (0 for _ in "ab")}, confirm=False)
    batch = agent.each(["a", "b"])
    seen.append("later")
    assert [run.steps[1].output for run in batch.runs] == ["['start', 0]"] * 2
    assert seen == ["start", "later"]
    assert batch.notices[0].endswith("may have changed them: tickets.")


@pytest.mark.usefixtures("allow_all")
def test_the_branches_of_a_chat_do_not_see_each_others_changes(client, scripted):
    def reply(request):
        last = request["messages"][-1]
        return (
            last["content"]
            if last["role"] == "tool"
            else calling(("python", {"code": last["content"]}))
        )

    scripted(reply)
    said = []
    first = client.evaluate(f"Chat: true\n{PROGRAM}", input="said.append(0)", vars={"said": said})
    branches = [first.next_chat(f"said.append({n}); said").text() for n in (1, 2)]
    assert (branches, said) == (["[0, 1]", "[0, 2]"], [0, 1])


@pytest.mark.usefixtures("allow_all")
def test_a_resumed_run_tells_the_users_change_of_a_variable_from_its_own(client, scripted):
    model = scripted(running("prices.append(3); sum(prices)"))
    prices = [1, 2]
    first = client.evaluate(PROGRAM, vars={"prices": prices})
    first.text()
    again = client.evaluate(PROGRAM, vars={"prices": prices}, resume=first)
    again.text()
    assert (again.steps[1].reused, again.steps[1].output) == (True, "6")
    prices[:] = [10]
    client.evaluate(PROGRAM, vars={"prices": prices}, resume=again).text()
    assert tool_results(model)[-1] == "13"


def test_snapshots_hold_an_unchanged_frame_once():
    frame = pd.DataFrame({"n": range(500_000)}, dtype=float)
    tracemalloc.start()
    snapshots = [Snapshot.of({"frame": frame})]
    for step in range(10):
        snapshots.append(Snapshot.of({"frame": frame, "step": step}, snapshots[-1]))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.5 * frame.memory_usage().sum()
    assert snapshots[-1].restore()["frame"].equals(frame)


def test_code_that_was_edited_on_its_card_is_reused(client, scripted):
    model = scripted(running("x = 1", "x"))
    run = client.evaluate(PROGRAM, confirm=True, cache=False)
    edits = iter(["x = 5", None])
    run.on("callConfirm", lambda question: client.confirm(question.id, code=next(edits)))
    run.text()
    assert tool_results(model)[-1] == "5"
    again = client.evaluate(PROGRAM, resume=run, cache=False)
    again.text()
    assert all(step.reused for step in again.steps)


def test_names_that_a_file_could_not_keep_are_said_to_be_gone(scripted):
    model = scripted(running("x = 1", "x"))
    agent = Agent(PROGRAM, confirm=False)
    with pytest.raises(GPTScriptError):
        agent.using(save_state="run.json", max_requests=1)()
    run = agent.using(resume="run.json").start()
    run.text()
    assert "are gone" in tool_results(model)[-1]
    assert "are gone" in run.notices[0]


def test_variables_that_nothing_reads_and_bad_ones_are_named(client, scripted):
    scripted("Hello.")
    run = Agent("Say hello.", vars={"x": 1}).start()
    run.text()
    assert "sys.python" in run.notices[0]
    with pytest.raises(GPTScriptError, match="vars is a dict"):
        client.evaluate(PROGRAM, vars=["x"])


@pytest.mark.parametrize("code", ["exit()", "quit(2)"])
def test_exit_leaves_standard_input_open(client, scripted, monkeypatch, code):
    monkeypatch.setattr("sys.stdin", stdin := io.StringIO())
    model = scripted(running(code))
    assert client.evaluate(PROGRAM, confirm=False).text() == "Done."
    assert "SystemExit" in tool_results(model)[0]
    assert not stdin.closed
