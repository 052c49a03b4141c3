"""A fork, a resumed run and a row never give a stale or a borrowed answer."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gptmagic import Agent, GPTScriptError, load_run, tool
from gptmagic.engine import journal_file, workspace
from gptmagic.errors import OptionError
from tests.engine.shared_store import ON_FILES, PROMPTS, Store, answer, leaves, programs
from tests.runtime.jobs import posix_only
from tests.support import calling, tool_results

seeded = settings(max_examples=12, suppress_health_check=list(HealthCheck))
ADD_A, ADD_B = ({"tool": "add", "key": "k", "word": word} for word in "AB")
LOOK = {"tool": "look", "key": "k"}


def finished(run):
    run.wait()
    assert run.error is None
    return run


def tool_steps(run):
    return [step for step in run.steps if step.name in {"add", "look"}]


@pytest.fixture
def on_files(client, scripted):
    scripted(answer)
    return lambda rounds, **options: client.evaluate(ON_FILES, input=json.dumps(rounds), **options)


@pytest.fixture
def on_a_store(client, scripted):
    scripted(answer)

    def start(store, rounds, **options):
        program = [*client.parse(PROMPTS).tools, store.add, store.look]
        return client.evaluate(program, input=json.dumps(rounds), **options)

    return start


def test_a_fork_has_the_answer_and_the_workspace_of_a_fresh_run_with_its_edit(on_files):
    @seeded
    @given(programs, st.data())
    def check(program, data):
        run = finished(on_files(program))
        for _ in range(2):  # and so has a fork of that fork
            program = copy.deepcopy(program)
            calls = [call for call in leaves(program) if "word" in call]
            at = data.draw(st.integers(0, len(calls) - 1))
            step = tool_steps(run)[at]
            if calls[at]["tool"] == "skip" or data.draw(st.booleans()):
                calls[at]["tool"], run = "skip", run.fork(step, output="skipped")
            else:
                calls[at]["word"] += "!"
                run = run.fork(step, input={"key": calls[at]["key"], "word": calls[at]["word"]})
            assert finished(run).text() == finished(on_files(program)).text()

    check()


def test_a_fork_reads_what_its_own_calls_wrote_to_a_store_outside(on_a_store):
    @seeded
    @given(programs, st.data())
    def check(program, data):
        store = Store()
        run = finished(on_a_store(store, program, force_sequential=True))
        calls = [call for call in leaves(program) if "word" in call]
        at = data.draw(st.integers(0, len(calls) - 1))
        calls[at]["word"] += "!"
        del store.log[at:]
        edit = {"key": calls[at]["key"], "word": calls[at]["word"]}
        fork = finished(run.fork(tool_steps(run)[at], input=edit))
        fresh = Store()
        assert fork.text() == finished(on_a_store(fresh, program, force_sequential=True)).text()
        assert sorted(store.log) == sorted(fresh.log) or calls[at]["tool"] == "look"

    check()


@pytest.fixture
def kills(monkeypatch):
    """Calls `kills.note` before each write to a state file, and keeps its result with the file."""

    class Kills(list):
        note = staticmethod(lambda: None)

    left, append = Kills(), journal_file.JournalFile._append

    def watched(self, entry):
        if self.name == "run.json" and self._path.exists():
            left.append((self._path.read_bytes(), left.note()))
        append(self, entry)

    monkeypatch.setattr(journal_file.JournalFile, "_append", watched)
    return left


def test_a_kill_at_any_moment_repeats_only_a_call_that_was_under_way(on_a_store, kills):
    @settings(seeded, max_examples=4)
    @given(programs)
    def check(program):
        whole = Store()
        kills.note = lambda: list(whole.log)
        expected = finished(on_a_store(whole, program, save_state="run.json")).text()
        for left, log in kills:
            Path("killed.json").write_bytes(left)
            store = Store(log)
            run = finished(on_a_store(store, program, resume="killed.json"))
            repeated = len(store.log) - len(whole.log)
            assert 0 <= repeated <= sum("under way" in notice for notice in run.notices) <= 1
            assert repeated or run.text() == expected
        assert len(kills) > len(whole.log)
        kills.clear()
        Path("run.json").unlink()

    check()


def test_a_run_that_is_killed_at_any_moment_gets_its_workspace_back(on_files, kills):
    @settings(seeded, max_examples=2)
    @given(programs)
    def check(program):
        options = {"force_sequential": True}
        expected = finished(on_files(program, save_state="run.json", **options)).text()
        for left in dict.fromkeys(left for left, _ in kills):
            Path("killed.json").write_bytes(left)
            assert finished(on_files(program, resume="killed.json", **options)).text() == expected
        kills.clear()
        Path("run.json").unlink()

    check()


def test_a_call_that_the_model_moves_is_reused_but_a_read_sees_the_writes_before_it(on_a_store):
    store = Store()
    run = finished(on_a_store(store, [[LOOK], [ADD_A], [ADD_B]]))
    fork = finished(run.fork(0, input=json.dumps([[ADD_A], [ADD_B], [LOOK]])))
    assert fork.text() == "k=A k=AB k:AB"
    assert [step.reused for step in tool_steps(fork)] == [True, True, False]


def test_sub_agents_that_swap_rounds_keep_their_own_calls(on_a_store):
    store, first, second = Store(), {"rounds": [[ADD_A]]}, {"rounds": [[{**ADD_B, "key": "j"}]]}
    run = finished(on_a_store(store, [[first], [second]]))
    assert finished(run.fork(0, input=json.dumps([[second], [first]]))).text() == "j=B k=A"
    assert len(store.log) == 2


def test_writes_to_the_workspace_that_swap_rounds_run_again(on_files):
    run = finished(on_files([[ADD_A], [ADD_B]]))
    assert finished(run.fork(0, input=json.dumps([[ADD_B], [ADD_A]]))).text() == "k=B k=BA"


@pytest.mark.parametrize(("again", "result"), [(True, "k=ABZB"), (False, "k=AB")])
def test_a_person_chooses_whether_an_effect_is_repeated(client, on_a_store, again, result):
    run = finished(on_a_store(Store(), [[ADD_A], [ADD_B], [LOOK]], confirm="risky"))
    fork, asked = run.fork(1, input={"key": "k", "word": "Z"}), []
    fork.on("callConfirm", lambda e: (asked.append(e.approval), client.confirm(e.id, again)))
    assert tool_steps(finished(fork))[1].output == result
    assert [(json.loads(a.detail)["word"], a.result) for a in asked] == [("B", "k=AB")]
    assert not tool_steps(fork)[2].reused


def test_repeating_every_call_approves_none(client, scripted):
    scripted(*[calling(("pay", {"n": n})) for n in (1, 2, 3)], "Done.", *[
        calling(("pay", {"n": n})) for n in (2, 3)], "Again.")  # fmt: skip

    @tool(confirm=True)
    def pay(n: int) -> str:
        return "paid"

    def allowing(run):
        def allow(event):
            asked.append(event.approval.action)
            client.confirm(event.id, always="again" in event.approval.action)

        run.on("callConfirm", allow)
        return finished(run)

    asked = []
    run = allowing(client.evaluate([*client.parse("Tools: pay\nPay.").tools, pay], confirm=True))
    asked.clear()
    allowing(run.fork(1, input={"n": 9}))
    call = "Call a Python function"
    assert asked == [call, "Run this call again", call, call]


@pytest.mark.parametrize(("typed", "log"), [("u", "ABZ"), ("", "ABZB")])
def test_a_script_asks_on_its_terminal_and_otherwise_runs_the_call(
    scripted, monkeypatch, typed, log
):
    scripted(answer)
    if typed:
        monkeypatch.setattr("builtins.input", lambda _: typed)
    store = Store()
    run = finished(Agent(PROMPTS, store.add, store.look).start(json.dumps([[ADD_A], [ADD_B]])))
    fork = finished(run.fork(1, input={"key": "k", "word": "Z"}))
    assert "".join(word for _, word in store.log) == log
    assert any("follows a step that has changed" in n for n in fork.notices) == (not typed)


def test_in_a_plan_a_call_follows_those_that_it_awaited_and_no_parallel_one(client):
    store = Store()
    code = """await Promise.all([1, 2].map(async n => add(`k${n}`, "A")))
const result = add("k1", "B")"""
    run = finished(client.plan(tools=[store.add], code=code))
    fork = finished(run.fork(0, input={"key": "k1", "word": "Z"}))
    assert [step.reused for step in fork.steps] == [False, True, False]
    assert fork.text() == "k1=ABZB"


@pytest.mark.usefixtures("allow_all")
def test_a_fork_s_model_is_told_the_path_of_the_fork_s_own_workspace(client, scripted):
    def reply(request):
        done = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        file = done and {"filename": f"{done[0]}/notes"}
        steps = [("getenv", {"name": "GPTSCRIPT_WORKSPACE_DIR"})]
        steps += [("append", {**file, "content": word}) for word in "AB"] if done else []
        return calling([*steps, ("read", file)][len(done)]) if len(done) < 4 else done[-1]

    model = scripted(reply)
    run = finished(client.evaluate("Tools: sys.getenv, sys.append, sys.read\nGo.", cache=False))
    old, asked = tool_results(model)[0], len(model.requests)
    fork = finished(run.fork(5, input={"filename": f"{old}/notes", "content": "C"}))
    assert (fork.text(), len(model.requests) - asked) == ("AC", 2)
    assert old not in str(model.requests[-1])
    assert not any(step.has_outer_effect for step in fork.steps)


@pytest.mark.parametrize("why", ["large", "secret"])
def test_files_that_were_not_kept_fail_the_run_that_needs_them(on_files, monkeypatch, why):
    word = "sk-0123456789"
    if why == "large":
        monkeypatch.setattr(workspace, "_MOST_FILES", 0)
    program = ON_FILES.replace('printf %s "$WORD"', 'printf %s "$SHOP_KEY"').replace(
        'printf "$KEY=$(cat "$KEY")"', "echo done"
    )
    agent = Agent(program, env={"SHOP_KEY": word} if why == "secret" else {})
    rounds = json.dumps([[ADD_A], [LOOK]])
    assert agent.using(save_state="run.json", max_requests=1).start(rounds).wait()
    assert "c2stMDEyMzQ1Njc4O" not in Path("run.json").read_text()
    with pytest.raises(GPTScriptError, match=r"were not kept.*--workspace FOLDER"):
        agent.using(resume="run.json")(rounds)


@pytest.mark.usefixtures("allow_all")
@posix_only
def test_folders_links_modes_and_removals_come_back_from_a_file(client, scripted):
    build = "mkdir -p a/b e; echo 'echo ran' > a/b/s; chmod +x a/b/s; ln -s a/b/s l; touch gone"
    commands = [build, "rm gone", "./l; find . | sort | xargs"]
    calls = [calling(("exec", {"command": f"cd $GPTSCRIPT_WORKSPACE_DIR; {c}"})) for c in commands]
    model = scripted(*calls[:2], {"status": 400}, calls[2], "Done.")
    client.evaluate("Tools: sys.exec\nGo.", save_state="run.json").wait()
    finished(client.evaluate("Tools: sys.exec\nGo.", resume="run.json"))
    assert tool_results(model)[-1].split() == ["ran", ".", "./a", "./a/b", "./a/b/s", "./e", "./l"]


def test_a_saved_run_cannot_write_outside_its_workspace(on_files, tmp_path):
    on_files([[ADD_A], [LOOK]], save_state="run.json", max_requests=1).wait()
    saved, outside = Path("run.json").read_text(), tmp_path / "outside"
    Path("run.json").write_text(saved.replace('"files": {"k"', f'"files": {{"{outside}"'))
    with pytest.raises(OptionError, match="outside its workspace"):
        on_files([[ADD_A], [LOOK]], resume="run.json").text()
    assert not outside.exists()


def test_rows_have_workspaces_of_their_own_unless_a_folder_is_named(scripted):
    scripted(answer)
    rows = [json.dumps([[{**ADD_A, "word": word}], [LOOK]]) for word in "AB"]
    agent = Agent(ON_FILES, force_sequential=True)
    assert agent.each(rows).answers == ["k=A k:A", "k=B k:B"]
    assert agent.using(workspace="shared").each(rows).answers == ["k=A k:A", "k=AB k:AB"]


def test_a_fork_in_a_notebook_runs_a_function_as_it_is_now(shell, cell, scripted):
    scripted(answer)
    cell("def add(key, word): return 'old'\nlook = add")
    cell(f"%%gptscript --run run --input '{json.dumps([[ADD_A]])}'\n{PROMPTS}")
    cell("def add(key, word): return 'new'\ndel look")
    cell("fork = run.fork(1)")
    assert (shell.user_ns["fork"].text(), shell.user_ns["run"].text()) == ("new", "old")


def test_an_agent_that_is_a_tool_is_resumed_with_its_functions_and_model_as_they_are(scripted):
    def reply(request):
        last, name = request["messages"][-1], request["tools"][0]["function"]["name"]
        return (
            f"{request['model']} {last['content']}"
            if last["role"] == "tool"
            else calling((name, {}))
        )

    def start(result, model, **options):
        exec(f"def rate(): return {result!r}", names := {})
        clerk = Agent("Tools: rate\nAsk.", names["rate"], name="clerk", model=model)
        return finished(Agent("Tools: clerk\nGo.", clerk, model="lead", **options).start())

    scripted(reply)
    first = start("old", "small")
    assert start("new", "small", resume=first).text() == "lead small new"
    assert start("old", "large", resume=first).text() == "lead large old"


def test_a_second_run_may_not_save_to_a_file_that_is_in_use(client, scripted):
    scripted(lambda _: {"text": "Late.", "delay": 60})
    first = client.evaluate("Go.", save_state="run.json")
    other = "import gptmagic; gptmagic.GPTScript().evaluate('#!sys.echo', save_state='run.json')"
    refused = subprocess.run([sys.executable, "-c", other], capture_output=True, text=True)
    assert "Another run is saving to run.json" in refused.stderr
    first.abort()
    assert client.evaluate("#!sys.echo\nfree", save_state="run.json").text() == "free"
    assert [path.name for path in Path().iterdir()] == ["run.json"]


def test_a_batch_stops_when_its_file_cannot_be_written(scripted, monkeypatch):
    scripted(answer)
    store, real_open = Store(), Path.open

    def full(path, mode="r", *args, **kwargs):
        if len(store.log) >= 3 and mode[0] in "wa" and path.parent == Path.cwd():
            raise OSError(28, "No space left on device")
        return real_open(path, mode, *args, **kwargs)

    rows = [json.dumps([[{**ADD_A, "key": str(n)}]]) for n in range(20)]
    agent = Agent(PROMPTS, store.add, store.look, cache=False)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", full)
        with pytest.raises(OptionError, match="No space left"):
            agent.using(save_state="run.json").each(rows).text()
    assert len(store.log) == 3
    assert len(load_run("run.json").steps) > 3
    resumed = finished(agent.using(resume="run.json").each(rows))
    assert (len(store.log), len(resumed.notices)) == (21, 1)


def test_state_that_two_tools_share_is_no_change_of_either(client, scripted):
    def bank():
        account = [100]

        def deposit() -> str:
            account[0] += 5
            return "done"

        def balance() -> int:
            return account[0]

        return [*client.parse("Tools: deposit, balance\nGo.").tools, deposit, balance]

    scripted(calling(("deposit", {})), calling(("balance", {})), "Done.")
    finished(client.evaluate(bank(), save_state="run.json"))
    assert all(step.reused for step in finished(client.evaluate(bank(), resume="run.json")).steps)


def test_a_resumed_run_names_what_has_changed_and_runs_what_follows(shell, cell, scripted):
    scripted(answer)
    program = f"--run run --input '{json.dumps([[LOOK], [ADD_A]])}'\n{PROMPTS}"
    cell("RATE, log = 1, []\ndef look(key): return RATE\ndef add(key, word): log.append(RATE)")
    cell(f"%%gptscript {program}")
    cell(f"%%gptscript --resume run {program}")
    assert shell.user_ns["log"] == [1]
    cell("RATE = 2")
    cell(f"%%gptscript --resume run {program}")
    assert shell.user_ns["log"] == [1, 2]
    assert "ran before a change to RATE" in shell.user_ns["run"].notices[0]
